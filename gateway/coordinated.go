package gateway

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/internal/groups"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// declareCoordinatedGroups declares the operations of Kafka's consumer groups.
func (g *Gateway) declareCoordinatedGroups() {
	c := g.bridge.Groups
	commit := reservingErrors(g, lockedAs(g, c.CommitOffsets), func(request *protoapi.CommitOffsetsRequest) int {
		return len(request.Offsets)
	})
	leave := reservingErrors(g, lockedAs(g, c.Leave), func(request *protoapi.LeaveGroupRequest) int {
		return len(request.Members)
	})
	for _, op := range []*Operation{
		g.declareRouteless("coordinated.join", repeatable, promising(g, c.Join)),
		g.declareRouteless("coordinated.sync", repeatable, promising(g, c.Sync)),
		g.declareRouteless("coordinated.heartbeat", repeatable, lockedAs(g, c.Heartbeat)),
		g.declareRouteless("coordinated.leave", repeatable, leave),
		g.declareRouteless("coordinated.consumer_heartbeat", repeatable, g.consumerHeartbeat()),
		g.declareRouteless("coordinated.commit", repeatable, commit),
	} {
		op.permit = permitConsumers
		// Every member calls these all the time. The reservation grows for the rare answer that is larger.
		op.resultBytes = min(op.resultBytes, memory.SmallBytes)
	}

	g.declareRouteless("coordinated.offsets", readsOnly, lockedAs(g, c.FetchOffsets))
	g.declareRouteless("coordinated.list", readsOnly, lockedAs(g, c.List))
	g.declareRouteless("coordinated.describe", readsOnly, lockedAs(g, c.Describe))
	// With this action, each call is logged as a change.
	g.declareRouteless("coordinated.delete", atMostOnce, lockedAs(g, c.Delete)).Action = access.Manage
	g.declareRouteless("coordinated.delete_offsets", atMostOnce, lockedAs(g, c.DeleteOffsets)).Action = access.Manage
}

// permitConsumers keeps a token that may consume nothing from being a member even of a group without logs.
func permitConsumers(caller *access.Caller, _ any) error {
	if !caller.MayAny(access.Consume) {
		return reason.GroupForbidden.Errorf(core.Forbidden,
			"token %q may consume nothing; ask the admin to allow it", caller.Self().Name)
	}
	return nil
}

func (g *Gateway) consumerHeartbeat() handler {
	start := func(caller *access.Caller, request *protoapi.ConsumerHeartbeatRequest) (call Call) {
		call.answer, call.ticket, call.err = g.bridge.Groups.ConsumerHeartbeat(permissions{caller}, request)
		return call
	}
	return handleFor[protoapi.ConsumerHeartbeatRequest, protoapi.ConsumerHeartbeatAnswer](start)
}

// promising is for an operation that is decided under the write lock, and whose answer may wait for other members.
// The answer's memory is reserved only when it has come, or those who wait could keep out those whom they wait for.
func promising[R, A any](g *Gateway, decide func(*store.Tx, protoapi.Caller, *R) (*groups.Promise[A], error)) handler {
	h := handleFor[R, A](func(caller *access.Caller, request *R) Call {
		var promise *groups.Promise[A]
		ticket, err := g.bridge.Store.Update(func(tx *store.Tx) (err error) {
			promise, err = decide(tx, permissions{caller}, request)
			return err
		})
		if err != nil {
			return Call{ticket: ticket, err: err}
		}
		requestBytes := memory.SizeOf(request)
		return Call{waits: true, finish: func(ctx context.Context) (any, error) {
			answer, err := awaitPromise(ctx, g, caller, promise, requestBytes)
			if err != nil {
				return nil, cmp.Or(ticket.Wait(), err)
			}
			reserved := g.Load.Memory.Reservation(memory.Results, g.Token(caller))
			err = reserved.Await(ctx, memory.SizeOf(answer))
			memory.HoldOf(ctx).Adopt(reserved)
			return answer, err
		}}
	})
	h.slow = true
	h.reserves = true
	return h
}

// awaitPromise counts as a waiting call while it has to wait. If it is refused, the member stays as if its connection
// had dropped.
func awaitPromise[A any](
	ctx context.Context, g *Gateway, caller *access.Caller, promise *groups.Promise[A], requestBytes int,
) (*A, error) {
	if promise.IsSettled() {
		return promise.Wait(ctx)
	}
	if err := g.Load.Waiting.Take(); err != nil {
		return nil, err
	}
	defer g.Load.Waiting.Give()
	reserved := g.Load.Memory.Reservation(memory.Waiting, g.Token(caller))
	defer reserved.Release()
	if !reserved.Cover(load.WaiterBytes + requestBytes) {
		return nil, core.Errorf(core.Busy, "waiting calls fill the server's memory; end some, or raise --max-memory")
	}
	return promise.Wait(ctx)
}
