package apitest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/server"
)

func TestFeedsMoveEachMessageOnceThroughPowerCuts(t *testing.T) {
	const rounds, each, partitions = 8, 90, 3
	disk, random := storetest.NewDisk(), rand.New(rand.NewPCG(1, 2))
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.FS = disk })
	c.do("logs.put", "a", fmt.Sprintf(`{"partitions":%d}`, partitions))
	c.do("logs.put", "b", `{"partitions":2}`)
	c.queue(`{"max_messages":1}`, 0)
	c.do("feeds.put", "ab", `{"log":"a","to":{"log":"b"},"transform":"value + 0"}`)
	c.do("feeds.put", "f", `{"log":"b","to":{"queue":"q"}}`)
	publish := func(round int) reply {
		return c.try("logs.batch", "a", with(batchOf(each, func(i int) string {
			return fmt.Sprintf(`{"value":%d,"partition":%d}`, round*each+i, i%partitions)
		}), "id", quoted(fmt.Sprint(round))))
	}
	for round := range rounds {
		disk.CutPowerAt(2+random.IntN(14), random.Uint64())
		publish(round)
		// Room comes a little at a time, so that the cut also meets loads that are half stored.
		for room := round * each; !c.try("queues.patch", "q", fmt.Sprintf(`{"max_messages":%d}`, room+1)).failed(); {
			room += 7
		}
		_ = c.server.Close() // it reports the cut
		disk.RestorePower()
		c.restart()
		publish(round).ok()
	}
	c.do("queues.patch", "q", `{"max_messages":null}`)
	c.feedShows(fmt.Sprintf(`{"moved":%d,"lag":0}`, rounds*each))
	for kind, name := range map[string]string{"logs": "b", "queues": "q"} {
		next := [partitions]int64{0, 1, 2}
		stored := c.contents(kind, name).shows("messages.#", fmt.Sprint(rounds*each))
		for _, value := range stored.at("messages.#.value").Array() {
			want := &next[value.Int()%partitions]
			if value.Int() != *want {
				t.Fatalf("%s has %d where %d is due", name, value.Int(), *want)
			}
			*want += partitions
		}
	}
}

func TestFeedsAndExchangesStoreABodyOnce(t *testing.T) {
	const count, size = 200, 4 << 10
	disk := storetest.NewDisk()
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.FS = disk })
	body := strings.Repeat("~", size)
	holds := func(copies int) {
		t.Helper()
		found := 0
		for _, file := range disk.Files() {
			found += strings.Count(string(file), body)
		}
		if found != copies*count {
			t.Fatalf("the journal holds %d bodies, want %d", found, copies*count)
		}
	}
	c.captureIntoLog("")
	c.fanOut("", "a", "b")
	c.queue("", 0)
	c.makeAll("logs", "copy")
	c.do("exchanges.batch", "x", batchOf(count, func(int) string { return `{"value":"` + body + `"}` }))
	for _, step := range []struct {
		settings string
		copies   int
	}{
		{`{"to":{"queue":"q"},"filter":"value != 1"}`, 1},
		{`{"to":{"log":"copy"}}`, 1},
		{`{"to":{"queue":"a"},"transform":"value"}`, 2},
	} {
		c.do("feeds.put", "f", with(step.settings, "log", `"l"`))
		c.feedShows(fmt.Sprintf(`{"moved":%d}`, count))
		holds(step.copies)
		c.do("feeds.delete", "f", "")
	}
	c.do("logs.delete", "l", `{"cascade":true}`)
	for _, queue := range []string{"a", "b"} {
		c.do("queues.delete", queue, `{"cascade":true}`)
	}
	c.must(c.server.Tidy())
	c.restart()
	for kind, name := range map[string]string{"logs": "copy", "queues": "q"} {
		c.contents(kind, name).values(listOf(count, func(int) string { return quoted(body) }))
	}
}
