package apitest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/store"
)

// With smallSegments, the journal may pass twice the live bytes by this much.
const journalSlack = 3 * 16 << 10

// padOf is 256 characters that only message n has, and that compress to about half.
func padOf(n int) string {
	var pad strings.Builder
	for part := range 4 {
		sum := sha256.Sum256(fmt.Append(nil, n, "/", part))
		pad.WriteString(hex.EncodeToString(sum[:]))
	}
	return pad.String()
}

// paddedBytes is at least what a message of paddedBatch takes in a batch.
const paddedBytes = 290

func paddedBatch(first, count int) string {
	return batchOf(count, func(i int) string {
		return fmt.Sprintf(`{"key":"k%d","value":{"n":%d,"pad":%q}}`, (first+i)%97, first+i, padOf(first+i))
	})
}

// numbers returns the n of each message of paddedBatch, and checks that the rest of it is intact.
func (r reply) numbers() (numbers []int) {
	r.t.Helper()
	for _, value := range r.at("messages.#.value").Array() {
		n := int(value.Get("n").Int())
		if value.Get("pad").String() != padOf(n) {
			r.t.Fatalf("a message was altered: %s", value)
		}
		numbers = append(numbers, n)
	}
	return numbers
}

func (r reply) hasEvery(step, count int) {
	r.t.Helper()
	numbers := r.numbers()
	for i, n := range numbers {
		if n != i*step {
			r.t.Fatalf("message %d is number %d, want %d", i, n, i*step)
		}
	}
	if len(numbers) != count {
		r.t.Fatalf("there are %d messages, want %d", len(numbers), count)
	}
}

func (c *caller) awaitFeed(name string) {
	c.Helper()
	c.eventually("the feed has caught up",
		func() bool { return c.do("feeds.get", name, "").at("stats.lag").Int() == 0 })
}

// passOneIn240 sends 2,400 messages to the log "all", and a few of them on to the log "few".
func (c *caller) passOneIn240(by, settings string) {
	const few = `"to":{"log":"few"},"filter":"value.n % 240 == 0"`
	c.do("logs.put", "all", settings)
	c.do("logs.put", "few", "")
	op, name := "logs.batch", "all"
	if by == "exchange" {
		op, name = "exchanges.batch", "x"
		c.do("exchanges.put", "x", "")
		c.do("bindings.put", "x", bindingNamed("all", `{"to":{"log":"all"}}`))
		c.do("bindings.put", "x", bindingNamed("few", `{`+few+`}`))
	}
	for batch := range 10 {
		c.do(op, name, paddedBatch(240*batch, 240))
	}
	if by == "feed" {
		c.do("feeds.put", "f", `{"log":"all",`+few+`}`)
		c.awaitFeed("f")
	}
}

func TestAFewRoutedMessagesDoNotKeepTheSpaceOfAll(t *testing.T) {
	for _, way := range [][2]string{{"exchange", ""}, {"feed", ""}, {"feed", `{"compression":"zstd"}`}} {
		t.Run(way[0]+way[1], func(t *testing.T) {
			anyProtocol(t, func(c *caller) {
				c.passOneIn240(way[0], way[1])
				before := c.do("logs.read", "few", `{"max":1}`)
				c.do("logs.truncate", "all", `{"before":"latest"}`)
				if left := c.journalBytes(); left > 2*10*paddedBytes+journalSlack {
					c.Errorf("10 messages keep %d bytes", left)
				}
				if rest := c.do("logs.read", "few", before.nextRead()).numbers(); len(rest) != 9 {
					c.Errorf("a reader goes on with %v", rest)
				}
				c.restart()
				c.contents("logs", "few").hasEvery(240, 10)
			}, smallSegments)
		})
	}
}

// Nothing stored says that a batch is sparse, so this is also what an older version leaves behind.
func TestTheBackgroundAloneRepacksWhatWasSparseBeforeAStart(t *testing.T) {
	needsOwnDisk(t)
	c := onlyProtocol(t, overREST, smallSegments)
	c.passOneIn240("exchange", "")
	c.do("logs.delete", "all", `{"cascade":true}`)
	c.restart()
	c.eventually("the journal has shrunk", func() bool {
		c.clock.Advance(time.Second)
		sizes, _ := store.Disk{}.Sizes(
			filepath.Join(c.server.Config.Data, "shard-0", "journal")) // a file may go meanwhile
		total := int64(0)
		for _, size := range sizes {
			total += size
		}
		return total > 0 && total <= 2*10*paddedBytes+journalSlack
	})
	c.contents("logs", "few").hasEvery(240, 10)
}

func TestWhatManyShareIsCopiedOnce(t *testing.T) {
	const sharers, count = 10, 800
	c := onlyProtocol(t, overREST, smallSegments)
	c.do("exchanges.put", "x", "")
	c.do("logs.put", "all", "")
	c.do("bindings.put", "x", bindingNamed("all", `{"to":{"log":"all"}}`))
	for i := range sharers {
		name := fmt.Sprint("s", i)
		c.do("queues.put", name, "")
		c.do("logs.put", name, `{"compact":true}`)
		c.do("bindings.put", "x",
			bindingNamed("q"+name, fmt.Sprintf(`{"to":{"queue":%q},"filter":"value.n %% 8 == 0"}`, name)))
		c.do("bindings.put", "x", bindingNamed("l"+name, fmt.Sprintf(`{"to":{"log":%q}}`, name)))
	}
	c.do("exchanges.batch", "x", paddedBatch(0, count))
	c.do("logs.truncate", "all", `{"before":"latest"}`)
	if left := c.journalBytes(); left > 2*(count/8+97)*paddedBytes {
		c.Errorf("the journal has %d bytes", left)
	}
	for i := range sharers {
		c.contents("queues", fmt.Sprint("s", i)).hasEvery(8, count/8)
		if newest := c.contents("logs", fmt.Sprint("s", i)).numbers(); len(newest) != 97 || newest[0] != count-97 {
			c.Errorf("a compacted log has %v", newest)
		}
	}
}

func TestMessagesDroppedAsTheyArriveKeepNoSpace(t *testing.T) {
	c := onlyProtocol(t, overREST, smallSegments)
	c.fillQueuesPastTheirLimit(1)
	c.tidy() // a start looks at all batches once
	c.fillQueuesPastTheirLimit(5)
	if left := c.journalBytes(); left > 2*5*paddedBytes+journalSlack {
		c.Errorf("5 messages keep %d bytes", left)
	}
}

func (c *caller) fillQueuesPastTheirLimit(queues int) {
	for i := range queues {
		c.do("queues.put", fmt.Sprint("q", i), `{"max_messages":1,"overflow":"drop_oldest"}`)
		c.do("queues.batch", fmt.Sprint("q", i), paddedBatch(0, 200))
	}
}
