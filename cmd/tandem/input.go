package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/datafile"
)

// input holds the flags that say what publish reads, and how.
type input struct {
	options  datafile.Options
	fixedKey []byte
	skip     int
	resume   *resumeToken
	dryRun   bool
	whole    bool
}

// csvFlags lists the flags that apply only to CSV.
func csvFlags() []string {
	return []string{"delimiter", "quotes", "header-line", "columns", "all-rows"}
}

// inputFlags lists the flags that apply only to a file or to standard input.
func inputFlags() []string {
	return append(csvFlags(), "file", "format", "whole", "encoding", "fixed-key", "skip", "resume", "dry-run")
}

func (in *input) addInputFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	o := &in.options
	flags.StringVarP(&o.Name, "file", "f", "", "the `path` to read messages from; - is standard input")
	flags.Func("format", "the input's `format`: json, jsonl, array, csv, lines, or raw for lines byte for byte "+
		"(default: by name and content)", in.setFormat)
	flags.BoolVar(&in.whole, "whole", false, "copy messages that --json printed, with their keys, headers and ids")
	addText(flags, &o.Encoding, "encoding", "the input's `encoding`, such as windows-1252 (default: UTF-8 or UTF-16)")
	flags.Func("delimiter",
		"CSV: the `character` between cells: one of , ; | : ~ ^ or tab (default: the one that fits)", in.setDelimiter)
	flags.Func("quotes", "CSV: the `style` of quotes: csv if they enclose cells, none if they are text", in.setQuotes)
	flags.Var((*countFlag)(&o.HeaderLine), "header-line",
		"CSV: the line that names the columns; those above it are passed over")
	flags.StringSliceVar(&o.Columns, "columns", nil, "CSV: the columns' `names`, for a file that has no header")
	flags.BoolVar(&o.AllRows, "all-rows", false, "CSV: also take short rows, and rows that look like units or totals")
	flags.Func("fixed-key", "one `key` for every message of the input", func(text string) error {
		in.fixedKey = append([]byte{}, text...)
		return nil
	})
	flags.Var((*countFlag)(&in.skip), "skip", "pass over this many messages first")
	flags.Func("resume",
		"go on after a publish whose last batch is in doubt, from the `place` that it printed", in.setResume)
	flags.BoolVar(&in.dryRun, "dry-run", false,
		"print the input's messages in place of publishing them; needs no server")
}

func (in *input) setDelimiter(text string) error {
	if text == "tab" || text == `\t` {
		text = "\t"
	}
	if len(text) != 1 || !datafile.IsDelimiter(text[0]) {
		return errors.New("write one of , ; | : ~ ^ or tab")
	}
	in.options.Delimiter = text[0]
	return nil
}

func (in *input) setQuotes(text string) error {
	in.options.Quotes = datafile.Quotes(text)
	return core.OneOf("quotes", text, string(datafile.CSVQuotes), string(datafile.NoQuotes))
}

func (in *input) setResume(text string) (err error) {
	in.resume, err = parseResumeToken(text)
	return err
}

func (in *input) setFormat(text string) error {
	text = strings.ToLower(text)
	if text == "tsv" {
		in.options.Delimiter = '\t'
	}
	aliases := map[string]string{"tsv": "csv", "ndjson": "jsonl", "text": "lines"}
	text = cmp.Or(aliases[text], text)
	if !slices.Contains(datafile.Formats(), text) {
		return core.Unknown("format", text, datafile.Formats())
	}
	in.options.Format = datafile.Format(text)
	return nil
}

// resolveOptions rejects flags that contradict each other, and fills in the options that the others imply.
func (p *publisher) resolveOptions() error {
	o := &p.options
	if p.cmd.Flags().Changed("file") && o.Name == "" {
		return usageError(p.cmd, errors.New("--file is empty; give a path, or - for standard input"))
	}
	var conflict error
	reject := func(why string, names ...string) { conflict = cmp.Or(conflict, rejectFlags(p.cmd, why, names...)) }
	if p.whole {
		o.Format = cmp.Or(o.Format, datafile.JSON)
		reject("does not go with --whole, which takes that from each message", wholeFlags()...)
	}
	if o.Format == "" && p.kind != nil && *p.kind == client.Bytes {
		o.Format = datafile.Raw
	}
	if o.Format != "" && o.Format != datafile.CSV {
		reject("is for CSV, and the format is "+string(o.Format), csvFlags()...)
	}
	if o.Format == datafile.Raw {
		reject("does not go with the raw format, which keeps the bytes as they are", "encoding")
	}
	if p.resume != nil {
		reject("does not go with --resume, which knows where to go on", "skip")
		p.skip = p.resume.stored
	}
	if p.fixedKey != nil {
		reject("does not go with --fixed-key; give one or the other", "key")
		p.shared.Key = p.fixedKey
	} else if p.cmd.Flags().Changed("key") {
		o.Key = new(string(p.shared.Key))
	}
	o.Note = func(note string) { p.notef("%s", note) }
	return conflict
}

