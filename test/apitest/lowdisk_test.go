package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/server"
)

const (
	mebibyte = 1 << 20
	// The test disk's size, and the --min-free on it.
	capacity, minFree = 1000 * mebibyte, 100 * mebibyte
)

func onTestDisk(config *server.Config) { config.FS, config.MinFreeBytes = storetest.NewDisk(), minFree }

// leaveFree has another program take all but that much.
func (w *world) leaveFree(bytes int64) {
	disk := w.server.Config.FS.(*storetest.Disk)
	disk.SetSpace(capacity, 0)
	_, free, _ := disk.Space("")
	disk.SetSpace(capacity, free-bytes)
}

func TestALowDiskRefusesOnlyWhatAddsMessages(t *testing.T) {
	const publish = `{"op":"publish","log":"a","messages":[{"value":9}]}`
	anyProtocol(t, func(c *caller) {
		c.queue("", 3)
		c.do("logs.put", "a", "")
		c.do("exchanges.put", "x", "")
		c.do("bindings.put", "x", `{"binding":"b","to":{"queue":"q"}}`)
		c.do("logs.publish", "a", `{"id":"first","value":1}`)
		c.do("transactions.run", "", `{"id":"kept","prepare":true,"ops":[`+publish+`]}`)
		c.do("transactions.run", "", `{"id":"dropped","prepare":true,"ops":[`+publish+`]}`)
		c.leaveFree(minFree - 1)

		c.try("logs.publish", "a", `{"value":2}`).fails("disk_full", "--min-free", "125 MiB")
		c.try("queues.batch", "q", `{"messages":[{"value":2}]}`).fails("disk_full")
		c.try("exchanges.publish", "x", `{"value":2}`).fails("disk_full")
		c.do("logs.publish", "a", `{"id":"first","value":1}`).has(`{"offset":0,"duplicate":true}`)
		received := c.do("queues.receive", "q", `{"max":2}`).values(`[1,2]`)
		ack := with(with(received.receipts(0), "op", `"ack"`), "queue", `"q"`)
		c.try("transactions.run", "", `{"ops":[`+ack+`,`+publish+`]}`).fails("disk_full")
		c.try("transactions.run", "", `{"id":"new","prepare":true,"ops":[`+ack+`]}`).fails("disk_full")
		c.do("transactions.run", "", `{"ops":[`+ack+`]}`)
		c.do("queues.ack", "q", received.receipts(1))
		c.do("transactions.commit", "kept", "")
		c.do("transactions.rollback", "dropped", "")
		c.contents("logs", "a").values(`[1,9]`)
		c.do("queues.purge", "q", `{"state":"all"}`).shows("done", "1")
		c.do("logs.truncate", "a", `{"before":"latest"}`)
		c.do("exchanges.delete", "x", "")

		c.leaveFree(minFree + minFree/5)
		c.try("logs.publish", "a", `{"value":2}`).fails("disk_full")
		c.leaveFree(minFree * 3 / 2)
		c.do("logs.publish", "a", `{"value":2}`).shows("offset", "2")
		c.leaveFree(minFree + minFree/5)
		c.do("logs.publish", "a", `{"value":3}`)
		if log := c.log.String(); strings.Count(log, "nearly full") != 1 || strings.Count(log, "room again") != 1 {
			c.Errorf("the log should say once that the disk is low, and once that it is not:\n%s", log)
		}
	}, onTestDisk)
}

func TestAFeedAndACaptureWaitForDiskSpace(t *testing.T) {
	c := onlyProtocol(t, overREST, onTestDisk)
	c.queue("", 0)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 1, 3)
	c.do("exchanges.put", "x", `{"subjects":["orders"],"ack":true}`)
	c.do("bindings.put", "x", `{"binding":"b","to":{"queue":"q"}}`)
	c.leaveFree(minFree / 2)
	c.request(c.nats(), "orders", "7", nil).fails("disk_full")
	c.do("feeds.put", "f", `{"log":"a","to":{"queue":"q"}}`)
	c.eventually("the feed says why it waits", func() bool {
		return strings.Contains(c.do("feeds.get", "f", "").has(`{"stats":{"moved":0}}`).at("stats.waiting").String(),
			"disk")
	})
	c.leaveFree(2 * minFree)
	c.eventually("the feed goes on", func() bool {
		c.clock.Advance(time.Second)
		return c.do("feeds.get", "f", "").at("stats.moved").Int() == 3
	})
	c.contents("queues", "q").values(`[1,2,3]`)
}

