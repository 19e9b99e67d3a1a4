package api

import (
	"encoding/json"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// TransactionRequest does all of its ops or none.
type TransactionRequest struct {
	// ID makes the transaction safe to repeat for 24 hours.
	ID string `json:"id,omitempty" wire:"ID"`
	// Prepare checks and holds the ops until a commit or a rollback. It needs an ID.
	Prepare bool     `json:"prepare,omitempty" wire:"Prepare"`
	Ops     []Op     `json:"ops" wire:"Ops"`
	By      Claimant `json:"-" wire:"By"`
}

// Claimant identifies the caller of a transaction's operations. The server fills it in. The zero value is the admin.
type Claimant struct {
	Token string `wire:"Token"`
	// OwnOnly hides the transactions of other tokens from the caller.
	OwnOnly bool `wire:"OwnOnly"`
}

// Sees reports whether the claimant may know of, repeat or end a transaction of that token.
func (c Claimant) Sees(token string) bool { return !c.OwnOnly || c.Token == token }

// TransactionListRequest asks for one page of the prepared transactions.
type TransactionListRequest struct {
	ListRequest `wire:"ListRequest"`
	By          Claimant `json:"-" wire:"By"`
}

// The kinds of op.
const (
	OpAck     = "ack"
	OpNack    = "nack"
	OpCommit  = "commit"
	OpPublish = "publish"
)

// SkipMissing is the value of an op's IfMissing that skips a publish whose target does not exist.
const SkipMissing = "skip"

// Op is one part of a transaction. It takes the fields of the operation that it stands for.
type Op struct {
	Op       string `json:"op" wire:"Op"`
	Log      string `json:"log,omitempty" wire:"Log"`
	Queue    string `json:"queue,omitempty" wire:"Queue"`
	Exchange string `json:"exchange,omitempty" wire:"Exchange"`

	Receipts []Receipt `json:"receipts,omitzero" wire:"Receipts"`
	Delay    *Duration `json:"delay,omitempty" wire:"Delay"`
	Reason   string    `json:"reason,omitempty" wire:"Reason"`
	Dead     bool      `json:"dead,omitempty" wire:"Dead"`
	Release  bool      `json:"release,omitempty" wire:"Release"`

	Group   string        `json:"group,omitempty" wire:"Group"`
	Member  string        `json:"member,omitempty" wire:"Member"`
	Cursor  Position      `json:"cursor,omitempty" wire:"Cursor"`
	Offsets map[int]int64 `json:"offsets,omitzero" wire:"Offsets"`

	// Messages is a list in JSON; [TransactionRequest.AppendJSON] writes it.
	Messages  core.Batch `json:"messages,omitzero" wire:"Messages"`
	IfMissing string     `json:"if_missing,omitempty" wire:"IfMissing"`
}

// InOp says which op of a transaction an error is about.
func InOp(err error, index int) *core.Error {
	return core.AsError(err).In("ops[%d]", index).With("op", index)
}

// AppendJSON appends the request as a server reads it, with bodies byte for byte.
func (r *TransactionRequest) AppendJSON(dst []byte) ([]byte, error) {
	head, err := marshal(TransactionRequest{ID: r.ID, Prepare: r.Prepare, Ops: []Op{}})
	dst = append(dst, head[:max(0, len(head)-len("]}"))]...) // leaves the list of ops open

	for i := 0; i < len(r.Ops) && err == nil; i++ {
		op := r.Ops[i]
		batch := op.Messages
		op.Messages = core.Batch{}
		var text []byte
		text, err = marshal(op)
		dst = append(dst, text...)
		if op.Op == OpPublish {
			dst = append(dst[:len(dst)-1], `,"messages":[`...)
			for rest := batch.Data; len(rest) > 0; {
				var record core.Record
				record, rest, _ = core.NextRecord(rest)
				dst = append(appendForPublish(dst, record), ',')
			}
			dst = append(closeList(dst, ']'), '}')
		}
		dst = append(dst, ',')
	}
	return append(closeList(dst, ']'), '}'), err
}

// TransactionTarget names a transaction, either by Name, which a path or a subject can carry, or by ID.
type TransactionTarget struct {
	Target `wire:"Target"`
	ID     string   `json:"id,omitempty" wire:"ID"`
	By     Claimant `json:"-" wire:"By"`
}

// The states of a transaction.
const (
	Prepared   = "prepared"
	Committed  = "committed"
	RolledBack = "rolled_back"
)

// Transaction describes a transaction, and answers every call about one.
type Transaction struct {
	ID    string `json:"id,omitempty" wire:"ID"`
	State string `json:"state" wire:"State"`
	// Token names the token that made it, unless that was the admin's.
	Token string `json:"token,omitempty" wire:"Token"`
	// Time is when it reached that state.
	Time time.Time `json:"time" wire:"Time"`
	// Age and Ops are set while it is prepared. Ops says in a few words what each will do.
	Age *Duration `json:"age,omitempty" wire:"Age"`
	Ops []string  `json:"ops,omitempty" wire:"Ops"`
	// Results has an entry for each op once it is committed.
	Results []OpResult `json:"results" wire:"Results"`
	// Duplicate reports that an earlier request with the same id did it.
	Duplicate bool `json:"duplicate,omitempty" wire:"Duplicate"`
}

// OpResult is what one op did.
type OpResult struct {
	// Done counts the messages of an ack or a nack, or the partitions that a commit moved.
	Done int `wire:"Done"`
	// Published has a Mode only for a publish.
	Published Results `wire:"Published"`
	// Skipped reports that a publish's target was missing.
	Skipped bool `wire:"Skipped"`
}

// MarshalJSON writes {"done":N}, or the answer of a batch.
func (r OpResult) MarshalJSON() ([]byte, error) {
	switch {
	case r.Skipped:
		return []byte(`{"results":[],"skipped":true}`), nil
	case r.Published.Mode != 0:
		return r.Published.appendJSON(nil), nil
	}
	return marshal(Done{Done: int64(r.Done)})
}

// resultJSON can hold the JSON of a publish's result, whether that is for a log, a queue or an exchange.
type resultJSON struct {
	Destination
	Partition int           `json:"partition"`
	Offset    *int64        `json:"offset"`
	Seq       int64         `json:"seq"`
	Duplicate bool          `json:"duplicate"`
	Routed    *[]resultJSON `json:"routed"`
}

func (r *resultJSON) position() int64 {
	if r.Offset != nil {
		return *r.Offset
	}
	return r.Seq
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (r *OpResult) UnmarshalJSON(data []byte) error {
	var decoded struct {
		Done    int          `json:"done"`
		Skipped bool         `json:"skipped"`
		Results []resultJSON `json:"results"`
	}
	err := json.Unmarshal(data, &decoded)
	*r = OpResult{Done: decoded.Done, Skipped: decoded.Skipped}
	for _, one := range decoded.Results {
		run := ResultRun{Partition: one.Partition, First: one.position(), Count: 1, Duplicate: one.Duplicate}
		r.Published.Mode = QueueMode
		if one.Offset != nil {
			r.Published.Mode = LogMode
		} else if one.Routed != nil {
			r.Published.Mode = ExchangeMode
			for _, to := range *one.Routed {
				mode, name, _ := to.One(LogMode, QueueMode, SubjectMode) // a later server may know more kinds
				place := Routed{Mode: mode, Name: name, Partition: to.Partition, Position: to.position()}
				run.Routed = append(run.Routed, place)
			}
		}
		r.Published.Add(run)
	}
	return err
}
