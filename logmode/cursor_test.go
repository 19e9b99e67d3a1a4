package logmode

import (
	"reflect"
	"testing"

	"github.com/tandem-mq/tandem/core/api"
)

// The input is sealed before it is read, since no fuzzer would guess the checksum.
func FuzzCursors(f *testing.F) {
	seeds := []string{
		"",
		"\x01\x00\x00\x05\x07",
		"\x01\x03\x00\x05",
		"\x01\x02\x00\x00\x03\x05\x02",
		"\x01\x02\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x01",
	}
	for _, raw := range seeds {
		f.Add([]byte(raw), uint8(len(raw)))
	}
	f.Fuzz(func(t *testing.T, raw []byte, cut uint8) {
		if read, ok := decodeReadCursor(sealCursor(readCursorPrefix, raw)); ok {
			text := read.encode()
			again, ok := decodeReadCursor(text)
			_, asGroups := decodeGroupCursor(text)
			_, mistyped := decodeReadCursor(mistype(text, cut))
			if !ok || !reflect.DeepEqual(read, again) || asGroups || mistyped || read.only != nil && *read.only < 0 {
				t.Fatalf("%+v became %+v; taken as a group's: %v, mistyped: %v", read, again, asGroups, mistyped)
			}
		}
		if polled, ok := decodeGroupCursor(sealCursor(groupCursorPrefix, raw)); ok {
			text := polled.encode()
			again, ok := decodeGroupCursor(text)
			_, asReads := decodeReadCursor(text)
			_, mistyped := decodeGroupCursor(mistype(text, cut))
			if !ok || !reflect.DeepEqual(polled, again) || asReads || mistyped {
				t.Fatalf("%+v became %+v; taken as a read's: %v, mistyped: %v", polled, again, asReads, mistyped)
			}
			for _, s := range polled.ranges {
				if s.to < s.from {
					t.Fatalf("a range runs backwards: %+v", s)
				}
			}
		}
	})
}

// mistype changes one character, but not the last, some of whose bits mean nothing.
func mistype(text api.Position, at uint8) api.Position {
	typed := []byte(text)
	if i := int(at) % (len(typed) - 1); typed[i] == 'A' {
		typed[i] = 'B'
	} else {
		typed[i] = 'A'
	}
	return api.Position(typed)
}
