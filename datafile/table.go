package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

// tableReader reads rows as objects of strings.
type tableReader struct {
	*Reader
	dialect dialect
	header  row
	columns []column
	// key is the index of the key's column, or -1.
	key int
	// unitsLine is the line of a row that looks like units, or 0.
	unitsLine int
	totals    totals
	body      []byte
}

type column struct {
	// jsonName is the column's name as a JSON string, with a colon after it.
	jsonName []byte
	// unnamed columns are left out of a row in which they are empty.
	unnamed bool
}

// openTable finds the delimiter, reads the header, and returns the function that reads each row.
func (r *Reader) openTable() (func() (Record, error), error) {
	if err := r.skipPreamble(); err != nil {
		return nil, err
	}
	s, runnerUp := r.bestSample()
	// A title may arrive on a pipe before its table does.
	for !s.isSettled() && r.text.growHead() {
		s, runnerUp = r.bestSample()
	}
	if len(s.rows) == 0 && s.delimiter == 0 && len(r.text.rest) > headBytes {
		return nil, faultf(r.text.line,
			"the first row is too long to tell what divides its cells; name it with --delimiter")
	}
	if runnerUp != 0 {
		return nil, faultf(s.rows[0].line, "the cells may be divided by %q or by %q; name one with --delimiter",
			s.delimiter, runnerUp)
	}

	t := &tableReader{Reader: r, dialect: s.dialect, key: -1, header: row{line: r.text.line, cells: r.options.Columns}}
	if r.options.Columns == nil || r.options.HeaderLine > 0 {
		err := t.readHeader(s)
		if errors.Is(err, io.EOF) {
			return func() (Record, error) { return Record{}, io.EOF }, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return t.next, t.nameColumns()
}

// isSettled reports whether further rows are unlikely to change what the sample says.
func (s sample) isSettled() bool { return s.rowsAtWidth >= 2 || len(s.rows) >= sampleRows/10 }

// skipPreamble consumes the lines above --header-line, a line that declares the delimiter, and a code fence.
func (r *Reader) skipPreamble() error {
	for {
		end := r.text.lineEnd()
		line := r.text.rest[:end]
		declared := declaredDelimiter(line)
		if r.options.Delimiter == 0 {
			r.options.Delimiter = declared
		}
		if declared == 0 && r.text.line >= r.options.HeaderLine && !isFence(string(line)) {
			return nil
		}

		_, err := r.text.readLine()
		if errors.Is(err, io.EOF) {
			return faultf(r.text.line, "the file ends before --header-line %d", r.options.HeaderLine)
		}
		if err != nil {
			return err
		}
	}
}

// isFence recognizes the line that opens a Markdown code block, around a table that was pasted from one.
func isFence(line string) bool {
	return strings.HasPrefix(line, "```") && !strings.ContainsAny(line, ",;\t|")
}

// readHeader consumes the rows up to and including the header.
func (t *tableReader) readHeader(s sample) (err error) {
	head := bytes.TrimSpace(t.text.head())
	looksLikeJSON := bytes.HasPrefix(head, []byte(`{"`)) || bytes.HasPrefix(head, []byte(`[{`))
	if looksLikeJSON && t.options.HeaderLine == 0 {
		return faultf(t.text.line, "this is JSON, not CSV; pass --format json")
	}

	at := 0
	if len(s.rows) > 0 && t.options.HeaderLine == 0 {
		at, err = s.findHeader()
		if err != nil {
			return err
		}
	}

	for {
		t.header, err = readRow(t.text, t.dialect)
		if err != nil || at == 0 || t.header.line >= s.rows[at].line {
			break
		}
		t.note("line %d is above the header, and is passed over: %s", t.header.line, t.header)
	}
	if fault, ok := errors.AsType[*Fault](err); ok {
		return faultf(fault.Line, "%s; if this is a title, %s", fault.Cause, headerAdvice)
	} else if err != nil {
		return err
	}
	if at+1 < len(s.rows) {
		t.inspectFirstRow(s, at+1)
	}
	return t.checkText(t.header.line, []byte(strings.Join(t.header.cells, " ")))
}

// inspectFirstRow looks for signs that the row below the header is not what it is taken for.
func (t *tableReader) inspectFirstRow(s sample, at int) {
	first := s.rows[at]
	words := s.wordsAboveNumbers(at)
	onlyUnits := words+countFunc(first.cells, missingValue.MatchString) == first.filled()
	switch {
	case s.delimiter == 0:
		if strings.Contains(first.cells[0], "|") && t.options.HeaderLine == 0 {
			t.note("read as one column; --delimiter '|' would divide its cells at the bars")
		}
	case onlyUnits && (words > 0 || first.filled() < t.header.usedWidth()):
		t.unitsLine = first.line
	case words > 0 && t.options.HeaderLine == 0:
		t.note("line %d has words above columns of numbers, and is taken as data; "+
			"if it is the header, pass --header-line %[1]d", first.line)
	}
}

// nameColumns gives each column a name that no other has, and finds the key's column.
func (t *tableReader) nameColumns() error {
	names := t.header.cells
	if t.options.Columns != nil {
		names = t.options.Columns
	}
	given := map[string]bool{}
	used := map[string]int{}
	for _, name := range names {
		given[name] = true
	}
	for i, name := range names {
		unique, base := name, name
		if name == "" {
			base = fmt.Sprintf("column_%d", i+1)
			unique = base
		}
		for used[unique] > 0 || unique != name && given[unique] {
			used[base] = max(used[base], 1) + 1
			unique = fmt.Sprintf("%s_%d", base, used[base])
		}
		used[unique]++
		if name != "" && unique != name {
			t.note("column %d repeats the name %s, and is published as %s", i+1, core.Quote(name), core.Quote(unique))
		}
		jsonName := append(core.AppendJSONString(nil, []byte(unique)), ':')
		t.columns = append(t.columns, column{jsonName: jsonName, unnamed: name == ""})
	}

	t.totals = make(totals, row{cells: names}.usedWidth())
	if t.options.Key == nil {
		return nil
	}
	return t.findKey(names, *t.options.Key)
}

// findKey looks for the key's column by its exact name first, and then in either case.
func (t *tableReader) findKey(names []string, key string) error {
	for _, matches := range []func(string) bool{
		func(name string) bool { return name == key },
		func(name string) bool { return strings.EqualFold(name, key) },
	} {
		t.key = slices.IndexFunc(names, matches)
		if countFunc(names, matches) > 1 {
			return faultf(t.header.line,
				"--key: several columns are named %s; rename one, or pass --columns with --header-line",
				core.Quote(key))
		} else if t.key >= 0 {
			return nil
		}
	}
	return faultf(t.header.line, "%v", errUnknownKey("column", key, names))
}

// nextRow returns the next row of data. It skips repeats of the header, and a closing code fence.
func (t *tableReader) nextRow() (row, error) {
	for {
		r, err := readRow(t.text, t.dialect)
		switch {
		case err != nil:
			return r, err
		case len(r.cells) > 1 && t.options.Columns == nil && slices.Equal(r.cells, t.header.cells):
			t.note("line %d repeats the header, and is passed over", r.line)
		case len(r.cells) > 1 || r.cells[0] != "```":
			return r, nil
		}
	}
}

func (t *tableReader) next() (Record, error) {
	r, err := t.nextRow()
	if err == nil {
		err = t.check(r)
	}
	if err != nil {
		return Record{}, err
	}
	t.totals.add(r)

	t.body = append(t.body[:0], '{')
	for i, column := range t.columns {
		if cell := r.cell(i); cell != "" || !column.unnamed {
			t.body = append(t.body, column.jsonName...)
			t.body = core.AppendJSONString(t.body, []byte(cell))
			t.body = append(t.body, ',')
		}
	}
	t.body[len(t.body)-1] = '}'

	record := Record{Line: r.line, Body: t.body}
	if t.key >= 0 {
		record.Key = append([]byte{}, r.cell(t.key)...)
	}
	return record, nil
}

// check returns a fault for a row that does not fit the header, or that does not look like data.
func (t *tableReader) check(r row) error {
	if slices.ContainsFunc(r.cells, func(cell string) bool { return !utf8.ValidString(cell) }) {
		return t.checkText(r.line, []byte(strings.Join(r.cells, " ")))
	}
	const advice = "; remove it, or pass --all-rows to publish it"
	width := len(t.columns)
	isNamed := func(c column) bool { return !c.unnamed }
	switch {
	case len(r.cells) > width && row{cells: r.cells[width:]}.filled() > 0:
		return faultf(r.line, "the row has %d cells and the header on line %d has %d; "+
			"put quotes around a cell that holds %q, or %s",
			len(r.cells), t.header.line, width, t.dialect.delimiter, headerAdvice).passable()
	case len(r.cells) < width && r.quotedDelimiter:
		return faultf(r.line, "quotes leave the row with only %d of its %d cells; %s, or else --quotes csv",
			len(r.cells), width, quotesAdvice).passable()
	case t.options.AllRows: // takes all that the cases below refuse
	case len(r.cells) < width && slices.ContainsFunc(t.columns[len(r.cells):], isNamed):
		return faultf(r.line, "the row %s has only %d of the %d cells of the header on line %d; "+
			"mend it, or pass --all-rows to take the missing ones as empty",
			r, len(r.cells), width, t.header.line).passable()
	case r.line == t.unitsLine:
		return faultf(r.line, "%s looks like a row of units%s", r, advice).passable()
	case t.totals.isTotalsRow(r):
		return faultf(r.line, "%s looks like a row of totals%s", r, advice).passable()
	}
	return nil
}
