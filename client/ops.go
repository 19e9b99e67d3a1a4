package client

import (
	"maps"
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Ops collects the operations of a transaction, which the server checks in the order in which they were added. Its
// methods copy their arguments and make no request. It is not safe for concurrent use.
type Ops struct{ list []api.Op }

// Ack adds an ack of messages, which removes them from the queue. One stale receipt fails the whole transaction.
func (o *Ops) Ack(queue *Queue, receipts ...Receipt) {
	o.list = append(o.list, api.Op{Op: api.OpAck, Queue: queue.Name(), Receipts: append([]Receipt{}, receipts...)})
}

// Nack adds a nack of messages, as [Queue.Nack] makes.
func (o *Ops) Nack(queue *Queue, options NackOptions, receipts ...Receipt) {
	o.list = append(o.list, api.Op{
		Op: api.OpNack, Queue: queue.Name(), Receipts: append([]Receipt{}, receipts...),
		Delay: (*Duration)(options.Delay), Reason: options.Reason, Dead: options.Dead, Release: options.Release,
	})
}

// CommitCursor adds a commit of a poll's Next. The transaction fails with [StaleCommit] unless the group's offsets are
// still where that poll began.
func (o *Ops) CommitCursor(member *Member, next Position) { o.commit(member, api.Op{Cursor: next}) }

// CommitOffsets adds a commit of explicit offsets. The map gives, for each partition, the next offset to read.
func (o *Ops) CommitOffsets(member *Member, offsets map[int]int64) {
	o.commit(member, api.Op{Offsets: maps.Clone(offsets)})
}

func (o *Ops) commit(member *Member, op api.Op) {
	op.Op = api.OpCommit
	op.Log = member.group.at.parent.name
	op.Group = member.group.Name()
	op.Member = member.name
	o.list = append(o.list, op)
}

// Publish adds a publish to a log, a queue or an exchange. Consecutive calls for the same target form one operation.
func (o *Ops) Publish(to Addressee, messages ...*Message) { o.publish(to.Destination(), "", messages) }

// Reply adds a publish of the answer to a [Requester]'s request. It does nothing if the request has no ReplyTo, or if
// the requester's queue no longer exists.
func (o *Ops) Reply(request *Delivery, answer *Message) {
	if request.ReplyTo != "" {
		correlated := *answer
		correlated.CorrelationID = request.CorrelationID
		o.publish(Destination{Queue: request.ReplyTo}, api.SkipMissing, []*Message{&correlated})
	}
}

func (o *Ops) publish(to Destination, ifMissing string, messages []*Message) {
	last := len(o.list) - 1
	if last < 0 || !publishesTo(&o.list[last], to, ifMissing) {
		o.list = append(o.list, api.Op{
			Op: api.OpPublish, Log: to.Log, Queue: to.Queue, Exchange: to.Exchange, IfMissing: ifMissing,
		})
		last++
	}
	for _, message := range messages {
		o.list[last].Messages.Data = appendRecord(o.list[last].Messages.Data, message)
	}
}

func publishesTo(op *api.Op, to Destination, ifMissing string) bool {
	target := Destination{Log: op.Log, Queue: op.Queue, Exchange: op.Exchange}
	return op.Op == api.OpPublish && op.IfMissing == ifMissing && target == to
}

// encode returns the transaction's request as JSON. It validates each message first, because bodies are embedded in
// that JSON: a body that does not match its kind would be altered, or could even be parsed as more operations.
func (o *Ops) encode(id string, prepare bool) ([]byte, error) {
	// Only the server knows its limits on size, so they are lifted here.
	limits := core.DefaultLimits()
	limits.MessageBytes = math.MaxInt32
	limits.Messages = math.MaxInt32
	limits.KeyBytes = math.MaxInt32
	limits.Headers = math.MaxInt32
	limits.HeaderBytes = math.MaxInt32
	limits.Partitions = math.MaxInt32
	limits.JSONDepth = core.WidestLimits().JSONDepth

	for i, op := range o.list {
		if _, err := core.ParseBatch(op.Messages.Data, &limits); err != nil {
			return nil, api.InOp(err, i)
		}
	}
	request := api.TransactionRequest{ID: id, Prepare: prepare, Ops: o.list}
	return request.AppendJSON(nil)
}
