// Package datafile reads messages from files as people save them: JSON Lines,
// JSON arrays, CSV and plain lines, in any common encoding. It streams, and
// where a file could mean two things it stops with the line and the cause.
//
// Start with [Open]. The input passes through three stages: encoding.go makes it
// UTF-8 with LF line ends, detect.go finds its format, and json.go or table.go
// cuts it into records. To find a table's delimiter and header, sample.go and
// header.go look at its first rows. docs/files.md has the rules that users see.
package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tandem-mq/tandem/core"
)

// Bounds of reading.
const (
	// headBytes is the size of a file's head, the part that decides its format. It is also the size of one read.
	headBytes = 256 << 10
	// sampleRows is how many rows decide a table's delimiter and header.
	sampleRows = 50
	// maxRecordBytes and maxDepth are the most that a server can be set to take.
	maxRecordBytes = 128 << 20
	maxDepth       = 1000
	// arrayLookaheadBytes is how far an array is followed to learn whether it is one line of JSON Lines.
	arrayLookaheadBytes = 4 << 20
	maxColumns          = 1 << 16
	// maxNotes keeps a file with a comment on every other line from flooding the terminal.
	maxNotes = 10
)

// Format says how a file is cut into messages.
type Format string

// The formats. The zero Format is chosen by the file's name, and then by its content.
const (
	// JSON is one array of messages, or values that follow each other.
	JSON Format = "json"
	// JSONLines makes a message of each value, even if that is an array.
	JSONLines Format = "jsonl"
	// Array makes a message of each element of every array.
	Array Format = "array"
	// CSV makes a JSON object of strings from each row of a table.
	CSV Format = "csv"
	// Lines makes a message of each line that is not blank.
	Lines Format = "lines"
	// Raw cuts at each LF and keeps every other byte.
	Raw Format = "raw"
)

// Quotes says what a quote at the start of a table's cell means.
type Quotes string

// The zero Quotes is CSVQuotes between commas or semicolons.
// With other delimiters, reading stops where both could be meant.
const (
	// CSVQuotes enclose a cell, as in RFC 4180.
	CSVQuotes Quotes = "csv"
	// NoQuotes makes every quote text.
	NoQuotes Quotes = "none"
)

// Options say what is known about a file. Errors name them as the flags of "tandem publish".
type Options struct {
	// Name is looked at for its extension only.
	Name   string
	Format Format
	// Encoding is a name such as windows-1252. A byte-order mark overrides it.
	Encoding string
	// Key names the field or column that holds each message's key.
	Key *string
	// Live is set for a pipe. The reader then never waits for more input than it needs.
	Live bool

	// Delimiter, Quotes, HeaderLine and Columns replace the guesses about a table.
	Delimiter  byte
	Quotes     Quotes
	HeaderLine int
	Columns    []string
	// AllRows takes short rows, and those that look like units or totals.
	AllRows bool

	// Note is called with a message about anything that is skipped or assumed. It may be nil.
	Note func(string)
}

// Record is one message. Its bytes are valid until the next is read.
type Record struct {
	// Line is where it starts, from 1.
	Line int
	// Key is nil for none.
	Key, Body []byte
}

// Fault is an error in a file, with the line that it is on.
type Fault struct {
	Line  int
	Cause string
	// Passable is set if only one record is bad, so that Next can go on with the one after it.
	Passable bool
}

// Error returns the line and the cause.
func (f *Fault) Error() string { return fmt.Sprintf("line %d: %s", f.Line, f.Cause) }

func faultf(line int, format string, args ...any) *Fault {
	return &Fault{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// passable sets Passable, and returns the fault.
func (f *Fault) passable() *Fault {
	f.Passable = true
	return f
}

// Reader reads one file.
type Reader struct {
	options Options
	text    *buffer
	next    func() (Record, error) // reads one record of the file's format
	notes   int                    // how many there have been
	failed  error                  // what ended the reading, which Next then repeats
}

// Open reads enough of the input to know its encoding, its format and its header.
func Open(input io.Reader, options Options) (r *Reader, err error) {
	r = &Reader{options: options}
	if options.Format == Raw {
		r.text = newBuffer(input)
		r.next = r.nextLine
		return r, nil
	}

	r.text, err = openText(input, options)
	if err != nil {
		return nil, err
	}
	if r.options.Format == "" {
		r.options.Format, err = r.detect()
		if err != nil {
			return nil, err
		}
	}

	switch r.options.Format {
	case JSON, JSONLines, Array:
		r.next = (&jsonReader{Reader: r}).next
	case CSV:
		r.next, err = r.openTable()
	case Lines:
		r.next = r.nextLine
	default:
		err = core.Unknown("format", string(options.Format), Formats())
	}
	return r, err
}

// Formats names every Format.
func Formats() []string {
	return []string{string(JSON), string(JSONLines), string(Array), string(CSV), string(Lines), string(Raw)}
}

// Format is the format that was given or found.
func (r *Reader) Format() Format { return r.options.Format }

// Next returns the next record, io.EOF, a [Fault] or the input's error.
// Plain lines have no fields, and so no Key.
func (r *Reader) Next() (Record, error) {
	if r.failed != nil {
		return Record{}, r.failed
	}
	record, err := r.next()
	if fault, ok := errors.AsType[*Fault](err); !ok || !fault.Passable {
		r.failed = err
	}
	return record, err
}

// note tells the user of something that was skipped or assumed, up to maxNotes times.
func (r *Reader) note(format string, args ...any) {
	r.notes++
	switch {
	case r.options.Note == nil:
	case r.notes <= maxNotes:
		r.options.Note(fmt.Sprintf(format, args...))
	case r.notes == maxNotes+1:
		r.options.Note("further notes about this file are left out")
	}
}

// nextLine reads a record of the formats Lines and Raw.
func (r *Reader) nextLine() (Record, error) {
	for {
		number := r.text.line
		line, err := r.text.readLine()
		if err != nil || r.options.Format == Raw {
			return Record{Line: number, Body: line}, err
		}
		line = bytes.TrimPrefix(line, []byte(core.ByteOrderMark))
		if !isBlank(line) {
			return Record{Line: number, Body: line}, r.checkText(number, line)
		}
	}
}

// isBlank also covers the Ctrl-Z with which DOS ended a file.
func isBlank(line []byte) bool {
	return len(line) == 0 || line[0] <= ' ' && len(bytes.Trim(line, " \t\x1a")) == 0
}

// checkText returns a fault if text, which starts on that line, has bytes that could not be decoded.
func (r *Reader) checkText(line int, text []byte) error {
	at := core.FirstNotUTF8(text)
	if at < 0 {
		return nil
	}
	lines, _ := core.PlaceAfter(text[:at])
	near := core.Quote(text[max(0, at-12):min(len(text), at+12)])
	line += lines - 1
	if r.text.encoding != "" {
		return faultf(line, "the text near %s is not valid %s; mend it, or name the right --encoding",
			near, r.text.encoding).passable()
	}
	return faultf(line, "the text near %s is not UTF-8; name its encoding, "+
		"such as --encoding windows-1252 for Excel's CSV in Western Europe and America, "+
		"or keep the bytes with --format raw", near).passable()
}
