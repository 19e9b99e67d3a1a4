package datafile_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/tandem-mq/tandem/datafile"
)

type options = datafile.Options

// read returns a line for each record, as KEY=BODY if it has a key, and for each fault.
func read(input io.Reader, o options) (got []string) {
	r, err := datafile.Open(input, o)
	if err != nil {
		return []string{"stop " + err.Error()}
	}
	for {
		record, err := r.Next()
		fault, _ := errors.AsType[*datafile.Fault](err)
		switch {
		case errors.Is(err, io.EOF):
			return got
		case fault != nil && fault.Passable:
			got = append(got, "pass "+err.Error())
		case err != nil:
			return append(got, "stop "+err.Error())
		case record.Key != nil:
			got = append(got, fmt.Sprintf("%s=%s", record.Key, record.Body))
		default:
			got = append(got, string(record.Body))
		}
	}
}

func inUTF16(text string, order binary.AppendByteOrder) (saved []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		saved = order.AppendUint16(saved, unit)
	}
	return saved
}

// savedForms is a text as various programs would save it.
func savedForms(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf32, _ := binary.Append(nil, binary.LittleEndian, []rune("\ufeff"+text))
	return map[string]string{
		"clean":             text,
		"marked":            "\ufeff" + text,
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(text, "\n", "\r"),
		"no last newline":   strings.TrimSuffix(text, "\n"),
		"blank lines below": text + "\n \t\n\n",
		"UTF-16LE":          string(inUTF16("\ufeff"+crlf, binary.LittleEndian)),
		"UTF-16BE":          string(inUTF16("\ufeff"+text, binary.BigEndian)),
		"UTF-16LE, no mark": string(inUTF16(crlf, binary.LittleEndian)),
		"UTF-16BE, no mark": string(inUTF16(text, binary.BigEndian)),
		"UTF-32":            string(utf32),
	}
}

func TestEveryWayToSaveAFileGivesTheSameMessages(t *testing.T) {
	orders := []string{`1={"id":"1","name":"Zoë 😀","note":"a, b;\n\"c\""}`, `2={"id":"2","name":"Борис","note":""}`}
	const note = "\"a, b;\n\"\"c\"\"\""
	rows := "1,Zoë 😀," + note + "\n2,Борис,\n"
	first, second := orders[0][2:], orders[1][2:]
	pretty := strings.NewReplacer(`{"`, "{\n  \"", `":`, `": `, `","`, "\",\n  \"", "}", "\n}")
	for _, file := range []struct{ name, text string }{
		{"a.csv", "id,name,note\n" + rows},
		{"a.CSV", "id;name;note\n1;Zoë 😀;" + note + "\n\n;;\n2;Борис;\n"},
		{"a.txt", "id\tname\tnote\n1\tZoë 😀\t" + note + "\n2\tБорис\t\n"},
		{"a.csv", "sep=|\nid|name|note\n1|Zoë 😀|" + note + "\n2|Борис|\n"},
		{"a.csv", "id , name , note,\n1, Zoë 😀 , " + note + " ,\n\"2\",\"Борис\",\"\",,\n"},
		{"a.csv", "Orders\nid,name,note\n" + rows},
		{"a.csv", "The \"big\" orders\n\nid,name,note\n" + rows},
		{"a.csv", "Orders of May,,\n,,\nid,name,note\n" + rows},
		{"a.csv", "Orders, May 2030\nExported by,the shop\n\nid,name,note\n" + rows},
		{
			"a.csv",
			"# made 2030-05-01, 09:00\nid,name,note\n" + strings.Replace(rows, "\n2,", "\n\ufeffid,name,note\n2,", 1),
		},
		{"a.jsonl", first + "\n" + second + "\n"},
		{"a.jsonl", "\n// May\n" + first + ",\n\n\ufeff  " + second + " \n"},
		{"a.jsonl", "[" + first + "," + second + "]\n"},
		{"a.json", first + second + "\n"},
		{"a.json", pretty.Replace(first + "\n" + second + "\n")},
		{"a.json", pretty.Replace("[\n" + first + ",\n" + second + ",\n]\n")},
	} {
		for form, saved := range savedForms(file.text) {
			for _, name := range []string{file.name, ""} {
				got := read(iotest.HalfReader(strings.NewReader(saved)), options{Name: name, Key: new("id")})
				if !slices.Equal(got, orders) {
					t.Errorf("%q named %q, %s:\n%q", file.text, name, form, got)
				}
			}
		}
	}
	for form, saved := range savedForms("[INFO] one, two\n\n  три \n{four}\n") {
		got := read(strings.NewReader(saved), options{})
		if !slices.Equal(got, []string{"[INFO] one, two", "  три ", "{four}"}) {
			t.Errorf("plain lines, %s: %q", form, got)
		}
	}
}

