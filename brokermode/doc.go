// Package brokermode is the engine of queues: priorities, delays, leases, retries and dead letters. It holds rules
// only. It opens no file or socket and reads no clock: storage and time both come with the [store.Tx] that it is given.
//
// Exchanges are an engine of their own, [Router], in the files named routing_*; see routing_doc.go. Neither engine
// knows the other; gateway/bridge takes a [Route] from the one and hands an [Enqueue] to the other.
//
// Start with parcel.go and moves.go, then follow a message through publish.go, lease.go and settle.go.
//
// # States
//
// A message gets the queue's next sequence number, its seq, and is then in one of seven states until it is removed.
// Users see only four.
//
//	state         shown as  meaning
//	ready         ready     It can be delivered: highest priority first, then lowest seq.
//	delayed       delayed   It waits for a time, given by its publisher or by a nack.
//	blocked       ready     In an ordered queue, it waits for an earlier message with the same key.
//	leased        leased    A consumer has it for a limited time, and has a receipt with which to settle it.
//	leaseExpired  ready     It can be delivered again, but until then the last receipt is still valid.
//	pinned        leased    A prepared transaction will settle it. No timer and no other caller can move it.
//	dead          dead      It has been given up on, and is kept for a peek, a redrive or a purge.
//
// Leased, leaseExpired and pinned messages are called held: they are the ones that have a valid receipt. A receipt is
// a queue's ID, a seq and the number of the delivery, so the next delivery makes it stale.
//
// # Moves
//
//	from                  cause                                      to
//	(new)                 a publish                                  ready, or delayed if it is not due
//	(new)                 a publish, behind another of its key       blocked
//	(new)                 a publish whose binding's transform fails  dead
//	delayed               its time comes                             ready
//	blocked               the one before it is removed or dies       ready, or delayed if it is not due
//	ready, leaseExpired   a delivery, which spends an attempt        leased
//	leased                its time is up or its subscription closes  leaseExpired, or dead if out of attempts
//	leased, leaseExpired  an ack                                     removed as acked
//	leased, leaseExpired  a nack                                     delayed or ready, or dead if out of attempts
//	leased, leaseExpired  a nack with "dead"                         dead
//	leased, leaseExpired  a release, which gives the attempt back    ready
//	leased, leaseExpired  an extend                                  leased
//	leased, leaseExpired  a transaction that settles it is prepared  pinned
//	pinned                that transaction ends                      leased, and then settled if it commits
//	any that waits        its TTL passes                             dead, or removed as dropped (on_expiry)
//	any that waits        drop_oldest needs its room                 removed as dropped
//	dead                  a redrive, which resets its attempts       ready, or blocked behind its key
//	dead                  dead_ttl passes                            removed as dropped
//	pinned                a repair finds its transaction lost        ready
//	any but pinned        a purge                                    removed as purged
//
// A message waits if it is ready, leaseExpired, delayed or blocked. The engine itself releases messages that it has
// leased to a caller who goes away before the answer. Three rules refine these moves, each explained in its file: a
// subscriber's acks renew its later leases (renewal.go), a message that may have crashed its worker makes its last
// attempt alone (solo.go), and each key of an ordered queue has one message under way at a time (ordered.go).
//
// Queue.advance makes the moves that time causes, a bounded number in each call. [Engine.Tick] calls it. So does each
// receive, peek, purge and redrive, so that what a caller sees does not depend on when Tick last ran.
//
// # Parcels
//
// The engine does not track messages one by one. A parcel is messages of one stored batch that share their state and
// history: they have the same priority and times, and have had the same deliveries. A publish of many like messages
// makes few parcels, and a receive or an ack of a whole parcel is one move. An operation on only some of its messages
// splits them off into a parcel of their own. Parcels are never joined again. The cost of a queue thus follows the
// number of calls more than the number of messages. A parcel names its records and never copies them.
//
// Every move has the same two steps. Queue.detach takes messages out of the queue's counts and indexes, as a parcel
// that the caller may change freely. Queue.attach then puts that parcel into a state, or Queue.discard removes it.
//
// A queue may follow a log, and then has its messages only from there; see follower.go.
//
// # Invariants
//
// These hold whenever no parcel is detached, and the newest parcels have been given their states (see arrivals).
//
//   - Each message is in exactly one parcel, and a parcel's messages are in the order of their seqs. Two parcels may
//     interleave, unless they are blocked behind the same key.
//   - Queue.tallies counts the messages in each state. With Queue.removed, they add up to all that was published.
//   - Queue.held has exactly the held messages, and Queue.leases exactly the leased parcels.
//   - Each key of an ordered queue that has live messages has one leader, which is a parcel of one message. The
//     key's other live messages are blocked.
//   - Each stored parcel holds one reference to its batch, so the store frees a batch when its last parcel has gone.
//
// # What is stored, and when
//
// Each parcel is one key, in the table of its state; the three held states share a table (keys.go). A parcel to which
// a TTL applies has a second key, in the expiry table. An ordered queue also stores a key for each leader. One more
// key, the summary, has the queue's counts and where the live keys of its tables start.
//
// A move changes the parcel in memory and lists it in Queue.changed. Queue.save brings the keys up to date: before the
// engine reads them, when many are out of date, and at the latest in [Queue.Flush], which the store calls before it
// seals a journal entry. Flush also serves waiting consumers and writes the summary. So a move and its counts reach
// the disk together, and a message that finds a consumer waiting is stored with its lease in a single sync. No message
// is handed out before its lease is on disk.
//
// Memory has all held parcels and a bounded window at the front of each priority's ready ones. All others are only in
// the store, so a backlog takes neither memory nor time at start-up.
//
// A lease's length is stored, but not when it ends or who holds it. After a restart each lease starts afresh, and its
// receipt is still valid. Consumers are forgotten, except for the active one of an exclusive queue.
//
// # Who may touch what
//
// The store's write lock guards all of the engine's memory, and the engine has no lock of its own. A function that
// takes a [store.Tx] runs under it. So do the plain lookups, such as [Engine.Find] and [Queue.Counts], unless they say
// otherwise. [Engine.Receive], [Receiving.Finish], [Subscription.Next], [Engine.Peek], [Engine.Purge],
// [Engine.Redrive] and [Engine.Repack] take the lock themselves, and must be called without it.
//
// Reading records and running filters is too slow for the lock, and is done on snapshots. Such a scan sees only
// copies of parcels. To change what it found, it takes the lock and looks the messages up again (Queue.claim), since
// they may have moved meanwhile. Work under the lock that could be long stops when [store.Tx.HasTime] says so, and
// leaves the rest to a later Tick.
package brokermode