// openInput opens --file, or else standard input.
func (p *publisher) openInput() (*os.File, error) {
	file := os.Stdin
	if name := p.options.Name; name != "" && name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
	} else if isTerminal(file) {
		p.notef("type a message a line, and Ctrl-D to end")
		if p.options.Format == "" && p.options.Key == nil {
			p.options.Format = datafile.Lines
		}
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder; name a file in it", file.Name())
	}
	p.options.Live = err == nil && !info.Mode().IsRegular()
	return file, err
}

// eachMessage parses the input, and calls visit with each message that is not skipped and its line number. Before
// that, it calls opened with the input's format.
func (p *publisher) eachMessage(
	ctx context.Context, from io.Reader,
	opened func(datafile.Format), visit func(message *client.Message, line int) error,
) error {
	records, err := datafile.Open(from, p.options)
	if err != nil {
		return err
	}
	tmpl := p.template
	opened(records.Format())
	if records.Format() != datafile.Lines && records.Format() != datafile.Raw {
		tmpl.kind = cmp.Or(tmpl.kind, new(client.JSON))
	} else if p.options.Key != nil {
		p.notef("plain lines have no fields, so each gets the key %s itself", core.Quote(*p.options.Key))
	}
	for number := int64(1); ctx.Err() == nil; number++ {
		record, err := records.Next()
		fault, _ := errors.AsType[*datafile.Fault](err)
		skipped := number <= int64(p.skip)
		switch {
		case skipped && (err == nil || fault != nil && fault.Passable):
			continue
		case skipped && errors.Is(err, io.EOF):
			return fmt.Errorf("the input has only %s, and %d were to be skipped; is it the same input?",
				plural(number-1, "message"), p.skip)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		message := tmpl.message(record.Body, number)
		if record.Key != nil {
			message.Key = record.Key
		}
		if p.whole {
			if message, err = p.wholeMessage(record.Body, &message); err != nil {
				return &datafile.Fault{Line: record.Line, Cause: "--whole: " + err.Error(), Passable: true}
			}
		} else if number == int64(p.skip)+1 && isDelivery(record.Body) {
			p.notef("line %d is a message as --json prints it, and all of it becomes a body; "+
				"to copy messages as they were, pass --whole", record.Line)
		}
		// Ctrl-C may also have killed the process that writes to the pipe, so this line may be incomplete.
		if ctx.Err() != nil {
			break
		}
		if err := visit(&message, record.Line); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// preview prints what would be published.
func (p *publisher) preview(ctx context.Context) error {
	file, err := p.openInput()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var format datafile.Format
	var count int64
	opened := func(found datafile.Format) { format = found }
	show := func(m *client.Message, line int) error {
		count++
		if !p.out.json {
			return p.out.report(nil, string(m.Body)+"\n")
		}
		return p.out.report(previewJSON(m, line), "")
	}
	err = p.inBackground(ctx, func() error { return p.eachMessage(ctx, file, opened, show) })
	if err == nil {
		p.notef("would publish %s, read as %s", plural(count, "message"), format)
	}
	return err
}

// previewJSON returns what --dry-run --json prints for a message.
func previewJSON(m *client.Message, line int) map[string]any {
	shown := map[string]any{"line": line}
	switch m.Kind {
	case client.JSON:
		shown["value"] = json.RawMessage(m.Body)
	case client.Text:
		shown["text"] = string(m.Body)
	case client.Tombstone:
		shown["tombstone"] = true
	default:
		shown["base64"] = m.Body
	}
	if !utf8.Valid(m.Key) {
		shown[api.KeyBase64] = m.Key
	} else if m.Key != nil {
		shown["key"] = string(m.Key)
	}
	return shown
}
