// Package store is Tandem's storage engine. It holds ordered keys, and immutable, reference-counted batches of
// messages, and changes both atomically. Logs and queues are built on it. Start with tx.go and commit.go.
//
// The data is in two places. The journal is a write-ahead log, split into segment files. It records every key change,
// and is also where batches stay for good. The state is a Badger database that holds the keys as of the last
// checkpoint.
//
// # The commit path
//
// A writer calls [Store.Update], which runs its function under the write lock. What it changes is staged: the next
// writer sees it, but readers do not. One goroutine, the committer, seals all that is staged into a journal entry,
// writes it and syncs it. Only then does it show the entry to snapshots and complete its [Ticket]. Whatever is staged
// during a sync becomes the next entry, so concurrent writers share syncs (group commit).
//
// Staged changes can still be lost. Any answer that was decided from them, even an error, must therefore wait for the
// ticket that Update returned.
//
// In a cluster, the leader's committer first has its [Replicator] commit the entry's effects on a majority. The
// followers pass those effects to [Store.Apply]. Each entry records the store's position in the cluster's journal, so
// effects are applied exactly once.
//
// # Reading
//
// A reader takes a [Snapshot], which shows the keys as of the last synced entry. [Snapshot.Batch] looks up a batch's
// location among those keys, reads it from its segment and verifies it. Recently used batches are cached (cache.go).
//
// # Checkpoints and recovery
//
// Key changes collect in an in-memory overlay, which reads consult before Badger. A checkpoint freezes the overlay
// after a synced entry and writes it to Badger. At start-up the store replays the journal from the last checkpoint.
// Every change sets a value, and none increments one, so replay is correct even if Badger holds part of a later
// checkpoint.
//
// A failed write, sync or checkpoint, or a panic under the write lock, stops the store for good, because memory no
// longer says what the disk holds.
//
// # Freeing space
//
// A key that refers to a batch is a holder of it, and a batch is live while it has a holder. A segment is deleted when
// it has no live batch. Three background jobs get it there:
//
//   - sweep.go deletes the keys of dropped ranges, and releases their batches.
//   - repack.go copies the live records out of batches of which over a quarter is dead.
//   - reclaim.go copies the live batches out of the segments that waste the most space.
//
// When the disk is nearly full, new messages are refused (space.go), and a reserve file, the ballast, is given up so
// that acks and deletes still work (ballast.go).
//
// # Locking
//
// Store.mu is the write lock. It guards the staged keys, the staging entry and the segments' usage. By convention it
// also guards all memory of the log and queue engines. It is never held during journal IO.
//
// The store's locks are taken in this order: repackMu, reclaimMu, checkpointMu, mu, durableMu.
//
// Snapshots are immutable, and do not need the write lock. A segment is deleted only when it was dead at a completed
// checkpoint and every snapshot from before that checkpoint is closed.
//
// # Packages below this one
//
// Under internal, journal has the segment files, kv has Badger and the overlays, and schema has the stored formats.
// backup frames a backup stream, and damage marks the errors that mean damaged files. salvage checks a stopped data
// folder and recovers what it can; check.go exports it. Package storetest has a disk that injects faults.
package store
