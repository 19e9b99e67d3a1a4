package topology

import (
	"fmt"
	"reflect"
	"strings"
)

// Field is one setting that a [Change] changes. Name is its path, such as "backoff.min". From and To are its old and
// new values, and nil if it is unset.
type Field struct {
	Name string `json:"name"`
	From any    `json:"from"`
	To   any    `json:"to"`
}

// Show formats the From or To of a [Field] for people to read.
func Show(value any) string {
	switch v := value.(type) {
	case nil:
		return "none"
	case string:
		if v == "" || v == "none" || strings.ContainsAny(v, "\n\t") {
			return fmt.Sprintf("%q", v)
		}
	case []string:
		return "[" + strings.Join(v, ", ") + "]"
	}
	return fmt.Sprint(value)
}

// leaf is one setting, with its path such as "backoff.min".
type leaf struct {
	path  string
	field reflect.Value
}

// leaves flattens a settings struct.
func leaves(settings reflect.Value, prefix string) (all []leaf) {
	for i, field := range reflect.VisibleFields(settings.Type()) {
		if path := prefix + jsonName(field); field.Type.Kind() == reflect.Struct {
			all = append(all, leaves(settings.Field(i), path+".")...)
		} else {
			all = append(all, leaf{path, settings.Field(i)})
		}
	}
	return all
}

func (l leaf) value() any {
	if l.field.IsZero() || l.field.Kind() == reflect.Slice && l.field.Len() == 0 {
		return nil
	}
	return reflect.Indirect(l.field).Interface()
}

// differences compares settings of one kind.
func differences(from, to any) (fields []Field) {
	before := leaves(reflect.ValueOf(from), "")
	for i, after := range leaves(reflect.ValueOf(to), "") {
		field := Field{after.path, before[i].value(), after.value()}
		if !reflect.DeepEqual(field.From, field.To) {
			fields = append(fields, field)
		}
	}
	return fields
}

// nonDefaults returns the settings that differ from their defaults.
func nonDefaults(settings any) []Field {
	fewer := reflect.New(reflect.TypeOf(settings)).Elem()
	fewer.Set(reflect.ValueOf(settings))
	// A default may depend on another setting. So clear each setting in turn, and see whether the defaults restore it.
	for _, l := range leaves(fewer, "") {
		kept := reflect.ValueOf(l.field.Interface())
		l.field.SetZero()
		if differences(settings, withDefaults(fewer.Interface())) != nil {
			l.field.Set(kept)
		}
	}
	return differences(reflect.Zero(fewer.Type()).Interface(), fewer.Interface())
}
