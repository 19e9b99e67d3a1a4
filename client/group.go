package client

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

// Group is a handle on a consumer group, whose members share a log's partitions and whose offsets the server stores.
// The first poll creates the group. The handle is safe for concurrent use.
type Group struct{ at endpoint }

// Group returns a handle on the log's named group. It makes no request.
func (l *Log) Group(name string) *Group { return &Group{l.at.child("groups", name)} }

// Groups yields the log's groups in the order of names. An error ends the sequence.
func (l *Log) Groups(ctx context.Context) iter.Seq2[*GroupInfo, error] {
	return list[GroupInfo](ctx, l.at.child("groups", ""))
}

// Name returns the group's name.
func (g *Group) Name() string { return g.at.name }

// Get returns the members, and each partition's owner and lag.
func (g *Group) Get(ctx context.Context) (*GroupInfo, error) {
	return invoke[GroupInfo](ctx, g.at, call{method: http.MethodGet})
}

// Delete deletes the group, with its offsets and members.
func (g *Group) Delete(ctx context.Context) error {
	_, err := invoke[api.Deleted](ctx, g.at, call{method: http.MethodDelete})
	return err
}

// Seek moves the group's committed offsets to a position, even while members are consuming. A nil partition moves
// all partitions.
func (g *Group) Seek(ctx context.Context, to Position, partition *int) (*GroupInfo, error) {
	return post[GroupInfo](ctx, g.at, "/seek", api.SeekRequest{To: to, Partition: partition})
}

// Member is a handle on one consumer in a group, for polling and committing by hand. [Group.Consume] does that for you.
type Member struct {
	group *Group
	name  string
}

// Member returns a handle on a member. No other running consumer in the group may use the same name. It makes no
// request.
func (g *Group) Member(name string) *Member { return &Member{group: g, name: name} }

func (m *Member) request() api.MemberRequest { return api.MemberRequest{Member: m.name} }

// PollOptions tune [Member.Poll]. Zero values are the server's defaults.
type PollOptions struct {
	// Commit is the Next of an earlier poll, to be committed before reading. After is the Next of an earlier poll to
	// continue from without committing it.
	Commit, After Position
	// Max and MaxBytes limit the number and the total size of the messages. Max is 100 by default.
	Max      int
	MaxBytes int64
	// Wait is how long to wait if there is no message yet.
	Wait time.Duration
	// Session is how long the member may go without a poll or a heartbeat before it loses its partitions. The
	// default is 30 seconds.
	Session time.Duration
	// From is where the group starts if this poll creates it.
	From Position
}

// Poll joins the group if need be, and reads the member's partitions from their committed offsets.
func (m *Member) Poll(ctx context.Context, options PollOptions) (*Polled, error) {
	return postIdempotent[Polled](ctx, m.group.at, "/poll", api.PollRequest{
		MemberRequest: m.request(),
		Commit:        options.Commit,
		After:         options.After,
		From:          options.From,
		Max:           options.Max,
		MaxBytes:      api.Size(options.MaxBytes),
		Wait:          Duration(options.Wait),
		Session:       Duration(options.Session),
	})
}

// Commit commits the offsets in a poll's Next, which covers all of that poll's messages. It is safe to repeat.
func (m *Member) Commit(ctx context.Context, next Position) (*Membership, error) {
	request := api.CommitRequest{MemberRequest: m.request(), Cursor: next}
	return postIdempotent[Membership](ctx, m.group.at, "/commit", request)
}

// CommitOffsets commits explicit offsets. The map gives, for each partition, the next offset to read.
func (m *Member) CommitOffsets(ctx context.Context, offsets map[int]int64) (*Membership, error) {
	return post[Membership](ctx, m.group.at, "/commit", api.CommitRequest{MemberRequest: m.request(), Offsets: offsets})
}

// Heartbeat renews the member's session. It fails with [NotFound] if the session has expired.
func (m *Member) Heartbeat(ctx context.Context) (*Membership, error) {
	return postIdempotent[Membership](ctx, m.group.at, "/heartbeat", m.request())
}

// Leave removes the member from the group, so that its partitions are reassigned at once.
func (m *Member) Leave(ctx context.Context) error {
	_, err := post[Membership](ctx, m.group.at, "/leave", m.request())
	return err
}
