package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

func (r *Reader) extension() string { return strings.ToLower(filepath.Ext(r.options.Name)) }

// detect finds the format from the options, then the file's name, then its first lines.
func (r *Reader) detect() (Format, error) {
	if o := r.options; o.Delimiter != 0 || o.Quotes != "" || o.HeaderLine > 0 || o.Columns != nil || o.AllRows {
		return CSV, nil
	}
	switch r.extension() {
	case ".csv", ".tsv", ".tab", ".psv":
		return CSV, nil
	case ".json", ".jsonl", ".ndjson":
		return JSON, nil
	}
	r.text.readUntil(func() bool { return len(bytes.TrimSpace(r.text.head())) > 0 })
	// The first line may be longer than the head.
	first := firstLine(r.text.rest[:min(len(r.text.rest), headBytes)])
	switch {
	case opensJSON(first):
		return JSON, nil
	case declaredDelimiter(first) != 0:
		return CSV, nil
	case r.extension() == ".log":
		return Lines, nil
	}
	return r.tableOrLines()
}

// firstLine passes over blank lines and comments.
func firstLine(text []byte) []byte {
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' && !bytes.HasPrefix(line, []byte("//")) && !bytes.HasPrefix(line, []byte("```")) {
			return line
		}
	}
	return nil
}

// opensJSON tells an object or an array from a line such as "[INFO] started".
func opensJSON(line []byte) bool {
	if len(line) == 0 || line[0] != '{' && line[0] != '[' {
		return false
	}
	// A line that opens so is meant as JSON, and a fault in it is worth a message.
	if inside := bytes.TrimLeft(line, "[ \t"); bytes.HasPrefix(inside, []byte("{")) && bytes.HasPrefix(bytes.TrimLeft(inside[1:], " \t"), []byte(`"`)) {
		return true
	}
	tokens := json.NewDecoder(bytes.NewReader(line))
	tokens.UseNumber()
	for {
		if _, err := tokens.Token(); err != nil {
			_, malformed := errors.AsType[*json.SyntaxError](err)
			return !malformed
		}
	}
}

// tableOrLines takes a text for a table only on good evidence, since a wrong guess either way spoils every message.
func (r *Reader) tableOrLines() (Format, error) {
	s, rival := r.sample()
	// One line alone cannot show a table.
	for len(s.rows) == 1 && s.rows[0].isHeading() && !s.rows[0].prose && s.delimiter != 0 && r.text.moreHead() {
		s, rival = r.sample()
	}
	if s.delimiter == 0 {
		return Lines, nil
	}
	at, _ := s.findHeader()
	header, below := s.rows[at], s.rows[at+1:]
	even := len(below) > 0 && 2*countFunc(below, func(row row) bool { return len(row.cells) == len(header.cells) }) > len(below)
	namesKey := r.options.Key != nil && slices.ContainsFunc(header.cells, func(name string) bool { return strings.EqualFold(name, *r.options.Key) })
	switch {
	case namesKey || even && header.isHeading() && rival == 0 && len(s.numberColumns(at)) > 0:
		r.note("read as CSV, with the header on line %d; --format lines would publish each line as it is", header.line)
		return CSV, nil
	case even && header.isHeading() && at == 0 && !header.prose:
		return "", faultf(header.line, "this may be the header of a table, or a plain line; pass --format csv or --format lines")
	}
	return Lines, nil
}

func countFunc[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
