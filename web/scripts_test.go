package web_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/web/webtest"
)

// These share one window, which costs more than all of them together.
func TestTheScriptsAgreeWithTheServer(t *testing.T) {
	c := startConsole(t)
	c.open("#/none")
	patternsMatchAsOnTheServer(t, c.Page)
	onlyValidLocalTimesBecomePositions(t, c.Page)
	bodiesAndLargeNumbersPassUnchanged(t, c.Page)
	formsHaveEverySetting(t, c.Page)
	copiedCommandsRun(t, c)
}

func copiedCommandsRun(t *testing.T, c *console) {
	c.api("PUT logs/l", "PUT queues/q", "PUT exchanges/x", "POST queues/q/batch "+numbered(2),
		`POST logs/l/groups/g/poll {"member":"m"}`)
	for _, each := range []struct{ request, answerHas string }{
		{`{op: 'bindings.put', fields: {name: 'x', binding: 'b', to: {queue: 'q'}, filter: "key == 'a'"}}`, `"filter":"key == 'a'"`},
		{`{op: 'queues.peek', fields: {name: 'q', filter: 'value.n in [2] && "#" != "&"', after: undefined}}`, `"messages":[{"queue":"q","seq":2`},
		{`{op: 'queues.purge', fields: {name: 'q', state: 'all', seqs: []}}`, `"done":0`},
		{`{op: 'groups.seek', fields: {name: 'l', group: 'g', to: 'latest'}}`, `"lag":0`},
		{`{op: 'transactions.rollback', fields: {name: 'refund-1'}}`, `"rolled_back"`},
		{`{op: 'queues.delete', fields: {name: 'q', cascade: true}}`, `"deleted":"q"`},
	} {
		command := webtest.Eval[string](c.Page, `import('/ui/api/curl.js').then(m => m.curl(`+each.request+`))`)
		answer, err := exec.CommandContext(t.Context(), "sh", "-c", command).Output()
		if err != nil || !strings.Contains(string(answer), each.answerHas) {
			t.Errorf("%s: %v\n%s", command, err, answer)
		}
	}
}

func patternsMatchAsOnTheServer(t *testing.T, page *webtest.Page) {
	for _, text := range []string{"#", "*", ">", "a", "a.*", "a.#", "a.>", "#.b", "a.#.b", "*.#.*", "#.a.#"} {
		pattern, err := core.ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"a", "b", "ab", "a.b", "a.a.b", "b.a.c"} {
			got := webtest.Eval[bool](page,
				fmt.Sprintf(`import('/ui/api/access.js').then(m => m.matches(%q, %q))`, text, name))
			if got != pattern.Match(name) {
				t.Errorf("%s on %s: the page says %v", text, name, got)
			}
		}
	}
}

func onlyValidLocalTimesBecomePositions(t *testing.T, page *webtest.Page) {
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
		if !webtest.Eval[bool](
			page,
			fmt.Sprintf(`import('/ui/api/position.js').then((m, text = %q) => m.position(text) === %s)`, text, want),
		) {
			t.Errorf("%s does not become %s", text, want)
		}
	}
}

func bodiesAndLargeNumbersPassUnchanged(t *testing.T, page *webtest.Page) {
	const answer = `{"max":9223372036854775807,"rate":0.30000000000000004,"messages":[{"headers":{"value":"a\\\"}","__proto__":"b"},` +
		`"value":{"id": 9007199254740993, "s":"]}\"\\", "n":[1.50e0]}},{"value":null},{"value":"\u0041"},{"text":"","tombstone":true}],"next":null}`
	got := webtest.Eval[string](page,
		"import('/ui/api/json.js').then(json => json.encode(json.parse(String.raw`"+answer+"`)))")
	if got != answer {
		t.Errorf("got  %s\nwant %s", got, answer)
	}
}

func formsHaveEverySetting(t *testing.T, page *webtest.Page) {
	for kind, settings := range map[string]any{
		"log": api.LogSettings{}, "queue": api.QueueSettings{}, "exchange": api.ExchangeSettings{},
		"binding": api.BindingSettings{}, "feed": api.FeedSettings{},
	} {
		text, err := json.Marshal(settings)
		if err != nil {
			t.Fatal(err)
		}
		fields := webtest.Eval[[]string](
			page,
			fmt.Sprintf(`import('/ui/actions/settings.js').then(m => m.settings.%s.map(f => f.name.split('.')[0]))`,
				kind),
		)
		for name := range gjson.ParseBytes(text).Map() {
			if !slices.Contains(fields, name) {
				t.Errorf("the form of a %s lacks %s", kind, name)
			}
		}
	}
}
