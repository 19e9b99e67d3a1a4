package main

import "testing"

func TestTheUsualListenersAreOpenedUnlessHTTPOrNATSHasAnAddress(t *testing.T) {
	for name, test := range map[string]struct {
		args     []string
		variable string
		want     bool
	}{
		"nothing":    {want: true},
		"Kafka's":    {args: []string{"--kafka", "127.0.0.1:0"}, want: true},
		"a flag":     {args: []string{"--http", "127.0.0.1:4280"}},
		"a variable": {variable: "127.0.0.1:0"},
	} {
		t.Setenv("TANDEM_HTTP", "")
		t.Setenv("TANDEM_NATS", test.variable)
		flags := newServeCommand().Flags()
		if err := flags.Parse(test.args); err != nil || wantsUsualListeners(flags) != test.want {
			t.Errorf("%s: got %t, %v", name, wantsUsualListeners(flags), err)
		}
	}
}
