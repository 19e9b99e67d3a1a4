package store

// WideFormat is the format that has all that other brokers' protocols store.
const WideFormat = 3

// RequireFormat must succeed before a transaction stores anything that only this format has. STUB(lead)
func (tx *Tx) RequireFormat(int) error { return nil }

// RequireFormat is [Tx.RequireFormat] for a caller that does not hold the write lock. STUB(lead)
func (s *Store) RequireFormat(int) error { return nil }
