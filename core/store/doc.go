// Package store is Tandem's storage: ordered keys, and immutable,
// reference-counted batches of messages, changed together atomically.
//
// # What is durable when
//
// One writer at a time runs in [Store.Update]. What it changes is staged: the
// next writer sees it, and nobody else does. One goroutine, the committer,
// seals all that is staged into an entry, writes it to the journal, syncs it,
// and only then shows it to snapshots and completes its [Ticket]. Whatever is
// staged during a sync becomes the next entry. An answer that was decided from
// staged state, an error too, must wait for the ticket that Update returned.
//
// Keys reach Badger in checkpoints of synced entries; until then an overlay
// serves them. Every change is absolute, so start-up may replay the journal
// over a Badger that is anywhere between its stored position and the journal's
// end. Batches never leave the journal's segments.
//
// A failed write, sync or checkpoint, or a panic in a writer, stops the store
// for good: memory no longer says what the disk holds.
//
// In a cluster the leader's committer first has its [Replicator] commit the
// entry's effects, and every other node passes those to [Store.Apply]. Each
// entry records how far the store has got, so effects are applied exactly once.
//
// Space comes back in three ways: sweep.go deletes dropped keys, repack.go copies the
// live records out of sparse batches, and reclaim.go the live batches out of sparse segments.
//
// # Who may touch what
//
// Store.mu is the writer's turn. It guards the staged view, the staging entry,
// the segment table, and by convention all memory of the engines. It is never
// held across journal IO. Snapshots are immutable and need no lock. A segment
// is unlinked only when it was dead at a completed checkpoint and every
// snapshot from before that checkpoint is closed.
package store
