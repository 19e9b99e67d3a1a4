package topology_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/topology"
)

const oneBinding = "queues: [q]\nexchanges:\n  x:\n    bindings:\n      b:\n        to: {queue: q}\n        "

func TestAValueThatYAMLChangesOrThatIsAmbiguousStops(t *testing.T) {
	for file, want := range map[string]string{
		oneBinding + "pattern: #.error": "line 7: binding x/b: pattern: it has no value.*quotes",

		oneBinding + "pattern: #":                                 "line 7: .*quotes",
		oneBinding + "pattern:\n          #.error":                "line 7: .*quotes",
		oneBinding + "pattern: >":                                 "line 7: .*quotes",
		oneBinding + "filter: any(value.items, #.price > 1)":      "line 7: .*comment.*quotes",
		oneBinding + `filter: key == "a #1"`:                      "line 7: .*comment.*quotes",
		"exchanges:\n  x: {bindings: {b: {pattern: #.error}}}\n":  "line 2: .*comment.*quotes",
		"exchanges:\n  x:\n    subjects:\n    - a\n    - #.error": "subjects: a subject is missing",
		"exchanges:\n  x:\n    subjects: #.error":                 "subjects: a subject is missing",
		"exchanges:\n  x:\n    subjects:\n    - >":                "subjects: .*quotes",
		"logs:\n  a:\n    max_bytes: 500.000":                     "line 3: .*ambiguous",
		"logs:\n  a:\n    max_bytes: 1.500 MB":                    "line 3: .*ambiguous",
		"logs:\n  a:\n    max_age: 1.000d":                        "line 3: .*ambiguous",
		"logs:\n  a:\n    max_bytes: 512M":                        "line 3: .*not a size",
		"logs:\n  a:\n    compact: maybe":                         "line 3: .*neither true nor false",
	} {
		_, err := topology.Parse(strings.NewReader(file))
		if err == nil || !regexp.MustCompile("(?s)"+want).MatchString(err.Error()) {
			t.Errorf("%q:\n got %v\nwant %s", file, err, want)
		}
	}
}

func TestCommonSpellingsMeanTheSame(t *testing.T) {
	export := func(file string) string {
		parsed, err := topology.Parse(strings.NewReader(file))
		if err != nil {
			t.Fatalf("%q: %v", file, err)
		}
		return string(must(parsed.JSON()))
	}
	for file, plain := range map[string]string{
		"logs: {a: {max_bytes: 512Mi, max_age: 1w, compact: yes}}": "logs: {a: " +
			"{max_bytes: 512MiB, max_age: 7d, compact: true}}",
		"queues: {a: {ordered: On, exclusive: NO, lease: 1.125s}}":      "queues: {a: {ordered: true, lease: 1125ms}}",
		"%YAML 1.2\n---\nlogs: [a]\n...\n%YAML 1.2 # b\n---\nlogs: [b]": "logs: [a, b]",
		"logs:\n  a: # orders\n    max_age: #30d":                       "logs: [a]",
		"exchanges:\n  x:\n    subjects: # none yet":                    "exchanges: [x]",
		oneBinding + "pattern: null":                                    oneBinding,
		oneBinding + "pattern: no # Norway":                             oneBinding + `pattern: "no"`,
	} {
		if got, want := export(file), export(plain); got != want {
			t.Errorf("%q gives %s, want %s", file, got, want)
		}
	}
}
