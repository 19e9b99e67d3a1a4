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
	// prose is set if a space follows a delimiter, as in a sentence.
	prose bool
}

// readRow returns the next row that has anything in it. A delimiter of 0 makes each row one cell.
// It is not encoding/csv, which either refuses 5" within a cell or lets an unclosed quote eat the rows below.
func readRow(t *text, delimiter byte) (row, error) {
	for r := (row{}); ; r.afterBlank = true {
		r.line, r.cells, r.prose = t.line, make([]string, 0, 8), false
		line, err := t.readLine()
		if err != nil {
			return row{}, err
		}
		if line = bytes.TrimPrefix(line, []byte(core.ByteOrderMark)); isBlank(line) {
			continue
		}
		if err := r.split(t, string(line), delimiter); err != nil || r.filled() > 0 {
			return r, err
		}
	}
}

// split takes further lines from t while a quote is open.
func (r *row) split(t *text, line string, delimiter byte) (err error) {
	padding := " \t"
	if delimiter == '\t' {
		padding = " "
	}
	for len(r.cells) < maxColumns {
		var cell string
		quoted := false
		if line, quoted = strings.CutPrefix(strings.TrimLeft(line, padding), `"`); quoted {
			if cell, line, err = r.readQuoted(t, line); err != nil {
				return err
			}
		}
		bare, rest, more := line, "", false
		if delimiter != 0 {
			bare, rest, more = strings.Cut(line, string(rune(delimiter)))
		}
		if bare = strings.TrimRight(bare, padding); quoted && bare != "" {
			fault := faultf(r.line, `cell %d has %s after its closing quote; write a quote within quotes as ""`, len(r.cells)+1, core.Quote(bare))
			// If the quote opened on an earlier line, it may have taken whole rows with it.
			fault.Passable = t.line <= r.line+1
			return fault
		}
		if r.cells = append(r.cells, cell+bare); !more {
			return nil
		}
		line, r.prose = rest, r.prose || strings.HasPrefix(rest, " ")
	}
	return faultf(r.line, "the row has more than %d cells; check --delimiter", maxColumns)
}

// readQuoted starts after an opening quote, and returns the cell and what follows its closing one.
func (r *row) readQuoted(t *text, line string) (cell, rest string, err error) {
	var whole strings.Builder
	for whole.Len() <= maxRecordBytes {
		before, after, found := strings.Cut(line, `"`)
		whole.WriteString(before)
		if !found {
			next, err := t.readLine()
			if err != nil && !t.ended() {
				return "", "", err
			} else if err != nil {
				break
			}
			whole.WriteByte('\n')
			line = string(next)
		} else if line, found = strings.CutPrefix(after, `"`); found {
			whole.WriteByte('"')
		} else {
			return whole.String(), after, nil
		}
	}
	return "", "", faultf(r.line, `the quote that opens cell %d is never closed; close it, or write it as "" within quotes`, len(r.cells)+1)
}

func (r row) filled() int { return countFunc(r.cells, func(cell string) bool { return cell != "" }) }

// cell is empty past the row's end.
func (r row) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

func (r row) String() string { return core.Quote(strings.TrimSpace(strings.Join(r.cells, " "))) }

// numeric matches numbers, amounts, dates and times.
var numeric = regexp.MustCompile(`^[-+(]?[$€£]?\.?\d[-+\d.,:/' \x{a0}TZeE]*[%)$€£]?$`)

func (r row) hasNumber() bool { return slices.ContainsFunc(r.cells, numeric.MatchString) }

// isHeading reports whether all cells could be names of columns.
func (r row) isHeading() bool {
	const longestName = 40
	return !slices.ContainsFunc(r.cells, func(cell string) bool {
		return len([]rune(cell)) > longestName || numeric.MatchString(cell) || strings.ContainsAny(cell, `{}=@"\`) || strings.Contains(cell, "://") ||
			cell != "" && (unicode.IsDigit(rune(cell[0])) || strings.ContainsAny(cell[len(cell)-1:], "!?"))
	})
}

// isTitle reports whether a row of a table of several columns is a line of text.
func (r row) isTitle(width int) bool {
	return r.filled() == 1 && r.cells[0] != "" || strings.HasPrefix(r.cells[0], "#") && len(r.cells) != width
}
