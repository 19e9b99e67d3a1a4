package datafile

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// text is a window on the input that moves on and counts lines.
type text struct {
	input io.Reader
	// rest is what has been read and not yet taken. It lies within window.
	window, rest []byte
	// line is the line on which rest starts.
	line int
	// err is why there is no more: io.EOF, or a failure.
	err error
	// encoding is empty for UTF-8.
	encoding string
}

func newText(input io.Reader) *text { return &text{input: input, line: 1} }

// more adds to rest, which may move, and reports whether it could.
func (t *text) more() bool {
	if t.err == nil && len(t.rest) > maxRecordBytes {
		t.err = faultf(t.line, "what starts here is longer than %d bytes, which no server takes; split it, or close its quote or bracket", maxRecordBytes)
	}
	if t.err != nil {
		return false
	}
	if len(t.rest) == cap(t.rest) {
		if 2*len(t.rest) >= cap(t.window) {
			t.window = slices.Grow([]byte(nil), min(max(2*len(t.rest), headBytes), maxRecordBytes+headBytes))
		}
		t.rest = append(t.window, t.rest...)
	}
	n, err := io.ReadAtLeast(t.input, t.rest[len(t.rest):cap(t.rest)], 1)
	t.rest, t.err = t.rest[:len(t.rest)+n], err
	return n > 0
}

// has reports whether rest is, or could be made, longer than n bytes.
func (t *text) has(n int) bool {
	for len(t.rest) <= n {
		if !t.more() {
			return false
		}
	}
	return true
}

func (t *text) ended() bool { return errors.Is(t.err, io.EOF) }

func (t *text) take(n int) []byte {
	taken := t.rest[:n:n]
	t.rest, t.line = t.rest[n:], t.line+bytes.Count(taken, []byte{'\n'})
	return taken
}

// lineEnd is the index of the first LF, or the length of rest if no more comes.
func (t *text) lineEnd() int {
	for from := 0; t.has(from); from = len(t.rest) {
		if i := bytes.IndexByte(t.rest[from:], '\n'); i >= 0 {
			return from + i
		}
	}
	return len(t.rest)
}

// readLine returns a line without its LF. What a failed read cut short is not a line.
func (t *text) readLine() ([]byte, error) {
	end := t.lineEnd()
	switch {
	case end < len(t.rest):
		return t.take(end + 1)[:end], nil
	case end > 0 && t.ended():
		return t.take(end), nil
	}
	return nil, t.err
}

// head returns the whole lines that are at hand, without taking them.
func (t *text) head() []byte {
	if t.ended() && len(t.rest) <= headBytes {
		return t.rest
	}
	head := t.rest[:min(len(t.rest), headBytes)]
	return head[:bytes.LastIndexByte(head, '\n')+1]
}

// moreHead waits for another line of the head, and reports whether there can be one.
func (t *text) moreHead() bool {
	before := len(t.head())
	grown := func() bool { return len(t.head()) > before }
	t.readUntil(grown)
	return grown()
}

// readUntil reads until there is enough, the head is full or the input ends.
func (t *text) readUntil(enough func() bool) {
	for len(t.rest) <= headBytes && !enough() {
		if !t.more() {
			return
		}
	}
}
