package memory

import (
	"encoding/binary"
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
		return len(v.String()) + escapesIn(v.String())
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

// EscapedSize is about the length of UTF-8 text in a JSON string.
func EscapedSize(text []byte) int {
	const word, ones, highs = 8, 0x0101010101010101, 0x8080808080808080
	size := len(text)
	for ; len(text) >= word; text = text[word:] {
		// Most words need no escape. A subtraction sets the high bit of a byte that was too small.
		w := binary.LittleEndian.Uint64(text)
		if ((w-ones*' ')|((w^ones*'"')-ones)|((w^ones*'\\')-ones))&^w&highs != 0 {
			size += escapesIn(text[:word])
		}
	}
	return size + escapesIn(text)
}

// escapesIn is how much longer JSON makes the text.
func escapesIn[T string | []byte](text T) (growth int) {
	for i := range len(text) {
		growth += int(escapeGrowth[text[i]])
	}
	return growth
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
