package brokermode

// The files named routing_* are the engine of exchanges and bindings. It works out where a publish goes and delivers
// nothing: a destination is only a [Target], which is a kind and a name. The routing engine and the queue engine use
// none of each other's names, and a test keeps it so. They share a package only because their types were released in
// it.
//
// # A publish
//
// The caller takes four steps:
//
//  1. [Router.Route] matches patterns and runs filters, keys and transforms, outside the store's write lock. It
//     changes nothing, and returns a [Route] with one [Leg] for each destination.
//  2. Under the write lock, [Route.IsCurrent] says whether an exchange on the way has changed meanwhile. If one
//     has, the caller routes again.
//  3. Still under the lock, the caller stores the legs.
//  4. Once they are on disk, [Route.Announce] updates the stats and passes the messages to each [Tap], which is a
//     temporary subscription to an exchange.
//
// [Router.Try] and [Route.Explain] are a dry run of one message, with a trace of what each binding did.
//
// # Who may touch what
//
// Exchanges and bindings are made, changed and deleted under the write lock, and only their settings are stored.
// What routing reads outside that lock is immutable (a [Binding]), atomic (the stats) or guarded by Exchange.mu.
//
// Start reading at routing_route.go. routing_builder.go takes a message through the bindings, and routing_cost.go
// bounds what that may cost. routing_exchange.go and routing_binding.go keep the definitions, and internal/trie
// matches patterns.
