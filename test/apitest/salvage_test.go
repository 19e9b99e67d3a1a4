package apitest

import (
	"bytes"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/server"
)

var salvageSeeds = flag.Int("salvage.seeds", 1, "how often each kind of damage is tried")

func TestASalvageKeepsWhatCanBeReadAndListsTheRest(t *testing.T) {
	if testing.Short() {
		t.Skip("it has no concurrency of its own")
	}
	needsOwnDisk(t)
	h := onlyProtocol(t, overREST, smallSegments).makeHistory()
	// exact is set where all that is lost can be known.
	for name, damage := range map[string]struct {
		exact bool
		do    func(w damagedFolder)
	}{
		"none":                    {true, func(damagedFolder) {}},
		"bits in old segments":    {true, func(w damagedFolder) { w.flip(w.old()); w.flip(w.old()); w.flip(w.old()) }},
		"an old segment missing":  {true, func(w damagedFolder) { w.remove(w.old()) }},
		"an old segment cut":      {true, func(w damagedFolder) { w.cut(w.old()) }},
		"a recent segment's salt": {true, func(w damagedFolder) { w.flipAt(w.recent(), 26) }},
		"a recent message": {true, func(w damagedFolder) {
			path := w.recent()
			w.flipAt(path, bytes.Index(w.files[path], []byte("~~~~~~~~")))
		}},
		"the write-ahead log": {false, func(w damagedFolder) { w.flip(w.pick(w.named(".mem"))) }},
		"the format file":     {true, func(w damagedFolder) { w.remove("FORMAT") }},
		"a recent entry":      {false, func(w damagedFolder) { w.flipEntry(w.recent()) }},
		"several recent entries": {false, func(w damagedFolder) {
			w.flip(w.recent())
			w.flip(w.recent())
			w.flipEntry(w.recent())
		}},
		"a recent segment missing": {false, func(w damagedFolder) {
			segments := w.named(".seg")
			w.remove(segments[len(segments)-2])
		}},
		"a table":              {false, func(w damagedFolder) { w.flip(w.pick(w.named(".sst"))) }},
		"a table cut":          {false, func(w damagedFolder) { w.cut(w.pick(w.named(".sst"))) }},
		"the manifest missing": {false, func(w damagedFolder) { w.remove(w.named("MANIFEST")...) }},
		"all of Badger missing": {false, func(w damagedFolder) {
			w.remove(append(append(w.named(".sst"), w.named(".mem")...), w.named("MANIFEST")...)...)
		}},
	} {
		for seed := range uint64(*salvageSeeds) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				t.Parallel()
				w := damagedFolder{
					maps.Clone(h.files),
					rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(name))))),
				}
				damage.do(w)
				c, found := salvage(t, w)
				if name != "the write-ahead log" && found.Sound != (name == "none") ||
					damage.exact && len(found.Unknown) > 0 {
					t.Errorf("the findings are %+v", found)
				}
				// Only changes are damaged there, so every body is still to be had.
				if bodies := c.compare(h, found); name == "a recent entry" && bodies > 0 {
					t.Errorf("%d bodies are missing", bodies)
				}
			})
		}
	}
}

// salvage serves what is salvaged of a damaged folder.
func salvage(t *testing.T, damaged damagedFolder) (*caller, bridge.Findings) {
	w, from, to := &world{T: t}, t.TempDir(), t.TempDir()
	w.must(damaged.writeTo(from))
	before := w.filesOf(from)
	found, err := bridge.Inspect(t.Context(), from, nil)
	w.must(err)
	t.Logf("%+v", found.Findings)
	w.must(found.Salvage(t.Context(), to, io.Discard))
	w.must(found.Close())
	if !maps.EqualFunc(before, w.filesOf(from), bytes.Equal) {
		t.Error("the check changed the folder")
	}
	w.expectSound(to)
	return start(t, func(config *server.Config) { config.Data = to }).dial(overREST), found.Findings
}

