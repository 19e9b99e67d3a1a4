// Package producers gives Kafka's idempotent producers their ids, and coordinates their transactions. Start reading at
// [Coordinator.Init] (init.go), then transaction.go. What each partition remembers of a producer's batches is in
// package logmode.
//
// # Producers
//
// A producer that is only idempotent gets an id that was never used, and nothing is kept for it here.
//
// A transactional producer has a name that its program chooses, the transactional id. For each of those the
// coordinator keeps a producer id and an epoch. Each instance of the program that starts gets the next epoch, which
// fences the instances before it: their open transaction is aborted, and all their requests are refused. A
// transactional id belongs to the token that first used it, until it expires or that token is deleted.
//
// # Transactions
//
// A producer has at most one open transaction, which begins when it adds its first partition or group. It may then
// append to those partitions, and stage those groups' offsets. The logs and the groups keep both apart under the
// transaction's logmode.TransactionID, which is new for each transaction.
//
//	none, committed or aborted --add--> open --end--> committed or aborted
//	                                    open --timeout--> aborted, in the next epoch
//	                     any state --init--> none, in the next epoch
//
// Kafka ends a transaction in two phases, since its partitions are on many brokers. Here the logs, the groups and the
// coordinator share one store, so the end is one journal entry, and no producer is ever told to wait for it.
//
// # Invariants
//
//   - Whatever a log or a group holds for a transaction belongs to one that is open here, and so has a deadline. A
//     batch is checked and appended under the same write lock as the end, so it cannot slip in after it. If damage has
//     broken this, [Open] aborts the transactions that it does not know.
//   - Deadlines are stored as times of day, so a restart or a new leader neither loses nor extends them. While the
//     server runs they follow the monotonic clock.
//   - A transaction never commits in part. A backup or a salvage may have only some of one, so [Coordinator.Fork]
//     aborts all that are open in a restored store.
//
// # What is stored
//
// Each transactional id is a definition in the store's catalog. An open transaction also has a key for each request
// that added something to it. All of it is in memory too, within the limits in coordinator.go.
package producers
