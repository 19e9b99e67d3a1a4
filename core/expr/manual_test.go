package expr

import (
	"os"
	"regexp"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

func TestTheManualsExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	section := regexp.MustCompile("(?s)```json\n(.*?)\n```(.*?)\n## ").FindStringSubmatch(string(page))
	if section == nil {
		t.Fatal("the page has no example body")
	}
	var cases [][2]string
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*)` \\| `(.*)` \\|$").FindAllStringSubmatch(section[2], -1) {
		cases = append(cases, [2]string{row[1], row[2]})
	}
	if len(cases) == 0 {
		t.Fatal("the page has no examples")
	}
	record := jsonRecord(section[1])
	record.Fields = core.AppendHeader(core.AppendField(nil, core.FieldRoute, "order.paid"), "region", "eu")
	expectResults(t, record, cases)
}
