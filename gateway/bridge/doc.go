// Package bridge joins the log engine and the queue engine on one store. It owns whatever involves both: publishing,
// deduplication, transactions, feeds, deleting resources that others refer to, and the engines' background work. It
// also checks, salvages and restores a data folder (check.go, repair.go, restore.go).
//
// One rule shapes all of it. The changes that are staged under one hold of the store's write lock go into one journal
// entry, which is atomic, and there is no undo. So every operation first checks all that could fail, changing nothing,
// and then applies, which cannot fail. Costly work is done before the lock is taken.
//
// # Publishes
//
// Start reading at [Bridge.PublishWithin]. Outside the lock it builds a publication: the batch, routed through its
// exchange and compressed for the logs that ask for that. Routing yields a leg for each destination, which lists the
// messages that go there. Under the lock, checkPublish checks every leg and apply stores them (apply.go, fanout.go).
// If a binding has changed since the routing, the publish starts again. NATS subjects and subscriptions to exchanges
// store nothing, so they are told only once the entry is durable. That last step is called announcing.
//
// # Deduplication
//
// A message or a whole batch may carry an id. The log, queue or exchange that it is sent to stores the id with its
// result, in the same entry as the message, and keeps it for its dedup_window. A later publish with that id stores
// nothing and gets the first result. dedup.go has the rules, dedupstore.go the keys, and dedupsweep.go their expiry.
//
// # Transactions
//
// A transaction is a list of acks, nacks, offset commits and publishes. Each becomes a step (step.go). Under one hold
// of the lock, every step is checked against drafts of the effects of those before it, and then all are applied. The
// outcome of a transaction with an id is kept for a day, so that a retry gets the same answer (outcome.go).
//
// # Two-phase commit
//
// A prepare checks the steps in the same way, but stores them as a plan instead of applying them (prepare.go). It then
// pins what the commit will need: the leased messages, the groups' offsets, the destinations and room in queues. The
// plan has the routes as they were at the prepare. So nothing that happens afterwards, including a restart, can
// invalidate the commit. [Bridge.Resolve] reads the plan back, releases the pins, and applies or drops the steps.
// Rolling back an unknown id fences it, so that a prepare that arrives late is refused.
//
// # Feeds
//
// A feed copies a log's messages to a queue or another log, through an optional filter and transform. feed.go has its
// settings and progress. Each running feed has a goroutine, its feed worker (feedworker.go), which fetches and filters
// outside the lock, and then stores the messages and the new progress in one entry. That is why each message is moved
// exactly once. When the queue or the disk is full, the worker drops what it has fetched and waits.
package bridge
