package apitest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// diskWorkload shares batches among logs and queues, and takes their messages away in every way that there is.
type diskWorkload struct {
	*caller
	random    *rand.Rand
	published int
	// numberAt has the message that was first seen at each place of each log and queue.
	numberAt map[string]map[string]int
}

// A destination is a log or a queue that the exchange x passes one message in every so many.
type destination struct {
	kind, name, settings string
}

func destinations() []destination {
	return []destination{
		{"logs", "plain", `{}`},
		{"logs", "parts", `{"partitions":3}`},
		{"logs", "compacted", `{"compact":true}`},
		{"logs", "sized", `{"max_bytes":9000}`},
		{"logs", "aged", `{"max_age":"3h"}`},
		{"queues", "work", `{"lease":"100h"}`},
		{"queues", "lapsing", `{"lease":"1m","max_attempts":2}`},
		{"queues", "ordered", `{"ordered":true,"lease":"100h"}`},
	}
}

func TestTheJournalIsAtMostTwiceWhatIsLive(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			x := &diskWorkload{caller: onlyProtocol(t, overREST, smallSegments), random: rand.New(rand.NewPCG(seed, 0))}
			x.numberAt = map[string]map[string]int{"zipped": {}, "fed": {}}
			x.do("exchanges.put", "x", "")
			for _, h := range destinations() {
				x.create(h)
			}
			x.do("logs.put", "zipped", `{"compression":"zstd"}`)
			x.do("queues.put", "fed", "")
			x.do("feeds.put", "f", `{"log":"zipped","to":{"queue":"fed"},"filter":"value.n % 9 == 0"}`)
			for range 4 {
				for range 4 {
					x.publish()
				}
				x.look()
				for _, h := range destinations() {
					x.thin(h)
				}
				x.do("logs.truncate", "zipped", `{"before":"latest"}`)
				x.clock.Advance(time.Duration(x.random.IntN(4)) * time.Hour)
				if x.random.IntN(3) == 0 {
					x.restart()
				}
				x.checkBound()
			}
		})
	}
}

func (x *diskWorkload) create(h destination) {
	every := []int{1, 2, 3, 10, 40}[x.random.IntN(5)]
	x.numberAt[h.name] = map[string]int{}
	x.do(h.kind+".put", h.name, h.settings)
	to := fmt.Sprintf(`{"to":{%q:%q},"filter":"value.n %% %d == 0"}`, h.kind[:len(h.kind)-1], h.name, every)
	x.do("bindings.put", "x", bindingNamed(h.name, to))
}

func (x *diskWorkload) publish() {
	count := 50 + x.random.IntN(200)
	if x.random.IntN(4) == 0 {
		x.do("logs.batch", "zipped", paddedBatch(x.published, count))
		x.awaitFeed("f")
	} else {
		x.do("exchanges.batch", "x", paddedBatch(x.published, count))
	}
	x.published += count
}

// thin takes most messages from a log or a queue, and leaves a queue's others in all states.
func (x *diskWorkload) thin(h destination) {
	switch choice := x.random.IntN(6); {
	case choice == 0:
		x.do(h.kind+".delete", h.name, `{"cascade":true}`)
		x.create(h)
	case h.kind == "logs":
		for _, p := range x.do("logs.get", h.name, "").at("stats.partitions").Array() {
			before := max(0, p.Get("latest").Int()-x.random.Int64N(40))
			x.do("logs.truncate", h.name, fmt.Sprintf(`{"partition":%d,"before":%d}`, p.Get("partition").Int(), before))
		}
	case choice == 1:
		x.do("queues.purge", h.name, `{"state":"ready"}`)
	default:
		x.do("queues.purge", h.name, fmt.Sprintf(`{"state":"all","filter":"value.n %% %d != 0"}`, 2+x.random.IntN(20)))
		for _, settle := range [][3]string{{"ack"}, {"nack", "delay", `"50h"`}, {"nack", "dead", "true"}, {}} {
			got := x.do("queues.receive", h.name, `{"max":3}`)
			if len(got.numbers()) == 0 || settle[0] == "" {
				break
			}
			body := got.receipts()
			if settle[1] != "" {
				body = with(body, settle[1], settle[2])
			}
			x.do("queues."+settle[0], h.name, body)
		}
	}
}

// look reads every message, checks that it is still the one that was at its place, and returns the distinct ones.
func (x *diskWorkload) look() (live map[int]bool) {
	live = map[int]bool{}
	derived := []destination{{kind: "logs", name: "zipped"}, {kind: "queues", name: "fed"}}
	for _, h := range append(destinations(), derived...) {
		described := x.do(h.kind+".get", h.name, "")
		var all reply
		if h.kind == "logs" {
			all = x.contents(h.kind, h.name)
		} else {
			all = x.do("queues.peek", h.name, `{"state":"all","max":10000}`)
		}
		numbers, count := all.numbers(), int64(0)
		for i, message := range all.at("messages").Array() {
			place := message.Get("[partition,offset,seq]").Raw
			if before, seen := x.numberAt[h.name][place]; seen && before != numbers[i] {
				x.Fatalf("%s of %s was message %d, and is %d", place, h.name, before, numbers[i])
			}
			x.numberAt[h.name][place], live[numbers[i]] = numbers[i], true
		}
		for _, state := range []string{"messages", "ready", "leased", "delayed", "dead"} {
			count += described.at("stats." + state).Int()
		}
		if int64(len(numbers)) != count {
			x.Fatalf("%s counts %d messages, and shows %d", h.name, count, len(numbers))
		}
	}
	return live
}

func (x *diskWorkload) checkBound() {
	// Housekeeping repacks before it sweeps. Unless the background has swept a deleted queue or log already, what that
	// held is repacked only by a second round, which journalBytes runs.
	x.tidy()
	journal := x.journalBytes()
	live := x.look()
	if most := int64(2*len(live)*paddedBytes + journalSlack); journal > most {
		x.Fatalf("%d messages of %d keep %d bytes, want at most %d", len(live), x.published, journal, most)
	}
}
