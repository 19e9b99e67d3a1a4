package logmode

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

const modelSession = 10 * time.Second

// event is a published message, and what has become of it.
type event struct {
	text string
	// follows is its key's message before it, unless growth has moved the key since.
	follows *event
	// accounted is set once a consumer got it or was told that it was skipped, or a seek passed it.
	accounted, delivered bool
}

// partitionModel is the model of one partition.
type partitionModel struct {
	events              []*event
	earliest, committed int64
	owner               string
	// leftAt is where the group stood when each former owner lost it.
	leftAt map[string]int64
}

// modelCursor is a cursor, with what the model knows of it.
type modelCursor struct {
	text  api.Position
	seeks int
	to    map[int]int64
}

// groupModel runs a group beside its model. The model does not choose owners; it checks the group's choice.
type groupModel struct {
	*rig
	partitions []*partitionModel
	newest     map[string]*event
	deadlines  map[string]time.Duration
	// lastCursor is the cursor that each consumer would pass on, and allCursors every one that it got.
	lastCursor map[string]*modelCursor
	allCursors map[string][]*modelCursor
	seeks      int
	// polledAt is the count of seeks at each member's last poll.
	polledAt map[string]int
	// moves is how many partitions must still leave a member to make the shares even.
	moves int
	// clean consumers commit before they poll or leave and never fall silent, so nothing may come twice.
	clean bool
}

func TestAGroupMatchesItsModel(t *testing.T) {
	t.Parallel()
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		x := &groupModel{
			rig:        startRig(t, newDir()),
			clean:      rapid.IntRange(0, 2).Draw(t, "clean") == 0,
			deadlines:  map[string]time.Duration{},
			lastCursor: map[string]*modelCursor{},
			allCursors: map[string][]*modelCursor{},
			polledAt:   map[string]int{},
		}
		defer x.stop()
		x.grow(rapid.IntRange(1, 7).Draw(t, "partitions"))
		x.poll("a", pollOptions{max: 1})
		actions := map[string]func(*rapid.T){
			"publish":      x.append,
			"publish more": x.append,
			"poll":         x.anyPoll,
			"poll more":    x.anyPoll,
			"poll again":   x.anyPoll,
			"commit":       x.anyCommit,
			"heartbeat":    x.heartbeat,
			"leave":        x.leave,
			"truncate":     x.truncateSome,
			"disrupt":      x.disrupt,
			"settle":       func(*rapid.T) { x.settle() },
		}
		if !x.clean {
			actions["wait"] = x.wait
			actions["seek"] = x.seek
			actions["commit by offsets"] = x.commitOffsets
		}
		t.Repeat(actions)
		const enoughRounds = 1000
		for round := 0; x.observe("").Lag > 0; round++ {
			if round == enoughRounds {
				t.Fatal("the group never catches up")
			}
			x.poll("a", pollOptions{max: 100, commit: true})
			x.settle()
		}
	})
}

func drawMember(t *rapid.T) string {
	return rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "member")
}

func asMember(name string) api.MemberRequest {
	return api.MemberRequest{GroupTarget: api.GroupTarget{Target: api.Target{Name: logName}, Group: "g"}, Member: name}
}

func (r *rig) pollOnce(request api.PollRequest) (*api.PollAnswer, error) {
	poller, err := r.engine.Join(&request, false)
	if err != nil {
		return nil, err
	}
	defer poller.Close()
	return poller.Read(context.Background(), 0)
}

func (x *groupModel) grow(by int) {
	for range by {
		x.partitions = append(x.partitions, &partitionModel{leftAt: map[string]int64{}})
	}
	x.newest = map[string]*event{}
	x.configure(fmt.Sprintf(`{"partitions":%d}`, len(x.partitions)))
}

func (x *groupModel) append(t *rapid.T) {
	messages := make([]core.Message, rapid.IntRange(1, 10).Draw(t, "count"))
	for i := range messages {
		messages[i] = keyed(drawKey(t), fmt.Sprint(x.clock.Uptime(), i))
	}
	for i, result := range x.publish(messages...) {
		key := string(messages[i].Key)
		x.newest[key] = &event{text: string(messages[i].Body), follows: x.newest[key]}
		x.partitions[result.Partition].events = append(x.partitions[result.Partition].events, x.newest[key])
	}
	x.advance(time.Microsecond)
}

func (x *groupModel) renew(name string) {
	if _, isMember := x.deadlines[name]; isMember {
		x.deadlines[name] = x.clock.Uptime() + modelSession
	}
}

