package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/core"
)

// fromEnvironment gives a flag that is not on the command line the value of its TANDEM_ variable.
func fromEnvironment(flag *pflag.Flag) error {
	variable := "TANDEM_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	if text := os.Getenv(variable); text != "" && !flag.Changed {
		if err := flag.Value.Set(text); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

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

// addLimit adds --max, which refuses 0 so that a script's empty count cannot mean "all".
func addLimit(flags *pflag.FlagSet, limit *int64) {
	flags.Func("max", "stop after this `number` of messages", func(text string) (err error) {
		if *limit, err = strconv.ParseInt(text, 10, 64); err != nil || *limit < 1 {
			return fmt.Errorf("%s is not a whole number of 1 or more; leave the flag out for no limit", core.Quote(text))
		}
		return nil
	})
}
