package logmode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestPartitionsThatGetLittleShareBatches(t *testing.T) {
	const partitions = 40
	for _, c := range []struct {
		compact       bool
		size, batches int
	}{{false, 10, 1}, {false, 1000, 5}, {false, 3000, partitions}, {true, 10, partitions}} {
		r := newRig(t, fmt.Sprintf(`{"partitions":%d,"compact":%v}`, partitions, c.compact))
		body := func(partition int, offset int64) string { return fmt.Sprintf("%*d/%d", c.size, partition, offset) }
		var messages []core.Message
		for i := range 2 * partitions {
			text := body(i%partitions, int64(i/partitions))
			messages = append(messages, core.Message{Partition: new(i % partitions), Body: []byte(text)})
		}
		r.publish(messages...)
		_, err := r.truncate(api.Latest, new(0))
		r.must(err)
		r.must(r.store.Reclaim())
		r.restart()

		all, err := r.read(api.ReadRequest{})
		r.must(err)
		if len(all) != 2*(partitions-1) {
			t.Fatalf("%+v: read %d messages", c, len(all))
		}
		for _, d := range all {
			if string(d.Body) != body(d.Partition, d.Offset) {
				got := strings.TrimSpace(string(d.Body))
				t.Errorf("%+v: offset %d of partition %d is %q", c, d.Offset, d.Partition, got)
			}
		}
		batches := map[store.BatchID]bool{}
		snapshot := r.store.Snapshot()
		for _, p := range r.log().partitions {
			r.must(p.scanIndex(snapshot, 0, func(entry indexEntry) bool {
				batches[entry.batch] = true
				return true
			}))
		}
		snapshot.Close()
		if len(batches) != min(c.batches, partitions-1) {
			t.Errorf("%+v: they lie in %d batches", c, len(batches))
		}
	}
}

func TestAReadThatGoesOnSeesWhatWasCompactedMeanwhile(t *testing.T) {
	r := newRig(t, `{"compact":true}`)
	r.publish(keyed("a", "first"), keyed("b", "old"), keyed("c", "third"))
	reader, err := r.engine.NewReader(&api.ReadRequest{Target: api.Target{Name: logName}, Max: 1})
	r.must(err)
	page, err := reader.Read(t.Context(), 0)
	r.must(err)
	r.publish(keyed("b", "new"))
	r.must(r.engine.Compact())
	r.wantTexts(page.Next, "third", "new")
}

func TestTheIndexCacheIsBounded(t *testing.T) {
	var x indexCache
	l := &Log{}
	runs := make([]batchRun, core.RememberedRuns/4)
	for i := range 20 {
		x.put(&partition{log: l, index: i / 2}, indexRange{runs: runs})
		if want := i/2%4 + 1; len(x.ranges) != want {
			t.Fatalf("after %d reads it holds %d ranges, want %d", i+1, len(x.ranges), want)
		}
	}
}
