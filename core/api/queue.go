package api

import (
	"slices"
	"time"
)

// The values of a queue's OnExpiry and Overflow, and of an exchange's Unrouted.
const (
	ExpireToDead = "dead"
	Drop         = "drop"
	Reject       = "reject"
	DropOldest   = "drop_oldest"
	Count        = "count"
)

// QueueSettings configure a queue. In a request nil means the default; in an answer, unset.
type QueueSettings struct {
	// Lease is how long a consumer has to ack a message.
	Lease *Duration `json:"lease" min:"1" wire:"Lease"`
	// MaxAttempts is 0 for no limit.
	MaxAttempts *int    `json:"max_attempts" wire:"MaxAttempts"`
	Backoff     Backoff `json:"backoff" wire:"Backoff"`
	// TTL is how long a message published from now on may wait once it is due. Its own may be shorter.
	TTL *Duration `json:"ttl" min:"1" wire:"TTL"`
	// OnExpiry is ExpireToDead or Drop.
	OnExpiry *string `json:"on_expiry" wire:"OnExpiry"`
	// DeadTTL is how long a dead message is kept.
	DeadTTL *Duration `json:"dead_ttl" min:"1" wire:"DeadTTL"`
	// Ordered has one message of a key in flight at a time, in order.
	Ordered *bool `json:"ordered" wire:"Ordered"`
	// Exclusive delivers to one consumer at a time.
	Exclusive *bool `json:"exclusive" wire:"Exclusive"`
	// IdleTimeout deletes the queue after that long without a consumer.
	IdleTimeout *Duration `json:"idle_timeout" min:"1" wire:"IdleTimeout"`
	// MaxMessages and MaxBytes do not count dead messages.
	MaxMessages *int64 `json:"max_messages" min:"1" wire:"MaxMessages"`
	MaxBytes    *Size  `json:"max_bytes" min:"1" wire:"MaxBytes"`
	// Overflow is Reject or DropOldest.
	Overflow *string `json:"overflow" wire:"Overflow"`
	// Paused takes messages but delivers none.
	Paused      *bool     `json:"paused" wire:"Paused"`
	DedupWindow *Duration `json:"dedup_window" wire:"DedupWindow"`
}

// Backoff is the pause after a nack. It doubles with each attempt, from Min to Max.
type Backoff struct {
	Min *Duration `json:"min" wire:"Min"`
	Max *Duration `json:"max" wire:"Max"`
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
	orDefault(&s.OnExpiry, ExpireToDead)
	orDefault(&s.Ordered, false)
	orDefault(&s.Exclusive, false)
	orDefault(&s.Overflow, Reject)
	orDefault(&s.Paused, false)
	orDefault(&s.DedupWindow, DefaultDedupWindow)
	return s
}

// QueueEdit creates a queue or changes its settings.
type QueueEdit struct {
	Edit          `wire:"Edit"`
	QueueSettings `wire:"QueueSettings"`
}

// Queue describes a queue.
type Queue struct {
	Identity      `wire:"Identity"`
	QueueSettings `wire:"QueueSettings"`
	Stats         QueueStats `json:"stats" wire:"Stats"`
}

// QueueStats count a queue's messages by state.
type QueueStats struct {
	Ready   int64 `json:"ready" wire:"Ready"`
	Leased  int64 `json:"leased" wire:"Leased"`
	Delayed int64 `json:"delayed" wire:"Delayed"`
	Dead    int64 `json:"dead" wire:"Dead"`
	// Bytes leaves out the dead messages.
	Bytes     int64 `json:"bytes" wire:"Bytes"`
	Consumers int   `json:"consumers" wire:"Consumers"`
	// Oldest is when the longest-waiting ready message was published.
	Oldest *time.Time `json:"oldest" wire:"Oldest"`
	// Every message that was ever published is in one of the four states, or in one of these counts.
	Published int64 `json:"published" wire:"Published"`
	Acked     int64 `json:"acked" wire:"Acked"`
	Purged    int64 `json:"purged" wire:"Purged"`
	// Dropped counts those that on_expiry, dead_ttl or overflow removed.
	Dropped int64 `json:"dropped" wire:"Dropped"`
}

// ReceiveRequest leases messages.
type ReceiveRequest struct {
	Target `wire:"Target"`
	// Max is 1 unless given.
	Max int `json:"max,omitempty" min:"1" wire:"Max"`
	// MaxBytes ends the answer earlier than the server's limit would.
	MaxBytes Size     `json:"max_bytes,omitempty" wire:"MaxBytes"`
	Wait     Duration `json:"wait,omitempty" wire:"Wait"`
	// Lease is the queue's unless given.
	Lease Duration `json:"lease,omitempty" min:"1" wire:"Lease"`
	// Filter leaves the messages that do not match where they are.
	Filter string `json:"filter,omitempty" wire:"Filter"`
	// Consumer names the caller. An exclusive queue needs it.
	Consumer string `json:"consumer,omitempty" wire:"Consumer"`
	// Ack holds receipts to ack first, which saves a call.
	Ack []Receipt `json:"ack,omitempty" wire:"Ack"`
}

// LimitBytes implements [Sized].
func (r *ReceiveRequest) LimitBytes(maxBytes int) { r.MaxBytes.limit(maxBytes) }

// MayWait implements [Sized].
func (r *ReceiveRequest) MayWait() bool { return r.Wait > 0 }

