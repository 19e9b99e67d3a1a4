package client

import "github.com/tandem-mq/tandem/core"

type (
	// Header is one of a message's TypedHeaders, or a value of its Properties. Make one with [NewHeader], and get its
	// value with Decode.
	Header = core.Header
	// Properties are what another broker's protocol says about a message, beyond the message's other fields.
	Properties = core.Properties
)

// NewHeader makes a header from a Go value: nil, a string, []byte, a bool, an integer or a float of any size, a
// json.Number for a decimal, a time.Time (kept to the millisecond), []Header for a table, or []any for an array.
func NewHeader(name string, value any) (Header, error) { return core.NewHeader(name, value) }

// EscapeName returns the name that a topic or a queue of another broker's protocol has here. A plain name such as
// orders.eu is its own, and celery@host becomes celery~40host.
func EscapeName(foreign string) string { return core.EscapeName(foreign) }
