package logmode

// producers is what a partition remembers of the idempotent producers that have appended to it. STUB(producers)
type producers struct{}
