package core

// EscapeName returns the name under which another protocol's name is stored. STUB(record)
func EscapeName(foreign string) string { return foreign }

// UnescapeName undoes [EscapeName]. STUB(record)
func UnescapeName(stored string) string { return stored }
