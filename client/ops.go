package client

import (
	"maps"
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Ops gathers the parts of a transaction, which are checked in the order
// added. It copies what it is given, and is not safe for concurrent use.
type Ops struct{ list []api.Op }

// Ack removes messages from a queue. One stale receipt fails the transaction.
func (o *Ops) Ack(queue *Queue, receipts ...Receipt) {
	o.list = append(o.list, api.Op{Op: api.OpAck, Queue: queue.Name(), Receipts: append([]Receipt{}, receipts...)})
}

// Nack gives messages back.
func (o *Ops) Nack(queue *Queue, options NackOptions, receipts ...Receipt) {
	o.list = append(o.list, api.Op{
		Op: api.OpNack, Queue: queue.Name(), Receipts: append([]Receipt{}, receipts...),
		Delay: (*Duration)(options.Delay), Reason: options.Reason, Dead: options.Dead, Release: options.Release,
	})
}

// CommitCursor commits a poll's Next, if the group still stands where that poll began.
func (o *Ops) CommitCursor(member *Member, next Position) { o.commit(member, api.Op{Cursor: next}) }

// CommitOffsets commits the next offset to read in each of some partitions.
func (o *Ops) CommitOffsets(member *Member, offsets map[int]int64) {
	o.commit(member, api.Op{Offsets: maps.Clone(offsets)})
}

func (o *Ops) commit(member *Member, op api.Op) {
	op.Op, op.Log, op.Group, op.Member = api.OpCommit, member.group.at.parent.name, member.group.Name(), member.name
	o.list = append(o.list, op)
}

// Publish stores messages in a log, a queue or an exchange. Calls in a row for one target form one op.
func (o *Ops) Publish(to Addressee, messages ...*Message) { o.publish(to.Destination(), "", messages) }

// Reply answers a [Requester]. It does nothing if the request wants no answer or its sender has gone.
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
		o.list = append(o.list, api.Op{Op: api.OpPublish, Log: to.Log, Queue: to.Queue, Exchange: to.Exchange, IfMissing: ifMissing})
		last++
	}
	for _, message := range messages {
		o.list[last].Messages.Data = appendRecord(o.list[last].Messages.Data, message)
	}
}

func publishesTo(op *api.Op, to Destination, ifMissing string) bool {
	return op.Op == api.OpPublish && op.IfMissing == ifMissing && to == Destination{Log: op.Log, Queue: op.Queue, Exchange: op.Exchange}
}

// encode checks each message first: in JSON, a body that is not what its kind says would be altered, or read as more ops.
func (o *Ops) encode(id string, prepare bool) ([]byte, error) {
	// Sizes are the server's to judge.
	limits := core.DefaultLimits()
	limits.MessageBytes, limits.Messages, limits.KeyBytes = math.MaxInt32, math.MaxInt32, math.MaxInt32
	limits.Headers, limits.HeaderBytes, limits.Partitions, limits.JSONDepth = math.MaxInt32, math.MaxInt32, math.MaxInt32, core.WidestLimits().JSONDepth
	for i, op := range o.list {
		if _, err := core.ParseBatch(op.Messages.Data, &limits); err != nil {
			return nil, api.InOp(err, i)
		}
	}
	request := api.TransactionRequest{ID: id, Prepare: prepare, Ops: o.list}
	return request.AppendJSON(nil)
}
