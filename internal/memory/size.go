package memory

import (
	"reflect"
	"time"
)

// fieldBytes stands for a field's own memory, or for its name, punctuation and number in JSON.
const fieldBytes = 24

// SizeOf estimates, on the safe side, the size of a value both in memory and as JSON. The value must have no cycles.
func SizeOf(value any) int { return sizeOf(reflect.ValueOf(value)) }

func sizeOf(v reflect.Value) (bytes int) {
	switch v.Kind() {
	case reflect.String:
		return EscapedSize(v.String())
	case reflect.Pointer, reflect.Interface:
		return sizeOf(v.Elem())
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			return len(time.RFC3339Nano)
		}
		for i := range v.NumField() {
			bytes += fieldBytes + sizeOf(v.Field(i))
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return v.Len()
		}
		for i := range v.Len() {
			bytes += fieldBytes + sizeOf(v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			bytes += 2*fieldBytes + sizeOf(key) + sizeOf(value)
		}
	}
	return bytes
}

// EscapedSize is at least the length of UTF-8 text as a JSON string.
func EscapedSize[T string | []byte](text T) int {
	size := len(text) + len(`""`)
	for i := range len(text) {
		size += int(escapeGrowth[text[i]])
	}
	return size
}

// escapeGrowth is how much longer JSON makes each byte.
var escapeGrowth = func() (growth [256]uint8) {
	for control := range ' ' {
		growth[control] = uint8(len(`\u0000`) - 1)
	}
	for _, short := range "\"\\\n\r\t" {
		growth[short] = 1
	}
	return growth
}()