// Each wanted line is a record, or the start of a fault.
func TestOddFiles(t *testing.T) {
	csv, jsonl := options{Name: "a.csv"}, options{Name: "a.jsonl"}
	for _, c := range []struct {
		options
		text string
		want []string
	}{
		{csv, "", nil}, {jsonl, "", nil}, {options{}, "", nil}, {csv, "a,b\n", nil}, {options{}, " [ ] ", nil},
		{csv, "name\nSmith, J\nAl\n", []string{`{"name":"Smith, J"}`, `{"name":"Al"}`}},
		{csv, "name\nSmith, J\nDoe, K\n", []string{"stop line 1: the header may be"}},
		{csv, "Report\n\nname\nAl\n", []string{`stop line 1: "Report" may be a title`}},
		{csv, "Report\nid,name\n", []string{`stop line 1: "Report" may be a title`}},
		{csv, "name;\nAl;\nBo;\n", []string{`{"name":"Al"}`, `{"name":"Bo"}`}},
		{csv, "tags\na\nb\nx,y\nz,w\n", []string{"stop line 1: the header may be"}},
		{options{HeaderLine: 1}, "tags\nx,y\n", []string{`{"tags":"x,y"}`}},
		{csv, "a;b\n1,5;2,5\n", []string{`{"a":"1,5","b":"2,5"}`}},
		{csv, "a;b, c\nx;1,5\n", []string{"stop line 1: the cells may be divided by ',' or by ';'"}},
		{options{Delimiter: ';'}, "a;b, c\nx;1,5\n", []string{`{"a":"x","b, c":"1,5"}`}},
		{csv, "a,a,,a_2,\n1,2,3,4,\n", []string{`{"a":"1","a_3":"2","column_3":"3","a_2":"4"}`}},
		{csv, ",a\n0,x\n", []string{`{"column_1":"0","a":"x"}`}},
		{csv, "a,b\n5\" disk,\" x \"\n", []string{`{"a":"5\" disk","b":" x "}`}},
		{
			csv, "a,b\n1\n2,3,4\n\"5\"x,6\n7,8\n",
			[]string{
				"pass line 2: the row \"1\" has only 1", "pass line 3: the row has 3 cells", "pass line 4: cell 1 has",
				`{"a":"7","b":"8"}`,
			},
		},
		{options{AllRows: true}, "a,b\n1\nTotal,1\n", []string{`{"a":"1","b":""}`, `{"a":"Total","b":"1"}`}},
		{
			csv, "a,b\n1,2\n3,\"x\n5,6\n",
			[]string{`{"a":"1","b":"2"}`, "stop line 3: the quote that opens cell 2 is never closed"},
		},
		{
			csv, "a,b\n,kg\nx,2\nTotal,2\n",
			[]string{
				`pass line 2: "kg" looks like a row of units`, `{"a":"x","b":"2"}`,
				`pass line 4: "Total 2" looks like a row of totals`,
			},
		},
		{csv, "1,Al\n2,Bo\n", []string{`stop line 1: "1 Al" looks like data`}},
		{options{Columns: []string{"n", "who"}}, "1,Al\n", []string{`{"n":"1","who":"Al"}`}},
		{csv, "Who,,Sums,\nid,name,net,tax\n1,Al,2,3\n", []string{"stop line 1: the header may be"}},
		{options{HeaderLine: 2}, "Sales\nland,2030\nNO,5\n", []string{`{"land":"NO","2030":"5"}`}},
		{options{HeaderLine: 9}, "a,b\n", []string{"stop line 2: the file ends before"}},
		{csv, `{"a":1,"b":2}`, []string{"stop line 1: this is JSON"}},
		{csv, "PK\x03\x04\x14\x00", []string{"stop line 1: the file is a spreadsheet"}},

		{options{}, "id,name\n1,Al\n", []string{`{"id":"1","name":"Al"}`}},
		{options{}, "name,city\nAl,Oslo\n", []string{"stop line 1: this may be the header"}},
		{options{}, "hello, world\nbye, world\n", []string{"hello, world", "bye, world"}},
		{options{}, "1,Al\n2,Bo\n", []string{"1,Al", "2,Bo"}},
		{options{}, "[2030-01-01] up\n[1] done\n", []string{"[2030-01-01] up", "[1] done"}},
		{options{Format: datafile.Raw}, "\ufeffa\r\n\n\xff", []string{"\ufeffa\r", "", "\xff"}},

		{options{}, `[1.10, "a,]" ,null,[2]]`, []string{"1.10", `"a,]"`, "null", "[2]"}},
		{options{}, "[1,2]\n[3]\n", []string{"[1,2]", "[3]"}},
		{jsonl, "[1,2]\n", []string{"[1,2]"}},
		{options{}, "[{}]\n[{}]\n", []string{"{}", "stop line 2: more follows the array"}},
		{options{Format: datafile.Array}, "[1][2]\n", []string{"1", "2"}},
		{options{Format: datafile.JSONLines}, "[{}]\n", []string{"[{}]"}},
		{
			jsonl, "{\"a\": 1}\n{\"a\":2\n{\"a\":\"x\noops\n7\n",
			[]string{
				`{"a": 1}`, "pass line 2: bad JSON at column 7", "pass line 3: bad JSON",
				"pass line 4: bad JSON at column 1", "7",
			},
		},
		{jsonl, "{\n \"a\": 1,\n \"b\": x\n}\n{}", []string{"stop line 3: bad JSON at column 7"}},
		{
			options{}, "[{},\n{}",
			[]string{"{}", "{}", "stop line 2: the file ends inside the array that opens on line 1"},
		},
		{options{}, "[{}\n{}]", []string{"{}", "stop line 2: bad JSON at column 1: expected a comma"}},

		{options{Key: new("c.id")},
			`{"c":{"id":9007199254740993}} {"c.id":"\u00e9"} {"c.id":""} {"c":{"id":null}} {"cid":1}`,
			[]string{
				`9007199254740993={`, `é={`, `={`, `pass line 1: --key: field "c.id" is "null"`,
				`pass line 1: --key: unknown field "c.id"; did you mean "cid"`,
			}},
		{options{Name: "a.csv", Key: new("ID")}, "id,b\n,x\n", []string{`={"id":"","b":"x"}`}},
		{
			options{Name: "a.csv", Key: new("nme")}, "id,name\n",
			[]string{`stop line 1: --key: unknown column "nme"; did you mean "name"`},
		},
		{options{Name: "a.csv", Key: new("a")}, "a,a\n", []string{"stop line 1: --key: several columns"}},

		{
			csv, "a,b\nx,y\nZo\xeb,\x80\n",
			[]string{`{"a":"x","b":"y"}`, `pass line 3: the text near "Zo\xeb \x80" is not UTF-8; name its encoding`},
		},
		{csv, "K\xf6ln,b\n", []string{"stop line 1: the text near"}},
		{jsonl, "{}\n\"Zo\xeb\"\n", []string{"{}", "pass line 2: the text near"}},
		{options{Name: "a.csv", Encoding: "cp1252"}, "a,b\r\nZo\xeb,\x80\r\n", []string{`{"a":"Zoë","b":"€"}`}},
		{options{Encoding: "Shift_JIS"}, "\x95\x5c\n\x95\n", []string{"表", "pass line 2: the text near"}},
		{options{Encoding: "cp850"}, "\x89", []string{"ë"}},
		{options{Encoding: "latin1"}, "\ufeffë", []string{"ë"}},
		{
			options{Encoding: "windos-1252"}, "",
			[]string{`stop unknown encoding "windos-1252"; did you mean "windows-1252"`},
		},
		{
			options{}, "\xff\xfea\x00\n\x00\x00\xd8\n\x00b",
			[]string{"a", `pass line 2: the text near "\xff" is not valid UTF-16`, "pass line 3"},
		},
		{
			options{}, string(inUTF16("あいうえお\nかきくけこ\n", binary.LittleEndian)),
			[]string{"stop line 1: every line ends beside a zero byte"},
		},
		{options{Encoding: "utf-16le"}, string(inUTF16("あい\n", binary.LittleEndian)), []string{"あい"}},
	} {
		if got := read(strings.NewReader(c.text), c.options); !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%q with %+v:\n got %q\nwant %q", c.text, c.options, got, c.want)
		}
	}
}

