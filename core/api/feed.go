package api

// FeedSettings say which of a log's messages go where. In a request nil means the default; in an answer, unset.
type FeedSettings struct {
	Log string `json:"log" wire:"Log"`
	// To names a queue or another log.
	To Destination `json:"to" wire:"To"`
	// From and Until are resolved once, when the feed is made. Until is exclusive, and nil for never.
	From      *Position `json:"from" wire:"From"`
	Until     *Position `json:"until" wire:"Until"`
	Filter    *string   `json:"filter" wire:"Filter"`
	Transform *string   `json:"transform" wire:"Transform"`
	Paused    *bool     `json:"paused" wire:"Paused"`
}

// WithDefaults fills in what is not given.
func (s FeedSettings) WithDefaults() FeedSettings {
	orDefault(&s.From, Earliest)
	orDefault(&s.Paused, false)
	emptyIsUnset(&s.Filter, &s.Transform)
	return s
}

// FeedEdit creates a feed, or changes its filter, transform or pause. That also restarts a failed one.
type FeedEdit struct {
	Edit         `wire:"Edit"`
	FeedSettings `wire:"FeedSettings"`
}

// Feed describes a feed.
type Feed struct {
	Identity     `wire:"Identity"`
	FeedSettings `wire:"FeedSettings"`
	Stats        FeedStats `json:"stats" wire:"Stats"`
}

// The states of a feed. One that is paused or waits for room is running.
const (
	FeedRunning = "running"
	FeedDone    = "done"
	FeedFailed  = "failed"
)

// FeedStats show a feed's progress.
type FeedStats struct {
	State string `json:"state" wire:"State"`
	// Error says why the feed failed.
	Error *string `json:"error" wire:"Error"`
	// Waiting says why a running feed cannot go on for now.
	Waiting *string `json:"waiting" wire:"Waiting"`
	// Lag counts the offsets that the feed has yet to read, and Passed those that it has read.
	Lag    int64 `json:"lag" wire:"Lag"`
	Passed int64 `json:"passed" wire:"Passed"`
	// Moved counts the messages that it has stored.
	Moved int64 `json:"moved" wire:"Moved"`
}
