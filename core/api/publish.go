package api

import (
	"github.com/tandem-mq/tandem/core"
)

// Mode is the kind of thing that messages go to or come from. The numbers are part of the binary form.
type Mode uint8

// The four modes. Only logs and queues hold messages.
const (
	LogMode Mode = iota + 1
	QueueMode
	ExchangeMode
	SubjectMode
)

// String is the noun that JSON and errors use.
func (m Mode) String() string {
	if m < LogMode || m > SubjectMode {
		return "unknown"
	}
	return [...]string{"log", "queue", "exchange", "subject"}[m-LogMode]
}

// OneMessage is a batch of exactly one message, which is an object in JSON.
type OneMessage struct {
	core.Batch `wire:"Batch"`
}

// CheckGiven refuses a request that has no message.
func (m *OneMessage) CheckGiven() error {
	if m.Len() == 0 {
		return core.Errorf(core.Invalid, `"message" is missing; send one such as "message":{"value":1}`)
	}
	return nil
}

// MarshalJSON writes the message as a publisher would.
func (m OneMessage) MarshalJSON() ([]byte, error) {
	if m.Len() == 0 {
		return []byte("null"), nil
	}
	return appendForPublish(nil, m.Record(0)), nil
}

// UnmarshalJSON reads a message that the server has accepted, so no limit of a request applies.
func (m *OneMessage) UnmarshalJSON(data []byte) error {
	limits := core.WidestLimits()
	return newBinder(data, nil, &limits).message(&m.Batch, new(core.Fields))
}

// PublishRequest stores one message.
type PublishRequest struct {
	Target  `wire:"Target"`
	Message OneMessage `json:"message" wire:"Message"`
	// Captured is set by the server on a plain NATS message that an exchange's subjects matched. A leader that steps
	// down does not pass such a message on, since the next leader may have received it too.
	Captured bool `json:"-" wire:"Captured"`
}

// BatchRequest stores many messages, all or none.
type BatchRequest struct {
	Target `wire:"Target"`
	// ID makes the whole batch safe to repeat, at the cost of one remembered id.
	ID       string     `json:"id,omitempty" wire:"ID"`
	Messages core.Batch `json:"messages" wire:"Messages"`
}
