package datafile

import (
	"regexp"
	"slices"
	"strings"
)

const headerAdvice = "name the header's line with --header-line"

// missingValue matches the usual ways to write that a cell has no value.
var missingValue = regexp.MustCompile(`(?i)^(#?n[/.]?a\.?|nan|null|nil|none|unknown|missing|\\N|[-–—?.]+)$`)

// numberColumns lists the columns that hold mostly numbers below the row at, and a name or nothing in that row.
func (s sample) numberColumns(at int) (columns []int) {
	for column, cell := range s.rows[at].cells {
		numbers, others := 0, 0
		for _, row := range s.rows[at+1:] {
			if below := row.cell(column); numeric.MatchString(below) {
				numbers++
			} else if below != "" && !missingValue.MatchString(below) {
				others++
			}
		}
		// A few words do not change what a column is.
		if numbers > 2*others && !numeric.MatchString(cell) && !missingValue.MatchString(cell) {
			columns = append(columns, column)
		}
	}
	return columns
}

// wordsAboveNumbers counts the words that a row without numbers has in columns of numbers.
func (s sample) wordsAboveNumbers(at int) int {
	if at >= len(s.rows) || s.rows[at].hasNumber() {
		return 0
	}
	return countFunc(s.numberColumns(at), func(column int) bool { return s.rows[at].cell(column) != "" })
}

func errTwoHeaders(first, second row) error {
	return faultf(first.line, "the header may be this line, %s, or line %d, %s; %s",
		first, second.line, second, headerAdvice)
}

// findHeader returns the index of the likeliest header, and an error if that is only a guess.
func (s sample) findHeader() (int, error) {
	at, err := s.skipTitles()
	if err != nil {
		return at, err
	}
	header := s.rows[at]
	if header.hasNumber() {
		return at, faultf(header.line,
			"%s looks like data, not like a header; "+
				"name the columns with --columns a,b,c, or pass --header-line %d if it is the header",
			header, header.line)
	}
	if runnerUp := s.otherHeader(at); runnerUp > 0 {
		return at, errTwoHeaders(header, s.rows[runnerUp])
	}
	return at, nil
}

// skipTitles returns the index of the first row that is as wide as the table and fuller than the rows above.
// It returns an error if that row and the first could each be the header.
func (s sample) skipTitles() (int, error) {
	// Many bare lines above a row of names are as likely the cells of a single column.
	const maxBareTitles = 2
	first := s.rows[0]
	if s.mayHideHeader() {
		return 0, faultf(first.line, "%s may be a title or the header; %s", first, headerAdvice)
	}

	fullest := 1   // the most filled cells in any row so far
	titles := true // every row so far looks like a title
	for at, candidate := range s.rows {
		if at > 0 && s.delimiter != 0 && len(candidate.cells) == s.width && candidate.filled() > fullest {
			numbersBelow := len(s.numberColumns(at)) > 0
			isFullWidth := func(above row) bool { return len(above.cells) >= s.width }
			narrower := !slices.ContainsFunc(s.rows[:at], isFullWidth)
			// The signs of a header: an empty row before it, numbers below it, and only narrower rows above it.
			isSet := func(sign bool) bool { return sign }
			signs := countFunc([]bool{candidate.afterBlank, numbersBelow, narrower}, isSet)
			// A spreadsheet does not quote a cell for holding a delimiter other than its own, so these may be
			// the whole cells of a single column.
			mayBeInCell := s.unlikelyDelimiter && (!numbersBelow || s.delimiter == '|')
			mayBeOneColumn := titles && narrower && !candidate.afterBlank && mayBeInCell
			likely := signs >= 2 || titles && (numbersBelow || !candidate.spaced && (at <= maxBareTitles || !narrower))
			switch {
			case !candidate.hasNumber() && likely && !mayBeOneColumn:
				return at, nil
			case titles || !candidate.hasNumber() && numbersBelow:
				return at, errTwoHeaders(first, candidate)
			}
		}
		if !candidate.isTitle(s.width) {
			fullest = max(fullest, candidate.filled())
			titles = false
		}
		if !titles && len(candidate.cells) == s.width && candidate.filled() == s.width {
			break
		}
	}
	return 0, nil
}

// otherHeader returns the index of a later row that would be the header if the row at were only a title with a
// delimiter in it, or 0. Words alone cannot tell names from values, so it goes by how the rows are written.
func (s sample) otherHeader(at int) int {
	const maxTitles = 10
	if s.delimiter == 0 {
		return 0
	}
	header := s.rows[at]
	tableIsProse := 2*countFunc(s.rows[at+1:], func(r row) bool { return r.spaced }) > len(s.rows)-at-1
	readsAsText := func(r row) bool { return r.spaced && !tableIsProse || r.isRemark() }
	onlyTextAbove := readsAsText(header)
	for i := at + 1; i < min(len(s.rows), at+1+maxTitles); i++ {
		r := s.rows[i]
		startsBlock := r.afterBlank && i+1 < len(s.rows) && !s.rows[i+1].afterBlank
		switch {
		case r.hasNumber() || len(r.cells) != s.width || r.filled() < 2 || readsAsText(r): // cannot be a header
		case onlyTextAbove, startsBlock && s.wordsAboveNumbers(i) > 0:
			return i
		case i == at+1 && (startsBlock && at == 0 || r.isHeading() && r.usedWidth() > header.usedWidth()):
			return i
		}
		onlyTextAbove = onlyTextAbove && readsAsText(r)
	}
	return 0
}

// joinedNames matches two words with a delimiter and no space between them.
var joinedNames = regexp.MustCompile(`\pL[,;\t]\pL`)

// mayHideHeader reports whether what seems a single column may start with a title and not with its header:
// its first cell is a comment, stands above several names, or has an empty row below it.
func (s sample) mayHideHeader() bool {
	if len(s.rows) < 2 || slices.ContainsFunc(s.rows, func(r row) bool { return r.filled() > 1 }) {
		return false
	}
	second := s.rows[1]
	isComment := strings.HasPrefix(s.rows[0].cells[0], "# ")
	aboveNames := s.delimiter == 0 && joinedNames.MatchString(second.cells[0])
	standsApart := len(s.rows) > 2 && second.afterBlank && !s.rows[2].afterBlank && second.isHeading()
	return isComment || aboveNames || standsApart
}
