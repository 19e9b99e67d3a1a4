package apitest

import (
	"testing"
	"time"
)

func (w *world) subscribeAs(member string) *socket {
	w.Helper()
	return w.subscribe(with(`{"log":"l","group":"g","session":"47s"}`, "member", quoted(member)))
}

func (c *caller) awaitOwners(want string) {
	c.Helper()
	c.eventually("the owners are "+want, func() bool { return c.asks("get", "").at("partitions.#.member").Raw == want })
}

func TestAGroupSubscriptionGoesOnFromItsCommits(t *testing.T) {
	c := onlyProtocol(t, overSocket)
	c.do("logs.put", "l", "")
	c.fill("logs", "l", 0, 2)
	s := c.socket()
	member := s.ask(`{"ref":1,"op":"subscribe","log":"l","group":"g"}`).at("result.member")
	first := s.next().values(`[0,1]`).has(`{"sub":1,"partitions":[0]}`).shows("member", member.Raw)
	c.clock.Advance(time.Hour)
	c.fill("logs", "l", 2, 1)
	s.take(1).values(`[2]`)
	c.as(member.Str, "commit", first.passing("cursor")).ok()
	s.ask(`{"ref":2,"op":"unsubscribe","sub":1}`).ok()
	c.asks("get", "").has(`{"lag":1,"members":[]}`)

	s = c.subscribeAs("a")
	s.take(1).values(`[2]`)
	other := c.subscribeAs("b")
	c.must(s.conn.CloseNow())
	other.take(1).values(`[2]`)
}

func TestASeekRewindsAGroupSubscription(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "l", "")
	c.fill("logs", "l", 0, 10)
	s := c.subscribeAs("a")
	all := s.take(10)
	c.asks("seek", `{"to":"earliest"}`).ok()
	c.as("a", "commit", all.passing("cursor")).fails("stale_commit")
	c.as("a", "commit", s.take(10).values(counting(0, 10)).passing("cursor")).ok()
	c.asks("seek", `{"to":"earliest"}`).ok()
	s.take(10).values(counting(0, 10))
}

// contested has member a hold two uncommitted messages of the partition that b is to get.
func contested(t *testing.T) (c *caller, a, b *socket, delivered reply) {
	c = onlyProtocol(t, overREST)
	c.do("logs.put", "l", `{"partitions":2}`)
	c.fillPartition(1, 0, 2)
	a = c.subscribeAs("a")
	delivered = a.take(2)
	b = c.subscribeAs("b")
	c.awaitPolls(1)
	c.fillPartition(1, 2, 1)
	c.fillPartition(0, 3, 1)
	a.take(1).values(`[3]`)
	c.awaitPolls(1)
	return c, a, b, delivered
}

func TestASubscriptionHandsOverOnceItHasCommitted(t *testing.T) {
	c, _, b, delivered := contested(t)
	c.as("a", "commit", `{"offsets":{"1":1}}`).has(`{"handover":[1]}`)
	b.isQuiet()
	c.as("a", "commit", delivered.passing("cursor")).ok()
	b.take(1).values(`[2]`)
	c.awaitOwners(`["a","b"]`)
}

func TestASubscriptionThatDoesNotCommitHandsOverAfterItsSession(t *testing.T) {
	c, a, b, delivered := contested(t)
	c.asks("get", "").shows("partitions.#.member", `["a","a"]`)
	c.clock.Advance(longWait)
	b.take(3).values(`[0,1,2]`)
	c.as("a", "commit", delivered.passing("cursor")).fails("stale_commit")
	c.fillPartition(0, 4, 1)
	c.as("a", "commit", a.take(1).values(`[4]`).passing("cursor")).ok()
}

func TestAGroupSubscriptionIsToldWhatItSkippedAndWhyItEnds(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "l", "")
	c.as("a", "poll", "").ok()
	c.fill("logs", "l", 0, 3)
	c.do("logs.truncate", "l", `{"before":"latest"}`)
	first := c.subscribeAs("a")
	c.as("a", "commit", first.next().has(`{"skipped":3}`).passing("cursor")).ok()

	second := c.subscribeAs("a")
	first.next().fails("conflict", "another consumer")
	c.asks("get", "").has(`{"members":["a"]}`)
	c.asks("delete", "").ok()
	second.next().fails("not_found", "deleted")
	second.ask(`{"ref":2,"op":"subscribe","log":"l","group":"g","filter":"true"}`).fails("invalid", `"filter"`)
}
