package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Problem is something in a file that cannot be applied.
type Problem struct {
	Line  int
	Cause string
}

// Problems is the error of a file that was refused. Nothing has been changed.
type Problems []Problem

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

// blame notes an error that may start with the name of one of the resource's settings, at that setting's line.
func (p *Problems) blame(r *resource, err error) {
	if err != nil {
		setting, _, _ := strings.Cut(err.Error(), ":")
		p.add(cmp.Or(r.lines[setting], r.lines[""]), "%s: %v", r.ID, err)
	}
}

func (p Problems) orNil() error {
	if len(p) == 0 {
		return nil
	}
	slices.SortStableFunc(p, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(p)
}
