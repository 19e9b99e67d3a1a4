package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// output is a command's standard output. Files and pipes get the exact bytes. For a terminal, control characters are
// escaped, so that a message cannot inject escape sequences.
type output struct {
	writer   io.Writer
	json     bool
	terminal bool
	buffer   []byte
}

func newOutput(writer io.Writer, asJSON bool) *output {
	return &output{writer: writer, json: asJSON, terminal: isTerminal(writer)}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (o *output) write(data []byte) error {
	if o.terminal {
		data = printable(data)
	}
	_, err := o.writer.Write(data)
	return err
}

// report prints value with --json, and text without.
func (o *output) report(value any, text string) error {
	if !o.json {
		return o.write([]byte(text))
	}
	encoded, err := api.AppendJSON(nil, value)
	if err != nil {
		return err
	}
	return o.write(append(encoded, '\n'))
}

// messages prints a line for each message: its body, or with --json all of it.
func (o *output) messages(messages *client.Messages) error {
	o.buffer = o.buffer[:0]
	for i := range messages.Runs {
		if o.json {
			o.buffer = appendJSONLines(o.buffer, &messages.Runs[i])
			continue
		}
		for _, record := range messages.Runs[i].All {
			o.buffer = append(o.buffer, record.Body...)
			o.buffer = append(o.buffer, '\n')
		}
	}
	return o.write(o.buffer)
}

// appendJSONLines appends each message as one line of JSON. It has the messages separated by NUL, which JSON never
// contains, and turns each NUL into a newline. A line break within JSON can only be white space, so it becomes a space.
func appendJSONLines(dst []byte, run *api.Run) []byte {
	start := len(dst)
	dst = run.AppendMessages(dst, 0)
	for i := start; i < len(dst); i++ {
		switch dst[i] {
		case '\n', '\r':
			dst[i] = ' '
		case 0:
			dst[i] = '\n'
		}
	}
	return dst
}

// sync makes what was written to a regular file survive a power cut.
func (o *output) sync() error {
	if file, ok := o.writer.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}

// printable escapes control characters, in a way that leaves JSON valid, and bytes that are not UTF-8.
func printable(text []byte) (dst []byte) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case r != '\n' && r != '\t' && unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// table aligns rows in columns, and escapes what would break them.
func table(rows [][]string) string {
	var text bytes.Buffer
	oneLine := strings.NewReplacer("\n", `\n`, "\t", `\t`)
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		escaped := make([]string, len(row))
		for i, cell := range row {
			escaped[i] = oneLine.Replace(string(printable([]byte(cell))))
		}
		_, _ = fmt.Fprintln(columns, strings.Join(escaped, "\t"))
	}
	_ = columns.Flush()
	return text.String()
}

// plural returns a text such as "1 message" or "2 messages".
func plural(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
