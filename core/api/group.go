package api

import "time"

// GroupTarget names a consumer group of a log.
type GroupTarget struct {
	Target
	Group string `json:"group,omitempty"`
}

// MemberRequest names a member, for a heartbeat or to leave. The caller chooses the name.
type MemberRequest struct {
	GroupTarget
	Member string `json:"member"`
}

// DefaultSession is how long a member may stay silent unless it asks otherwise.
const DefaultSession = Duration(30 * time.Second)

// PollRequest joins a group if need be, and reads the member's partitions from their committed offsets.
type PollRequest struct {
	MemberRequest
	// Commit is an earlier Next, to commit before reading on.
	Commit Position `json:"commit,omitempty"`
	// After is an earlier Next, to read on from without committing it.
	After Position `json:"after,omitempty"`
	// Max is 100 unless given.
	Max      int      `json:"max,omitempty" min:"1"`
	MaxBytes Size     `json:"max_bytes,omitempty"`
	Wait     Duration `json:"wait,omitempty"`
	// Session stays as it was unless given.
	Session Duration `json:"session,omitempty" min:"1"`
	// From is where the group starts if this poll creates it.
	From Position `json:"from,omitempty"`
}

// LimitBytes implements [Sized].
func (r *PollRequest) LimitBytes(most int) { r.MaxBytes.limit(most) }

// MayWait implements [Sized].
func (r *PollRequest) MayWait() bool { return r.Wait > 0 }

// PollAnswer holds messages of the partitions that the member owns now.
type PollAnswer struct {
	Messages   `json:"-"`
	Partitions []int    `json:"partitions"`
	Next       Position `json:"next"`
	// Skipped counts the offsets that were deleted before the group had read them.
	Skipped int64 `json:"skipped"`
}

// CommitRequest moves a group on, by a cursor or by offsets.
type CommitRequest struct {
	MemberRequest
	Cursor Position `json:"cursor,omitempty"`
	// Offsets maps a partition to the next offset to read.
	Offsets map[int]int64 `json:"offsets,omitempty"`
}

// Membership answers a commit, a heartbeat or a leave.
type Membership struct {
	// Partitions are those that the member owns.
	Partitions []int `json:"partitions"`
	// Handover lists those of them that will move at its next poll.
	Handover []int `json:"handover"`
}

// SeekRequest moves a group to any place in its log, while it runs or not.
type SeekRequest struct {
	GroupTarget
	To Position `json:"to"`
	// Partition is nil for all of them.
	Partition *int `json:"partition,omitempty"`
}

// Group describes a consumer group.
type Group struct {
	Name string `json:"name"`
	Log  string `json:"log"`
	// Lag counts offsets, so in a compacted log it is an upper bound on messages.
	Lag        int64            `json:"lag"`
	Members    []string         `json:"members"`
	Partitions []GroupPartition `json:"partitions"`
}

// GroupPartition is a group's progress in one partition. Member is nil while it has no owner.
type GroupPartition struct {
	Partition int     `json:"partition"`
	Committed int64   `json:"committed"`
	Latest    int64   `json:"latest"`
	Lag       int64   `json:"lag"`
	Member    *string `json:"member"`
}
