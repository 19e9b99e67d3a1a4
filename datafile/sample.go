package datafile

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
)

// sample is the first rows of a table, as one delimiter cuts them.
type sample struct {
	delimiter byte
	rows      []row
	// width is the most common number of cells above one, and fitting counts the rows that have it.
	width, fitting int
}

func (r *Reader) cut(delimiter byte) sample {
	s, widths := sample{delimiter: delimiter}, map[int]int{}
	head := &text{rest: r.text.head(), line: r.text.line, err: io.EOF}
	for len(s.rows) < sampleRows && len(head.rest) > 0 {
		if row, err := readRow(head, delimiter); err == nil {
			s.rows = append(s.rows, row)
			if n := len(row.cells); n > 1 {
				if widths[n]++; widths[n] > s.fitting || widths[n] == s.fitting && n > s.width {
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

// numberColumns lists the columns that have only numbers below a row, and none in it.
func (s sample) numberColumns(at int) (columns []int) {
	for column, cell := range s.rows[at].cells {
		numbers, others := 0, 0
		for _, row := range s.rows[at+1:] {
			if below := row.cell(column); numeric.MatchString(below) {
				numbers++
			} else if below != "" {
				others++
			}
		}
		// A few cells such as n/a do not change what a column is.
		if numbers > 2*others && !numeric.MatchString(cell) {
			columns = append(columns, column)
		}
	}
	return columns
}

const headerCure = "name the header's line with --header-line"

// findHeader returns the index of the likeliest header, and an error if that is only a guess.
func (s sample) findHeader() (int, error) {
	// Many bare lines above a row of names are as likely the cells of a single column.
	const mostBareTitles = 2
	first, fullest, titles := s.rows[0], 1, true
	if s.mayHideHeader() {
		return 0, faultf(first.line, "%s may be a title or the header; %s", first, headerCure)
	}
	for at, candidate := range s.rows {
		if at > 0 && s.delimiter != 0 && len(candidate.cells) == s.width && candidate.filled() > fullest {
			typed := len(s.numberColumns(at)) > 0
			narrower := !slices.ContainsFunc(s.rows[:at], func(above row) bool { return len(above.cells) >= s.width })
			signs := countFunc([]bool{candidate.afterBlank, typed, narrower}, func(sign bool) bool { return sign })
			switch {
			case !candidate.hasNumber() && (signs >= 2 || titles && (typed || !candidate.prose && (at <= mostBareTitles || !narrower))):
				return at, nil
			case titles || !candidate.hasNumber() && typed:
				return at, faultf(first.line, "the header may be this line, %s, or line %d, %s; %s", first, candidate.line, candidate, headerCure)
			}
		}
		if !candidate.isTitle(s.width) {
			fullest, titles = max(fullest, candidate.filled()), false
		}
		if !titles && len(candidate.cells) == s.width && candidate.filled() == s.width {
			break
		}
	}
	if first.hasNumber() {
		return 0, faultf(first.line, "%s looks like data, not like a header; name the columns with --columns a,b,c, or pass --header-line %d if it is the header", first, first.line)
	}
	return 0, nil
}

var joinedNames = regexp.MustCompile(`\pL[,;\t]\pL`)

// mayHideHeader reports whether the first cell of what seems a single column stands apart, or stands above several names.
func (s sample) mayHideHeader() bool {
	if len(s.rows) < 2 || slices.ContainsFunc(s.rows, func(r row) bool { return r.filled() > 1 }) {
		return false
	}
	second := s.rows[1]
	return s.delimiter == 0 && joinedNames.MatchString(second.cells[0]) ||
		len(s.rows) > 2 && second.afterBlank && !s.rows[2].afterBlank && second.isHeading()
}

// hasUnits reports whether the row below the header has words only where the rows below it have numbers.
func (s sample) hasUnits(header int) bool {
	at := header + 1
	if at+1 >= len(s.rows) || s.rows[at].hasNumber() || s.delimiter == 0 {
		return false
	}
	const longestUnit = 12
	units := countFunc(s.numberColumns(at), func(column int) bool {
		unit := s.rows[at].cell(column)
		return unit != "" && len(unit) <= longestUnit
	})
	return units == s.rows[at].filled() || units >= 2
}
