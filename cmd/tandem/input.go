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

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/datafile"
)

// input is the flags that say what a publish reads, and how.
type input struct {
	reading  datafile.Options
	fixedKey []byte
	skip     int
	resume   *resumption
	dryRun   bool
	whole    bool
}

func tableFlags() []string {
	return []string{"delimiter", "quotes", "header-line", "columns", "all-rows"}
}

func inputFlags() []string {
	return append(tableFlags(), "file", "format", "whole", "encoding", "fixed-key", "skip", "resume", "dry-run")
}

func (in *input) addInputFlags(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &in.reading
	flags.StringVarP(&o.Name, "file", "f", "", "the `path` to read messages from; - is standard input")
	flags.Func("format", "the input's `format`: json, jsonl, array, csv, lines, or raw for lines byte for byte (default: by name and content)", in.setFormat)
	flags.BoolVar(&in.whole, "whole", false, "copy messages that --json printed, with their keys, headers and ids")
	addText(flags, &o.Encoding, "encoding", "the input's `encoding`, such as windows-1252 (default: UTF-8 or UTF-16)")
	flags.Func("delimiter", "CSV: the `character` between cells: one of , ; | : ~ ^ or tab (default: the one that fits)", func(text string) error {
		if text == "tab" || text == `\t` {
			text = "\t"
		}
		if len(text) != 1 || !datafile.IsDelimiter(text[0]) {
			return errors.New("write one of , ; | : ~ ^ or tab")
		}
		o.Delimiter = text[0]
		return nil
	})
	flags.Func("quotes", "CSV: the `style` of quotes: csv if they enclose cells, none if they are text", func(text string) error {
		o.Quotes = datafile.Quotes(text)
		return core.OneOf("quotes", text, string(datafile.CSVQuotes), string(datafile.NoQuotes))
	})
	flags.Var((*countFlag)(&o.HeaderLine), "header-line", "CSV: the line that names the columns; those above it are passed over")
	flags.StringSliceVar(&o.Columns, "columns", nil, "CSV: the columns' `names`, for a file that has no header")
	flags.BoolVar(&o.AllRows, "all-rows", false, "CSV: also take short rows, and rows that look like units or totals")
	flags.Func("fixed-key", "one `key` for every message of the input", func(text string) error {
		in.fixedKey = append([]byte{}, text...)
		return nil
	})
	flags.Var((*countFlag)(&in.skip), "skip", "pass over this many messages first")
	flags.Func("resume", "go on after a publish whose last batch is in doubt, from the `place` that it printed", func(text string) (err error) {
		in.resume, err = parseResumption(text)
		return err
	})
	flags.BoolVar(&in.dryRun, "dry-run", false, "print the input's messages in place of publishing them; needs no server")
}

func (in *input) setFormat(text string) error {
	text = strings.ToLower(text)
	if text == "tsv" {
		in.reading.Delimiter = '\t'
	}
	text = cmp.Or(map[string]string{"tsv": "csv", "ndjson": "jsonl", "text": "lines"}[text], text)
	if !slices.Contains(datafile.Formats(), text) {
		return core.Unknown("format", text, datafile.Formats())
	}
	in.reading.Format = datafile.Format(text)
	return nil
}