type pollOptions struct {
	max                 int
	commit, after, lost bool
}

func (x *groupModel) anyPoll(t *rapid.T) {
	plan := pollOptions{max: rapid.IntRange(1, 8).Draw(t, "max"), lost: rapid.IntRange(0, 4).Draw(t, "lost") == 4}
	plan.commit = x.clean || rapid.Bool().Draw(t, "commit")
	plan.after = !plan.commit && rapid.Bool().Draw(t, "after")
	x.poll(drawMember(t), plan)
}

func (x *groupModel) poll(name string, plan pollOptions) {
	request := api.PollRequest{MemberRequest: asMember(name), Max: plan.max, Session: api.Duration(modelSession)}
	cursor := x.lastCursor[name]
	var read map[int]int64
	if cursor != nil && plan.commit {
		request.Commit = cursor.text
	} else if cursor != nil && plan.after {
		request.After = cursor.text
		if cursor.seeks == x.seeks {
			read = cursor.to
		}
	}
	answer, err := x.pollOnce(request)
	x.renew(name)
	if request.Commit != "" && !x.committed(name, cursor, err) {
		delete(x.lastCursor, name)
		x.observe("")
		return
	}
	x.must(err)
	x.polledAt[name] = x.seeks
	if _, isMember := x.deadlines[name]; !isMember {
		x.deadlines[name] = x.clock.Uptime() + modelSession
		x.countMoves()
	}
	x.observe(name)
	owned := x.ownedBy(name)
	largestShare := (len(x.partitions) + len(x.deadlines) - 1) / len(x.deadlines)
	if !slices.Equal(answer.Partitions, owned) || len(owned) > largestShare {
		x.Fatalf("%s is told that it owns %v, and owns %v of %d", name, answer.Partitions, owned, len(x.partitions))
	}
	cursor = x.checkAnswer(answer, plan, read)
	if !plan.lost {
		x.lastCursor[name] = cursor
		x.allCursors[name] = append(x.allCursors[name], cursor)
	}
}

// checkAnswer wants each owned partition to go on just where the group, or the cursor in "after", stands.
func (x *groupModel) checkAnswer(answer *api.PollAnswer, plan pollOptions, read map[int]int64) *modelCursor {
	next, skipped, waiting := map[int]int64{}, int64(0), 0
	for _, p := range answer.Partitions {
		l := x.partitions[p]
		for next[p] = max(l.committed, read[p]); next[p] < l.earliest; next[p]++ {
			skipped++
			l.events[next[p]].accounted = l.events[next[p]].accounted || !plan.lost
		}
		waiting += len(l.events[next[p]:])
	}
	count := min(waiting, plan.max)
	if answer.Skipped != skipped || answer.Len() != count {
		x.Fatalf("got %d messages and %d skipped, want %d and %d", answer.Len(), answer.Skipped, count, skipped)
	}
	for d := range answer.All {
		e := x.partitions[d.Partition].events[d.Offset]
		if want, owns := next[d.Partition]; !owns || d.Offset != want || string(d.Body) != e.text {
			x.Fatalf("got %+v; want the next of %v", d, next)
		}
		next[d.Partition]++
		if plan.lost {
			continue
		}
		if e.follows != nil && !e.follows.accounted || x.clean && e.delivered {
			x.Fatalf("%+v comes twice, or before its key's earlier message", d)
		}
		e.accounted, e.delivered = true, true
	}
	maps.DeleteFunc(next, func(p int, to int64) bool { return to == x.partitions[p].committed })
	return &modelCursor{text: answer.Next, seeks: x.seeks, to: next}
}

// committed checks the outcome of committing a cursor, follows it, and reports whether it held.
func (x *groupModel) committed(name string, cursor *modelCursor, err error) bool {
	stale := cursor.seeks != x.seeks
	for p, to := range cursor.to {
		stale = stale || x.partitions[p].owner != name && to > x.partitions[p].leftAt[name]
	}
	x.wantKind(err, core.StaleCommit, stale)
	if stale {
		return false
	}
	for p, to := range cursor.to {
		x.partitions[p].committed = max(x.partitions[p].committed, to)
	}
	return true
}

func (x *groupModel) anyCommit(t *rapid.T) {
	if name := drawMember(t); len(x.allCursors[name]) > 0 {
		last := len(x.allCursors[name]) - 1
		ago := rapid.IntRange(0, last).Draw(t, "cursors ago")
		x.commit(name, x.allCursors[name][last-ago])
	}
}

