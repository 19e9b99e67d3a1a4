package apitest

import (
	"testing"
	"time"
)

const (
	toTheEnd   = `{"offsets":{"0":3}}`
	toTheEndOp = `{"op":"commit","log":"l","group":"g","member":"m","offsets":{"0":3}}`
)

// readAllThenRewind has member m read the three messages of log l before its group is moved back.
func (c *caller) readAllThenRewind() {
	c.Helper()
	c.do("logs.put", "l", "")
	c.fill("logs", "l", 0, 3)
	c.as("m", "poll", "").values(`[0,1,2]`)
	c.asks("seek", `{"to":"earliest"}`).ok()
}

func TestACommitByOffsetsIsStaleAfterASeekUntilItsMemberPolls(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.readAllThenRewind()
		c.as("m", "commit", toTheEnd).fails("stale_commit", "seek", "poll again")
		c.transact(toTheEndOp).failsInOp(0, "stale_commit")
		c.prepare("t", toTheEndOp).failsInOp(0, "stale_commit")
		c.as("m", "heartbeat", "").ok()
		c.as("other", "poll", "").ok()
		c.restart()
		c.as("m", "commit", toTheEnd).fails("stale_commit")
		c.standsAt(`[0]`)

		c.as("m", "poll", "").values(`[0,1,2]`)
		c.restart()
		c.as("m", "commit", toTheEnd).ok()
		c.standsAt(`[3]`)
	})
}

func TestAMemberThatHasGoneCannotUndoASeek(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		for _, goes := range []func(){
			func() { c.as("m", "leave", "").ok() },
			func() { c.clock.Advance(time.Minute) },
		} {
			c.readAllThenRewind()
			goes()
			c.as("m", "commit", toTheEnd).fails("stale_commit")
			c.as("m", "commit", `{"offsets":{"0":0}}`).fails("stale_commit")
			c.standsAt(`[0]`)
			c.as("m", "poll", "").values(`[0,1,2]`)
			c.as("m", "commit", toTheEnd).ok()
			c.do("logs.delete", "l", "")
		}
	})
}

func TestAMemberThatInheritsAPartitionCannotUndoASeek(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.readAllThenRewind()
		c.as("m", "leave", "").ok()
		c.as("other", "poll", "").ok()
		c.as("m", "poll", "").values(`[]`)
		c.asks("seek", `{"to":"earliest"}`).ok()
		c.as("other", "poll", "").values(`[0,1,2]`)
		c.as("other", "leave", "").ok()
		c.as("m", "commit", toTheEnd).fails("stale_commit")
	})
}

func TestADeliveryAfterASeekCountsAsAPoll(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.readAllThenRewind()
	c.as("m", "poll", "").ok()
	c.as("m", "commit", toTheEnd).ok()
	waiting := c.beginPoll("m", "")
	c.asks("seek", `{"to":"earliest"}`).ok()
	waiting().values(`[0,1,2]`)
	c.as("m", "commit", `{"offsets":{"0":2}}`).ok()

	s := c.subscribeAs("m")
	s.take(1)
	c.asks("seek", `{"to":"earliest"}`).ok()
	s.take(3).values(`[0,1,2]`)
	c.as("m", "commit", toTheEnd).ok()
}

func TestANewLeaderKnowsWhoHasPolledSinceASeek(t *testing.T) {
	n := startNodes(t, 3)
	c := n.at(n.Follower()).dial(overREST)
	c.readAllThenRewind()
	c.as("other", "poll", "").ok()
	n.must(n.Leader().Close())
	n.Leader()
	c.as("m", "commit", toTheEnd).fails("stale_commit", "seek")
	c.as("m", "leave", "").ok()
	c.as("other", "commit", toTheEnd).ok()
}
