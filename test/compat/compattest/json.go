package compattest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"
)

// KeepsJSON checks a type that is stored or sent as JSON. This build must write each field as every
// release did, and lose none when it reads what the release wrote. It may have further fields.
func KeepsJSON[T any](t *testing.T, format string) {
	t.Helper()
	name := "format-" + format + ".json"
	sample := Sample(reflect.TypeFor[T](), "json")
	if release, ok := Pinning(); ok {
		release.WriteJSON(t, name, sample)
		return
	}
	for _, field := range Untagged(reflect.TypeFor[T](), "json") {
		t.Errorf("%s is part of the format %q; give it a json tag", field, format)
	}
	EachRelease(t, func(t *testing.T, release Release) {
		if _, err := os.Stat(release.Path(name)); errors.Is(err, fs.ErrNotExist) {
			t.Skipf("the format %q is newer than this release", format)
		}
		var golden json.RawMessage
		release.ReadJSON(t, name, &golden)
		read := new(T)
		release.ReadJSON(t, name, read)
		for doing, value := range map[string]any{"writing": sample, "reading": read} {
			text, err := json.Marshal(value)
			check(t, err)
			for _, difference := range Differences(t, golden, text, nil) {
				t.Errorf("%s %s: %s", doing, name, difference)
			}
		}
	})
}

// Excuse reports whether a field may hold another value than the release gave it.
type Excuse func(field string, want, got any) bool

// Differences lists where a JSON text departs from the release's. An object may have further fields. excuse may be nil.
func Differences(t *testing.T, want, got []byte, excuse Excuse) []string {
	t.Helper()
	c := comparison{excuse: excuse}
	c.compare("", "", parse(t, want), parse(t, got))
	return c.differences
}

// parse keeps numbers as text, since a float would round the large ones.
func parse(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	check(t, decoder.Decode(&value))
	return value
}

type comparison struct {
	excuse      Excuse
	differences []string
}

func (c *comparison) compare(path, field string, want, got any) {
	wantObject, _ := want.(map[string]any)
	gotObject, _ := got.(map[string]any)
	wantList, _ := want.([]any)
	gotList, _ := got.([]any)
	switch {
	case reflect.DeepEqual(want, got):
	case wantObject != nil && gotObject != nil:
		for _, name := range slices.Sorted(maps.Keys(wantObject)) {
			if value, ok := gotObject[name]; ok {
				c.compare(path+"."+name, name, wantObject[name], value)
			} else {
				c.differences = append(c.differences, path+"."+name+" is missing")
			}
		}
	case len(wantList) > 0 && len(wantList) == len(gotList):
		for i := range wantList {
			c.compare(fmt.Sprintf("%s[%d]", path, i), field, wantList[i], gotList[i])
		}
	case c.excuse == nil || !c.excuse(field, want, got):
		c.differences = append(c.differences, fmt.Sprintf("%s is %v, and the release has %v", path, got, want))
	}
}