// AppendJSON is what encoding/json would write, with the receipts done by hand for speed.
func (r *ReceiveRequest) AppendJSON(dst []byte) ([]byte, error) {
	acks := r.Ack
	rest := *r
	rest.Ack = nil
	head, err := marshal(rest)
	if err != nil || len(acks) == 0 {
		return append(dst, head...), err
	}

	const receiptBytes = 24
	dst = slices.Grow(dst, len(head)+receiptBytes*(len(acks)+1))
	dst = append(dst, head[:len(head)-1]...) // without its closing brace
	if len(head) > len("{}") {
		dst = append(dst, ',')
	}
	dst = append(dst, `"ack":[`...)
	for _, receipt := range acks {
		dst = append(dst, '"')
		dst = receipt.appendTo(dst)
		dst = append(dst, '"', ',')
	}
	return append(closeList(dst, ']'), '}'), nil
}

// ReceiveAnswer holds the leased messages, and those of the request's Ack that were stale.
type ReceiveAnswer struct {
	Messages `json:"-" wire:"Messages"`
	Stale    []Receipt `json:"stale" wire:"Stale"`
}

// AckRequest removes messages for good.
type AckRequest struct {
	Target   `wire:"Target"`
	Receipts []Receipt `json:"receipts" wire:"Receipts"`
}

// NackRequest gives messages back.
type NackRequest struct {
	AckRequest `wire:"AckRequest"`
	// Delay replaces the queue's backoff.
	Delay *Duration `json:"delay,omitempty" wire:"Delay"`
	// Reason is kept if this nack dead-letters the message.
	Reason string `json:"reason,omitempty" wire:"Reason"`
	// Dead dead-letters the message at once.
	Dead bool `json:"dead,omitempty" wire:"Dead"`
	// Release makes the message ready at once without spending an attempt.
	Release bool `json:"release,omitempty" wire:"Release"`
}

// ExtendRequest starts the messages' leases afresh.
type ExtendRequest struct {
	AckRequest `wire:"AckRequest"`
	// Lease is the one that each message was received with unless given.
	Lease Duration `json:"lease,omitempty" min:"1" wire:"Lease"`
}

// Settled answers an ack, a nack or an extend.
type Settled struct {
	Done  int       `json:"done" wire:"Done"`
	Stale []Receipt `json:"stale" wire:"Stale"`
}

// State is the state of a message in a queue.
type State string

// The four states, and the choice of them all.
const (
	Ready     State = "ready"
	Leased    State = "leased"
	Delayed   State = "delayed"
	Dead      State = "dead"
	AllStates State = "all"
)

// PeekRequest looks at messages without leasing them.
type PeekRequest struct {
	Target `wire:"Target"`
	// State is AllStates unless given.
	State  State  `json:"state,omitempty" wire:"State"`
	Filter string `json:"filter,omitempty" wire:"Filter"`
	// Max is 100 unless given.
	Max      int  `json:"max,omitempty" min:"1" wire:"Max"`
	MaxBytes Size `json:"max_bytes,omitempty" wire:"MaxBytes"`
	// After is the Next of the page before.
	After string `json:"after,omitempty" wire:"After"`
}

// LimitBytes implements [Sized].
func (r *PeekRequest) LimitBytes(maxBytes int) { r.MaxBytes.limit(maxBytes) }

// MayWait implements [Sized].
func (*PeekRequest) MayWait() bool { return false }

// PeekAnswer is one page. With a filter it may be empty and still have a Next.
type PeekAnswer struct {
	Messages `json:"-" wire:"Messages"`
	// Next is nil on the last page.
	Next *string `json:"next" wire:"Next"`
}

// Standing is a queue message's state, with its details. A peek adds it to each message.
type Standing struct {
	State State `json:"state"`
	// Due is when a delayed message will be ready.
	Due     *time.Time `json:"due,omitempty"`
	Expires *time.Time `json:"expires,omitempty"`
	Dead    *Death     `json:"dead,omitempty"`
	// Origin is set in a queue that follows a log.
	Origin *Origin `json:"origin,omitempty"`
}

// Origin is a message's place in the log that its queue follows.
type Origin struct {
	Partition int   `json:"partition"`
	Offset    int64 `json:"offset"`
}

// Death says why and when a message was dead-lettered.
type Death struct {
	// Reason is max_attempts, rejected, expired or transform_failed.
	Reason string    `json:"reason"`
	Detail string    `json:"detail"`
	Time   time.Time `json:"time"`
}

// RedriveRequest makes dead messages ready again: all of them, or those that match.
type RedriveRequest struct {
	Target `wire:"Target"`
	Filter string `json:"filter,omitempty" wire:"Filter"`
	// Seqs that is empty, and not nil, selects nothing.
	Seqs []int64 `json:"seqs,omitzero" wire:"Seqs"`
	// DryRun only counts the selection.
	DryRun bool `json:"dry_run,omitempty" wire:"DryRun"`
}

// IsDryRun reports that the request changes nothing.
func (r *RedriveRequest) IsDryRun() bool { return r.DryRun }

// PurgeRequest removes the messages in a state: all of them, or those that match.
type PurgeRequest struct {
	RedriveRequest `wire:"RedriveRequest"`
	State          State `json:"state" wire:"State"`
}

// Done answers a purge or a redrive.
type Done struct {
	Done int64 `json:"done" wire:"Done"`
	// Full reports that a redrive stopped because the queue had no more room.
	Full bool `json:"full,omitempty" wire:"Full"`
}
