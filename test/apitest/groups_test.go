package apitest

import (
	"fmt"
	"testing"
	"time"
)

// asks is a call on group g of log l.
func (c *caller) asks(verb, body string) reply {
	c.Helper()
	return c.try("groups."+verb, "l", with(body, "group", `"g"`))
}

// as is a call by one of that group's members.
func (c *caller) as(member, verb, body string) reply {
	c.Helper()
	return c.asks(verb, with(body, "member", quoted(member)))
}

// passing is a body that passes this answer's cursor on in a field.
func (r reply) passing(field string) string { return with("", field, r.at("next").Raw) }

// fillPartition publishes to log l count messages whose values count up from first.
func (c *caller) fillPartition(partition, first, count int) {
	c.Helper()
	c.do("logs.batch", "l",
		batchOf(count, func(i int) string { return fmt.Sprintf(`{"partition":%d,"value":%d}`, partition, first+i) }))
}

// beginPoll returns once the member's poll waits.
func (c *caller) beginPoll(member, body string) (await func() reply) {
	c.Helper()
	// No earlier poll's alarm is then taken for this one's.
	c.clock.Advance(time.Millisecond)
	await = c.begin("groups.poll", "l",
		with(with(with(body, "wait", `"47s"`), "member", quoted(member)), "group", `"g"`))
	c.awaitPolls(1)
	return await
}

func TestAPollReadsFromTheCommittedOffsets(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 3)
		first := c.as("a", "poll", "").values(`[0,1,2]`).has(`{"partitions":[0],"skipped":0}`)
		c.as("a", "poll", "").values(`[0,1,2]`)

		c.fill("logs", "l", 3, 3)
		second := c.as("a", "poll", with(first.passing("after"), "max", "2")).values(`[3,4]`)
		c.asks("get", "").
			has(`{"lag":6,"members":["a"],"partitions":[{"partition":0,"committed":0,"latest":6,"lag":6,"member":"a"}]}`)
		c.as("a", "poll", second.passing("commit")).values(`[5]`)
		c.as("a", "poll", second.passing("commit")).values(`[5]`)
		c.as("a", "commit", first.passing("cursor")).ok()
		c.as("a", "commit", `{"offsets":{"0":1}}`).ok()

		c.restart()
		c.asks("get", "").has(`{"lag":1,"members":["a"],"partitions":[{"committed":5,"member":"a"}]}`)
		c.as("a", "commit", `{"offsets":{"0":6}}`).has(`{"partitions":[0]}`)
		c.as("a", "poll", "").values(`[]`)
	})
}

func TestFromOnlySaysWhereANewGroupStarts(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 2)
		c.clock.Advance(time.Hour)
		c.fill("logs", "l", 2, 2)
		for from, want := range map[string]string{
			`"latest"`: `[]`, `1`: `[1,2,3]`, quoted(c.clock.now()): `[2,3]`,
			c.do("logs.read", "l", `{"max":3}`).at("next").Raw: `[3]`,
		} {
			c.as("a", "poll", with("", "from", from)).ok().values(want)
			c.as("a", "poll", `{"from":"earliest"}`).ok().values(want)
			c.asks("delete", "").ok()
		}
		c.as("a", "poll", `{"from":5}`).fails("offset_out_of_range", "0 to 4")
		c.do("logs.patch", "l", `{"partitions":2}`)
		c.as("a", "poll", `{"from":1}`).fails("invalid", "earliest", "seek")
		c.asks("get", "").fails("not_found", "poll")
	})
}

