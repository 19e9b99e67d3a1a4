package api

import "time"

// The kinds of thing that have activity.
const (
	KindLogs   = "logs"
	KindQueues = "queues"
)

// ActivityRequest asks for one page of logs or of queues, in any order.
type ActivityRequest struct {
	Scoped
	Kind string `json:"kind"`
	// Search keeps the names that contain it, in either case.
	Search string `json:"search,omitempty"`
	// Sort is "name" unless it is another field of [Activity].
	Sort string `json:"sort,omitempty"`
	Desc bool   `json:"desc,omitempty"`
	Skip int    `json:"skip,omitempty"`
	Max  int    `json:"max,omitempty" min:"1"`
}

// Counts is what a log or a queue holds now. A count that only the other kind has is 0.
type Counts struct {
	// Backlog is the lag of a log's groups together, or a queue's messages that are not dead.
	Backlog    int64 `json:"backlog"`
	Messages   int64 `json:"messages"`
	Bytes      int64 `json:"bytes"`
	Ready      int64 `json:"ready"`
	Leased     int64 `json:"leased"`
	Delayed    int64 `json:"delayed"`
	Dead       int64 `json:"dead"`
	Groups     int64 `json:"groups"`
	Partitions int64 `json:"partitions"`
}

// Flow counts the messages that have come in, and those that were read from a log or acked in a queue.
type Flow struct{ In, Out int64 }

// Activity is a log or a queue at a glance.
type Activity struct {
	Name string `json:"name"`
	// In and Out are a [Flow] in messages a second, over the last few seconds.
	In  float64 `json:"in"`
	Out float64 `json:"out"`
	Counts
	// Consumers are a queue's, or the members of a log's groups.
	Consumers int        `json:"consumers"`
	Paused    bool       `json:"paused"`
	Oldest    *time.Time `json:"oldest"`
	// Trend is In over the last minute, oldest first.
	Trend []float32 `json:"trend"`
}

// ActivityPage answers an ActivityRequest.
type ActivityPage struct {
	// Total counts all that the caller may view, and Matched those that the search kept.
	Total   int `json:"total"`
	Matched int `json:"matched"`
	// Sums adds up the rates and Counts of all of the total.
	Sums  Activity   `json:"sums"`
	Items []Activity `json:"items"`
}

// HistoryRequest asks for the recent past of one log or queue, or without a name of all of a kind together.
type HistoryRequest struct {
	Scoped
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
}

// History has a value for each step, oldest first. The last is for End.
type History struct {
	End     time.Time `json:"end"`
	StepMS  int64     `json:"step_ms"`
	In      []float32 `json:"in"`
	Out     []float32 `json:"out"`
	Backlog []float32 `json:"backlog"`
	Bytes   []float32 `json:"bytes"`
	Ready   []float32 `json:"ready"`
	Leased  []float32 `json:"leased"`
	Delayed []float32 `json:"delayed"`
	Dead    []float32 `json:"dead"`
}
