// Package relay takes the calls that arrive at any node of a cluster to the leader, so that a client need not know
// which node leads. Start reading at [Relay.Start].
//
// # The path of a call
//
// A call becomes a request (request.go), which is offered to the current route. If this node leads, the route is its
// own [Term]. Otherwise it is a link to the leader (link.go), whose far end is a session (session.go) that starts the
// call on the leader's Term. While there is no route, requests wait in the pending queue (pending.go), in the order in
// which they came. One that waits there for pendingTimeout, or finds the queue full, fails with core.Unavailable.
//
// # When a call may be sent again
//
// The relay never runs a write twice. It sends a call to another leader only if it knows that the first leader did not
// start it, or if the call is safe to retry. A call is safe to retry if it only reads, or is a subscribe, a receive
// without acks or a poll without a commit: running one twice costs at most some leases that nobody holds.
//
// There are four cases.
//
//  1. The route refuses the request, because the term or the link has ended. Nothing was started, so any call goes
//     to the pending queue.
//
//  2. The leader ends the link with a goodbye (kindBye). Before that it has answered every call that it started,
//     except those that are safe to retry and that the end of the term interrupted. So every call without an answer
//     may be sent again, writes too. They go to the front of the pending queue, oldest first, which is how calls keep
//     their order across a handover.
//
//  3. The link breaks without a goodbye, so any call without an answer may have run. Those that are safe to retry go
//     to the front of the pending queue. The others fail with core.OutcomeUnknown, and it is for the client to repeat
//     them with the same id.
//
//  4. This node's own term ends under a call that it has started. If the call is safe to retry, Relay.Start submits it
//     again, behind those that wait. Any other call, and a request to subscribe, gets the outcome that the term gave
//     it.
//
// In cases 3 and 4, even a call that is safe to retry fails with core.Unavailable once it has been offered to a route
// maxAttempts times, since it may itself be what brings leaders down. A long poll that is sent again waits only for
// what is left of its time.
//
// An answer or an error that comes over a link is final. In particular, a long-running write that the end of a term
// interrupts fails with core.OutcomeUnknown, because a part of it may have been committed.
//
// Three kinds of request are never passed on to another leader:
//
//   - A call that its caller has withdrawn.
//   - A request that refers to state on one leader: a subscription's next or close, or a request to listen for a
//     caller's NATS messages. A subscription to a log or a queue survives by subscribing again from its last delivery
//     (subscription.go). One to an exchange fails, since it would miss messages. Each new link asks its leader to
//     listen for all callers.
//   - A captured NATS message. Every node that believes that it leads hears the message itself, so it is never sent
//     over a link. If this node cannot store it, the next leader may have, so the error is core.OutcomeUnknown.
//
// # Compatibility
//
// The nodes of a cluster may run different releases. The frame kinds (frame.go) and the `wire` tags of all that is
// relayed (codec.go) therefore never change.
package relay