func (x *groupModel) commit(name string, cursor *modelCursor) {
	_, err := underLock(x.rig, x.engine.Commit, &api.CommitRequest{MemberRequest: asMember(name), Cursor: cursor.text})
	x.renew(name)
	x.committed(name, cursor, err)
	x.observe("")
}

// commitOffsets commits how far a consumer has read in the partitions that it owns. After a seek, that may be out
// of date.
func (x *groupModel) commitOffsets(t *rapid.T) {
	name := drawMember(t)
	if x.lastCursor[name] == nil {
		return
	}
	offsets := maps.Clone(x.lastCursor[name].to)
	maps.DeleteFunc(offsets, func(p int, _ int64) bool { return x.partitions[p].owner != name })
	_, err := underLock(x.rig, x.engine.Commit, &api.CommitRequest{MemberRequest: asMember(name), Offsets: offsets})
	x.renew(name)
	stale := len(offsets) > 0 && x.polledAt[name] != x.seeks
	x.wantKind(err, core.StaleCommit, stale)
	for p, to := range offsets {
		if !stale {
			x.partitions[p].committed = max(x.partitions[p].committed, to)
		}
	}
	x.observe("")
}

func (x *groupModel) heartbeat(t *rapid.T) {
	name := drawMember(t)
	answer, err := underLock(x.rig, x.engine.Heartbeat, new(asMember(name)))
	_, isMember := x.deadlines[name]
	x.wantKind(err, core.NotFound, !isMember)
	if isMember && !slices.Equal(answer.Partitions, x.ownedBy(name)) {
		x.Fatalf("%s is told that it owns %v, and owns %v", name, answer.Partitions, x.ownedBy(name))
	}
	x.renew(name)
	x.observe("")
}

func (x *groupModel) leave(t *rapid.T) {
	name := drawMember(t)
	if x.clean && x.lastCursor[name] != nil {
		x.commit(name, x.lastCursor[name])
	}
	_, err := underLock(x.rig, x.engine.Leave, new(asMember(name)))
	x.must(err)
	delete(x.deadlines, name)
	x.countMoves()
	x.observe("")
}

func (x *groupModel) wait(t *rapid.T) {
	x.advance(time.Duration(rapid.IntRange(1, 6).Draw(t, "seconds")) * time.Second)
}

func (x *groupModel) advance(by time.Duration) {
	x.clock.Advance(by)
	var due time.Duration
	x.must(x.store.Do(func(tx *store.Tx) error {
		due = x.engine.Tick(tx)
		return nil
	}))
	maps.DeleteFunc(x.deadlines, func(_ string, deadline time.Duration) bool { return deadline <= x.clock.Uptime() })
	if len(x.deadlines) > 0 && due != slices.Min(slices.Collect(maps.Values(x.deadlines))) {
		x.Fatalf("the next tick is due at %v, and sessions end at %v", due, x.deadlines)
	}
	x.countMoves()
	x.observe("")
}

func (x *groupModel) seek(t *rapid.T) {
	request := api.SeekRequest{GroupTarget: asMember("").GroupTarget, To: api.Earliest}
	p := rapid.IntRange(-1, len(x.partitions)-1).Draw(t, "partition")
	if p >= 0 {
		l := x.partitions[p]
		l.committed = rapid.Int64Range(l.earliest, int64(len(l.events))).Draw(t, "to")
		request.To, request.Partition = api.AtOffset(l.committed), &p
	}
	_, err := x.engine.Seek(&request)
	x.must(err)
	x.seeks++
	for _, l := range x.partitions {
		if p < 0 {
			l.committed = l.earliest
		}
		for _, e := range l.events[:l.committed] {
			e.accounted = true
		}
	}
	x.observe("")
}

func (x *groupModel) truncateSome(t *rapid.T) {
	p := rapid.IntRange(0, len(x.partitions)-1).Draw(t, "partition")
	l := x.partitions[p]
	l.earliest = rapid.Int64Range(l.earliest, int64(len(l.events))).Draw(t, "before")
	_, err := x.truncate(api.AtOffset(l.earliest), &p)
	x.must(err)
	x.observe("")
}

// disrupt grows the log or restarts the server.
func (x *groupModel) disrupt(t *rapid.T) {
	switch rapid.IntRange(0, 3).Draw(t, "disrupt") {
	case 1:
		x.grow(rapid.IntRange(1, 2).Draw(t, "by"))
	case 2:
		x.restart()
		for name := range x.deadlines {
			x.renew(name)
		}
	}
	x.countMoves()
	x.observe("")
}
