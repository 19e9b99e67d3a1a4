package core_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

func FuzzCheckName(f *testing.F) {
	for _, seed := range []string{
		"a", "Orders.eu-1_x", "", ".", "..", "a..b", ".a", "a.", "a/b", "a b", "a%2Fb", "a\n", "a\x00", "é", "*", "@",
		"[", "`", "{", ":", "~", "a~40b", "a.~.b", "~61", "a~2a",
		strings.Repeat("n", 200), strings.Repeat("n", 201),
	} {
		f.Add(seed)
	}
	rule := regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)
	f.Fuzz(func(t *testing.T, name string) {
		err := core.CheckName(name)
		if strings.Contains(name, "~") {
			foreign := core.UnescapeName(name)
			isCanonical := core.EscapeName(foreign) == name && len(foreign) <= core.MaxForeignNameBytes
			if isCanonical != (err == nil) {
				t.Fatalf("%q gave %v", name, err)
			}
			return
		}
		if back := core.UnescapeName(core.EscapeName(name)); back != name {
			t.Fatalf("%q came back as %q", name, back)
		}
		if want := rule.MatchString(name) && len(name) <= 200; want != (err == nil) {
			t.Fatalf("%q gave %v", name, err)
		}
		if err == nil {
			return
		}
		if !strings.Contains(err.Error(), "A-Z a-z 0-9 _ -") || strings.ContainsAny(err.Error(), "\n\x00\x1b") {
			t.Fatalf("the error is %q", err)
		}
	})
}

func TestUnknownSuggestsTheNearestName(t *testing.T) {
	known := []string{"max", "max_attempts", "max_bytes", "lease", "dedup_window", "partition", "partitions"}
	for typo, want := range map[string]string{
		"maxAttempts": "max_attempts",
		"attempts":    "max_attempts",
		"LEASE":       "lease",
		"dedup":       "dedup_window",
		"partitons":   "partitions",
		"mx":          "max",
	} {
		if got := core.Unknown("field", typo, known).Error(); !strings.Contains(got, `did you mean "`+want+`"`) {
			t.Errorf("for %q, want %q: %s", typo, want, got)
		}
	}
	if got := core.Unknown("field", "x", nil).Error(); strings.Contains(got, "did you mean") {
		t.Errorf("with nothing known: %s", got)
	}
}