func TestAPartitionMovesAtItsOwnersPollAndFencesIt(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"partitions":2}`)
		c.fillPartition(1, 0, 9)
		five := c.as("a", "poll", `{"max":5}`).has(`{"partitions":[0,1]}`)
		six := c.as("a", "poll", with(five.passing("after"), "max", "1")).values(`[5]`)
		c.as("b", "poll", "").has(`{"partitions":[],"messages":[]}`)
		c.as("a", "heartbeat", "").has(`{"partitions":[0,1],"handover":[1]}`)
		c.as("b", "commit", `{"offsets":{"1":2}}`).fails("stale_commit")

		c.as("a", "poll", five.passing("commit")).has(`{"partitions":[0],"messages":[]}`)
		nine := c.as("b", "poll", "").has(`{"partitions":[1]}`).values(`[5,6,7,8]`)
		c.as("b", "commit", nine.passing("cursor")).ok()
		c.restart()
		c.as("a", "commit", six.passing("cursor")).fails("stale_commit", "poll again")
		c.as("a", "commit", `{"offsets":{"1":6}}`).fails("stale_commit")
		c.as("a", "commit", five.passing("cursor")).ok()
		c.asks("get", "").has(`{"lag":0,"partitions":[{"member":"a"},{"committed":9,"member":"b"}]}`)
	})
}

func TestAWaitingPollEndsWithAMessageOrAChangeOfPartitions(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"partitions":2}`)
		waiting := c.beginPoll("a", "")
		c.fillPartition(0, 0, 1)
		waiting = c.beginPoll("a", waiting().values(`[0]`).passing("commit"))
		c.as("b", "poll", "").ok()
		waiting().has(`{"partitions":[0],"messages":[]}`)

		waiting = c.beginPoll("a", "")
		c.as("b", "leave", "").has(`{"partitions":[]}`)
		waiting().has(`{"partitions":[0,1]}`)
		c.as("b", "leave", "").ok()

		waiting = c.beginPoll("a", "")
		c.do("logs.patch", "l", `{"partitions":3}`)
		waiting().has(`{"partitions":[0,1,2]}`)

		// The wait is longer than the session.
		waiting = c.beginPoll("a", "")
		c.clock.Advance(longWait)
		waiting().has(`{"partitions":[0,1,2],"messages":[]}`)

		waiting = c.beginPoll("a", "")
		c.as("a", "poll", "").ok()
		waiting().has(`{"messages":[]}`)

		waiting = c.beginPoll("a", "")
		c.asks("delete", "").ok()
		waiting().fails("not_found", "deleted")
		waiting = c.beginPoll("a", `{"from":"latest"}`)
		c.do("logs.delete", "l", "")
		waiting().fails("not_found", "deleted")
	})
}

func TestASilentMembersPartitionsGoToAWaitingOne(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 2)
		held := c.as("a", "poll", `{"session":"10s"}`).values(`[0,1]`)
		for _, renew := range []func() reply{
			func() reply { return c.as("a", "heartbeat", "") },
			func() reply { return c.as("a", "commit", `{"offsets":{"0":1}}`) },
			func() reply { c.restart(); return c.asks("get", "") },
		} {
			c.clock.Advance(9 * time.Second)
			renew().ok()
		}
		waiting := c.beginPoll("b", "")
		c.clock.Advance(9 * time.Second)
		c.asks("get", "").has(`{"members":["a","b"],"partitions":[{"member":"a"}]}`)
		c.clock.Advance(time.Second)
		waiting().has(`{"partitions":[0]}`).values(`[1]`)
		c.as("a", "heartbeat", "").fails("not_found", "poll to join")
		c.as("a", "poll", held.passing("commit")).fails("stale_commit")
	})
}

