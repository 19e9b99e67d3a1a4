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
	o := r.options
	if o.Delimiter != 0 || o.Quotes != "" || o.HeaderLine > 0 || o.Columns != nil || o.AllRows {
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

// firstLine returns the first line that is not blank, a comment or a Markdown code fence.
func firstLine(text []byte) []byte {
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		isComment := bytes.HasPrefix(line, []byte("#")) || bytes.HasPrefix(line, []byte("//"))
		if len(line) > 0 && !isComment && !bytes.HasPrefix(line, []byte("```")) {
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

	// A line that opens with {" is meant as JSON even if it is malformed, and should get an error that says so.
	inside, isObject := bytes.CutPrefix(bytes.TrimLeft(line, "[ \t"), []byte("{"))
	if isObject && bytes.HasPrefix(bytes.TrimLeft(inside, " \t"), []byte(`"`)) {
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
	s, runnerUp := r.bestSample()
	// One line alone cannot show a table, so wait for the next if this one could be a header.
	for len(s.rows) == 1 && s.rows[0].isHeading() && !s.rows[0].spaced && s.delimiter != 0 {
		if !r.text.growHead() {
			break
		}
		s, runnerUp = r.bestSample()
	}
	if s.delimiter == 0 {
		return Lines, nil
	}

	at, _ := s.findHeader()
	header, below := s.rows[at], s.rows[at+1:]
	sameWidth := countFunc(below, func(row row) bool { return len(row.cells) == len(header.cells) })
	even := 2*sameWidth > len(below)
	isKey := func(name string) bool { return strings.EqualFold(name, *r.options.Key) }
	namesKey := r.options.Key != nil && slices.ContainsFunc(header.cells, isKey)
	switch {
	case namesKey || even && header.isHeading() && runnerUp == 0 && len(s.numberColumns(at)) > 0:
		r.note("read as CSV, with the header on line %d; --format lines would publish each line as it is", header.line)
		return CSV, nil
	case even && header.isHeading() && at == 0 && !header.spaced:
		return "", faultf(header.line,
			"this may be the header of a table, or a plain line; pass --format csv or --format lines")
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
