package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/test/compat/compattest"
)

func TestCommandsAndFlagsOfEachPinnedReleaseRemain(t *testing.T) {
	var lines []string
	for _, cmd := range everyCommand(newRootCommand()) {
		path := cmd.CommandPath()
		lines = append(lines, path)
		for _, alias := range cmd.Aliases {
			lines = append(lines, path+" has the alias "+alias)
		}
		describe := func(flag *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s %s", path, flag.Name, flag.Value.Type()))
			// The defaults of limits are constants, whose values may change.
			if flag.DefValue != "" && !strings.HasPrefix(flag.Name, "max-") {
				lines = append(lines, fmt.Sprintf("%s --%s defaults to %s", path, flag.Name, flag.DefValue))
			}
			if flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s --%s is also -%s", path, flag.Name, flag.Shorthand))
			}
		}
		cmd.LocalFlags().VisitAll(describe)
		cmd.InheritedFlags().VisitAll(describe)
	}
	compattest.KeepsLines(t, "commands.txt", lines)
}
