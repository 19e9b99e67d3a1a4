package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

func envName(flag *pflag.Flag) string {
	return "TANDEM_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// applyEnv sets a flag from its TANDEM_ environment variable, unless it was given on the command line.
func applyEnv(flag *pflag.Flag) error {
	variable := envName(flag)
	if text := os.Getenv(variable); text != "" && !flag.Changed {
		if err := flag.Value.Set(text); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

// isGiven reports whether a flag has a value from the command line or from its environment variable.
func isGiven(flag *pflag.Flag) bool { return flag.Changed || os.Getenv(envName(flag)) != "" }

// The types below implement pflag.Value.

// durationFlag reads durations as the API does: with days, and never without a unit.
type durationFlag time.Duration

func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return ""
	}
	return core.FormatDuration(time.Duration(*d))
}

func (d *durationFlag) Set(text string) error {
	parsed, err := core.ParseDuration(text)
	*d = durationFlag(parsed)
	return err
}

// sizeFlag is a number of bytes, with or without a unit.
type sizeFlag int

func (s *sizeFlag) Type() string { return "size" }

func (s *sizeFlag) String() string {
	switch {
	case *s > 0 && *s%(1<<20) == 0:
		return fmt.Sprintf("%dMiB", *s>>20)
	case *s > 0 && *s%(1<<10) == 0:
		return fmt.Sprintf("%dKiB", *s>>10)
	}
	return strconv.Itoa(int(*s))
}

func (s *sizeFlag) Set(text string) error {
	parsed, err := core.ParseSize(text)
	*s = sizeFlag(min(parsed, math.MaxInt))
	return err
}

// countFlag is a whole number that is not negative.
type countFlag int

func (c *countFlag) Type() string { return "int" }

func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }

func (c *countFlag) Set(text string) error {
	count, err := parseCount(text)
	*c = countFlag(count)
	return err
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, fmt.Errorf("%s is not a whole number of 0 or more", core.Quote(text))
	}
	return count, nil
}

// negatedFlag is a switch that is on by default, for a setting that is true when the switch is off.
type negatedFlag bool

func (n *negatedFlag) Type() string { return "bool" }

func (n *negatedFlag) String() string { return strconv.FormatBool(!bool(*n)) }

func (n *negatedFlag) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return fmt.Errorf("%s is neither true nor false", core.Quote(text))
	}
	*n = negatedFlag(!on)
	return nil
}

// addLimit adds --max, which refuses 0 so that a script's empty count cannot mean "all".
func addLimit(flags *pflag.FlagSet, limit *int64) {
	flags.Func("max", "stop after this `number` of messages", func(text string) (err error) {
		*limit, err = strconv.ParseInt(text, 10, 64)
		if err != nil || *limit < 1 {
			return fmt.Errorf("%s is not a whole number of 1 or more; leave the flag out for no limit",
				core.Quote(text))
		}
		return nil
	})
}

const positions = "earliest, latest, an offset, an RFC 3339 time, a duration ago (2h) or a cursor"

// positionFlag is a position in a log. It accepts what the API does, and also a duration, which means that long ago.
type positionFlag client.Position

func (p *positionFlag) Type() string { return "position" }

func (p *positionFlag) String() string { return string(*p) }

func (p *positionFlag) Set(text string) error {
	*p = positionFlag(text)
	_, offsetErr := strconv.ParseInt(text, 10, 64)
	_, timeErr := core.ParseTime(text)
	// A keyword or a cursor starts with a letter. The server validates those.
	if offsetErr == nil || timeErr == nil || text != "" && text[0] >= 'A' {
		return nil
	}
	ago, err := core.ParseDuration(text)
	if err != nil {
		return errors.New("that is not a position; use " + positions)
	}
	*p = positionFlag(client.AtTime(time.Now().Add(-ago)))
	return nil
}

// addText adds a string flag that rejects "", so that a script's unset variable cannot mean "all" or "none".
func addText(flags *pflag.FlagSet, into *string, name, usage string) {
	flags.Var((*textFlag)(into), name, usage)
}

type textFlag string

func (t *textFlag) Type() string { return "string" }

func (t *textFlag) String() string { return string(*t) }

func (t *textFlag) Set(text string) error {
	*t = textFlag(text)
	if text == "" {
		return errors.New("it is empty; give a value, or leave the flag out")
	}
	return nil
}

// addOptional adds a string flag whose target stays nil unless the flag is given.
func addOptional(flags *pflag.FlagSet, into **string, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		*into = &text
		return nil
	})
}

// addKey adds --key. An empty key is valid, and differs from no key.
func addKey(flags *pflag.FlagSet, key *[]byte, usage string) {
	flags.Func("key", usage, func(text string) error {
		*key = append([]byte{}, text...)
		return nil
	})
}

// rejectFlags fails if any of the named flags is given.
func rejectFlags(cmd *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usageError(cmd, fmt.Errorf("--%s %s", name, why))
		}
	}
	return nil
}

// requireFlag fails unless the named flag is given.
func requireFlag(cmd *cobra.Command, name string) error {
	if cmd.Flags().Changed(name) {
		return nil
	}
	_, usage := pflag.UnquoteUsage(cmd.Flag(name))
	return usageError(cmd, fmt.Errorf("--%s is missing: %s", name, usage))
}
