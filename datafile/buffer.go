package datafile

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// buffer reads an input ahead, so that callers can look at bytes before they take them. It counts the lines taken.
// Unlike a bufio.Reader it grows to hold a whole record, up to maxRecordBytes.
type buffer struct {
	input io.Reader
	// rest is what has been read and not yet taken. window is the memory that it lies in.
	window, rest []byte
	// line is the line on which rest starts.
	line int
	// err is why there is no more input: io.EOF, or a failure.
	err error
	// encoding is what errors call the file's encoding. It is empty if UTF-8 was assumed.
	encoding string
}

func newBuffer(input io.Reader) *buffer { return &buffer{input: input, line: 1} }

// fill reads more into rest, which may move it, and reports whether there was any.
func (b *buffer) fill() bool {
	if b.err == nil && len(b.rest) > maxRecordBytes {
		b.err = faultf(b.line,
			"what starts here is longer than %d bytes, which no server takes; split it, or close its quote or bracket",
			maxRecordBytes)
	}
	if b.err != nil {
		return false
	}

	// Make room: move rest to the start of the window, or to a larger one if it would fill half.
	if len(b.rest) == cap(b.rest) {
		if 2*len(b.rest) >= cap(b.window) {
			b.window = slices.Grow([]byte(nil), min(max(2*len(b.rest), headBytes), maxRecordBytes+headBytes))
		}
		b.rest = append(b.window, b.rest...)
	}

	n, err := io.ReadAtLeast(b.input, b.rest[len(b.rest):cap(b.rest)], 1)
	b.rest = b.rest[:len(b.rest)+n]
	b.err = err
	return n > 0
}

// has reads until rest[n] exists, and reports whether it does.
func (b *buffer) has(n int) bool {
	for len(b.rest) <= n {
		if !b.fill() {
			return false
		}
	}
	return true
}

func (b *buffer) ended() bool { return errors.Is(b.err, io.EOF) }

// take consumes n bytes of rest. They stay valid until the next fill.
func (b *buffer) take(n int) []byte {
	taken := b.rest[:n:n]
	b.rest = b.rest[n:]
	b.line += bytes.Count(taken, []byte{'\n'})
	return taken
}

// lineEnd is the index of the first LF, or the length of rest if no more comes.
func (b *buffer) lineEnd() int {
	for from := 0; b.has(from); from = len(b.rest) {
		if i := bytes.IndexByte(b.rest[from:], '\n'); i >= 0 {
			return from + i
		}
	}
	return len(b.rest)
}

// readLine returns a line without its LF. What a failed read cut short is not a line.
func (b *buffer) readLine() ([]byte, error) {
	end := b.lineEnd()
	switch {
	case end < len(b.rest):
		return b.take(end + 1)[:end], nil
	case end > 0 && b.ended():
		return b.take(end), nil
	}
	return nil, b.err
}

// head returns the whole lines that have been read, up to headBytes, without taking them.
func (b *buffer) head() []byte {
	if b.ended() && len(b.rest) <= headBytes {
		return b.rest
	}
	head := b.rest[:min(len(b.rest), headBytes)]
	return head[:bytes.LastIndexByte(head, '\n')+1]
}

// growHead waits for another line of the head, and reports whether one came.
func (b *buffer) growHead() bool {
	before := len(b.head())
	grown := func() bool { return len(b.head()) > before }
	b.readUntil(grown)
	return grown()
}

// readUntil reads until there is enough, the head is full or the input ends.
func (b *buffer) readUntil(enough func() bool) {
	for len(b.rest) <= headBytes && !enough() {
		if !b.fill() {
			return
		}
	}
}
