package api

import (
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// ExchangeSettings configure an exchange. In a request nil means the default.
type ExchangeSettings struct {
	// Subjects are plain NATS subjects, wildcards allowed, whose messages the exchange takes.
	Subjects []string `json:"subjects" wire:"Subjects"`
	// Ack replies to a NATS request on those subjects once it is stored. Leave it off if something else replies.
	Ack *bool `json:"ack" wire:"Ack"`
	// Unrouted is Count or Reject.
	Unrouted    *string   `json:"unrouted" wire:"Unrouted"`
	DedupWindow *Duration `json:"dedup_window" wire:"DedupWindow"`
	// IdleTimeout deletes the exchange after that long without a publish or a subscriber.
	IdleTimeout *Duration `json:"idle_timeout" min:"1" wire:"IdleTimeout"`
}

// WithDefaults fills in what is not given.
func (s ExchangeSettings) WithDefaults() ExchangeSettings {
	if s.Subjects == nil {
		s.Subjects = []string{}
	}
	orDefault(&s.Ack, false)
	orDefault(&s.Unrouted, Count)
	orDefault(&s.DedupWindow, DefaultDedupWindow)
	return s
}

// ExchangeEdit creates an exchange or changes its settings.
type ExchangeEdit struct {
	Edit             `wire:"Edit"`
	ExchangeSettings `wire:"ExchangeSettings"`
}

// Exchange describes an exchange.
type Exchange struct {
	Identity         `wire:"Identity"`
	ExchangeSettings `wire:"ExchangeSettings"`
	Stats            ExchangeStats `json:"stats" wire:"Stats"`
}

// ExchangeStats count messages since the server started.
type ExchangeStats struct {
	Bindings  int   `json:"bindings" wire:"Bindings"`
	Published int64 `json:"published" wire:"Published"`
	// Unrouted counts those that no binding took.
	Unrouted int64 `json:"unrouted" wire:"Unrouted"`
}

// Destination names exactly one place to send messages to.
type Destination struct {
	Queue    string `json:"queue,omitempty" wire:"Queue"`
	Log      string `json:"log,omitempty" wire:"Log"`
	Exchange string `json:"exchange,omitempty" wire:"Exchange"`
	// Subject is a NATS subject. It gets a message after the commit, at most once.
	Subject string `json:"subject,omitempty" wire:"Subject"`
}

// DestinationOf is the opposite of [Destination.One].
func DestinationOf(mode Mode, name string) (d Destination) {
	byMode := [...]*string{&d.Log, &d.Queue, &d.Exchange, &d.Subject}
	*byMode[mode-LogMode] = name
	return d
}

// One returns what the destination names, and refuses it unless that is one thing of an allowed kind.
func (d Destination) One(allowed ...Mode) (mode Mode, name string, err error) {
	count := 0
	for i, each := range [...]string{d.Log, d.Queue, d.Exchange, d.Subject} {
		if each != "" {
			mode, name = LogMode+Mode(i), each
			count++
		}
	}
	if count != 1 || !slices.Contains(allowed, mode) {
		nouns := make([]string, len(allowed))
		for i, each := range allowed {
			nouns[i] = each.String()
		}
		return 0, "", core.Errorf(core.Invalid, `name exactly one of %s, as in "queue":"billing"`,
			strings.Join(nouns, ", "))
	}
	if mode != SubjectMode {
		err = core.CheckName(name)
	}
	return mode, name, err
}

// BindingSettings say which of an exchange's messages go where.
// In a request nil means the default; in an answer, unset.
type BindingSettings struct {
	To Destination `json:"to" wire:"To"`
	// Pattern is nil for every route. The empty one matches only the empty route.
	Pattern *string `json:"pattern" wire:"Pattern"`
	Filter  *string `json:"filter" wire:"Filter"`
	// Transform makes the new body.
	Transform *string `json:"transform" wire:"Transform"`
	// Key makes the key of a message that has none.
	Key *string `json:"key" wire:"Key"`
	// Fallback takes only what no other binding did.
	Fallback *bool `json:"fallback" wire:"Fallback"`
}

// WithDefaults fills in what is not given.
func (s BindingSettings) WithDefaults() BindingSettings {
	orDefault(&s.Fallback, false)
	emptyIsUnset(&s.Filter, &s.Transform, &s.Key)
	return s
}

func emptyIsUnset(settings ...**string) {
	for _, setting := range settings {
		if *setting != nil && **setting == "" {
			*setting = nil
		}
	}
}

// BindingTarget names a binding. Its Name is the exchange's.
type BindingTarget struct {
	Target  `wire:"Target"`
	Binding string `json:"binding,omitempty" wire:"Binding"`
}

// BindingEdit creates a binding or changes it. Its Name is the exchange's.
type BindingEdit struct {
	Edit            `wire:"Edit"`
	Binding         string  `json:"binding,omitempty" wire:"Binding"`
	Exchange        Ignored `json:"exchange,omitzero" wire:"Exchange"`
	BindingSettings `wire:"BindingSettings"`
}

// Binding describes a binding. Its Name is its own.
type Binding struct {
	Identity        `wire:"Identity"`
	Exchange        string `json:"exchange" wire:"Exchange"`
	BindingSettings `wire:"BindingSettings"`
	Stats           BindingStats `json:"stats" wire:"Stats"`
}

// BindingStats count messages since the server started.
type BindingStats struct {
	Matched int64 `json:"matched" wire:"Matched"`
	// Errors counts the messages on which one of the binding's expressions failed.
	Errors    int64   `json:"errors" wire:"Errors"`
	LastError *string `json:"last_error" wire:"LastError"`
}
