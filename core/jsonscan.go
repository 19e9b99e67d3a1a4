package core

import (
	"bytes"
	"unicode/utf8"
)

// Scanner reads JSON in place. It validates all that it passes over, UTF-8 included, and builds no values,
// so a body can be stored byte for byte. A copy of a Scanner can look ahead without moving the original.
//
// With jsontext in its place, a JSON batch append over REST takes 8% more of the server's CPU for 1 KB strings,
// and the same for 200-byte objects.
type Scanner struct {
	data []byte
	pos  int
	// maxDepth bounds the nesting within one Value.
	maxDepth int
	// noDetails skips the cost of describing an error that nobody will read.
	noDetails bool
}

// Scan starts at the beginning of data.
func Scan(data []byte, maxDepth int) Scanner { return Scanner{data: data, maxDepth: maxDepth} }

// CheckJSON refuses data unless it is exactly one JSON value.
func CheckJSON(data []byte, maxDepth int) error {
	s := Scan(data, maxDepth)
	return s.document()
}

// IsJSON reports whether data is exactly one JSON value.
func IsJSON(data []byte, maxDepth int) bool {
	s := Scanner{data: data, maxDepth: maxDepth, noDetails: true}
	return s.document() == nil
}

// document consumes one value, and refuses anything after it.
func (s *Scanner) document() error {
	if err := s.skip(0); err != nil {
		return err
	}
	return s.End()
}

// Peek returns the next byte that is not white space, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// Left skips white space, and returns the number of bytes that remain.
func (s *Scanner) Left() int {
	s.Peek()
	return len(s.data) - s.pos
}

// End refuses anything but white space.
func (s *Scanner) End() error {
	if s.Left() > 0 {
		return s.Expected("the end")
	}
	return nil
}

// Null consumes a null, if one is next, and reports whether it did.
func (s *Scanner) Null() bool { return s.Peek() == 'n' && s.literal("null") }

// Value consumes any value and returns its text, which shares the input's memory.
func (s *Scanner) Value() ([]byte, error) {
	s.Peek()
	start := s.pos
	err := s.skip(0)
	return s.data[start:s.pos], err
}

// Object calls field with each name of an object. field must consume that name's value.
func (s *Scanner) Object(field func(name []byte) error) error {
	return s.sequence('{', '}', "an object", func() error {
		name, err := s.String()
		if err != nil {
			return err
		}
		if !s.take(':') {
			return s.Expected("a colon")
		}
		return field(name)
	})
}

// Array calls element for each element of an array. element must consume it.
func (s *Scanner) Array(element func() error) error {
	return s.sequence('[', ']', "an array", element)
}

// sequence reads items between two brackets, with commas between them. what names it in an error.
func (s *Scanner) sequence(opening, closing byte, what string, item func() error) error {
	if !s.take(opening) {
		return s.Expected(what)
	}
	if s.take(closing) {
		return nil
	}
	for {
		if err := item(); err != nil {
			return err
		}
		if s.take(closing) {
			return nil
		}
		if !s.take(',') {
			return s.Expected("a comma or " + string(closing))
		}
	}
}

// take consumes c if it is the next byte after white space.
func (s *Scanner) take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.pos++
	return true
}

// skip consumes one value that lies within depth objects or arrays.
func (s *Scanner) skip(depth int) error {
	c := s.Peek()
	if (c == '{' || c == '[') && depth >= s.maxDepth {
		return Errorf(Invalid, "the JSON is nested more than %d deep; flatten it, or raise --max-json-depth",
			s.maxDepth)
	}
	switch {
	case c == '"':
		_, err := s.skipString()
		return err
	case c == '{':
		return s.sequence('{', '}', "an object", func() error {
			if _, err := s.skipString(); err != nil {
				return err
			}
			if !s.take(':') {
				return s.Expected("a colon")
			}
			return s.skip(depth + 1)
		})
	case c == '[':
		return s.Array(func() error { return s.skip(depth + 1) })
	case c == '-' || '0' <= c && c <= '9':
		return s.skipNumber()
	case s.literal("true") || s.literal("false") || s.literal("null"):
		return nil
	}
	return s.Expected("a value")
}

func (s *Scanner) literal(word string) bool {
	if end := s.pos + len(word); end <= len(s.data) && string(s.data[s.pos:end]) == word {
		s.pos = end
		return true
	}
	return false
}

func (s *Scanner) skipNumber() error {
	s.literal("-")
	valid := s.literal("0") || s.digits()
	if valid && s.literal(".") {
		valid = s.digits()
	}
	if valid && (s.literal("e") || s.literal("E")) {
		if !s.literal("+") {
			s.literal("-")
		}
		valid = s.digits()
	}
	if !valid {
		return s.Expected("a digit")
	}
	return nil
}

func (s *Scanner) digits() bool {
	start := s.pos
	for s.pos < len(s.data) && s.data[s.pos]-'0' <= 9 {
		s.pos++
	}
	return s.pos > start
}

// Expected returns a syntax error that says what was expected at the scanner's position, and what is there.
func (s *Scanner) Expected(what string) error {
	if s.noDetails {
		return Invalid
	}
	line, column := s.Place()
	found := "the end"
	if rest := s.data[s.pos:]; len(rest) > 0 {
		found = Quote(rest[:min(len(rest), 12)])
	}
	return Errorf(Invalid, "bad JSON at line %d, column %d: expected %s, found %s", line, column, what, found)
}

// Place is the scanner's line and column, both from 1.
func (s *Scanner) Place() (line, column int) { return PlaceAfter(s.data[:s.pos]) }

// PlaceAfter is the line and column, both from 1, of whatever follows a text. A line ends with LF, CRLF or CR.
func PlaceAfter(text []byte) (line, column int) {
	lineEnds := bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
	lastLine := text[bytes.LastIndexAny(text, "\r\n")+1:]
	return 1 + lineEnds, 1 + utf8.RuneCount(lastLine)
}

// Pass consumes text if it is next after white space, and reports whether it did.
func (s *Scanner) Pass(text string) bool {
	s.Peek()
	return s.literal(text)
}

// OnLastLine reports whether nothing but white space follows the scanner's line.
func (s *Scanner) OnLastLine() bool {
	return !bytes.ContainsAny(bytes.TrimSpace(s.data[s.pos:]), "\r\n")
}
