package store

import "github.com/tandem-mq/tandem/core"

// Spend charges this transaction for work that a later one could do just as well, such as firing due timers. The unit
// is about one key that is read or changed.
func (tx *Tx) Spend(keys int) { tx.spent += keys }

// HasTime reports whether this transaction may take on more such work. It bounds how long the write lock is held,
// however many resources one request touches.
func (tx *Tx) HasTime() bool { return tx.spent < core.TurnKeys }
