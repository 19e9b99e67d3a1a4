package datafile

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tandem-mq/tandem/core"
)

// row is one row of a table.
type row struct {
	line  int
	cells []string
	// afterBlank is set if an empty row comes before it.
	afterBlank bool
	// spaced is set if a space follows a delimiter, as in a sentence.
	spaced bool
	// quotedDelimiter is set if a cell holds a delimiter between quotes that may only be text.
	quotedDelimiter bool
}

// dialect is how a table's lines are cut into cells.
type dialect struct {
	// delimiter is 0 if each row is one cell.
	delimiter byte
	// quotes is empty if that is not known: some programs put quotes around cells between tabs, and most do not.
	quotes Quotes
}

const quotesAdvice = "if quotes are text in this file, pass --quotes none"

// cut splits a line at its first delimiter, whatever quotes there are.
func (d dialect) cut(line string) (cell, rest string, more bool) {
	if d.delimiter == 0 {
		return line, "", false
	}
	return strings.Cut(line, string(rune(d.delimiter)))
}

// textAfterQuotes matches a cell such as: "Big" sale.
var textAfterQuotes = regexp.MustCompile(`^"([^"]|"")*"([^" \t]|[ \t]+[^ \t])`)

// opensQuote reports whether a line's first cell is in quotes.
func (d dialect) opensQuote(line string) bool {
	if d.quotes == NoQuotes || !strings.HasPrefix(line, `"`) {
		return false
	}
	if d.quotes == CSVQuotes {
		return true
	}
	cell, _, _ := d.cut(line)
	return !textAfterQuotes.MatchString(cell)
}

// readRow returns the next row that has anything in it.
//
// encoding/csv does not serve here. It either refuses a bare quote, as in 5" disk, or with LazyQuotes lets an unclosed
// quote swallow the rows below without an error. It cannot take quotes as text, which most tab-separated files need.
// It refuses spaces after a closing quote, and does not say if a cell was quoted, which decides if its spaces stay.
func readRow(in *buffer, d dialect) (row, error) {
	for afterBlank := false; ; afterBlank = true {
		r := row{line: in.line, cells: make([]string, 0, 8), afterBlank: afterBlank}
		line, err := in.readLine()
		if err != nil {
			return row{}, err
		}
		line = bytes.TrimPrefix(line, []byte(core.ByteOrderMark))
		if isBlank(line) {
			continue
		}
		err = r.split(in, string(line), d)
		if err != nil || r.filled() > 0 {
			return r, err
		}
	}
}

// split cuts a line into the row's cells. It takes further lines from in while a quote is open.
func (r *row) split(in *buffer, line string, d dialect) (err error) {
	padding := " \t"
	if d.delimiter == '\t' {
		padding = " "
	}
	for len(r.cells) < maxColumns {
		var cell string
		line = strings.TrimLeft(line, padding)
		quoted := d.opensQuote(line)
		if quoted {
			cell, line, err = r.readQuoted(in, line[1:])
			if err != nil {
				return err
			}
		}

		bare, rest, more := d.cut(line)
		bare = strings.TrimRight(bare, padding)
		if quoted && bare != "" {
			fault := faultf(r.line, `cell %d has %s after its closing quote; write a quote within quotes as "" or, %s`,
				len(r.cells)+1, core.Quote(bare), quotesAdvice)
			// If the quote opened on an earlier line, it may have taken whole rows with it.
			fault.Passable = in.line <= r.line+1
			return fault
		}
		if quoted && d.quotes == "" {
			_, _, holdsDelimiter := d.cut(cell)
			r.quotedDelimiter = r.quotedDelimiter || holdsDelimiter
			// Rows that a stray quote has merged leave their delimiters and line ends in one cell.
			if (holdsDelimiter || d.delimiter == 0) && strings.Contains(cell, "\n") {
				return faultf(r.line,
					"the quote that opens cell %d may be text, or may join the next lines to this row; "+
						"pass --quotes none or --quotes csv", len(r.cells)+1)
			}
		}

		r.cells = append(r.cells, cell+bare)
		if !more {
			return nil
		}
		line = rest
		r.spaced = r.spaced || strings.HasPrefix(rest, " ")
	}
	return faultf(r.line, "the row has more than %d cells; check --delimiter", maxColumns)
}

// readQuoted starts after an opening quote, and returns the cell and what follows its closing one.
func (r *row) readQuoted(in *buffer, line string) (cell, rest string, err error) {
	var whole strings.Builder
	for whole.Len() <= maxRecordBytes {
		before, after, found := strings.Cut(line, `"`)
		whole.WriteString(before)
		if found {
			rest, doubled := strings.CutPrefix(after, `"`)
			if !doubled {
				return whole.String(), after, nil
			}
			whole.WriteByte('"')
			line = rest
			continue
		}

		// The cell goes on in the next line.
		next, err := in.readLine()
		if err != nil && in.ended() {
			break
		}
		if err != nil {
			return "", "", err
		}
		whole.WriteByte('\n')
		line = string(next)
	}
	return "", "", faultf(r.line, `the quote that opens cell %d is never closed; close it or, %s`,
		len(r.cells)+1, quotesAdvice)
}

// filled counts the cells that are not empty.
func (r row) filled() int { return countFunc(r.cells, func(cell string) bool { return cell != "" }) }

// usedWidth is the number of cells up to the last one that is filled.
func (r row) usedWidth() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// cell is empty past the row's end.
func (r row) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

// String quotes the start of the row for an error or a note.
func (r row) String() string { return core.Quote(strings.TrimSpace(strings.Join(r.cells, " "))) }

// numeric matches numbers, amounts, dates and times.
var numeric = regexp.MustCompile(`^[-+(]?[$€£]?\.?\d[-+\d.,:/' \x{a0}TZeE]*[%)$€£]?$`)

func (r row) hasNumber() bool { return slices.ContainsFunc(r.cells, numeric.MatchString) }

// isHeading reports whether all cells could be names of columns.
func (r row) isHeading() bool {
	return !slices.ContainsFunc(r.cells, func(cell string) bool { return !mayBeColumnName(cell) })
}

func mayBeColumnName(cell string) bool {
	const longestName = 40
	switch {
	case cell == "":
		return true
	case len([]rune(cell)) > longestName, numeric.MatchString(cell), unicode.IsDigit(rune(cell[0])):
		return false
	case strings.ContainsAny(cell, `{}=@"\`), strings.Contains(cell, "://"):
		return false
	}
	return !strings.ContainsAny(cell[len(cell)-1:], "!?")
}

// isRemark reports a row such as "# exported in May" or "Region:,all".
func (r row) isRemark() bool {
	isLabel := strings.HasSuffix(r.cells[0], ":") && !strings.HasSuffix(r.cell(1), ":")
	return isLabel || strings.HasPrefix(r.cells[0], "# ")
}

// isTitle reports whether a row of a table of several columns is a line of text.
func (r row) isTitle(width int) bool {
	return r.filled() == 1 && r.cells[0] != "" || strings.HasPrefix(r.cells[0], "#") && len(r.cells) != width
}
