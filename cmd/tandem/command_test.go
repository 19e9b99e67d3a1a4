package main

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/core"
)

func TestEveryLimitHasTheFlagThatItsErrorNames(t *testing.T) {
	fields := reflect.TypeFor[core.Limits]()
	for i := range fields.NumField() {
		limits, flags := core.DefaultLimits(), pflag.NewFlagSet("", pflag.ContinueOnError)
		addLimitFlags(flags, &limits)
		reflect.ValueOf(&limits).Elem().Field(i).SetInt(-1)
		named := strings.TrimPrefix(strings.Fields(limits.Check().Error())[0], "--")
		flag := flags.Lookup(named)
		if flag == nil || flag.Value.Set(flag.DefValue) != nil || limits != core.DefaultLimits() {
			t.Errorf("--%s does not set %s", named, fields.Field(i).Name)
		}
	}
}

func TestATerminalGetsNoControlCharacters(t *testing.T) {
	var screen strings.Builder
	out := &output{writer: &screen, terminal: true}
	if err := out.write([]byte("é\t\x1b[2J\r\x9b\u009b\u202e\n")); err != nil {
		t.Fatal(err)
	}
	if want := "é\t" + `\u001b[2J\u000d\x9b\u009b\u202e` + "\n"; screen.String() != want {
		t.Errorf("got %q, want %q", screen.String(), want)
	}
	screen.Reset()
	out.json = true
	sent, got := "\x7f\u009b", ""
	err := out.report(sent, "")
	shown := screen.String()
	if err != nil || json.Unmarshal([]byte(shown), &got) != nil || got != sent || strings.ContainsAny(shown, sent) {
		t.Errorf("got %q, %v", screen.String(), err)
	}
}
