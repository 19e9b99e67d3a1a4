package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Problem is a mistake in a file: its line number, and a description.
type Problem struct {
	Line  int
	Cause string
}

// Problems is the error of a file that was refused. Nothing has been changed.
type Problems []Problem

// Error lists the first 20 problems, one to a line.
func (p Problems) Error() string {
	var lines []string
	for _, problem := range p[:min(len(p), maxProblems)] {
		lines = append(lines, fmt.Sprintf("line %d: %s", problem.Line, problem.Cause))
	}
	if len(p) > maxProblems {
		lines = append(lines, fmt.Sprintf("and %d more", len(p)-maxProblems))
	}
	return strings.Join(lines, "\n")
}

func (p *Problems) add(line int, format string, args ...any) {
	*p = append(*p, Problem{line, fmt.Sprintf(format, args...)})
}

// addFor records err, unless it is nil. If its text starts with the name of a setting, it gets that setting's line, and
// otherwise the resource's.
func (p *Problems) addFor(r *resource, err error) {
	if err != nil {
		setting, _, _ := strings.Cut(err.Error(), ":")
		p.add(cmp.Or(r.lines[setting], r.lines[""]), "%s: %v", r.ID, err)
	}
}

// orNil returns the problems in the order of lines and without repeats, or nil if there are none.
func (p Problems) orNil() error {
	if len(p) == 0 {
		return nil
	}
	slices.SortStableFunc(p, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(p)
}
