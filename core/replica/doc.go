// Package replica keeps one node's store in step with its cluster. JetStream supplies the
// consensus: the journal's entries go through a replicated stream, and every node applies them.
//
// What holds:
//
//   - A leader has one stream message in flight, and names the sequence that it must follow. Its term
//     begins with a claim, whose sequence is its epoch, and ends with the first message that is not confirmed.
//   - No term begins until every node has held the stream's first message.
//   - Only what the stream has committed enters a store, and only whole entries do.
//   - Each message carries a checksum of all before it. A node that meets a gap or a
//     wrong sum applies nothing further, and takes a peer's snapshot.
//   - The stream is trimmed only behind what a majority has synced to their stores.
//
// What nodes tell each other about themselves steers who claims and what is kept. No promise
// about data rests on it being fresh. Its timers are about the network, so they run on the machine's clock.
package replica
