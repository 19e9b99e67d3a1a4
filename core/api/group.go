package api

import "time"

// GroupTarget names a consumer group of a log.
type GroupTarget struct {
	Target `wire:"Target"`
	Group  string `json:"group,omitempty" wire:"Group"`
}

// MemberRequest names a member, for a heartbeat or to leave. The caller chooses the name.
type MemberRequest struct {
	GroupTarget `wire:"GroupTarget"`
	Member      string `json:"member" wire:"Member"`
}

// DefaultSession is how long a member may stay silent unless it asks otherwise.
const DefaultSession = Duration(30 * time.Second)

// PollRequest joins a group if need be, and reads the member's partitions from their committed offsets.
type PollRequest struct {
	MemberRequest `wire:"MemberRequest"`
	// Commit is an earlier Next, to commit before reading on.
	Commit Position `json:"commit,omitempty" wire:"Commit"`
	// After is an earlier Next, to read on from without committing it.
	After Position `json:"after,omitempty" wire:"After"`
	// Max is 100 unless given.
	Max      int      `json:"max,omitempty" min:"1" wire:"Max"`
	MaxBytes Size     `json:"max_bytes,omitempty" wire:"MaxBytes"`
	Wait     Duration `json:"wait,omitempty" wire:"Wait"`
	// Session stays as it was unless given.
	Session Duration `json:"session,omitempty" min:"1" wire:"Session"`
	// From is where the group starts if this poll creates it.
	From Position `json:"from,omitempty" wire:"From"`
}

// LimitBytes implements [Sized].
func (r *PollRequest) LimitBytes(maxBytes int) { r.MaxBytes.limit(maxBytes) }

// MayWait implements [Sized].
func (r *PollRequest) MayWait() bool { return r.Wait > 0 }

// PollAnswer holds messages of the partitions that the member owns now.
type PollAnswer struct {
	Messages   `json:"-" wire:"Messages"`
	Partitions []int    `json:"partitions" wire:"Partitions"`
	Next       Position `json:"next" wire:"Next"`
	// Skipped counts the offsets that were deleted before the group had read them.
	Skipped int64 `json:"skipped" wire:"Skipped"`
}

// CommitRequest moves a group on, by a cursor or by offsets.
type CommitRequest struct {
	MemberRequest `wire:"MemberRequest"`
	Cursor        Position `json:"cursor,omitempty" wire:"Cursor"`
	// Offsets maps a partition to the next offset to read.
	Offsets map[int]int64 `json:"offsets,omitempty" wire:"Offsets"`
}

// Membership answers a commit, a heartbeat or a leave.
type Membership struct {
	// Partitions are those that the member owns.
	Partitions []int `json:"partitions" wire:"Partitions"`
	// Handover lists those of them that will go to another member at this one's next poll.
	Handover []int `json:"handover" wire:"Handover"`
}

// SeekRequest moves a group to any place in its log, while it runs or not.
type SeekRequest struct {
	GroupTarget `wire:"GroupTarget"`
	To          Position `json:"to" wire:"To"`
	// Partition is nil for all of them.
	Partition *int `json:"partition,omitempty" wire:"Partition"`
}

// Group describes a consumer group.
type Group struct {
	Name string `json:"name" wire:"Name"`
	Log  string `json:"log" wire:"Log"`
	// Lag counts offsets, so in a compacted log it is an upper bound on messages.
	Lag        int64            `json:"lag" wire:"Lag"`
	Members    []string         `json:"members" wire:"Members"`
	Partitions []GroupPartition `json:"partitions" wire:"Partitions"`
}

// GroupPartition is a group's progress in one partition. Member is nil while it has no owner.
type GroupPartition struct {
	Partition int     `json:"partition" wire:"Partition"`
	Committed int64   `json:"committed" wire:"Committed"`
	Latest    int64   `json:"latest" wire:"Latest"`
	Lag       int64   `json:"lag" wire:"Lag"`
	Member    *string `json:"member" wire:"Member"`
	// Unset says that Kafka's consumers have committed nothing here. Committed is then 0, and Lag counts all there is.
	Unset bool `json:"unset,omitempty" wire:"Unset"`
}