func TestAFailedReadCutsNoMessageShort(t *testing.T) {
	for _, text := range []string{"whole\ncut", "{\"a\":1}\n12", "a,b\n1,2\n3,4"} {
		got := read(io.MultiReader(strings.NewReader(text), iotest.ErrReader(errors.New("disk fault"))), options{})
		if len(got) != 2 || got[1] != "stop disk fault" {
			t.Errorf("%q: %q", text, got)
		}
	}
}

// idlePipe fails a test that waits for more than a pipe has sent.
type idlePipe struct{ t *testing.T }

func (s idlePipe) Read([]byte) (int, error) {
	s.t.Error("it waited for more input")
	return 0, io.EOF
}

func TestAPipesMessageDoesNotWaitForTheNext(t *testing.T) {
	for _, text := range []string{"a\n", "a\r", "hello, world\n", "{\"a\":1}\n", "id,name\n1,Al\n"} {
		pipe := io.MultiReader(iotest.OneByteReader(strings.NewReader(text)), idlePipe{t})
		r, err := datafile.Open(pipe, options{Live: true})
		if err == nil {
			_, err = r.Next()
		}
		if err != nil || t.Failed() {
			t.Fatalf("%q: %v", text, err)
		}
	}
}

// repeatReader repeats a text.
type repeatReader struct {
	text string
	at   int
}

func (e *repeatReader) Read(into []byte) (int, error) {
	n := copy(into, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	filler := strings.Repeat("x", 1000)
	for opening, each := range map[string]string{
		"[":       `{"a":"` + filler + `"},`,
		"n,a\r\n": "1," + filler + "\r\n",
		"":        filler + "\n",
	} {
		r, err := datafile.Open(io.MultiReader(strings.NewReader(opening), &repeatReader{text: each}), options{})
		for i := 0; i < 32_000 && err == nil; i++ {
			_, err = r.Next()
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		if err != nil || memory.HeapAlloc > 16<<20 {
			t.Errorf("after 32 MB that open with %q: %d bytes in use, %v", opening, memory.HeapAlloc, err)
		}
		runtime.KeepAlive(r)
	}
}
