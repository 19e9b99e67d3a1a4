package api

import (
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// errStopScan ends a look ahead early.
var errStopScan = errors.New("stop")

// atBatchObject tells {"messages":[...]} from the first line of JSON Lines.
func (b *binder) atBatchObject() bool {
	ahead := b.scanner
	found := false
	_ = ahead.Object(func(name []byte) error {
		if string(name) == "id" || string(name) == "name" {
			_, err := ahead.Value()
			return err
		}
		// Only a message's value can be an array, so any other array is "messages" or a misspelling of it.
		found = string(name) == "messages" || string(name) != "value" && ahead.Peek() == '['
		return errStopScan
	})
	return found
}

// bareMessages reads an array of messages, or messages that follow each other.
func (b *binder) bareMessages(batch *core.Batch) error {
	if b.scanner.Left() == 0 {
		return core.Errorf(core.Invalid,
			`the batch is empty; send {"messages":[{"value":1}]}, an array of messages, or one message a line`)
	}
	if b.scanner.Peek() == '[' {
		return b.messageArray(batch)
	}
	if b.scanner.Peek() != '{' {
		return core.Errorf(core.Invalid, `%v; a batch is JSON with nothing above it, such as {"value":1} on each line`,
			b.scanner.Expected("{ or [")).Suggest(remedy.PublishFile{})
	}
	next := b.messageReader(batch)
	for b.scanner.Left() > 0 {
		if err := next(); err != nil {
			return err
		}
		// Each of several concatenated files may start with a byte-order mark.
		b.skipByteOrderMark()
	}
	return nil
}

func (b *binder) skipByteOrderMark() {
	if b.scanner.Peek() == core.ByteOrderMark[0] {
		b.scanner.Pass(core.ByteOrderMark)
	}
}

func (b *binder) messageArray(batch *core.Batch) error {
	return b.scanner.Array(b.messageReader(batch))
}

// messageReader empties the batch's data, and returns a function that reads the next message into it.
func (b *binder) messageReader(batch *core.Batch) func() error {
	batch.Data = []byte{}
	// Records are about as long as their JSON. A transaction has many batches, so none gets the whole request's size.
	if !b.nested {
		batch.Data = make([]byte, 0, b.scanner.Left())
	}
	var scratch core.Fields
	return func() error {
		start := b.scanner
		if err := b.message(batch, &scratch); err != nil {
			return withLine(core.InMessage(err, batch.Len()), start)
		}
		return nil
	}
}

// withLine says on which line a refused message starts, unless the body has only one.
func withLine(err *core.Error, start core.Scanner) *core.Error {
	start.Peek()
	line, _ := start.Place()
	if line == 1 && start.OnLastLine() {
		return err
	}
	err = err.With("line", line)
	err.Description += fmt.Sprintf(" (in the message that starts on line %d)", line)
	return err
}

// message turns one JSON object into a record. fields is scratch space.
func (b *binder) message(batch *core.Batch, fields *core.Fields) error {
	var record core.Record
	var typed []core.Header
	bodies := 0
	*fields = (*fields)[:0]
	err := b.scanner.Object(func(name []byte) (err error) {
		switch string(name) {
		case "value":
			bodies++
			record.Kind = core.JSON
			// A client may have pasted a file's bytes here as they are.
			b.skipByteOrderMark()
			record.Body, err = b.scanner.Value()
		case "text", "base64", "tombstone":
			var found bool
			found, err = b.nonJSONBody(name, &record)
			if found {
				bodies++
			}
		case "headers":
			err = b.headers(fields)
		case "typed_headers":
			typed, err = b.typedHeaders(typed)
		default:
			return b.messageField(name, fields)
		}
		if err != nil {
			return core.AsError(err).In("%s", name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if bodies != 1 {
		return core.Errorf(core.Invalid,
			`a message has exactly one of "value" (any JSON), "text", "base64" and "tombstone":true; this one has %d`,
			bodies)
	}
	record.Fields = *fields
	if len(typed) > 0 {
		record.Fields = fields.WithHeaders(typed)
	}
	return batch.Add(record, b.limits)
}

// nonJSONBody reads a body that is not "value". A null, or "tombstone":false, is no body.
func (b *binder) nonJSONBody(name []byte, record *core.Record) (found bool, err error) {
	if b.scanner.Null() {
		return false, nil
	}
	if string(name) == "tombstone" {
		text, err := b.scanner.Value()
		if err == nil {
			found, err = parseBool(text)
		}
		if found {
			*record = core.Record{Kind: core.Tombstone}
		}
		return found, err
	}
	record.Kind = core.Text
	record.Body, err = b.scanner.String()
	if err != nil || string(name) == "text" {
		return true, err
	}
	record.Kind = core.Bytes
	record.Body, err = decodeBase64(record.Body)
	return true, err
}

func (b *binder) headers(fields *core.Fields) error {
	if b.scanner.Null() {
		return nil
	}
	return b.scanner.Object(func(name []byte) error {
		value, err := b.scanner.String()
		*fields = core.AppendHeader(*fields, name, value)
		return err
	})
}

func (b *binder) typedHeaders(earlier []core.Header) ([]core.Header, error) {
	if earlier != nil {
		return nil, errGivenTwice
	}
	return scanTypedHeaders(&b.scanner, b.limits)
}

func (b *binder) messageField(name []byte, fields *core.Fields) error {
	field, ok := fieldNamed(string(name))
	if !ok {
		known := append([]string{"value", "text", "base64", "tombstone", "headers"}, fieldNames()...)
		return core.Unknown("message field", string(name), known)
	}
	if b.scanner.Null() {
		return nil
	}
	var text []byte
	var err error
	if field.IsString() || field.IsNumber() && b.scanner.Peek() == '"' {
		text, err = b.scanner.String()
	} else {
		text, err = b.scanner.Value()
	}
	if err == nil {
		*fields, err = appendFromText(*fields, field, string(name) == KeyBase64, text)
	}
	if err != nil {
		return core.AsError(err).In("%s", name)
	}
	return nil
}
