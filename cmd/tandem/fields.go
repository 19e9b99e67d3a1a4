package main

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// field is one value of a resource, with its path in JSON, such as "backoff.min".
type field struct {
	path  string
	value reflect.Value
	// omitted is set if JSON leaves the value out, because it is empty.
	omitted bool
}

// fieldsOf is allFieldsOf less the values that JSON leaves out.
func fieldsOf(object reflect.Value, prefix string) []field {
	return slices.DeleteFunc(allFieldsOf(object, prefix), func(f field) bool { return f.omitted })
}

// allFieldsOf flattens a struct. Flags and tables are built from its result, so they follow changes to the API's types.
func allFieldsOf(object reflect.Value, prefix string) (fields []field) {
	for _, f := range reflect.VisibleFields(object.Type()) {
		name, option, _ := strings.Cut(f.Tag.Get("json"), ",")
		value := object.FieldByIndex(f.Index)
		if name == "" || name == "-" {
			continue
		}
		omitted := option == "omitempty" && value.IsZero()
		_, isText := value.Interface().(encoding.TextMarshaler)
		if value.Kind() == reflect.Struct && !isText && !omitted {
			fields = append(fields, allFieldsOf(value, prefix+name+".")...)
		} else {
			fields = append(fields, field{prefix + name, value, omitted})
		}
	}
	return fields
}

// String formats the value for a table. An unset one is "-".
func (f field) String() string {
	value := reflect.Indirect(f.value)
	if !value.IsValid() {
		return "-"
	}
	if at, ok := value.Interface().(time.Time); ok {
		return at.Format(time.RFC3339)
	}
	if list, ok := value.Interface().([]string); ok {
		return cmp.Or(strings.Join(list, ", "), "-")
	}
	return fmt.Sprint(value.Interface())
}

// describe formats the struct that info points to: a line for each value, then a table for each list of objects.
func describe(info any) string {
	var lines [][]string
	var tables strings.Builder
	for _, f := range fieldsOf(reflect.ValueOf(info).Elem(), "") {
		if f.value.Kind() != reflect.Slice || f.value.Type().Elem().Kind() != reflect.Struct {
			lines = append(lines, []string{strings.TrimPrefix(f.path, "stats."), f.String()})
		} else if f.value.Len() > 0 {
			tables.WriteString("\n" + table(rowsOf(f.value)))
		}
	}
	return table(lines) + tables.String()
}

// rowsOf returns a heading and then a row for each object. A value that all of them omit has no column.
func rowsOf(objects reflect.Value) [][]string {
	shown := map[string]bool{}
	for i := range objects.Len() {
		for _, f := range fieldsOf(objects.Index(i), "") {
			shown[f.path] = true
		}
	}
	rows := make([][]string, 1+objects.Len())
	for i := range objects.Len() {
		for _, f := range allFieldsOf(objects.Index(i), "") {
			if !shown[f.path] {
				continue
			}
			if i == 0 {
				rows[0] = append(rows[0], strings.ToUpper(f.path))
			}
			rows[i+1] = append(rows[i+1], f.String())
		}
	}
	return rows
}
