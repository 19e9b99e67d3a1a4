package expr

import (
	"unicode/utf8"

	"github.com/expr-lang/expr/vm"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Input is the message that expressions run on. It keeps what they decode, so
// several expressions on one message share that work. The zero value is ready
// for use, by one goroutine at a time.
type Input struct {
	record  core.Record
	body    body
	text    any // the variable text, once hasText is set
	hasText bool
	headers map[string]any // the variable headers, nil until it is used
	// typedHeaders and properties are those variables, nil until they are used.
	typedHeaders, properties map[string]any

	machine      vm.VM
	running      *program
	budget, left int // of the current run
	// work adds up all runs, and also counts decoding. No run's budget pays for decoding,
	// since whether an expression fails must not depend on what another has decoded already.
	work int
}

// Reset moves on to another message, whose memory must not change while expressions run on it.
func (in *Input) Reset(record core.Record) {
	in.record = record
	in.text = nil
	in.hasText = false
	in.headers = nil
	in.typedHeaders = nil
	in.properties = nil
	in.body.reset(record)
}

// Within makes expressions reserve memory through r, and wait for it, before they make large values.
// The caller must then call Close, which releases it.
func (in *Input) Within(r *memory.Reservation) { in.body.memory = r }

// Close lets go of the message and of all that was made from it. The Input may be used again.
func (in *Input) Close() {
	in.Reset(core.Record{})
	in.machine = vm.VM{}
}

// Work is what has been spent since the Input was made, in rough units of one byte scanned.
func (in *Input) Work() int { return in.work + in.body.work }

// variable returns the operation that reads a variable, or nil if there is none of that name.
func variable(name string) operation {
	switch name {
	case "value":
		return func(in *Input, _ []any) any { return in.body.value() }
	case "text":
		return (*Input).readText
	case "key":
		return func(in *Input, _ []any) any {
			if key := in.field(core.FieldKey); key != nil {
				return string(key)
			}
			return nil
		}
	case "headers":
		return (*Input).readHeaders
	case "route":
		return func(in *Input, _ []any) any { return string(in.field(core.FieldRoute)) }
	case "priority":
		return func(in *Input, _ []any) any {
			priority, _ := in.fields().Number(core.FieldPriority)
			return int(priority)
		}
	}
	return nil
}

// fields returns the record's fields, and pays for one search of them. That is cheap, as it skips their values.
func (in *Input) fields() core.Fields {
	in.spend(len(in.record.Fields) / 8)
	return in.record.Fields
}

func (in *Input) field(field core.Field) []byte {
	text := in.fields().Get(field)
	in.spend(len(text) * byteCost)
	return text
}

func (in *Input) readText([]any) any {
	if !in.hasText {
		in.hasText = true
		in.work += len(in.record.Body)
		kind := in.record.Kind
		if kind == core.Text || kind == core.JSON || kind == core.Bytes && utf8.Valid(in.record.Body) {
			in.text = string(in.record.Body)
		}
	}
	return in.text
}

func (in *Input) readHeaders([]any) any {
	if in.headers == nil {
		in.headers = map[string]any{}
		in.reserveForFields()
		for name, text := range in.record.Fields.TextHeaders {
			in.headers[string(name)] = string(text)
			in.work += entryCost + len(name) + len(text)
		}
	}
	return in.headers
}

// header reads one header without building them all.
func (in *Input) header(want string) any {
	var found []byte
	for field, data := range in.fields().All {
		name, valueType, value, ok := core.SplitAnyHeader(field, data)
		if !ok || string(name) != want {
			continue
		}
		if field == core.FieldHeader {
			found = value
			continue
		}
		in.spend(visitCost + len(value))
		if text, isText := (core.Header{Type: valueType, Value: value}).Text(); isText && want != "" {
			found = text
		}
	}
	if found == nil {
		return nil
	}
	in.spend(len(found) * byteCost)
	return string(found)
}
