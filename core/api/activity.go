package api

import "time"

// The kinds of thing that have activity.
const (
	KindLogs   = "logs"
	KindQueues = "queues"
)

// ActivityRequest asks for one page of logs or of queues, with their rates and counts.
type ActivityRequest struct {
	Scoped `wire:"Scoped"`
	Kind   string `json:"kind" wire:"Kind"`
	// Search keeps the names that contain it, in either case.
	Search string `json:"search,omitempty" wire:"Search"`
	// Sort is "name" unless it is another field of [Activity].
	Sort string `json:"sort,omitempty" wire:"Sort"`
	Desc bool   `json:"desc,omitempty" wire:"Desc"`
	Skip int    `json:"skip,omitempty" wire:"Skip"`
	Max  int    `json:"max,omitempty" min:"1" wire:"Max"`
}

// Counts is what a log or a queue holds now. A count that only the other kind has is 0.
type Counts struct {
	// Backlog is the lag of a log's groups together, or a queue's messages that are not dead.
	Backlog    int64 `json:"backlog" wire:"Backlog"`
	Messages   int64 `json:"messages" wire:"Messages"`
	Bytes      int64 `json:"bytes" wire:"Bytes"`
	Ready      int64 `json:"ready" wire:"Ready"`
	Leased     int64 `json:"leased" wire:"Leased"`
	Delayed    int64 `json:"delayed" wire:"Delayed"`
	Dead       int64 `json:"dead" wire:"Dead"`
	Groups     int64 `json:"groups" wire:"Groups"`
	Partitions int64 `json:"partitions" wire:"Partitions"`
}

// Flow counts the messages that have come in, and those that were read from a log or acked in a queue.
type Flow struct{ In, Out int64 }

// Activity is a log or a queue at a glance.
type Activity struct {
	Name string `json:"name" wire:"Name"`
	// In and Out are a [Flow] in messages a second, over the last few seconds.
	In     float64 `json:"in" wire:"In"`
	Out    float64 `json:"out" wire:"Out"`
	Counts `wire:"Counts"`
	// Consumers are a queue's, or the members of a log's groups.
	Consumers int        `json:"consumers" wire:"Consumers"`
	Paused    bool       `json:"paused" wire:"Paused"`
	Oldest    *time.Time `json:"oldest" wire:"Oldest"`
	// Trend is In over the last minute, oldest first.
	Trend []float32 `json:"trend" wire:"Trend"`
}

// ActivityPage answers an ActivityRequest.
type ActivityPage struct {
	// Total counts all that the caller may view, and Matched those that the search kept.
	Total   int `json:"total" wire:"Total"`
	Matched int `json:"matched" wire:"Matched"`
	// Sums adds up the rates and Counts of all that Total counts.
	Sums  Activity   `json:"sums" wire:"Sums"`
	Items []Activity `json:"items" wire:"Items"`
}

// HistoryRequest asks for the recent rates and counts of one log or queue or, without a name, of all of a kind.
type HistoryRequest struct {
	Scoped `wire:"Scoped"`
	Kind   string `json:"kind" wire:"Kind"`
	Name   string `json:"name,omitempty" wire:"Name"`
}

// History has a value for each step, oldest first. The last is for End.
type History struct {
	End     time.Time `json:"end" wire:"End"`
	StepMS  int64     `json:"step_ms" wire:"StepMS"`
	In      []float32 `json:"in" wire:"In"`
	Out     []float32 `json:"out" wire:"Out"`
	Backlog []float32 `json:"backlog" wire:"Backlog"`
	Bytes   []float32 `json:"bytes" wire:"Bytes"`
	Ready   []float32 `json:"ready" wire:"Ready"`
	Leased  []float32 `json:"leased" wire:"Leased"`
	Delayed []float32 `json:"delayed" wire:"Delayed"`
	Dead    []float32 `json:"dead" wire:"Dead"`
}
