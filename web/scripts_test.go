package web_test

import (
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/web/webtest"
)

func TestThePageMatchesPatternsAsTheServerDoes(t *testing.T) {
	c := startConsole(t)
	c.open("")
	for _, text := range []string{"#", "*", ">", "a", "a.*", "a.#", "a.>", "#.b", "a.#.b", "*.#.*", "#.a.#"} {
		pattern, err := core.ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"a", "b", "ab", "a.b", "a.a.b", "b.a.c"} {
			got := webtest.Eval[bool](c.Page, fmt.Sprintf(`import('/ui/api/access.js').then(m => m.matches(%q, %q))`, text, name))
			if got != pattern.Match(name) {
				t.Errorf("%s on %s: the page says %v", text, name, got)
			}
		}
	}
}

func TestLocalTimesBecomePositionsAndAllElseIsLeftAlone(t *testing.T) {
	c := startConsole(t)
	c.open("")
	for text, want := range map[string]string{
		"2030-01-31 09:00":     "new Date(2030, 0, 31, 9).toISOString()",
		"2030-01-31":           "new Date(2030, 0, 31).toISOString()",
		"7:05:09":              "new Date(new Date().setHours(7, 5, 9, 0)).toISOString()",
		"2030-02-31 09:00":     "text",
		"25:00":                "text",
		"42":                   "text",
		"soon ago":             "text",
		"2030-01-31T09:00:00Z": "text",
	} {
		if !webtest.Eval[bool](c.Page, fmt.Sprintf(`import('/ui/api/position.js').then((m, text = %q) => m.position(text) === %s)`, text, want)) {
			t.Errorf("%s does not become %s", text, want)
		}
	}
}
