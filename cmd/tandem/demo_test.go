package main

import (
	"net"
	"testing"

	"github.com/spf13/pflag"
)

func TestTheDemoLeavesATakenPortOnlyIfItWasNotAskedFor(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	taken := listener.Addr().String()
	for name, test := range map[string]struct {
		byDefault, variable string
		args                []string
		want                string
	}{
		// Port 00 is always free, and can be told from the 0 of a move.
		"a free default":  {byDefault: "127.0.0.1:00", want: "127.0.0.1:00"},
		"a taken default": {byDefault: taken, want: "127.0.0.1:0"},
		"a flag":          {byDefault: taken, args: []string{"--http", taken}, want: taken},
		"a variable":      {byDefault: taken, variable: taken, want: taken},
	} {
		t.Setenv("TANDEM_HTTP", test.variable)
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		address := flags.String("http", test.byDefault, "")
		if err := flags.Parse(test.args); err != nil {
			t.Fatal(err)
		}
		if err := chooseAddress(flags.Lookup("http")); err != nil || *address != test.want {
			t.Errorf("%s: got %s, %v; want %s", name, *address, err, test.want)
		}
	}
}
