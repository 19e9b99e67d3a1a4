// Package groups coordinates the consumer groups of Kafka's clients. It holds rules only: it starts no goroutines, its
// memory is guarded by the store's write lock, and it takes the time from the store.Tx.
//
// A group here spans any number of logs, and has members but no offsets. Those lie in the group of the same name in
// each log, where package logmode knows these members as guests. So a name may have offsets and no group here, if its
// consumers assign partitions themselves or are native ones.
//
// # The classic protocol
//
// The members decide who does what, and the coordinator only brings them together (join.go, rebalance.go, sync.go). A
// rebalance has two phases. While the group is joining, every member must send a join, and all of these wait. When the
// last has come, or the rebalance timeout has removed those who are missing, a new generation begins and the group is
// syncing: its leader has been told every member's metadata, and the members wait for the assignments that it will
// send. Then the group is stable, until somebody comes, goes or changes its metadata.
//
// A wait is a [Promise] that belongs to the member and not to a connection, so a client that comes back with the same
// request waits for the same answer. A member's session does not run while it waits.
//
// # The consumer protocol
//
// Here the coordinator decides, and nobody waits (consumer.go, reconcile.go, assign.go). Each change of the members,
// their subscriptions or the logs raises the group's epoch, and gives each member a target. A member moves toward its
// target at its own heartbeats. It is first told to give up what it should not have, and keeps its old epoch until it
// says that it has. Only then do those partitions become free, for their next owners to take at their heartbeats. So
// no partition ever has two owners.
//
// # What is stored
//
// Every change of a group or a member is stored before anybody hears of it (stored.go), so a restart or a new leader
// goes on in the same phase of the same generation. Only sessions, waits and unused member ids are not: sessions start
// afresh, and clients repeat the rest. A heartbeat that changes nothing writes nothing. A restore from a backup removes
// all members (restore.go).
package groups
