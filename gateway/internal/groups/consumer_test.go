package groups

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// consumer is a client of the consumer protocol. Like a real one, it reports its partitions only when they change.
type consumer struct {
	r               *rig
	who             protoapi.GroupMember
	logs            []string
	regex, assignor string
	// owned is what it reads, told what it was last told to read, and reported what it last knows to have said.
	owned, told, reported []slot
	// isUnsure is set after a lost answer, which makes a client report its partitions again.
	isUnsure bool
}

func (r *rig) consumer(id string, logs ...string) *consumer {
	return &consumer{r: r, who: protoapi.GroupMember{Group: groupName, ID: id}, logs: logs}
}

// send sends a heartbeat, and does not look at the answer.
func (c *consumer) send() (*protoapi.ConsumerHeartbeatAnswer, error) {
	request := &protoapi.ConsumerHeartbeatRequest{Member: c.who, Logs: &c.logs, Regex: &c.regex}
	if c.who.Generation == protoapi.JoinEpoch {
		request.RebalanceTimeout = new(rebalanceTimeout)
		request.Assignor = new(cmp.Or(c.assignor, uniformAssignor))
	}
	// What it has been told to take and has not yet begun to read is its own as well.
	if held := c.held(); c.isUnsure || !slices.Equal(held, c.reported) {
		request.Owned = new(byLog(held))
	}
	answer, ticket, err := c.r.ConsumerHeartbeat(c.r.caller, request)
	c.r.must(ticket.Wait())
	return answer, err
}

func (c *consumer) heartbeat() error {
	answer, err := c.send()
	if err != nil {
		return err
	}
	c.reported = c.held()
	c.isUnsure = false
	c.who.Generation = answer.Epoch
	if answer.Assignment != nil {
		c.told, err = slotsOf(*answer.Assignment)
	}
	return err
}

func (c *consumer) held() []slot {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(c.owned, c.told)), compareSlots))
}

func (c *consumer) obey() { c.owned = c.told }

func (c *consumer) abandon() {
	c.owned, c.told, c.reported = nil, nil, nil
	c.who.Generation = protoapi.JoinEpoch
}

func (c *consumer) quit(epoch int32) error {
	c.abandon()
	c.who.Generation = epoch
	_, err := c.send()
	c.abandon()
	return err
}

// converge returns how many partitions each consumer has once all have heard and obeyed.
func (r *rig) converge(consumers ...*consumer) (counts []int) {
	r.Helper()
	for range 4 {
		for _, c := range consumers {
			r.must(c.heartbeat())
			c.obey()
		}
	}
	r.want(r.describe().State, "Stable")
	for _, c := range consumers {
		counts = append(counts, len(c.owned))
	}
	return counts
}

func TestAPartitionMovesOnlyOnceItsOwnerHasGivenItUp(t *testing.T) {
	r := newRig(t)
	first, second := r.consumer("1", "a"), r.consumer("2", "a")
	r.want(r.converge(first), "[4]")
	before := first.who
	r.must(second.heartbeat())
	r.must(first.heartbeat())
	r.restart()
	r.must(second.heartbeat())
	r.want([]any{len(first.told), len(second.told), r.describe().State}, "[2 0 Reconciling]")
	r.must(r.commit(before, "a", 3, 1))

	r.want(r.converge(first, second), "[2 2]")
	r.wantReason(r.commit(before, "a", 3, 2), reason.StaleMemberEpoch)
	r.wantReason(r.commit(anybody, "a", 3, 2), reason.UnknownMember)
	syncs := r.disk.Syncs()
	r.converge(first, second)
	r.want(r.disk.Syncs(), syncs)

	// A member that has only gained partitions may still commit with its former epoch.
	before = first.who
	r.must(second.quit(protoapi.LeaveEpoch))
	r.want(r.converge(first), "[4]")
	r.must(r.commit(before, "a", 0, 1))
	first.who.Generation++
	r.wantReason(first.heartbeat(), reason.FencedMemberEpoch)
}

