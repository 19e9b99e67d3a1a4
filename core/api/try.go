package api

import "github.com/tandem-mq/tandem/core"

// TryRequest asks where an exchange would send a message. Nothing is stored or counted.
type TryRequest struct {
	Target  `wire:"Target"`
	Message OneMessage `json:"message" wire:"Message"`
}

// The values of a [Verdict]'s Outcome: the binding took the message, or why it did not.
const (
	Taken           = "taken"
	PatternMissed   = "pattern"
	FilterMissed    = "filter"
	FilterFailed    = "filter_failed"
	FallbackUnused  = "fallback"
	AlreadyReached  = "already_reached"
	TransformFailed = "transform_failed"
)

// Trial answers a TryRequest. It is a trace of the message's routing.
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

// Verdict says whether one binding took the message, and why.
type Verdict struct {
	Exchange string      `json:"exchange" wire:"Exchange"`
	Binding  string      `json:"binding" wire:"Binding"`
	To       Destination `json:"to" wire:"To"`
	Outcome  string      `json:"outcome" wire:"Outcome"`
	Why      string      `json:"why" wire:"Why"`
	// Message is set if the binding's transform or key changed it.
	Message *OneMessage `json:"message,omitempty" wire:"Message"`
}
