// Package logmode implements logs: partitions, reads, retention, compaction and consumer groups.
//
// The package holds rules only, and starts no goroutines. Its memory is guarded by the store's write lock, and it takes
// the time from the store.Tx. A function that takes a Tx runs under that lock. Start reading at [Engine] and [Log]
// (engine.go), then append.go for a publish, read.go for a read, and group.go for consumer groups.
//
// # What is stored
//
// Messages lie in the store's immutable batches, which several partitions, logs and queues may share. A batch knows
// nothing of offsets. Each partition has an index for that (index.go): an index entry names one batch, and lists the
// runs of its records that belong to the partition, each with its first offset and its time. The entry's key ends with
// its last offset, so a scan from any offset begins at the entry that holds it, or at the next one after a gap.
//
// A partition's extent is its earliest offset, its next offset and its size. There are two in memory: writers use the
// staged one, and readers the durable one, which catches up when the journal has been synced.
//
// # Transactions
//
// The records of a Kafka producer's transaction are appended at once, and hidden by the partition's stable offset: the
// first offset of its oldest transaction that is not over (stable.go). A commit only moves that offset. An abort first
// removes the records (abort.go), so all that lies before the stable offset is committed. Reads, polls, commits, feeds,
// positions, the key index, compaction, retention and truncation all stop there.
//
// # Keys
//
// The key index (keyindex.go) maps each key to its newest message, in the log or, with keys_per_partition, in each
// partition. An append updates it at once, unless a transaction holds the partition. A backfill (reindex.go) adds
// such messages once they can be read, as it does those from before the index was switched on. A lookup first brings
// the backfill up to the stable offsets, and an expectation on a key is refused while the index lacks anything.
//
// Compaction (compact.go) removes the messages that the index has listed as superseded, and then old tombstones. Those
// that are younger than compact_after wait in a list of their own (waiting.go). If a partition ends in a
// tombstone that goes, a copy is kept for Kafka's fetch alone (kept.go).
//
// # The path of a read
//
//  1. Request (read.go). [Engine.NewReader] parses the position, the filter, and the budget of messages and bytes.
//
//  2. Snapshot (read.go). Under the write lock, the read takes a store snapshot, copies the durable extent of each
//     partition into a partitionCursor, and takes the channel that announces the log's next change. Apart from finding
//     the log by name, that is all that it does under the lock. It does no IO there, and waits for no sync unless the
//     log's settings are not on disk yet, or it has an error to report.
//
//  3. Seek (position.go). The position becomes the next offset of each cursor. A time is found by binary search.
//
//  4. Index (iter.go). Each partition that has more to read gets a partitionIter, which loads runs from the index. It
//     begins with those that the partition's last read left in the index cache.
//
//  5. Merge (iter.go). A mergingIter keeps the partitionIters in a heap, ordered by the time of their next run. It
//     loads that run's batch, and takes as many of its records as pass the filter and fit the budget. It stops when the
//     budget is spent, the filter has scanned its share, memory is short, or all partitions are read to their end.
//
//  6. Answer (read.go). The runs in the answer are slices of the batches, or copies where a run uses little of its
//     batch. The cursors' offsets are encoded as the answer's Next (cursor.go), so the server keeps nothing for a
//     reader between requests. If there was nothing to read, the read waits on the channel and goes back to step 2.
//
// After a large page, the next one is loaded into the store's cache in the background ([Engine.ReadAhead]).
//
// A group's poll (poll.go), a feed's fetch ([Log.Pull]), a key lookup and the key index's backfill set up their cursors
// in their own ways, and share steps 4 and 5.
//
// # Invariants of a read
//
//   - It sees only what is on disk. The snapshot holds at least what the extents say, and nothing beyond an extent's
//     stable offset is returned.
//   - It misses no wake-up, because the extents and the channel are taken under the same lock.
//   - Within a partition, offsets rise and times never fall. Compaction and aborts leave gaps, and never renumber.
//   - Partitions are merged by time, but at most core.MergedPartitions in one read. The cursor records whose turn is
//     next, so that none starves.
//   - A cursor moves only past messages that were returned or filtered out. If a read meets damage after it has found
//     messages, it returns those, and the next read reports the damage.
//   - Retention, truncation and compaction never disturb a read under way, since its snapshot keeps the batches alive.
//
// # Changing what is stored
//
// Retention, truncation, compaction and aborts plan their work on a snapshot, outside the write lock, and then apply
// the plan in one short update. Log.rewriteMu keeps the index entries that a plan rests on from changing in between.
// Appends only add entries, and never wait for it.
package logmode
