// Package client is the Go client for Tandem, a message broker with durable logs and durable queues.
//
// Make one [Client] with [New] and share it. It returns a handle on a [Log], [Queue], [Exchange] or [Feed] by name.
// A handle costs nothing and makes no request; [Resource.Put] creates what it names.
//
// # Publishing
//
// [Target.Publish] and [Target.PublishBatch] return once the messages are on disk. A [Producer] batches messages in
// the background, retries, and never stores one twice.
//
// # Consuming
//
//   - [Queue.Consume] runs workers on a queue, and acks, nacks and renews leases for them.
//   - [Group.Consume] reads a log as a member of a consumer group, and commits offsets.
//   - [Log.Follow] reads a log from a position that you keep yourself.
//   - [Queue.Process] and [Group.Process] store a handler's results in the same [Transaction] as the ack or the
//     commit, so that the results are stored exactly once.
//
// [Queue.Receive], [Member.Poll] and [Log.Read] are the single calls beneath these loops.
//
// # Retries and clusters
//
// Producers, transactions and the loops above retry, so they survive a restart of the server. With one address, the
// other methods do not retry.
//
// Given the addresses of several nodes, a client finds the leader and moves to another node when one fails. Single
// calls then retry too, unless that could apply a write twice; see [WithPatience].
//
// # Errors
//
// Test an error with errors.Is and a kind, such as [NotFound]. [OutcomeUnknown] means that the request may or may not
// have taken effect, usually because its answer was lost.
package client
