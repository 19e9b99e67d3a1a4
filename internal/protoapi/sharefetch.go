package protoapi

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// ShareSession says which request of which share session this is.
type ShareSession struct {
	Group  string `wire:"Group"`
	Member string `wire:"Member"`
	// Epoch is ShareBegin, ShareEnd, or one more than that of the request before.
	Epoch int32 `wire:"Epoch"`
}

// Verdict is what a consumer says of a message that it holds. The numbers never change.
type Verdict = byte

// The verdicts.
const (
	// Missing says that the consumer found no message at that offset.
	Missing Verdict = iota
	Accept
	Release
	Reject
	Renew
)

// ShareAcks is a consumer's verdicts in one partition. They are applied all or none.
type ShareAcks struct {
	Log       uint64 `wire:"Log"`
	Partition int    `wire:"Partition"`
	// Ranges rise, and do not overlap.
	Ranges []VerdictRange `wire:"Ranges"`
}

// VerdictRange has one verdict for all the offsets from First to Last, or one for each.
type VerdictRange struct {
	First    int64     `wire:"First"`
	Last     int64     `wire:"Last"`
	Verdicts []Verdict `wire:"Verdicts"`
}

// ShareAckRequest settles messages that a session holds.
type ShareAckRequest struct {
	Session ShareSession `wire:"Session"`
	Acks    []ShareAcks  `wire:"Acks"`
	// MayRenew allows the verdict Renew.
	MayRenew bool `wire:"MayRenew"`
}

// ShareAckAnswer has an entry in Errs for each of the request's Acks.
type ShareAckAnswer struct {
	Errs []*core.Error `wire:"Errs"`
	// Lease is the length of the leases that the request has begun or renewed.
	Lease api.Duration `wire:"Lease"`
}

// SharePartitions is some partitions of the log with an id.
type SharePartitions struct {
	Log        uint64 `wire:"Log"`
	Partitions []int  `wire:"Partitions"`
}

// ShareFetchRequest settles messages, changes the partitions of its session, and leases messages from those.
type ShareFetchRequest struct {
	ShareAckRequest `wire:"ShareAckRequest"`
	// Connection identifies the client's connection among all that any node has ever had.
	Connection string            `wire:"Connection"`
	Added      []SharePartitions `wire:"Added"`
	Forgotten  []SharePartitions `wire:"Forgotten"`
	// Max is 0 for a request that wants no messages.
	Max      int          `wire:"Max"`
	MaxBytes api.Size     `wire:"MaxBytes"`
	Wait     api.Duration `wire:"Wait"`
}

// LimitBytes implements [api.Sized].
func (r *ShareFetchRequest) LimitBytes(maxBytes int) {
	r.MaxBytes = min(cmp.Or(r.MaxBytes, api.Size(maxBytes)), api.Size(maxBytes))
}

// MayWait implements [api.Sized].
func (r *ShareFetchRequest) MayWait() bool { return r.Wait > 0 }

// ShareFetchAnswer has the messages as runs of their logs, each with its Attempt. They are sorted by the log's name,
// the partition and the offset.
type ShareFetchAnswer struct {
	ShareAckAnswer `wire:"ShareAckAnswer"`
	api.Messages   `wire:"Messages"`
	// Sources has the log of each run, by name.
	Sources  map[string]ShareSource `wire:"Sources"`
	Failures []ShareFailure         `wire:"Failures"`
}

// ShareSource is what a protocol must know of a log to send its messages.
type ShareSource struct {
	ID            uint64 `wire:"ID"`
	UseAppendTime bool   `wire:"UseAppendTime"`
}

// ShareFailure says why nothing can be fetched from some partitions.
type ShareFailure struct {
	SharePartitions `wire:"SharePartitions"`
	Err             *core.Error `wire:"Err"`
}

// ShareDisconnectRequest ends the sessions whose last fetch came by a connection that has ended.
type ShareDisconnectRequest struct {
	Connection string `wire:"Connection"`
}
