package core_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

func TestEscapedNamesKeepTheirSpelling(t *testing.T) {
	long := strings.Repeat("n", 200)
	for foreign, want := range map[string]string{
		"orders.eu": "orders.eu", long: long, long + "a": long + "~61", long + ".a": long + ".~61",
		"celery@host.pidbox": "celery~40host.pidbox", "jobs.*": "jobs.~2A", "a~b": "a~7Eb", "é": "~C3~A9",
		"a..b": "a.~.b", "a.": "a.~", ".": "~.~", "~": "~7E", "a/b\x00": "a~2Fb~00",
	} {
		if got := core.EscapeName(foreign); got != want {
			t.Errorf("%q is stored as %q, want %q", foreign, got, want)
		}
	}
}

func TestEveryForeignNameHasAValidNameUnderItsPrefix(t *testing.T) {
	letters := rapid.OneOf(rapid.SampledFrom([]byte("a.~2E*")), rapid.Byte())
	foreignNames := rapid.OneOf(rapid.SliceOfN(letters, 0, 8), rapid.SliceOfN(letters, 190, 248),
		rapid.SliceOfN(rapid.Just(byte('a')), 190, 248))
	under, _ := core.ParsePattern("orders.#")
	rapid.Check(t, func(t *rapid.T) {
		foreign := "orders." + string(foreignNames.Draw(t, "name"))
		stored := core.EscapeName(foreign)
		if err := core.CheckName(stored); err != nil || core.UnescapeName(stored) != foreign {
			t.Fatalf("%q is stored as %q, which reads as %q: %v", foreign, stored, core.UnescapeName(stored), err)
		}
		itself, err := core.ParsePattern(stored)
		if err != nil || !itself.Match(stored) || !under.Match(stored) || core.HasWildcard(stored) {
			t.Fatalf("no pattern covers %q: %v", stored, err)
		}
	})
}

func TestOnlyOneSpellingOfANameIsValid(t *testing.T) {
	for name, words := range map[string]string{
		"a~2ab": `spelled "a~2Ab"`, "~61": `spelled "a"`, "a~2Eb": `spelled "a.b"`, "a~": `spelled "a~7E"`,
		"~": "A-Z", "~~vhost.a": "A-Z", "a~40.": "A-Z", "a~40 b": "A-Z", strings.Repeat("n", 201): "200 bytes",
		core.EscapeName(strings.Repeat("n", 256)): "it has 256 bytes and the limit is 255",
		core.EscapeName(strings.Repeat("@", 256)): "it has 256 bytes and the limit is 255",
	} {
		if err := core.CheckName(name); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%.40q gave %v, want %q", name, err, words)
		}
	}
}
