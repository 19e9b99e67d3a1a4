// Package replica keeps one node's store in step with its cluster. JetStream supplies the consensus: the leader writes
// the journal's entries to a replicated stream, and every other node applies them from its own copy of that stream.
//
// One goroutine drives a [Node], by calling Node.step (follow.go) again and again; start reading there. A step creates
// the stream (bootstrap.go), applies its messages, copies a peer's store (snapshot.go), or claims the leadership and
// runs a whole term (lead.go). Its decisions are pure functions of a [View] (view.go), which is made of the status
// that each node broadcasts (peers.go).
//
// # Invariants
//
//   - A leader has one stream message in flight, and each message names the sequence that it must follow, so the
//     writes of a deposed leader fail. A term begins with a claim message, whose sequence is the term's epoch. It ends
//     at the latest with the first message that is not confirmed.
//   - No term begins until every node has held the stream's first message.
//   - Only what the stream has committed enters a store, and only whole entries do.
//   - Each message carries a checksum of all messages up to it. A node that meets a gap or a wrong checksum applies
//     nothing further, and takes a peer's snapshot.
//   - The stream is trimmed only up to what a majority has synced to their stores.
//
// The statuses decide who claims and how much of the stream is kept, but no guarantee about data depends on their being
// fresh. The package's timers are about the network, so they use the machine's clock and not the store's.
package replica
