package apitest

import (
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/server"
)

func (c *caller) prepare(id string, ops ...string) reply {
	c.Helper()
	return c.try("transactions.run", "", with(with(opsOf(ops...), "id", quoted(id)), "prepare", "true"))
}

func TestAPreparedTransactionWaitsUnseenAcrossRestarts(t *testing.T) {
	const id = "order 7/é?#.*"
	anyProtocol(t, func(c *caller) {
		ops := everyOp(c.bothModes())
		c.prepare(id, ops...).has(`{"state":"prepared","results":[]}`).lacks("duplicate")
		c.showsNoOp()
		c.clock.Advance(48 * time.Hour)
		c.tidy()
		c.restart()
		c.showsNoOp()
		c.do("transactions.list", "", "").
			shows("items.#.id", "["+quoted(id)+"]").
			has(`{"items":[{"state":"prepared","age":"2d"}]}`)
		c.prepare(id, ops...).has(`{"state":"prepared","duplicate":true}`)
		c.transactAs(id, ops...).fails("conflict")

		tap := c.subscribe(`{"exchange":"x"}`)
		c.do("transactions.commit", id, "").shows("results", everyResult).lacks("duplicate")
		tap.take(1).values(`[3]`)
		c.do("exchanges.get", "x", "").has(`{"stats":{"published":1}}`)
		c.tidy()
		c.restart()
		c.do("transactions.commit", id, "").shows("results", everyResult).shows("duplicate", "true")
		c.prepare(id, ops...).has(`{"state":"committed","duplicate":true}`)
		c.try("transactions.rollback", id, "").fails("conflict")
		c.do("transactions.list", "", "").shows("items", `[]`)
		c.showsEveryOpOnce()
	})
}

func TestARollbackLeavesAllAsItWasAndBarsTheID(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		ops := everyOp(c.bothModes())
		c.prepare("t", ops...).ok()
		c.try("transactions.commit", "late", "").fails("not_found")
		for _, id := range []string{"t", "late"} {
			c.do("transactions.rollback", id, "").has(`{"state":"rolled_back"}`)
		}
		c.restart()
		for _, id := range []string{"t", "late"} {
			c.do("transactions.rollback", id, "").has(`{"state":"rolled_back","duplicate":true}`)
			c.do("transactions.get", id, "").has(`{"state":"rolled_back"}`)
			c.try("transactions.commit", id, "").fails("conflict")
			c.prepare(id, ops...).fails("conflict")
			c.transactAs(id, ops...).fails("conflict")
		}
		c.showsNoOp()
		c.transact(ops...).shows("results", everyResult)
	})
}

func TestOfRacingCommitsAndRollbacksOneKindWins(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	var committed int
	for _, id := range strings.Split("abcdefghij", "") {
		c.prepare(id, publishOp("log a", `{"value":1}`)).ok()
		var commits, rollbacks []func() reply
		for range 3 {
			commits, rollbacks = append(
				commits,
				c.begin("transactions.commit", id, ""),
			), append(
				rollbacks,
				c.begin("transactions.rollback", id, ""),
			)
		}
		answers := map[bool][]reply{}
		for i := range commits {
			answers[true], answers[false] = append(answers[true], commits[i]()), append(answers[false], rollbacks[i]())
		}
		won := !answers[true][0].failed()
		for i := range commits {
			answers[won][i].ok()
			answers[!won][i].fails("conflict")
		}
		if won {
			committed++
		}
	}
	c.contents("logs", "a").values(listOf(committed, func(int) string { return "1" }))
}

func TestAPowerCutAtAnyPointOfTwoPhasesLeavesAllOrNothing(t *testing.T) {
	t.Parallel()
	for nth, cutShort := 1, true; cutShort; nth++ {
		disk := storetest.NewDisk()
		c := start(t, func(config *server.Config) { config.FS = disk }).dial(allProtocols()[nth%3])
		ops := everyOp(c.bothModes())
		disk.CutPowerAt(nth, uint64(nth))
		prepared := !c.prepare("t", ops...).failed()
		committed := prepared && !c.try("transactions.commit", "t", "").failed()
		cutShort = !committed
		disk.CutPower()
		if !c.try("logs.put", "probe", "").failed() {
			t.Fatal("the server writes without power")
		}
		_ = c.server.Close() // it reports the power cut
		disk.RestorePower()
		c.restart()

		state := c.try("transactions.get", "t", "").at("state").Str
		if prepared && state == "" || committed && state != "committed" {
			t.Fatalf("cut %d: prepared %t and committed %t, but now %q", nth, prepared, committed, state)
		}
		if state != "committed" {
			c.showsNoOp()
		}
		c.prepare("t", ops...).ok()
		c.do("transactions.commit", "t", "").shows("results", everyResult)
		c.showsEveryOpOnce()
	}
}

func TestADuplicateAtThePrepareStaysOne(t *testing.T) {
	for name, forget := range map[string]func(c *caller){
		"the window passes": func(c *caller) { c.clock.Advance(time.Hour) },
		"the window closes": func(c *caller) { c.do("logs.patch", "a", `{"dedup_window":"0s"}`) },
	} {
		t.Run(name, func(t *testing.T) {
			c := onlyProtocol(t, overREST)
			c.do("logs.put", "a", "")
			c.do("logs.publish", "a", `{"id":"old","value":1}`)
			// Only a duplicate may name a partition that the log does not have.
			c.prepare("t", publishOp("log a", `{"id":"old","partition":9,"value":0}`, `{"id":"new","value":2}`),
				publishOp("log a", `{"id":"new","partition":9,"value":0}`, `{"id":"raced","value":0}`)).ok()
			forget(c)
			c.tidy()
			c.restart()
			c.do("transactions.commit", "t", "").shows("results.#.results.#.offset", `[[0,1],[1,2]]`)
			c.contents("logs", "a").values(`[1,2,0]`)
		})
	}
}

func TestAnIDThatIsPublishedBetweenThePhasesIsStoredOnce(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue(`{"max_messages":2}`, 0)
	c.prepare("t", publishOp("queue q", `{"id":"x","value":1}`)).ok()
	c.do("queues.publish", "q", `{"id":"x","value":2}`).lacks("duplicate")
	c.do("transactions.commit", "t", "").shows("results.0.results", `[{"seq":1,"duplicate":true}]`)
	c.fill("queues", "q", 3, 1)
	c.contents("queues", "q").values(`[2,3]`)
}

func TestAPreparedCommitOfNothingOutlivesItsGroup(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "l", "")
	c.prepare("t", c.as("m", "poll", "").values(`[]`).commitOp()).ok()
	c.asks("delete", "").ok()
	c.restart()
	c.do("transactions.commit", "t", "").shows("results", `[{"done":0}]`)
}

func TestAPreparedPublishIsCompressedLikeAnyOther(t *testing.T) {
	const size = 100_000
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", `{"compression":"zstd"}`)
	c.prepare("t", publishOp("log a", textOf(size))).ok()
	c.do("transactions.commit", "t", "")
	c.contents("logs", "a").has(`{"messages":[` + textOf(size) + `]}`)
	if stored := c.do("logs.get", "a", "").at("stats.bytes").Int(); stored > size/10 {
		t.Errorf("the log takes %d bytes", stored)
	}
}
