package relay

import (
	"container/list"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/remedy"
)

var (
	errTermOver = core.Errorf(core.Unavailable, "the cluster is changing its leader; try again shortly")
	errNoLeader = core.Errorf(core.Unavailable,
		"this node reaches no leader: one is being elected, or most nodes are down or cut off from it; "+
			"try again shortly or at another node").Suggest(remedy.ShowCluster{})
	errLinkLost = core.Errorf(core.OutcomeUnknown,
		"the leader was lost while it had this request; once there is one again, repeat the request with the same id")
	errInterrupted = core.Errorf(core.OutcomeUnknown,
		"the cluster's leader changed while this ran, so its acks, its commit or part of its deleting "+
			"may have taken effect; repeat the request")
	errCaptured = core.Errorf(core.OutcomeUnknown,
		"the cluster's leader is changing, and the next one may have captured this message too; "+
			"send it again with the same id")
)

// request is one thing that this node asks of the leader: a call, a subscribe, a listen, a next or a close.
type request struct {
	kind kind
	// op is set for a call. caller is nil for the admin.
	op     *gateway.Operation
	caller *access.Caller
	// payload points at the API's request, such as an api.PublishRequest.
	payload any
	// subscription is the id of the subscribe that a next or a close refers to.
	subscription uint64
	// attempts counts how often it was offered to a route. For a long poll, sent is the time of the last one.
	sent     time.Time
	attempts int

	// element, queuedAt and bytes are guarded by pendingQueue.mu. element is set while the request is queued.
	element  *list.Element
	queuedAt time.Time
	bytes    int
	// link is the last link that it was sent on, and id its id there.
	link atomic.Pointer[link]
	id   atomic.Uint64
	// withdrawn is set once its caller has stopped waiting.
	withdrawn atomic.Bool

	// done is closed once answer and err are set, or else local: a call that this node's own term has started.
	done   chan struct{}
	local  *gateway.Call
	answer any
	err    error
	// memory is the reservation for an outcome that came over a link.
	memory *memory.Reservation
}

func newRequest(k kind, op *gateway.Operation, caller *access.Caller, payload any) *request {
	if caller != nil && caller.IsAdmin() {
		caller = nil
	}
	return &request{kind: k, op: op, caller: caller, payload: payload, done: make(chan struct{})}
}

func (req *request) complete(answer any, err error) {
	req.answer, req.err = answer, err
	close(req.done)
}

// digest identifies the caller's token to the leader. It is nil for the admin.
func (req *request) digest() []byte {
	if req.caller == nil {
		return nil
	}
	return new(req.caller.Digest())[:]
}

// isSlow reports whether the request may wait or run for long.
func (req *request) isSlow() bool { return req.kind == kindNext || req.op != nil && req.op.Slow }

// isTiedToLeader reports whether it refers to state on one leader, and so means nothing to the next.
func (req *request) isTiedToLeader() bool { return req.kind != kindCall && req.kind != kindSubscribe }

// isCaptured reports whether it stores a plain NATS message, which every node that believes that it leads hears.
func (req *request) isCaptured() bool {
	publish, ok := req.payload.(*api.PublishRequest)
	return ok && publish.Captured
}

// isSafeToRetry reports whether running it twice costs at most some leases that nobody holds.
func (req *request) isSafeToRetry() bool {
	return req.op == nil || req.op.IsSafeToResend(req.payload)
}

// beginAttempt counts an attempt. On a retry it shortens a long poll's Wait by the time that has passed.
func (req *request) beginAttempt() {
	if read, ok := req.payload.(api.Sized); ok && read.MayWait() {
		if req.attempts > 0 {
			wait := reflect.ValueOf(read).Elem().FieldByName("Wait")
			left := wait.Int() - int64(time.Since(req.sent))
			wait.SetInt(max(0, left))
		}
		req.sent = time.Now()
	}
	req.attempts++
}