func TestASeekMovesALiveGroupAndVoidsItsCursors(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"partitions":2}`)
		c.asks("seek", `{"to":"earliest"}`).fails("not_found", "poll")
		c.fillPartition(0, 0, 2)
		c.clock.Advance(time.Second)
		c.fillPartition(1, 2, 2)
		second := quoted(c.clock.now())
		all := c.as("a", "poll", "").values(`[0,1,2,3]`)
		waiting := c.beginPoll("a", all.passing("commit"))
		c.asks("seek", `{"to":"earliest"}`).has(`{"lag":4,"members":["a"]}`)
		waiting().values(`[0,1,2,3]`)

		c.restart()
		c.as("a", "commit", all.passing("cursor")).fails("stale_commit", "seek")
		c.as("a", "poll", all.passing("commit")).fails("stale_commit", "seek")
		c.as("a", "poll", all.passing("after")).values(`[0,1,2,3]`)
		c.asks("seek", with("", "to", second)).has(`{"partitions":[{"committed":2},{"committed":0}]}`)
		c.asks("seek", `{"to":1,"partition":1}`).has(`{"partitions":[{"committed":2},{"committed":1}]}`)
		c.as("a", "poll", "").values(`[3]`)
		c.asks("seek", `{"to":"latest"}`).has(`{"lag":0}`)
	})
}

func TestAnOvertakenGroupIsToldWhatItSkipped(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 6)
		two := c.as("a", "poll", `{"max":2}`)
		c.do("logs.truncate", "l", `{"before":5}`)
		c.asks("get", "").has(`{"lag":1}`)
		c.as("a", "poll", two.passing("commit")).has(`{"skipped":3}`).values(`[5]`)
		c.do("logs.truncate", "l", `{"before":"latest"}`)
		told := c.as("a", "poll", `{"wait":"47s"}`).has(`{"skipped":4,"messages":[]}`)
		c.as("a", "poll", told.passing("commit")).has(`{"skipped":0,"messages":[]}`)
	})
}

func TestGroupsAreListedAndStartAnewOnceDeleted(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 2)
		old := c.as("a", "poll", "")
		c.as("a", "commit", old.passing("cursor")).ok()
		c.do("groups.poll", "l", `{"group":"h","member":"a"}`).values(`[0,1]`)
		c.try("groups.commit", "l", with(with(old.passing("cursor"), "group", `"h"`), "member", `"a"`)).
			fails("stale_commit", "another group")
		c.do("groups.list", "l", `{"max":1}`).has(`{"items":[{"name":"g","lag":0}],"next":"g"}`)
		c.do("groups.list", "l", `{"after":"g"}`).has(`{"items":[{"name":"h","lag":2}],"next":null}`)

		c.asks("delete", "").ok()
		c.restart()
		c.as("a", "poll", old.passing("commit")).fails("stale_commit")
		c.as("a", "poll", "").values(`[0,1]`)
		c.as("a", "poll", old.passing("after")).fails("stale_commit")

		c.do("logs.delete", "l", "")
		c.do("logs.put", "l", "")
		c.do("groups.list", "l", "").has(`{"items":[]}`)
		c.as("a", "poll", old.passing("commit")).fails("invalid", "earlier log")
	})
}

func TestABadGroupCallSaysWhatWouldBeValid(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.as("a", "poll", "").fails("not_found", "PUT /v1/logs/l")
		c.do("logs.put", "l", `{"partitions":2}`)
		c.fillPartition(0, 0, 3)
		polled, read := c.as("a", "poll", "").ok(), c.do("logs.read", "l", "")
		c.asks("poll", "").fails("invalid", `"member"`)
		c.try("groups.poll", "l", `{"group":"a b","member":"a"}`).fails("invalid", "group")
		c.as("a", "poll", `{"wait":"2m"}`).fails("invalid", "1m")
		c.as("a", "poll", `{"session":30}`).fails("invalid", "session")
		c.as("a", "poll", `{"from":"now"}`).fails("invalid", "earliest")
		c.as("a", "poll", read.passing("commit")).fails("invalid", `"next" of a poll`)
		c.as("a", "poll", with("", "after", quoted(polled.at("next").Str[:9]))).fails("invalid", `"next" of a poll`)
		c.try("logs.read", "l", polled.nextRead()).fails("invalid", "group's cursor")

		c.as("a", "commit", "").fails("invalid", `"cursor"`, `"offsets"`)
		c.as("a", "commit", with(polled.passing("cursor"), "offsets", `{"0":1}`)).fails("invalid", "exactly one")
		c.as("a", "commit", `{"offsets":{"0":1,"1":1}}`).
			fails("offset_out_of_range").
			has(`{"error":{"partition":1,"earliest":0,"latest":0}}`)
		c.as("a", "commit", `{"offsets":{"0":1,"2":0}}`).fails("invalid", "0 to 1")
		c.as("a", "commit", `{"offsets":{"first":1}}`).fails("invalid", "offsets")

		c.asks("seek", "").fails("invalid", `"to"`, "earliest")
		c.asks("seek", `{"to":1}`).fails("invalid", `"partition"`)
		c.asks("seek", `{"to":4,"partition":0}`).fails("offset_out_of_range", "0 to 3")
		c.asks("get", "").has(`{"lag":3,"members":["a"]}`)
	})
}
