package brokermode_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// newDamagedQueue has seqs 1 to 6 in three batches, of which the middle one is damaged.
func newDamagedQueue(t *testing.T) *queueRig {
	r := newQueueRig(t)
	r.put("jobs", "{}")
	for _, body := range []string{"first", "to be damaged", "last"} {
		r.must(r.publish("jobs", core.Message{Body: []byte(body)}, core.Message{Body: []byte("another")}))
	}
	r.restart()
	for path, data := range r.disk.Files() {
		r.disk.SetFile(path, bytes.Replace(data, []byte("to be damaged"), []byte("to be damagee"), 1))
	}
	return r
}

func seqsOfDeliveries(all []api.Delivery) (seqs []int64) {
	for _, d := range all {
		seqs = append(seqs, d.Seq)
	}
	return seqs
}

func TestAPeekEndsBeforeDamageAndCanGoOnPastIt(t *testing.T) {
	r := newDamagedQueue(t)
	for _, request := range []api.PeekRequest{{}, {Max: 1}, {Max: 3}, {Filter: "true"}, {Filter: "true", Max: 1}} {
		// A report of damage stands as 0.
		var seen []int64
		request.Name = "jobs"
		for len(seen) < 10 {
			page, err := r.engine.Peek(&request)
			if errors.Is(err, core.Damaged) {
				seen = append(seen, 0)
				request.After, _ = core.AsError(err).Details["resume_after"].(string)
				continue
			}
			r.must(err)
			seen = append(seen, seqsOfDeliveries(deliveriesOf(&page.Messages))...)
			if page.Next == nil {
				break
			}
			request.After = *page.Next
		}
		if want := []int64{1, 2, 0, 5, 6}; !slices.Equal(seen, want) {
			t.Errorf("with max %d and filter %q the pages show %v, want %v", request.Max, request.Filter, seen, want)
		}
	}
}

func TestAReceiveLeasesDamagedMessagesAndDeliversTheRest(t *testing.T) {
	r := newDamagedQueue(t)
	got := seqsOfDeliveries(r.receive("jobs", api.ReceiveRequest{Max: 10}))
	if stats := r.stats("jobs"); !slices.Equal(got, []int64{1, 2, 5, 6}) || stats.Leased != 6 {
		t.Errorf("received %v, and the stats are %+v", got, stats)
	}
}
