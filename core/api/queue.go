package api

import "time"

// QueueSettings configure a queue. In a request nil means the default; in an answer, unset.
type QueueSettings struct {
	// Lease is how long a consumer has to ack a message.
	Lease *Duration `json:"lease" min:"1"`
	// MaxAttempts is 0 for no limit.
	MaxAttempts *int      `json:"max_attempts"`
	Backoff     Backoff   `json:"backoff"`
	DedupWindow *Duration `json:"dedup_window"`
}

// Backoff is the pause after a nack. It doubles with each attempt, from Min to Max.
type Backoff struct {
	Min *Duration `json:"min"`
	Max *Duration `json:"max"`
}

// WithDefaults fills in what is not given.
func (s QueueSettings) WithDefaults() QueueSettings {
	orDefault(&s.Lease, Duration(30*time.Second))
	orDefault(&s.MaxAttempts, 10)
	shortest := Duration(time.Second)
	if s.Backoff.Max != nil {
		shortest = min(shortest, *s.Backoff.Max)
	}
	orDefault(&s.Backoff.Min, shortest)
	orDefault(&s.Backoff.Max, max(*s.Backoff.Min, Duration(5*time.Minute)))
	orDefault(&s.DedupWindow, DefaultDedupWindow)
	return s
}

// QueueEdit creates a queue or changes its settings.
type QueueEdit struct {
	Edit
	QueueSettings
}

// Queue describes a queue.
type Queue struct {
	Identity
	QueueSettings
	Stats QueueStats `json:"stats"`
}

// QueueStats count a queue's messages by state.
type QueueStats struct {
	Ready   int64 `json:"ready"`
	Leased  int64 `json:"leased"`
	Delayed int64 `json:"delayed"`
	Dead    int64 `json:"dead"`
	// Bytes leaves out the dead messages.
	Bytes     int64 `json:"bytes"`
	Consumers int   `json:"consumers"`
	// Oldest is when the longest-waiting ready message was published.
	Oldest *time.Time `json:"oldest"`
}

// ReceiveRequest leases messages.
type ReceiveRequest struct {
	Target
	// Max is 1 unless given.
	Max int `json:"max,omitempty" min:"1"`
	// MaxBytes ends the answer earlier than the server's limit would.
	MaxBytes Size     `json:"max_bytes,omitempty"`
	Wait     Duration `json:"wait,omitempty"`
	// Lease is the queue's unless given.
	Lease Duration `json:"lease,omitempty" min:"1"`
	// Consumer names the caller.
	Consumer string `json:"consumer,omitempty"`
	// Ack holds receipts to ack first, which saves a call.
	Ack []Receipt `json:"ack,omitempty"`
}

// LimitBytes implements [Sized].
func (r *ReceiveRequest) LimitBytes(most int) { r.MaxBytes.limit(most) }

// ReceiveAnswer holds the leased messages, and those of the request's Ack that were stale.
type ReceiveAnswer struct {
	Messages `json:"-"`
	Stale    []Receipt `json:"stale"`
}

// AckRequest removes messages for good.
type AckRequest struct {
	Target
	Receipts []Receipt `json:"receipts"`
}

// NackRequest gives messages back.
type NackRequest struct {
	AckRequest
	// Delay replaces the queue's backoff.
	Delay *Duration `json:"delay,omitempty"`
	// Reason is kept if the message dies of this nack.
	Reason string `json:"reason,omitempty"`
	// Dead gives up now.
	Dead bool `json:"dead,omitempty"`
	// Release makes the message ready at once without spending an attempt.
	Release bool `json:"release,omitempty"`
}

// ExtendRequest starts the messages' leases afresh.
type ExtendRequest struct {
	AckRequest
	// Lease is the one that each message was received with unless given.
	Lease Duration `json:"lease,omitempty" min:"1"`
}

// Settled answers an ack, a nack or an extend.
type Settled struct {
	Done  int       `json:"done"`
	Stale []Receipt `json:"stale"`
}
