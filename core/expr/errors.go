package expr

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/expr-lang/expr/file"

	"github.com/tandem-mq/tandem/core"
)

const notUTF8 = "the result has a string that is not UTF-8; slice text between characters, and keep bytes in base64"

// fail ends the run with a panic, which [Input.finish] turns into an error.
func fail(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// asFault converts a recovered panic to an error with a place. Its From is negative if the place is unknown.
func asFault(cause any) *file.Error {
	if fault, ok := cause.(*file.Error); ok {
		return fault
	}
	return &file.Error{Location: file.Location{From: -1}, Message: fmt.Sprint(cause)}
}

// compileError is the error for a fault in the source, at an offset in characters.
func (p *program) compileError(offset int, reason string) error {
	place, line, column := p.place(offset)
	err := core.Errorf(core.Invalid, "bad expression at %s: %s", place, reason)
	return err.With("line", line).With("column", column)
}

// runError is the error for a run that failed.
func (p *program) runError(kind core.Kind, fault *file.Error) error {
	if fault.From < 0 {
		return core.Errorf(kind, "%s", reword(fault.Message))
	}
	place, _, _ := p.place(fault.From)
	return core.Errorf(kind, "at %s: %s", place, reword(fault.Message))
}

// place finds the line and column of an offset in characters, and words them for an error.
func (p *program) place(offset int) (text string, line, column int) {
	line, column = 1, 1
	for _, r := range p.source {
		offset--
		if offset < 0 {
			break
		}
		column++
		if r == '\n' {
			line++
			column = 1
		}
	}
	if line == 1 {
		return "column " + strconv.Itoa(column), line, column
	}
	return fmt.Sprintf("line %d, column %d", line, column), line, column
}

// reword makes a reason one short, printable line that does not speak of Go's types.
func reword(reason string) string {
	if len(reason) > maxReasonBytes {
		reason = core.Shorten(reason, maxReasonBytes) + "..."
	}
	if types, ok := strings.CutPrefix(reason, "interface conversion: interface {} is "); ok {
		reason = "found " + strings.Replace(types, ", not ", ", expected ", 1)
	}
	for _, name := range [...][2]string{
		{"map[string]interface {}", "object"}, {"[]interface {}", "array"}, {"interface {}", "any"},
		{"expr.rawNumber", "number"}, {"expr.rawString", "a broken string"}, {"float64", "float"},
	} {
		reason = strings.ReplaceAll(reason, name[0], name[1])
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, reason)
}

// describe names a value's type for an error.
func describe(v any) string {
	switch v.(type) {
	case nil:
		return "nil"
	case bool:
		return "a boolean"
	case int, float64, rawNumber:
		return "a number"
	case string:
		return "a string"
	case rawString:
		return "a string with half a surrogate pair"
	case []any:
		return "an array"
	case map[string]any:
		return "an object"
	case time.Time:
		return "a time"
	case time.Duration:
		return "a duration"
	}
	return fmt.Sprintf("a %T", v)
}
