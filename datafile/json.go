package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// values reads JSON values that follow each other, or the elements of arrays.
type values struct {
	*Reader
	// arrayLine is where the open array starts, or 0 outside one.
	arrayLine int
	// needsComma is set after a value. Outside an array the comma may be left out.
	needsComma bool
	// started and opened are set once there has been a value or an array, and an array.
	started, opened bool
	// column is where rest starts on its line, from 0.
	column  int
	compact bytes.Buffer
}

func (v *values) next() (Record, error) {
	for {
		if !v.passSpace() {
			if v.arrayLine > 0 && v.text.ended() {
				return Record{}, faultf(v.text.line, "the file ends inside the array that opens on line %d; it may have been cut short", v.arrayLine)
			}
			return Record{}, v.text.err
		}
		switch c := v.text.rest[0]; {
		case c == ',' && v.needsComma:
			v.needsComma = false
		case c == ']' && v.arrayLine > 0:
			v.arrayLine, v.needsComma = 0, true
		case v.arrayLine > 0 && v.needsComma:
			return Record{}, faultf(v.text.line, "bad JSON at column %d: expected a comma or ] after an element of the array", v.column+1)
		case v.arrayLine > 0:
			return v.value()
		case v.opened && v.options.Format != Array:
			return Record{}, faultf(v.text.line, "more follows the array; pass --format array to publish the elements of every array, or --format jsonl to publish each array whole")
		case c == '[' && v.opensList():
			v.arrayLine, v.needsComma, v.started, v.opened = v.text.line, false, true, true
		default:
			return v.value()
		}
		v.take(1)
	}
}

func (v *values) take(n int) []byte {
	taken := v.text.take(n)
	lastLine := taken
	if i := bytes.LastIndexByte(taken, '\n'); i >= 0 {
		v.column, lastLine = 0, taken[i+1:]
	}
	v.column += len(lastLine)
	return taken
}

// passSpace passes over all that may stand between values, and reports whether anything follows.
func (v *values) passSpace() bool {
	const recordSeparator, ctrlZ = 0x1e, 0x1a
	for v.text.has(0) {
		switch c := v.text.rest[0]; {
		case c == ' ' || c == '\n' || c == '\t' || c == recordSeparator || c == ctrlZ:
			v.take(1)
		case v.startsWith(core.ByteOrderMark):
			v.take(len(core.ByteOrderMark))
		case c == '#' || v.startsWith("//") || v.startsWith("```"):
			line := v.text.line
			v.note("line %d is not JSON, and is passed over as a comment: %s", line, core.Quote(v.take(v.text.lineEnd())))
		default:
			return true
		}
	}
	return false
}

func (v *values) startsWith(prefix string) bool {
	return v.text.rest[0] == prefix[0] && v.text.has(len(prefix)-1) && string(v.text.rest[:len(prefix)]) == prefix
}

// opensList tells an array of messages from an array that is the first of JSON Lines.
func (v *values) opensList() bool {
	if v.options.Format != JSON || v.started {
		return v.options.Format == Array
	}
	end, closed := v.extent(loneArrayBytes)
	if !closed || bytes.IndexByte(v.text.rest[:end], '\n') >= 0 {
		return true
	}
	ofObjects := bytes.HasPrefix(bytes.TrimLeft(v.text.rest[1:end], " \t"), []byte("{"))
	next := end
	for v.text.has(next) && v.text.rest[next] <= ' ' {
		next++
	}
	switch extension := v.extension(); {
	case extension == ".jsonl" || extension == ".ndjson":
		if ofObjects && next == len(v.text.rest) {
			v.note("the file is one array, so each of its elements is a message; --format jsonl would publish it whole")
			return true
		}
		return false
	case next == len(v.text.rest) || ofObjects || extension == ".json":
		return true
	}
	return v.text.rest[next] != '['
}

// extent finds where the value that starts rest ends. It gives up, with closed
// unset, past most bytes and where the text cannot be JSON.
func (v *values) extent(most int) (end int, closed bool) {
	depth, inString := 0, false
	// last is the last byte outside strings that is not white space.
	last := byte(',')
	for ; end < most && v.text.has(end); end++ {
		c := v.text.rest[end]
		switch {
		case inString && c == '\n':
			return end, false
		case inString:
			if c == '\\' && v.text.has(end+1) && v.text.rest[end+1] != '\n' {
				end++
			}
			inString = c != '"'
			continue
		case c == '{' || c == '[':
			if last != ',' && last != ':' && last != '[' {
				return end, false
			}
			depth++
		case depth == 0 && (c == '\n' || v.arrayLine > 0 && (c == ',' || c == ']')):
			return end, true
		case depth > 0 && (c == '}' || c == ']'):
			depth--
			if depth == 0 {
				return end + 1, true
			}
		case c <= ' ':
			continue
		}
		inString, last = c == '"', c
	}
	return end, depth == 0 && !inString && v.text.ended()
}

func (v *values) value() (Record, error) {
	record := Record{Line: v.text.line}
	end, closed := v.extent(2 * maxRecordBytes)
	if !closed && end == len(v.text.rest) && !v.text.ended() {
		return record, v.text.err
	}
	v.started, v.needsComma = true, true
	body := bytes.TrimRight(v.text.rest[:end], " \t\n")
	scanner := core.Scan(body, maxDepth)
	_, err := scanner.Value()
	if err == nil {
		err = scanner.End()
	}
	if err != nil {
		return record, v.badValue(body, &scanner, err)
	}
	// Indentation is the file's layout, and no part of the message.
	record.Body = v.take(len(body))
	if bytes.IndexByte(body, '\n') >= 0 {
		v.compact.Reset()
		err = json.Compact(&v.compact, body)
		record.Body = v.compact.Bytes()
	}
	if err == nil && v.options.Key != nil {
		record.Key, err = fieldOf(record.Body, *v.options.Key)
		if err != nil {
			err = faultf(record.Line, "%v", err).passable()
		}
	}
	return record, err
}

// badValue words the fault, and passes over the value if it is known to end with its line.
func (v *values) badValue(body []byte, scanner *core.Scanner, err error) error {
	line, column := scanner.Place()
	if line == 1 {
		column += v.column
	}
	fault := faultf(v.text.line+line-1, "%v", err)
	if _, expected, ok := strings.Cut(err.Error(), ": expected "); ok {
		fault = faultf(fault.Line, "bad JSON at column %d: expected %s; mend it", column, expected)
		if v.arrayLine == 0 {
			fault.Cause += ", or pass --format lines to take any text"
		}
	}
	if undecoded, ok := errors.AsType[*Fault](v.checkText(v.text.line, body)); ok {
		fault = undecoded
	}
	fault.Passable = v.arrayLine == 0 && v.column == 0 && bytes.IndexByte(body, '\n') < 0
	if fault.Passable {
		v.take(v.text.lineEnd())
	}
	return fault
}
