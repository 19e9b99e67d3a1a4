package datafile

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
)

// sample is the first rows of a table, as one delimiter cuts them.
type sample struct {
	dialect
	// unlikelyDelimiter is set for a guessed delimiter that the file's name does not suggest.
	// It may then be part of a cell.
	unlikelyDelimiter bool
	rows              []row
	// width is the most common number of cells above one, and rowsAtWidth counts the rows that have it.
	width, rowsAtWidth int
}

// extensionDelimiter is the one that the file's name suggests.
func (r *Reader) extensionDelimiter() byte {
	return cmp.Or(map[string]byte{".tsv": '\t', ".tab": '\t', ".psv": '|'}[r.extension()], ',')
}

// dialectOf takes quotes as CSV's between commas or semicolons, unless the options say otherwise.
func (r *Reader) dialectOf(delimiter byte) dialect {
	d := dialect{delimiter: delimiter, quotes: r.options.Quotes}
	if usual := cmp.Or(delimiter, r.extensionDelimiter()); d.quotes == "" && (usual == ',' || usual == ';') {
		d.quotes = CSVQuotes
	}
	return d
}

// sampleWith cuts the first rows with one delimiter, without consuming them. Rows that it cannot cut are left out.
func (r *Reader) sampleWith(delimiter byte) sample {
	s := sample{dialect: r.dialectOf(delimiter)}
	s.unlikelyDelimiter = r.options.Delimiter == 0 && delimiter != '\t' && delimiter != r.extensionDelimiter()

	rowsOfWidth := map[int]int{}
	head := &buffer{rest: r.text.head(), line: r.text.line, err: io.EOF}
	for len(s.rows) < sampleRows && len(head.rest) > 0 {
		row, err := readRow(head, s.dialect)
		if err != nil {
			continue
		}
		s.rows = append(s.rows, row)

		width := len(row.cells)
		if width <= 1 {
			continue
		}
		rowsOfWidth[width]++
		if count := rowsOfWidth[width]; count > s.rowsAtWidth || count == s.rowsAtWidth && width > s.width {
			s.width, s.rowsAtWidth = width, count
		}
	}
	return s
}

// bestSample cuts the head with the delimiter that fits it best, which is 0 for a
// single column. runnerUp is another delimiter that fits as well, or 0.
func (r *Reader) bestSample() (best sample, runnerUp byte) {
	if r.options.Delimiter != 0 {
		return r.sampleWith(r.options.Delimiter), 0
	}
	for _, delimiter := range []byte("\t,;|") {
		s := r.sampleWith(delimiter)
		first := slices.IndexFunc(s.rows, func(row row) bool { return len(row.cells) > 1 })
		// A delimiter that the first row lacks counts only if that row may be a title and most later rows agree.
		if first < 0 || first > 0 && (r.headerIsKnown() || s.rowsAtWidth < 2 || 2*s.rowsAtWidth <= len(s.rows)-first) {
			continue
		}
		// Bars that start below the first line are lists within one column's cells, unless the rows show a header.
		lateBars := delimiter == '|' && s.unlikelyDelimiter && first > 0
		if lateBars && !s.rows[first].afterBlank && s.wordsAboveNumbers(first) == 0 {
			continue
		}
		switch order := cmp.Or(cmp.Compare(s.rowsAtWidth, best.rowsAtWidth), cmp.Compare(s.width, best.width)); {
		case order > 0:
			best = s
			runnerUp = 0
		case order == 0 && best.delimiter == ',' && delimiter == ';':
			// Only this tie is in doubt: a tab is seldom part of a cell, and a bar seldom a delimiter.
			runnerUp = delimiter
		}
	}
	if best.delimiter == 0 {
		return r.sampleWith(0), 0
	}
	return best, runnerUp
}

func (r *Reader) headerIsKnown() bool { return r.options.HeaderLine > 0 || r.options.Columns != nil }

// declaredDelimiter reads the line by which a file tells Excel its delimiter.
func declaredDelimiter(line []byte) byte {
	line = bytes.Trim(line, `" `)
	const prefix = "sep="
	if len(line) <= len(prefix) || !strings.EqualFold(string(line[:len(prefix)]), prefix) {
		return 0
	}
	// A spreadsheet that saves the line again pads it with empty cells.
	if c := line[len(prefix)]; IsDelimiter(c) && len(bytes.Trim(line[len(prefix):], `"`+string(rune(c)))) == 0 {
		return c
	}
	return 0
}

// IsDelimiter reports whether cells can be cut at a byte.
func IsDelimiter(c byte) bool { return c == '\t' || strings.IndexByte(",;|:~^", c) >= 0 }
