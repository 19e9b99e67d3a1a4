package store

// BatchUse is a stored batch's size and reference count.
type BatchUse struct {
	// Bytes is the size as stored.
	Bytes int
	// References is 0 for a batch that is gone.
	References int
}

// Use returns a batch's size and reference count, so that a holder can tell how much space it keeps alive.
func (s *Snapshot) Use(id BatchID) (BatchUse, error) {
	l, err := s.view.locate(id)
	return BatchUse{Bytes: l.bytes, References: l.refs}, err
}

// Holds reports whether a batch that a snapshot showed still has a reference, so that it may be retained.
func (tx *Tx) Holds(id BatchID) bool {
	l, err := tx.store.staged.locate(id)
	tx.Must(err)
	return l.refs+tx.store.staging.refs[id] > 0
}