func TestPublishersCannotOutrunTheDiskGuard(t *testing.T) {
	c := onlyProtocol(t, overREST, onTestDisk)
	c.do("logs.put", "a", "")
	c.leaveFree(minFree + 24*mebibyte)
	// The clock stands still, so no reading in the background helps.
	refusals := make(chan reply)
	const publishers = 8
	for range publishers {
		go func() {
			for {
				if answer := c.curl("POST /v1/logs/a/messages", strings.Repeat("x", mebibyte)); answer.failed() {
					refusals <- answer
					return
				}
			}
		}()
	}
	for range publishers {
		(<-refusals).fails("disk_full")
	}
	_, free, _ := c.server.Config.FS.Space("")
	if stored := c.do("logs.get", "a", "").at("stats.messages").Int(); free < minFree-2*mebibyte || stored < 4 {
		t.Errorf("%d messages left %d bytes free", stored, free)
	}
}

// exhaust leaves room for Badger to close and open, and none for a change. The clock must not have moved before, or
// there would be a ballast.
func (w *world) exhaust() {
	w.Helper()
	w.leaveFree(3 * mebibyte / 2)
	w.eventually("every change is refused",
		func() bool { w.clock.Advance(time.Second); return w.log.contains("ballast is spent") })
}

func TestConsumersThatLeaveDuringAFullDiskLetGoAfterIt(t *testing.T) {
	c := onlyProtocol(t, overREST, onTestDisk)
	c.queue(`{"exclusive":true,"lease":"1h"}`, 2)
	c.do("logs.put", "l", "")
	c.fill("logs", "l", 0, 1)
	member, consumer := c.subscribeAs("a"), c.subscribe(`{"queue":"q","prefetch":1}`)
	member.take(1)
	consumer.take(1)
	c.exhaust()
	for _, s := range []*socket{member, consumer} {
		s.send(`{"ref":2,"op":"unsubscribe","sub":1}`)
		c.eventually("the subscription has ended", func() bool { return s.next().at("ref").Int() == 2 })
	}
	c.leaveFree(2 * minFree)
	c.awaitOwners(`[null]`)
	c.do("queues.receive", "q", `{"consumer":"next","max":2}`).values(`[1,2]`)
}

func TestAFullDiskStopsNeitherMetricsNorAStart(t *testing.T) {
	c := onlyProtocol(t, overREST, onTestDisk)
	c.queue("", 1)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, 2)
	c.exhaust()
	c.curl("GET /metrics", "").hasStatus(200)
	c.restart()
	c.contents("logs", "a").values(`[0,1]`)
	c.try("logs.put", "b", "").fails("disk_full")
}

func TestAPurgeThatAFullDiskStopsHalfwaySaysHowFarItGot(t *testing.T) {
	const count = core.TimerParcels + 10
	c := onlyProtocol(t, overREST, onTestDisk)
	c.queue("", 0)
	// Each has its own delay, and so its own parcel.
	c.do("queues.batch", "q",
		batchOf(count, func(i int) string { return fmt.Sprintf(`{"value":1,"delay":"%dh"}`, i+1) }))
	hold := c.server.Config.FS.(*storetest.Disk).HoldSync()
	defer hold.Release()
	purged := c.begin("queues.purge", "q", `{"state":"delayed","filter":"true"}`)
	<-hold.Reached()
	c.exhaust()
	hold.Release()
	done := purged().fails("outcome_unknown", "disk").at("error.done").Int()
	c.leaveFree(2 * minFree)
	c.do("queues.get", "q", "").shows("stats.delayed", fmt.Sprint(count-done))
}
