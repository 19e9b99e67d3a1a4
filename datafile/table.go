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

// table reads rows as objects of strings.
type table struct {
	*Reader
	cells   dialect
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
	// member is the name as JSON, with its colon.
	member []byte
	// unnamed columns are left out of a row in which they are empty.
	unnamed bool
}

func (r *Reader) openTable() (func() (Record, error), error) {
	if err := r.passPreamble(); err != nil {
		return nil, err
	}
	s, rival := r.sample()
	// A title may arrive on a pipe before its table does.
	for !s.isSettled() && r.text.moreHead() {
		s, rival = r.sample()
	}
	if len(s.rows) == 0 && s.delimiter == 0 && len(r.text.rest) > headBytes {
		return nil, faultf(r.text.line, "the first row is too long to tell what divides its cells; name it with --delimiter")
	}
	if rival != 0 {
		return nil, faultf(s.rows[0].line, "the cells may be divided by %q or by %q; name one with --delimiter", s.delimiter, rival)
	}
	t := &table{Reader: r, cells: s.dialect, key: -1, header: row{line: r.text.line, cells: r.options.Columns}}
	if r.options.Columns == nil || r.options.HeaderLine > 0 {
		if err := t.readHeader(s); errors.Is(err, io.EOF) {
			return func() (Record, error) { return Record{}, io.EOF }, nil
		} else if err != nil {
			return nil, err
		}
	}
	return t.next, t.nameColumns()
}

// isSettled reports whether further rows are unlikely to change what the sample says.
func (s sample) isSettled() bool { return s.fitting >= 2 || len(s.rows) >= sampleRows/10 }

// passPreamble takes the lines above the header that is named, and a line that declares the delimiter.
func (r *Reader) passPreamble() error {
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
		if _, err := r.text.readLine(); errors.Is(err, io.EOF) {
			return faultf(r.text.line, "the file ends before --header-line %d", r.options.HeaderLine)
		} else if err != nil {
			return err
		}
	}
}

func isFence(line string) bool {
	return strings.HasPrefix(line, "```") && !strings.ContainsAny(line, ",;\t|")
}

func (t *table) readHeader(s sample) (err error) {
	at := 0
	if first := bytes.TrimSpace(t.text.head()); t.options.HeaderLine == 0 && (bytes.HasPrefix(first, []byte(`{"`)) || bytes.HasPrefix(first, []byte(`[{`))) {
		return faultf(t.text.line, "this is JSON, not CSV; pass --format json")
	}
	if len(s.rows) > 0 && t.options.HeaderLine == 0 {
		if at, err = s.findHeader(); err != nil {
			return err
		}
	}
	for {
		t.header, err = readRow(t.text, t.cells)
		if err != nil || at == 0 || t.header.line >= s.rows[at].line {
			break
		}
		t.note("line %d is above the header, and is passed over: %s", t.header.line, t.header)
	}
	if fault, ok := errors.AsType[*Fault](err); ok {
		return faultf(fault.Line, "%s; if this is a title, %s", fault.Cause, headerCure)
	} else if err != nil {
		return err
	}
	if at+1 < len(s.rows) {
		t.judgeFirstRow(s, at+1)
	}
	return t.checkText(t.header.line, []byte(strings.Join(t.header.cells, " ")))
}

// judgeFirstRow looks for signs that the row below the header is not what it is taken for.
func (t *table) judgeFirstRow(s sample, at int) {
	first, words := s.rows[at], s.wordsAboveNumbers(at)
	onlyUnits := words+countFunc(first.cells, missing.MatchString) == first.filled()
	switch {
	case s.delimiter == 0:
		if strings.Contains(first.cells[0], "|") && t.options.HeaderLine == 0 {
			t.note("read as one column; --delimiter '|' would divide its cells at the bars")
		}
	case onlyUnits && (words > 0 || first.filled() < t.header.extent()):
		t.unitsLine = first.line
	case words > 0 && t.options.HeaderLine == 0:
		t.note("line %d has words above columns of numbers, and is taken as data; if it is the header, pass --header-line %[1]d", first.line)
	}
}

func (t *table) nameColumns() error {
	names := t.header.cells
	if t.options.Columns != nil {
		names = t.options.Columns
	}
	given, used := map[string]bool{}, map[string]int{}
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
		t.columns = append(t.columns, column{append(core.AppendJSONString(nil, []byte(unique)), ':'), name == ""})
	}
	t.totals = make(totals, row{cells: names}.extent())
	if t.options.Key == nil {
		return nil
	}
	return t.findKey(names, *t.options.Key)
}

func (t *table) findKey(names []string, key string) error {
	for _, matches := range []func(string) bool{
		func(name string) bool { return name == key },
		func(name string) bool { return strings.EqualFold(name, key) },
	} {
		t.key = slices.IndexFunc(names, matches)
		if countFunc(names, matches) > 1 {
			return faultf(t.header.line, "--key: several columns are named %s; rename one, or pass --columns with --header-line", core.Quote(key))
		} else if t.key >= 0 {
			return nil
		}
	}
	return faultf(t.header.line, "%v", errUnknownKey("column", key, names))
}

func (t *table) next() (Record, error) {
	r, err := readRow(t.text, t.cells)
	for ; err == nil; r, err = readRow(t.text, t.cells) {
		if len(r.cells) > 1 && t.options.Columns == nil && slices.Equal(r.cells, t.header.cells) {
			t.note("line %d repeats the header, and is passed over", r.line)
		} else if len(r.cells) > 1 || r.cells[0] != "```" {
			break
		}
	}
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
			t.body = append(core.AppendJSONString(append(t.body, column.member...), []byte(cell)), ',')
		}
	}
	t.body[len(t.body)-1] = '}'
	record := Record{Line: r.line, Body: t.body}
	if t.key >= 0 {
		record.Key = append([]byte{}, r.cell(t.key)...)
	}
	return record, nil
}

func (t *table) check(r row) error {
	if slices.ContainsFunc(r.cells, func(cell string) bool { return !utf8.ValidString(cell) }) {
		return t.checkText(r.line, []byte(strings.Join(r.cells, " ")))
	}
	const cure = "; remove it, or pass --all-rows to publish it"
	width := len(t.columns)
	switch {
	case len(r.cells) > width && row{cells: r.cells[width:]}.filled() > 0:
		return faultf(r.line, "the row has %d cells and the header on line %d has %d; put quotes around a cell that holds %q, or %s",
			len(r.cells), t.header.line, width, t.cells.delimiter, headerCure).passable()
	case len(r.cells) < width && r.joined:
		return faultf(r.line, "quotes leave the row with only %d of its %d cells; %s, or else --quotes csv",
			len(r.cells), width, quotesCure).passable()
	case t.options.AllRows:
	case len(r.cells) < width && slices.ContainsFunc(t.columns[len(r.cells):], func(c column) bool { return !c.unnamed }):
		return faultf(r.line, "the row %s has only %d of the %d cells of the header on line %d; mend it, or pass --all-rows to take the missing ones as empty",
			r, len(r.cells), width, t.header.line).passable()
	case r.line == t.unitsLine:
		return faultf(r.line, "%s looks like a row of units%s", r, cure).passable()
	case t.totals.areIn(r):
		return faultf(r.line, "%s looks like a row of totals%s", r, cure).passable()
	}
	return nil
}
