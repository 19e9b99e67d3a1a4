// Package salvage checks a stopped data folder, and recovers what it can from a damaged one. It is behind
// "tandem check", and never changes the folder. Start with [Check], which takes these steps:
//
//  1. It opens a copy of the state (Badger) in a temporary folder. If the state is damaged, it rebuilds the keys from
//     the journal and from the intact blocks of Badger's files (state.go).
//  2. It verifies every segment, and replays the entries after the state's position. Unlike a server, it continues
//     past a gap, and notes that the changes in the gap are unknown (journal.go).
//  3. It reads every live batch, compares the reference counts with the keys, and looks for other copies of the batches
//     that it cannot read (batches.go).
//
// The log and queue engines then repair their own keys in the copy. [Checker.Recount] makes the store's tables agree
// with the result, which package store writes out as a backup.
//
// One part also runs at every start of a server: [CheckTables] finds damage that Badger must not meet (startup.go).
// table.go and wal.go read Badger's files directly, since Badger's own readers panic on some damage.
package salvage
