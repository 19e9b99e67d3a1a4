// Package gateway is the table of operations that every protocol serves. An operation, such as "queues.ack", is
// declared once, with its REST route, its request and answer types and who may call it. The REST, WebSocket and NATS
// packages only translate between their wire formats and this table, and the OpenAPI document is generated from it.
//
// # The table
//
// [New] builds the table from one file for each kind of resource: logs.go, queues.go, groups.go and so on. Start
// reading at logs.go. A declaration wraps a function of an engine, or of package bridge, in one of the adapters of
// handler.go, which says when the function runs:
//
//   - locked runs it during Start, under the store's write lock. Most operations are of this kind.
//   - serial runs it during Start, and leaves it to take the write lock itself, perhaps several times.
//   - routing is for publishes and transactions. It runs during Start, with a memory reservation that can grow.
//   - async runs it during Finish, so that it does not hold up the connection's later requests.
//   - slow runs a first part during Start and the rest during Finish, as a long poll needs.
//
// # The life of a call
//
// A call has two phases, so that a connection can start its next request while the last one waits for the disk, and
// many requests can share one sync.
//
// [Operation.Start] validates the name, checks the caller's permission (permit.go), reserves memory (reserve.go) and
// runs the handler. Requests take effect in the order in which they start. When Start returns, a change is staged in
// the store but may not be durable. Start returns no error: a failure is carried in the [Call].
//
// [Call.Finish] must follow every Start. It waits until everything that the outcome depends on is on disk, and does so
// for a refusal too, since a refusal may rest on a change that a crash would undo. For an async or slow operation it
// runs the remaining work instead. It then removes what the caller may not see (redact.go), and hands the answer's
// memory to the memory.Hold in its context, which the protocol releases once the answer is written.
//
// A protocol with many requests in flight on one connection runs them through a [Pipeline]. Deliveries that are pushed
// to a client come from [Gateway.Subscribe], which is not in the table.
//
// # In a cluster
//
// Only the leader runs the engines. On every node the protocols use a front ([NewFront]): a gateway with the same
// table, whose Start passes the call to a [Forwarder]. The leader's gateway then checks and runs it as above.
package gateway
