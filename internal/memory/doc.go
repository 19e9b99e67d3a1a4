// Package memory is the server's one budget for all that clients can make it hold.
//
// # Pools
//
// The budget is divided into a [Pool] for each stage of a request's life. A pool has a floor
// that is its own, and a ceiling. Between the two it draws on a part that all pools share.
// A reservation that is alone in its pool always fits, so the largest legal request gets
// through, and no pool can stop another for good.
//
// The last eighth of a pool is kept for small reservations, such as acks and the deliveries
// of a consumer that keeps up. The eighth before it is kept for tokens that hold little.
//
// # Waiting without deadlock
//
// [Reservation.Cover] never waits. [Reservation.Await] waits, and first gives back what that
// reservation holds. So work that finds out its size on the way covers as it goes, and if that
// fails, drops what it has built, waits for the whole and starts again: see [Reservation.Retry].
// Work that holds memory in one pool waits only in pools that are declared after it.
//
// Nobody waits while holding the store's write lock.
//
// # Who is served next
//
// Tokens take turns among those who wait. A [Client], which is one connection, has at most one
// waiter for messages at a time, so a token's connections take turns too. While anybody waits
// for memory that unread answers hold, the clients that have stopped reading are cut off.
//
// All methods of a nil Budget, Client, Hold or Reservation work, and count nothing.
package memory
