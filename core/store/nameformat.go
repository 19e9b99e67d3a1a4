package store

import "github.com/tandem-mq/tandem/core"

// RequireFormatFor must succeed before a transaction stores something under a new name.
func (tx *Tx) RequireFormatFor(name string) error { return tx.RequireWideIf(core.IsEscapedName(name)) }

// RequireWideIf is [Tx.RequireFormat] of [WideFormat], if that is needed.
func (tx *Tx) RequireWideIf(needed bool) error {
	if !needed {
		return nil
	}
	return tx.RequireFormat(WideFormat)
}
