package kafkatest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// wantNative waits for the log "t" to have a message, and compares all that a native reader gets.
func (r *dataRig) wantNative(from client.Position, want ...string) {
	r.t.Helper()
	page, err := r.native().Log("t").Read(r.ctx, client.ReadOptions{From: from, Wait: time.Minute})
	r.must(err)
	var got []string
	for message := range page.All {
		got = append(got, string(message.Body))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("a native reader gets %q, want %q", got, want)
	}
}

func TestNativeReadersSeeOnlyWhatWasCommitted(t *testing.T) {
	r := startData(t, 1)
	r.putLog("t", client.LogSettings{Compact: new(true), KeysPerPartition: new(true)})
	log := r.native().Log("t")
	publish := func(key, text string, expect *int64) error {
		_, err := log.Publish(r.ctx, &client.Message{Key: []byte(key), Body: []byte(text), ExpectKeyOffset: expect})
		return err
	}
	producer := r.kafka(kgo.TransactionalID("stable"), kgo.DefaultProduceTopic("t"))
	produce := func(text string) {
		r.must(producer.BeginTransaction())
		r.must(producer.ProduceSync(r.ctx, kgo.KeyStringRecord("k", text)).FirstErr())
	}

	r.must(publish("k", "first", nil))
	produce("aborted")
	r.must(publish("other", "behind", nil))
	r.Restart()
	r.must(r.Tidy())
	r.wantNative(client.Earliest, "first")
	info, err := log.Get(r.ctx)
	r.must(err)
	if stats := info.Stats.Partitions[0]; stats.Stable == nil || *stats.Stable != 1 || stats.Latest != 3 {
		t.Errorf("the stats are %+v", stats)
	}
	if err := publish("k", "guess", new(int64(0))); !errors.Is(err, core.Busy) {
		t.Errorf("an expectation on the key gives %v", err)
	}

	r.must(producer.EndTransaction(r.ctx, kgo.TryAbort))
	r.wantNative(client.AtOffset(1), "behind")
	produce("committed")
	found, err := log.Lookup(r.ctx, []byte("k"))
	r.must(err)
	if string(found.Body) != "first" {
		t.Errorf("the lookup gives %q", found.Body)
	}
	r.must(producer.EndTransaction(r.ctx, kgo.TryCommit))
	r.must(r.Tidy())
	r.wantNative(client.Earliest, "behind", "committed")
	r.must(publish("k", "expected", new(int64(3))))
}

func TestOnlyKafkasReadersGetAnExpiredTombstoneAtTheEnd(t *testing.T) {
	r := startData(t, 1)
	r.putLog("t", client.LogSettings{Compact: new(true), TombstoneAge: new(api.Duration(0))})
	records := []*kgo.Record{kgo.KeyStringRecord("a", "stays"), kgo.KeyStringRecord("b", "goes"), {Key: []byte("b")}}
	r.must(r.kafka(kgo.DefaultProduceTopic("t")).ProduceSync(r.ctx, records...).FirstErr())
	r.must(r.Tidy())
	r.Restart()
	r.connect(11, 12)
	wantOffsets := func(want ...int64) {
		t.Helper()
		fetched, _ := r.recordsOf(r.fetch(dataFetch("t", 0))[0])
		var got []int64
		for _, record := range fetched {
			got = append(got, record.Offset)
		}
		if !slices.Equal(got, want) {
			t.Errorf("a fetch gets the offsets %v, want %v", got, want)
		}
	}
	r.wantNative(client.Earliest, "stays")
	wantOffsets(0, 2)

	_, err := r.native().Log("t").Publish(r.ctx, &client.Message{Key: []byte("c"), Body: []byte("newer")})
	r.must(err)
	wantOffsets(0, 3)
}
