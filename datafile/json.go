package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// jsonReader reads JSON values that follow each other, or the elements of arrays.
type jsonReader struct {
	*Reader
	// arrayLine is where the open array starts, or 0 outside one.
	arrayLine int
	// needsComma is set after a value. Outside an array the comma may be left out.
	needsComma bool
	// started is set once a value or an array has been seen, and sawArray once an array has.
	started, sawArray bool
	// column is where rest starts on its line, from 0.
	column int
	// compact holds a value that spanned lines, without its white space.
	compact bytes.Buffer
}

func (j *jsonReader) next() (Record, error) {
	for {
		if !j.skipSpace() {
			if j.arrayLine > 0 && j.text.ended() {
				return Record{}, faultf(j.text.line,
					"the file ends inside the array that opens on line %d; it may have been cut short", j.arrayLine)
			}
			return Record{}, j.text.err
		}
		switch c := j.text.rest[0]; {
		case c == ',' && j.needsComma:
			j.needsComma = false
		case c == ']' && j.arrayLine > 0:
			j.arrayLine = 0
			j.needsComma = true
		case j.arrayLine > 0 && j.needsComma:
			return Record{}, faultf(j.text.line,
				"bad JSON at column %d: expected a comma or ] after an element of the array", j.column+1)
		case j.arrayLine > 0:
			return j.value()
		case j.sawArray && j.options.Format != Array:
			return Record{}, faultf(j.text.line, "more follows the array; pass --format array to publish the elements "+
				"of every array, or --format jsonl to publish each array whole")
		case c == '[' && j.opensList():
			j.arrayLine = j.text.line
			j.needsComma = false
			j.started = true
			j.sawArray = true
		default:
			return j.value()
		}
		j.take(1)
	}
}

// take consumes n bytes, and keeps column up to date.
func (j *jsonReader) take(n int) []byte {
	taken := j.text.take(n)
	lastLine := taken
	if i := bytes.LastIndexByte(taken, '\n'); i >= 0 {
		j.column = 0
		lastLine = taken[i+1:]
	}
	j.column += len(lastLine)
	return taken
}

// skipSpace consumes all that may stand between values, comments included, and reports whether anything follows.
func (j *jsonReader) skipSpace() bool {
	const recordSeparator, ctrlZ = 0x1e, 0x1a
	for j.text.has(0) {
		switch c := j.text.rest[0]; {
		case c == ' ' || c == '\n' || c == '\t' || c == recordSeparator || c == ctrlZ:
			j.take(1)
		case j.startsWith(core.ByteOrderMark):
			j.take(len(core.ByteOrderMark))
		case c == '#' || j.startsWith("//") || j.startsWith("```"):
			line := j.text.line
			comment := j.take(j.text.lineEnd())
			j.note("line %d is not JSON, and is passed over as a comment: %s", line, core.Quote(comment))
		default:
			return true
		}
	}
	return false
}

func (j *jsonReader) startsWith(prefix string) bool {
	return j.text.rest[0] == prefix[0] && j.text.has(len(prefix)-1) && string(j.text.rest[:len(prefix)]) == prefix
}

// opensList reports whether the array that starts here is a list of messages, and not the first value of JSON Lines.
func (j *jsonReader) opensList() bool {
	if j.options.Format != JSON || j.started {
		return j.options.Format == Array
	}
	end, closed := j.valueEnd(arrayLookaheadBytes)
	if !closed || bytes.IndexByte(j.text.rest[:end], '\n') >= 0 {
		return true
	}
	ofObjects := bytes.HasPrefix(bytes.TrimLeft(j.text.rest[1:end], " \t"), []byte("{"))
	next := end
	for j.text.has(next) && j.text.rest[next] <= ' ' {
		next++
	}
	switch extension := j.extension(); {
	case extension == ".jsonl" || extension == ".ndjson":
		if ofObjects && next == len(j.text.rest) {
			j.note("the file is one array, so each of its elements is a message; --format jsonl would publish it whole")
			return true
		}
		return false
	case next == len(j.text.rest) || ofObjects || extension == ".json":
		return true
	}
	return j.text.rest[next] != '['
}

// valueEnd finds where the next value ends, by its brackets and quotes alone. It gives up, with closed
// unset, after maxBytes and where the text cannot be JSON, so that one bad line does not swallow the rest.
func (j *jsonReader) valueEnd(maxBytes int) (end int, closed bool) {
	depth := 0
	inString := false
	// last is the last byte outside strings that is not white space.
	last := byte(',')
	for ; end < maxBytes && j.text.has(end); end++ {
		c := j.text.rest[end]
		switch {
		case inString && c == '\n':
			return end, false
		case inString:
			if c == '\\' && j.text.has(end+1) && j.text.rest[end+1] != '\n' {
				end++
			}
			inString = c != '"'
			continue
		case c == '{' || c == '[':
			if last != ',' && last != ':' && last != '[' {
				return end, false
			}
			depth++
		case depth == 0 && (c == '\n' || j.arrayLine > 0 && (c == ',' || c == ']')):
			return end, true
		case depth > 0 && (c == '}' || c == ']'):
			depth--
			if depth == 0 {
				return end + 1, true
			}
		case c <= ' ':
			continue
		}
		inString = c == '"'
		last = c
	}
	return end, depth == 0 && !inString && j.text.ended()
}

// value reads the next value as a record.
func (j *jsonReader) value() (Record, error) {
	record := Record{Line: j.text.line}
	end, closed := j.valueEnd(2 * maxRecordBytes)
	if !closed && end == len(j.text.rest) && !j.text.ended() {
		return record, j.text.err
	}
	j.started = true
	j.needsComma = true

	body := bytes.TrimRight(j.text.rest[:end], " \t\n")
	scanner := core.Scan(body, maxDepth)
	_, err := scanner.Value()
	if err == nil {
		err = scanner.End()
	}
	if err != nil {
		return record, j.badValue(body, &scanner, err)
	}

	// Indentation is the file's layout, and no part of the message.
	record.Body = j.take(len(body))
	if bytes.IndexByte(body, '\n') >= 0 {
		j.compact.Reset()
		err = json.Compact(&j.compact, body)
		record.Body = j.compact.Bytes()
	}
	if err == nil && j.options.Key != nil {
		record.Key, err = keyAt(record.Body, *j.options.Key)
		if err != nil {
			err = faultf(record.Line, "%v", err).passable()
		}
	}
	return record, err
}

// badValue turns the scanner's error into a fault at the right line and column of the file.
// If the value is alone on its line, it skips that line, so that reading can go on.
func (j *jsonReader) badValue(body []byte, scanner *core.Scanner, err error) error {
	line, column := scanner.Place()
	if line == 1 {
		column += j.column
	}
	fault := faultf(j.text.line+line-1, "%v", err)
	if _, expected, ok := strings.Cut(err.Error(), ": expected "); ok {
		fault = faultf(fault.Line, "bad JSON at column %d: expected %s; mend it", column, expected)
		if j.arrayLine == 0 {
			fault.Cause += ", or pass --format lines to take any text"
		}
	}
	if undecoded, ok := errors.AsType[*Fault](j.checkText(j.text.line, body)); ok {
		fault = undecoded
	}
	fault.Passable = j.arrayLine == 0 && j.column == 0 && bytes.IndexByte(body, '\n') < 0
	if fault.Passable {
		j.take(j.text.lineEnd())
	}
	return fault
}
