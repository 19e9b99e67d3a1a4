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
	// foreign is set for a guessed delimiter that may as well be part of a cell, going by the file's name.
	foreign bool
	rows    []row
	// width is the most common number of cells above one, and fitting counts the rows that have it.
	width, fitting int
}

// namedDelimiter is the one that the file's name suggests.
func (r *Reader) namedDelimiter() byte {
	return cmp.Or(map[string]byte{".tsv": '\t', ".tab": '\t', ".psv": '|'}[r.extension()], ',')
}

func (r *Reader) dialect(delimiter byte) dialect {
	d := dialect{delimiter: delimiter, quotes: r.options.Quotes}
	if usual := cmp.Or(delimiter, r.namedDelimiter()); d.quotes == "" && (usual == ',' || usual == ';') {
		d.quotes = CSVQuotes
	}
	return d
}

func (r *Reader) cut(delimiter byte) sample {
	s, widths := sample{dialect: r.dialect(delimiter)}, map[int]int{}
	s.foreign = r.options.Delimiter == 0 && delimiter != '\t' && delimiter != r.namedDelimiter()
	head := &text{rest: r.text.head(), line: r.text.line, err: io.EOF}
	for len(s.rows) < sampleRows && len(head.rest) > 0 {
		if row, err := readRow(head, s.dialect); err == nil {
			s.rows = append(s.rows, row)
			if n := len(row.cells); n > 1 {
				widths[n]++
				if widths[n] > s.fitting || widths[n] == s.fitting && n > s.width {
					s.width, s.fitting = n, widths[n]
				}
			}
		}
	}
	return s
}

// sample cuts the head with the delimiter that fits it best, which is 0 for a
// single column. rival is another delimiter that fits as well, or 0.
func (r *Reader) sample() (best sample, rival byte) {
	if r.options.Delimiter != 0 {
		return r.cut(r.options.Delimiter), 0
	}
	for _, delimiter := range []byte("\t,;|") {
		s := r.cut(delimiter)
		first := slices.IndexFunc(s.rows, func(row row) bool { return len(row.cells) > 1 })
		if first < 0 || first > 0 && (r.headerIsKnown() || s.fitting < 2 || 2*s.fitting <= len(s.rows)-first) {
			continue
		}
		// Bars that start below the first line are lists within the cells of one column, unless the rows show a header.
		if delimiter == '|' && s.foreign && first > 0 && !s.rows[first].afterBlank && s.wordsAboveNumbers(first) == 0 {
			continue
		}
		switch order := cmp.Or(cmp.Compare(s.fitting, best.fitting), cmp.Compare(s.width, best.width)); {
		case order > 0:
			best, rival = s, 0
		// A tab is seldom part of a cell, and a bar seldom a delimiter.
		case order == 0 && best.delimiter == ',' && delimiter == ';':
			rival = delimiter
		}
	}
	if best.delimiter == 0 {
		return r.cut(0), 0
	}
	return best, rival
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
