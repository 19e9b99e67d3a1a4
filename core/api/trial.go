package api

import "github.com/tandem-mq/tandem/core"

// TryRequest asks where an exchange would send a message. Nothing is stored or counted.
type TryRequest struct {
	Target  `wire:"Target"`
	Message OneMessage `json:"message" wire:"Message"`
}

// What a binding can make of a message.
const (
	Taken           = "taken"
	PatternMissed   = "pattern"
	FilterMissed    = "filter"
	FilterFailed    = "filter_failed"
	FallbackUnused  = "fallback"
	AlreadyReached  = "already_reached"
	TransformFailed = "transform_failed"
)

// Trial answers a TryRequest.
type Trial struct {
	// Destinations are the logs, queues and subjects that the bindings lead the message to.
	Destinations []Destination `json:"destinations" wire:"Destinations"`
	// Refusal is the error that a publish would get now, in which case it would reach none of them.
	Refusal *core.Error `json:"refusal" wire:"Refusal"`
	// Bindings has those of every exchange on the way: first the ones whose pattern matches, in the order met.
	Bindings []Verdict `json:"bindings" wire:"Bindings"`
	// More reports that Bindings was cut short.
	More bool `json:"more" wire:"More"`
}

// Verdict is what one binding made of the message.
type Verdict struct {
	Exchange string      `json:"exchange" wire:"Exchange"`
	Binding  string      `json:"binding" wire:"Binding"`
	To       Destination `json:"to" wire:"To"`
	Outcome  string      `json:"outcome" wire:"Outcome"`
	Why      string      `json:"why" wire:"Why"`
	// Message is set if the binding's transform or key changed it.
	Message *OneMessage `json:"message,omitempty" wire:"Message"`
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