// drain reads every log and empties every queue. ends has where each goes on.
func (c *caller) drain() (served map[location]string, ends map[location]int64) {
	served, ends = map[location]string{}, map[location]int64{}
	c.try("transactions.rollback", "t", "").ok()
	for _, log := range c.do("logs.list", "", "").at("items").Array() {
		name := log.Get("name").String()
		for _, m := range c.contents("logs", name).at("messages").Array() {
			served[location{name, m.Get("partition").Int(), m.Get("offset").Int()}] = m.Get("value").Raw
		}
		for i, p := range log.Get("stats.partitions").Array() {
			ends[location{name: name, partition: int64(i)}] = p.Get("latest").Int()
		}
	}
	for _, queue := range c.do("queues.list", "", "").at("items").Array() {
		name := queue.Get("name").String()
		ends[location{name: name}] = queue.Get("stats.published").Int() + 1
		counted := int64(0)
		for _, count := range queue.Get("stats.[ready,leased,delayed,dead,acked,purged,dropped]").Array() {
			counted += count.Int()
		}
		if counted < queue.Get("stats.published").Int() {
			c.Errorf("the counts of queue %s leave out some of what was published: %s", name, queue.Get("stats").Raw)
		}
		c.eventually("queue "+name+" is empty", func() bool {
			received := c.contents("queues", name)
			for _, m := range received.at("messages").Array() {
				at := location{name: name, number: m.Get("seq").Int()}
				if served[at] != "" {
					c.Errorf("%v is served twice", at)
				}
				served[at] = m.Get("value").Raw
			}
			if received.at("messages.#").Int() > 0 {
				c.do("queues.ack", name, received.receipts())
				return false
			}
			c.clock.Advance(maxWait) // leases from before the crash end
			stats := c.do("queues.get", name, "").at("stats")
			return stats.Get("ready").Int() == 0 && stats.Get("leased").Int() == 0 && stats.Get("delayed").Int() == 0
		})
	}
	return served, ends
}

// compare holds what is served and what is said to be lost against the record. It returns how many bodies are nowhere.
func (c *caller) compare(h history, found bridge.Findings) (missing int) {
	served, ends := c.drain()
	lost, doubtful := map[location]bool{}, map[location]bool{}
	for _, loss := range found.Losses {
		at := location{name: loss.Log + loss.Queue}
		if strings.HasPrefix(at.name, "salvaged-") {
			at.name = ""
		}
		if loss.Partition != nil {
			at.partition = int64(*loss.Partition)
		}
		note := func(into map[location]bool, spans store.Spans) {
			for _, span := range spans {
				for at.number = span.First; at.number <= span.Last; at.number++ {
					into[at] = true
				}
			}
		}
		note(lost, loss.Lost)
		note(doubtful, loss.Doubtful)
	}
	isExact, elsewhere := len(found.Unknown) == 0, map[string]bool{}
	for at, value := range served {
		if strings.HasPrefix(at.name, "salvaged-") {
			elsewhere[value] = true
		} else if value != h.live[at] && (isExact || value != h.gone[at]) || lost[at] || doubtful[at] {
			c.Errorf("%v is served as %.12s, and was %.12s", at, value, h.live[at])
		}
	}
	for at := range lost {
		if isExact && h.live[at] == "" {
			c.Errorf("%v is said to be lost, and was not there", at)
		}
	}
	for at, value := range h.live {
		if served[at] == "" && !elsewhere[value] {
			missing++
		}
		end, isNamed := ends[location{name: at.name, partition: at.partition}]
		// What only unknown entries told of lies beyond the end.
		if !isNamed {
			at.name, end = "", at.number+1
		}
		if served[at] == "" && !lost[at] && (isExact || !doubtful[at] && !elsewhere[value] && at.number < end) {
			c.Errorf("%v is missing without a word", at)
		}
		if id, _, _ := strings.Cut(value[1:], "~"); lost[at] && at.name == "o" {
			c.do("queues.publish", "o", `{"value":1,"id":"m`+id+`"}`).lacks("duplicate")
		}
	}
	return missing
}
