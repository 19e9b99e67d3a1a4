package groups

import (
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// maxRegexSteps bounds a regular expression once its repetitions are written out.
const maxRegexSteps = 20_000

// sortedNames returns a copy of a subscription that is sorted, has no name twice, and shares no memory with a request.
func sortedNames(names []string) ([]string, error) {
	if len(names) > protoapi.SubscribedLogs {
		return nil, core.Errorf(core.Invalid,
			"a member subscribes to at most %d topics; split them among several groups", protoapi.SubscribedLogs)
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range sorted {
		sorted[i] = strings.Clone(name)
	}
	return sorted, nil
}

// checkLendable refuses logs that cannot have the group's members. If native members are in the way, the error gets
// the reason why.
func (g *group) checkLendable(tx *store.Tx, names []string, why reason.Reason) error {
	for _, name := range names {
		if g.logs[name] > 0 {
			continue
		}
		if l, err := g.coordinator.logs.Find(name); err == nil {
			if err := l.CheckLendable(tx, g.Name); err != nil {
				return replaceReason(err, reason.GroupNotEmpty, why)
			}
		}
	}
	return nil
}

func replaceReason(err error, from, to reason.Reason) error {
	if e := core.AsError(err); reason.Of(e) == from {
		return to.Errorf(e.Kind, "%s", e.Description)
	}
	return err
}

// followLogs takes note of the subscribed logs that have appeared, grown or gone, and reports whether there are any.
// It is called at heartbeats, so that making a log costs the same however many groups wait for it.
func (g *group) followLogs(tx *store.Tx) (changed bool) {
	logs := g.coordinator.logs
	if g.layoutVersion == logs.LayoutVersion() {
		return false
	}
	layout := make(map[string]logShape, len(g.logs))
	for name := range g.logs {
		l, err := logs.Find(name)
		if err != nil {
			continue
		}
		layout[name] = logShape{l.ID, *l.Settings.Partitions}
		if g.layout[name].id != l.ID {
			l.NoteGuests(tx, g.Name)
		}
	}
	changed = !maps.Equal(layout, g.layout)
	g.layout = layout
	g.layoutVersion = logs.LayoutVersion()
	return changed
}

// logNames is the names of all logs at one version of their layout. The slice never changes.
type logNames struct {
	version uint64
	all     []string
}

func (c *Coordinator) logNames() logNames {
	if c.names.version != c.logs.LayoutVersion() {
		c.names = logNames{version: c.logs.LayoutVersion()}
		for name := range c.logs.All {
			c.names.all = append(c.names.all, name)
		}
	}
	return c.names
}

// matching is the work of finding the logs that a member's regular expression means. A client chooses how long that
// takes, so it is done outside the write lock, between two tries of the heartbeat.
type matching struct {
	regex string
	names logNames
	// found is sorted, and has only logs that the caller may consume.
	found []string
}

func (w *matching) run(caller protoapi.Caller, limits *core.Limits) error {
	compiled, err := compileRegex(w.regex, limits)
	if err != nil {
		return err
	}
	for _, name := range w.names.all {
		if caller.CheckConsume(name) == nil && compiled.MatchString(core.UnescapeName(name)) {
			w.found = append(w.found, name)
		}
	}
	return nil
}

// compileRegex compiles an expression that must match a whole name.
func compileRegex(source string, limits *core.Limits) (*regexp.Regexp, error) {
	if len(source) > limits.ExpressionBytes {
		return nil, reason.InvalidRegex.Errorf(core.Invalid,
			"a regular expression has at most %d bytes; shorten it, or raise --max-expression", limits.ExpressionBytes)
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, errInvalidRegex(source, err)
	}
	if regexSteps(parsed) > maxRegexSteps {
		return nil, reason.InvalidRegex.Errorf(core.Invalid,
			"the regular expression %s repeats too much; lower its counts", core.Quote(source))
	}
	// An open \Q in the source would swallow the closing bracket, so the parsed form is wrapped.
	compiled, err := regexp.Compile("^(?:" + parsed.String() + ")$")
	if err != nil {
		return nil, errInvalidRegex(source, err)
	}
	return compiled, nil
}

func errInvalidRegex(source string, cause error) error {
	return reason.InvalidRegex.Errorf(core.Invalid, "%s is not a regular expression (%s); use RE2's syntax",
		core.Quote(source), core.Shorten(cause.Error(), 2*core.MaxQuotedBytes))
}

func regexSteps(node *syntax.Regexp) int {
	steps := 1 + len(node.Rune)
	for _, sub := range node.Sub {
		steps += regexSteps(sub)
	}
	if node.Op == syntax.OpRepeat {
		steps *= max(1, node.Min, node.Max)
	}
	return min(steps, maxRegexSteps+1)
}
