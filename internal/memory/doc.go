// Package memory is the server's one budget for all the memory that clients can make it hold. It allocates nothing:
// code reserves bytes here before it builds something large, and releases them when it drops it. When the budget is
// used up, work waits or is refused as busy, instead of the process running out of memory.
//
// Start with [Reservation], then read Budget.fits in budget.go for the rule that decides whether there is room.
//
// # Pools
//
// The budget is divided into a [Pool] for each stage of a request's life. A pool has a floor, which is its own, and a
// ceiling. Between the two it draws on a part that all pools share. A reservation that is alone in its pool always
// fits, so the largest legal request gets through, and no pool can starve another.
//
// The last eighth of a pool is kept for small reservations, such as acks and the deliveries to a consumer that keeps
// up. The eighth before it is kept for tokens that hold little.
//
// # Reservations
//
// A [Reservation] is some bytes of one pool, charged to one token. [Reservation.Cover] grows it if there is room now,
// [Reservation.Await] waits for room, and [Reservation.Set] shrinks it once the real size is known. Two helpers are
// built on it. A [Meter] adds up what an attempt builds, and grows a reservation to match. A [Hold] collects the
// reservations of one answer, so that the protocol can release them all when it has written the answer.
//
// What a coordinator keeps for its clients from one request to the next is in an [Account] instead.
//
// # Waiting without deadlock
//
// Three rules keep waiters from blocking each other for ever:
//
//   - Await first gives back what that reservation holds. So work that learns its size as it goes uses Cover, and if
//     that fails, drops what it has built, waits for the whole amount and starts again. See [Reservation.Retry].
//   - Work that holds memory in one pool waits only in pools that are declared after it.
//   - Nobody waits while holding the store's write lock.
//
// # Who is served next
//
// Each pool queues small and large waiters apart, and a newcomer never overtakes its queue. Within a queue, tokens
// are served round robin. So are a token's connections, since a [Client], which is one connection, has at most one
// waiter for messages at a time. While anybody waits for memory that unread answers hold, the clients that have stopped
// reading are disconnected.
//
// A nil Client, Hold or Reservation works and counts nothing, and a nil Budget hands out nil ones.
package memory