func TestAMemberThatKeepsWhatItMustGiveUpIsRemoved(t *testing.T) {
	r := newRig(t)
	stubborn, second := r.consumer("1", "a"), r.consumer("2", "a")
	r.converge(stubborn)
	r.must(second.heartbeat())
	r.must(stubborn.heartbeat())
	r.pass(rebalanceTimeout - time.Second)
	r.must(stubborn.heartbeat())
	r.pass(time.Second)
	r.wantReason(stubborn.heartbeat(), reason.UnknownMember)
	r.want(r.converge(second), "[4]")
}

func TestAPausedStaticMemberKeepsItsPartitions(t *testing.T) {
	r := newRig(t)
	former, other, returned := r.consumer("1", "a"), r.consumer("2", "a"), r.consumer("3", "a")
	former.who.InstanceID = "one"
	returned.who.InstanceID = "one"
	r.converge(former, other)
	had, epoch := former.owned, r.describe().Epoch
	r.wantReason(returned.heartbeat(), reason.UnreleasedInstance)

	r.must(former.quit(protoapi.PauseEpoch))
	r.restart()
	r.want(r.converge(other, returned), "[2 2]")
	r.want([]any{returned.owned, r.describe().Epoch}, []any{had, epoch})
	former.who.Generation = epoch
	r.wantReason(former.heartbeat(), reason.FencedInstance)
}

func TestARegularExpressionFollowsTheLogsThatItsTokenMayConsume(t *testing.T) {
	r := newRig(t)
	r.caller = &token{"scoped", []string{"orders.eu", "orders.us", "old.orders.eu"}}
	c := r.consumer("1")
	for _, c.regex = range []string{"(", "a)|(b", "(.{1000}){1000}", string(slices.Repeat([]byte(".{999}"), 50))} {
		r.wantReason(c.heartbeat(), reason.InvalidRegex)
	}
	c.regex = `orders\..*`
	r.want(r.converge(c), "[0]")
	r.putLog("orders.eu", 1)
	r.putLog("orders.secret", 10)
	r.putLog("old.orders.eu", 10)
	r.want(r.converge(c), "[1]")
	r.putLog("orders.eu", 2)
	r.putLog("orders.us", 3)
	r.want(r.converge(c), "[5]")
	r.deleteLog("orders.eu")
	r.want(r.converge(c), "[3]")
	r.caller = &token{"scoped", []string{"orders.eu"}}
	r.must(c.heartbeat())
	r.want(len(c.told), 0)
}

func TestOnlyAnEmptyGroupChangesItsProtocol(t *testing.T) {
	r := newRig(t)
	r.Config = func(_, name string) string {
		return map[string]string{"consumer.session.timeout.ms": "2000", "consumer.heartbeat.interval.ms": "300"}[name]
	}
	old, modern := r.classic("", "x"), r.consumer("1", "a")
	r.form(old)
	r.wantReason(modern.heartbeat(), reason.GroupNotFound)
	r.must(r.leave(old.who().ID))
	answer, err := modern.send()
	r.must(err)
	r.want(answer.Interval, "300ms")
	r.wantReason(r.classic("", "x").join(), reason.InconsistentProtocol)
	r.pass(2 * time.Second)
	r.form(r.classic("", "x"))
}

func TestAHeartbeatThatMakesNoSenseChangesNothing(t *testing.T) {
	r := newRig(t)
	for _, spoil := range []func(*consumer){
		func(c *consumer) { c.who.Generation = -3 },
		func(c *consumer) { c.who.Generation = protoapi.PauseEpoch },
		func(c *consumer) { c.who.ID = "\xff" },
		func(c *consumer) { c.who.Group = "" },
		func(c *consumer) { c.owned = []slot{{1, 0}} },
		func(c *consumer) { c.assignor = "other" },
		func(c *consumer) { c.logs = make([]string, protoapi.SubscribedLogs+1) },
	} {
		c := r.consumer("1", "a")
		spoil(c)
		r.want(core.AsError(c.heartbeat()).Kind, core.Invalid)
	}
	r.want(r.Has(groupName), false)
}
