// Package campaign holds the fault campaign: random operations on a whole server over a simulated disk, checked
// against a model while the disk, the clock and the stored files fail. docs/testing.md says how to run it.
//
// A world is one server with its disk and clock, and several clients. It lives for a few dozen rounds. In a round
// the clients work at the same time, each on resources of its own but in the same journal entries and segments, and
// one fault strikes. The server is then started again if need be, and each client audits all that it owns.
//
// A client's model is what the server has confirmed to it. Three things keep the model from being one exact state:
//
//   - Timers and background work. Each message has a set of states that it may be in, which grows as its lease,
//     delay or retention may have run out, and shrinks to one whenever the message is seen.
//   - Unknown outcomes. The client keeps one model for each way that its unanswered requests may have gone, with
//     each request applied whole or not at all. The audit must agree with one of them.
//   - Damage. Only what a check or a warning at start names is marked as possibly lost.
//
// Kafka's transactions hide what lies in and behind them, so the model must know exactly when one ends. A client
// therefore waits for an abort's records to be removed, and transactions time out only between two spells of work. If a
// message whose answer was lost may lie behind an open transaction, the audit ends that first, to see the message.
//
// An operation is a row of the table in operations_test.go: it draws a request, and says what the request does to a
// model. To add a protocol that carries the server's own operations, add it to protocols. To add one with operations
// of its own, add rows whose requests set send, and apply them with the same methods of the model.
package campaign
