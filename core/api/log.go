package api

// LogSettings configure a log. In a request nil means the default; in an answer, unset.
type LogSettings struct {
	// Partitions may grow but never shrink.
	Partitions  *int      `json:"partitions" min:"1"`
	DedupWindow *Duration `json:"dedup_window"`
}

// WithDefaults fills in what is not given.
func (s LogSettings) WithDefaults() LogSettings {
	orDefault(&s.Partitions, 1)
	orDefault(&s.DedupWindow, DefaultDedupWindow)
	return s
}

// LogEdit creates a log or changes its settings.
type LogEdit struct {
	Edit
	LogSettings
}

// Log describes a log.
type Log struct {
	Identity
	LogSettings
	Stats LogStats `json:"stats"`
}

// LogStats count what a log holds now.
type LogStats struct {
	Messages   int64            `json:"messages"`
	Bytes      int64            `json:"bytes"`
	Partitions []PartitionStats `json:"partitions"`
}

// PartitionStats give a partition's range of offsets. Latest is the next one to be used.
type PartitionStats struct {
	Partition int   `json:"partition"`
	Earliest  int64 `json:"earliest"`
	Latest    int64 `json:"latest"`
}

// ReadRequest reads a log without changing anything.
type ReadRequest struct {
	Target
	// From is Earliest unless given.
	From Position `json:"from,omitempty"`
	// Partition is nil for all of them.
	Partition *int `json:"partition,omitempty"`
	// Max is 100 unless given.
	Max int `json:"max,omitempty" min:"1"`
	// MaxBytes ends the answer earlier than the server's limit would.
	MaxBytes Size     `json:"max_bytes,omitempty"`
	Wait     Duration `json:"wait,omitempty"`
}

// DefaultReadMax is a read's Max unless it is given.
const DefaultReadMax = 100

// LimitBytes implements [Sized].
func (r *ReadRequest) LimitBytes(most int) { r.MaxBytes.limit(most) }

// ReadAnswer is one page of a log.
type ReadAnswer struct {
	Messages `json:"-"`
	// Next is where to read on.
	Next Position `json:"next"`
	// More reports that a read from Next has something to look at without waiting.
	More bool `json:"more"`
}
