package compattest

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// Sample returns a pointer to a value with every field set. key is the struct tag that names the fields
// in a format, "json" or "wire". A field's value follows from those names alone, so it is the same in
// every release, whichever fields have been added and whatever Go calls them.
func Sample(t reflect.Type, key string) any {
	pointer := reflect.New(t)
	fill(pointer.Elem(), key, "")
	return pointer.Interface()
}

func fill(v reflect.Value, key, path string) {
	// It is odd so that no narrow integer is left zero.
	number := int64(crc32.ChecksumIEEE([]byte(path))%1_000_000 | 1)
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(number, number).UTC()))
	case v.Type() == reflect.TypeFor[*core.Error]():
		v.Set(reflect.ValueOf(core.Errorf(core.Invalid, "no").With("op", json.RawMessage("1"))))
	case v.CanInt():
		v.SetInt(number)
	case v.CanUint():
		v.SetUint(uint64(number))
	case v.CanFloat():
		v.SetFloat(float64(number) / 2)
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint(number))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), key, path)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), key, path)
	case kind == reflect.Map:
		name, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(name, key, path+" key")
		fill(value, key, path)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(name, value)
	case kind == reflect.Struct:
		for _, f := range encodedFields(v.Type(), key) {
			fill(v.FieldByIndex(f.Index), key, path+"."+cmp.Or(tagName(f, key), f.Name))
		}
	default:
		panic(fmt.Sprintf("%s is a %s, which no format holds", path, v.Type()))
	}
}

func tagName(f reflect.StructField, key string) string {
	name, _, _ := strings.Cut(f.Tag.Get(key), ",")
	return name
}

// encodedFields lists those that a format names. JSON lifts the fields of an embedded struct, while the relay names the
// struct.
func encodedFields(t reflect.Type, key string) (fields []reflect.StructField) {
	for f := range t.Fields() {
		switch {
		case key == "json" && f.Anonymous && f.Tag.Get(key) == "":
			for _, lifted := range encodedFields(f.Type, key) {
				lifted.Index = append([]int{f.Index[0]}, lifted.Index...)
				fields = append(fields, lifted)
			}
		case f.IsExported() && f.Tag.Get(key) != "-" && f.Type.Kind() != reflect.Func:
			fields = append(fields, f)
		}
	}
	return fields
}

// Untagged lists the fields within a type whose Go names would be part of the format.
func Untagged(t reflect.Type, key string) (fields []string) {
	// Times and receipts have a text form and errors a JSON form. Each format writes those by hand.
	if t == reflect.TypeFor[core.Error]() || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return Untagged(t.Elem(), key)
	case reflect.Struct:
		for _, f := range encodedFields(t, key) {
			if tagName(f, key) == "" {
				fields = append(fields, t.String()+"."+f.Name)
			}
			fields = append(fields, Untagged(f.Type, key)...)
		}
	}
	return fields
}