// settleOptions refuses flags that contradict each other, and works out what the others imply.
func (p *publication) settleOptions() error {
	o, faults := &p.reading, []error{}
	if p.cmd.Flags().Changed("file") && o.Name == "" {
		return usageError(p.cmd, errors.New("--file is empty; give a path, or - for standard input"))
	}
	if p.whole {
		o.Format = cmp.Or(o.Format, datafile.JSON)
		faults = append(faults, refuseFlags(p.cmd, "does not go with --whole, which takes that from each message", wholeFlags()...))
	}
	if o.Format == "" && p.kind != nil && *p.kind == client.Bytes {
		o.Format = datafile.Raw
	}
	if o.Format != "" && o.Format != datafile.CSV {
		faults = append(faults, refuseFlags(p.cmd, "is for CSV, and the format is "+string(o.Format), tableFlags()...))
	}
	if o.Format == datafile.Raw {
		faults = append(faults, refuseFlags(p.cmd, "does not go with the raw format, which keeps the bytes as they are", "encoding"))
	}
	if p.resume != nil {
		faults, p.skip = append(faults, refuseFlags(p.cmd, "does not go with --resume, which knows where to go on", "skip")), p.resume.stored
	}
	if p.fixedKey != nil {
		faults, p.shared.Key = append(faults, refuseFlags(p.cmd, "does not go with --fixed-key; give one or the other", "key")), p.fixedKey
	} else if p.shared.Key != nil {
		o.Key = new(string(p.shared.Key))
	}
	o.Note = func(note string) { say(p.cmd.ErrOrStderr(), "%s", note) }
	return cmp.Or(faults...)
}

// openInput opens --file, or else standard input.
func (p *publication) openInput() (*os.File, error) {
	file := os.Stdin
	if name := p.reading.Name; name != "" && name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
	} else if isTerminal(file) {
		say(p.cmd.ErrOrStderr(), "type a message a line, and Ctrl-D to end")
		if p.reading.Format == "" && p.reading.Key == nil {
			p.reading.Format = datafile.Lines
		}
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder; name a file in it", file.Name())
	}
	p.reading.Live = err == nil && !info.Mode().IsRegular()
	return file, err
}

// eachMessage visits the messages after those to skip, with their lines. It calls opened once the format is known.
func (p *publication) eachMessage(ctx context.Context, from io.Reader, opened func(datafile.Format), visit func(message *client.Message, line int) error) error {
	records, err := datafile.Open(from, p.reading)
	if err != nil {
		return err
	}
	shape := p.template
	opened(records.Format())
	if records.Format() != datafile.Lines && records.Format() != datafile.Raw {
		shape.kind = cmp.Or(shape.kind, new(client.JSON))
	} else if p.reading.Key != nil {
		say(p.cmd.ErrOrStderr(), "plain lines have no fields, so each gets the key %s itself", core.Quote(*p.reading.Key))
	}
	for number := int64(1); ctx.Err() == nil; number++ {
		record, err := records.Next()
		fault, _ := errors.AsType[*datafile.Fault](err)
		switch skipped := number <= int64(p.skip); {
		case skipped && (err == nil || fault != nil && fault.Passable):
			continue
		case skipped && errors.Is(err, io.EOF):
			return fmt.Errorf("the input has only %s, and %d were to be skipped; is it the same input?", counted(number-1, "message"), p.skip)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		message := shape.message(record.Body, number)
		if record.Key != nil {
			message.Key = record.Key
		}
		if p.whole {
			if message, err = p.wholeMessage(record.Body, &message); err != nil {
				return &datafile.Fault{Line: record.Line, Cause: "--whole: " + err.Error(), Passable: true}
			}
		} else if number == int64(p.skip)+1 && isDelivery(record.Body) {
			say(p.cmd.ErrOrStderr(),
				"line %d is a message as --json prints it, and all of it becomes a body; to copy messages as they were, pass --whole", record.Line)
		}
		// The interrupt may also have ended the writer of a pipe, in the middle of this line.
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
func (p *publication) preview(ctx context.Context) error {
	file, err := p.openInput()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var format datafile.Format
	count := int64(0)
	err = p.inBackground(ctx, func() error {
		return p.eachMessage(ctx, file, func(found datafile.Format) { format = found }, func(m *client.Message, line int) error {
			count++
			if !p.out.json {
				return p.out.report(nil, string(m.Body)+"\n")
			}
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
			if m.Key != nil {
				shown["key"] = string(m.Key)
			}
			return p.out.report(shown, "")
		})
	})
	if err == nil {
		say(p.cmd.ErrOrStderr(), "would publish %s, read as %s", counted(count, "message"), format)
	}
	return err
}
