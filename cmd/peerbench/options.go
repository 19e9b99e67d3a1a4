package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
	"github.com/tandem-mq/tandem/core"
)

const usage = `Usage, in cmd/peerbench:

  go run . --svg chart.svg > results.md
  go run . --sections throughput --systems tandem,redis --workloads queue --rounds 1

It starts each system on loopback with a temporary folder, checks every message, and
prints Markdown. It fails if a count is wrong, but not if a goal is missed.

`

const (
	maxSeconds = 60
	// maxStored keeps the larger of the two sizes at 1 TB.
	maxStored = 100_000
)

type options struct {
	sections, systems, workloads patterns
	rounds, stored               int
	seconds, scale               float64
	programs                     system.Programs
	dir, svg, profile            string
	list                         bool
}

func parseOptions(args []string, stderr io.Writer) (*options, error) {
	o := &options{}
	flags := flag.NewFlagSet("peerbench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Var(&o.sections, "sections", "run only these `names`, with commas between them and * for any text")
	flags.Var(&o.systems, "systems", "the same for the `names` of systems")
	flags.Var(&o.workloads, "workloads", "the same for the `names` of workloads")
	flags.BoolVar(&o.list, "list", false, "print the section, system and workloads of each chosen cell, and run none")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to run each cell")
	flags.Float64Var(&o.seconds, "seconds", 2,
		"size each workload to last about this long; latency and idle cells take three times as long")
	flags.Float64Var(&o.scale, "scale", 0, "give workloads this size, as in tandem bench, with no warm-up")
	flags.IntVar(&o.stored, "stored", 200, "the `megabytes` of stored data to compare with ten times as much")
	flags.StringVar(&o.programs.Tandem, system.NeedsTandem, "",
		"the `program` to measure (default: build it from this clone)")
	flags.StringVar(&o.programs.Redis, system.NeedsRedis, system.NeedsRedis, "the `program`, by its path or in PATH")
	flags.StringVar(&o.programs.RabbitMQ, system.NeedsRabbitMQ, system.NeedsRabbitMQ,
		"the `program`, by its path or in PATH; Erlang must be beside it or in PATH")
	flags.StringVar(&o.dir, "dir", "",
		"the `folder` for temporary data, on the disk to measure (default: the system's)")
	flags.StringVar(&o.svg, "svg", "", "write a chart of the throughput section to this `file`")
	flags.StringVar(&o.profile, "profile", "",
		"write CPU profiles of the load and of Tandem, for each chosen cell, to this `folder`")
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stderr, usage)
		flags.SetOutput(stderr)
		flags.PrintDefaults()
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w; see --help", err)
	case flags.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag; see --help", flags.Arg(0))
	}
	// Servers run in folders of their own, where a relative path would lead nowhere.
	if o.dir != "" {
		o.dir, err = filepath.Abs(o.dir)
	}
	return o, errors.Join(err, o.check())
}

func (o *options) check() error {
	switch {
	case o.rounds < 1:
		return errors.New("--rounds must be at least 1")
	case !(o.seconds > 0 && o.seconds <= maxSeconds):
		return fmt.Errorf("--seconds must be above 0 and at most %d", maxSeconds)
	case o.stored < 1 || o.stored > maxStored:
		return fmt.Errorf("--stored must be from 1 to %d", maxStored)
	case o.profile != "" && o.programs.Tandem != "":
		return errors.New("--profile builds a server that can be profiled; leave out --tandem")
	}
	return bench.Options{Scale: o.scale}.Check()
}

func (o *options) length() time.Duration { return time.Duration(o.seconds * float64(time.Second)) }

// choose returns the cells that the flags select, with only the selected workloads.
func (o *options) choose(all []cell) (chosen []cell, err error) {
	var sections, systems, workloads []string
	for _, c := range all {
		sections = append(sections, c.section)
		systems = append(systems, c.system.Name)
		workloads = append(workloads, c.workloads...)
		unselected := func(name string) bool { return !o.workloads.match(name) }
		c.workloads = slices.DeleteFunc(slices.Clone(c.workloads), unselected)
		if o.sections.match(c.section) && o.systems.match(c.system.Name) && len(c.workloads) > 0 {
			chosen = append(chosen, c)
		}
	}
	err = errors.Join(
		o.sections.check("section", sections),
		o.systems.check("system", systems),
		o.workloads.check("workload", workloads),
	)
	if err == nil && len(chosen) == 0 {
		err = errors.New("no cell has that section, system and workload; see --list")
	}
	return chosen, err
}

// patterns is a flag that selects names by glob patterns. An empty list selects every name.
type patterns []string

func (p *patterns) String() string { return strings.Join(*p, ",") }

func (p *patterns) Set(text string) error {
	*p = append(*p, strings.Split(text, ",")...)
	return nil
}

func (p *patterns) match(name string) bool {
	return len(*p) == 0 || slices.ContainsFunc(*p, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// check refuses a pattern that selects nothing.
func (p *patterns) check(noun string, known []string) error {
	for _, pattern := range *p {
		if !slices.ContainsFunc(known, (&patterns{pattern}).match) {
			return core.Unknown(noun, pattern, slices.Compact(slices.Sorted(slices.Values(known))))
		}
	}
	return nil
}
