package relay

import (
	"container/list"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

var (
	errTermOver = core.Errorf(core.Unavailable, "the cluster is changing its leader; try again shortly")
	errNoLeader = core.Errorf(core.Unavailable, `this node reaches no leader: one is being elected, or most nodes are down or cut off from it; try again shortly or at another node, and see "tandem cluster"`)
	errLinkLost = core.Errorf(core.OutcomeUnknown, "the leader was lost while it had this request; once there is one again, repeat the request with the same id")
	errCutShort = core.Errorf(core.OutcomeUnknown, "the cluster's leader changed while this ran, so its acks, its commit or part of its deleting may have taken effect; repeat the request")
	errCaptured = core.Errorf(core.OutcomeUnknown, "the cluster's leader is changing, and the next one may have captured this message too; send it again with the same id")
)

// order is one thing that this node wants of its leader.
type order struct {
	kind kind
	// op is set for a call. caller is nil for the admin.
	op      *gateway.Operation
	caller  *access.Caller
	request any
	// subscription is the id that a next or a close is about.
	subscription uint64
	// sent is when a waiting call was last given to a leader, and tries how often it was.
	sent  time.Time
	tries int

	// place, heldSince and bytes are guarded by the hold. place is set while it is held.
	place     *list.Element
	heldSince time.Time
	bytes     int
	// link is the last that it was sent down, as id.
	link      atomic.Pointer[link]
	id        atomic.Uint64
	withdrawn atomic.Bool

	// done is closed once there is an outcome, or a call at this node's own term that will give one.
	done   chan struct{}
	local  *gateway.Call
	answer any
	err    error
	// memory covers an outcome that came over a link.
	memory *memory.Reservation
}

func newOrder(k kind, op *gateway.Operation, caller *access.Caller, request any) *order {
	if caller != nil && caller.IsAdmin() {
		caller = nil
	}
	return &order{kind: k, op: op, caller: caller, request: request, done: make(chan struct{})}
}

func (o *order) settle(answer any, err error) {
	o.answer, o.err = answer, err
	close(o.done)
}

func (o *order) digest() []byte {
	if o.caller == nil {
		return nil
	}
	return new(o.caller.Digest())[:]
}

func (o *order) isSlow() bool { return o.kind == kindNext || o.op != nil && o.op.Slow }

// isPinned reports that it means nothing to another leader.
func (o *order) isPinned() bool { return o.kind != kindCall && o.kind != kindSubscribe }

// isCaptured reports a plain NATS message, which every node that takes itself for the leader hears.
func (o *order) isCaptured() bool {
	publish, ok := o.request.(*api.PublishRequest)
	return ok && publish.Captured
}

// isHarmless reports that running it again costs at most some leases that nobody holds.
func (o *order) isHarmless() bool {
	switch request := o.request.(type) {
	case *api.ReceiveRequest:
		return len(request.Ack) == 0
	case *api.PollRequest:
		return request.Commit == ""
	}
	return o.op == nil || o.op.Method == http.MethodGet || o.op.Action == access.View
}

// begin notes a try. A call that waits is given only what is left of its time.
func (o *order) begin() {
	if read, ok := o.request.(api.Sized); ok && read.MayWait() {
		if o.tries > 0 {
			wait := reflect.ValueOf(read).Elem().FieldByName("Wait")
			wait.SetInt(max(0, wait.Int()-int64(time.Since(o.sent))))
		}
		o.sent = time.Now()
	}
	o.tries++
}
