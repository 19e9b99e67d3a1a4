package logmode

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// producingToken may publish to everything.
type producingToken struct {
	protoapi.Caller
	name string
}

func (t producingToken) Token() string           { return t.name }
func (producingToken) CheckPublish(string) error { return nil }

type noTransactions struct{}

func (noTransactions) TransactionOf(
	*store.Tx, string, string, store.ResourceID, *protoapi.ProduceBatch,
) (TransactionID, error) {
	return 0, nil
}

func (r *rig) produceAs(token string, batches ...protoapi.ProduceBatch) []protoapi.ProduceResult {
	r.Helper()
	request := &protoapi.ProduceRequest{Batches: batches}
	answer, ticket, err := r.engine.Produce(producingToken{name: token}, request, noTransactions{}, nil)
	r.must(errors.Join(err, ticket.Wait()))
	return answer.Results
}

// producedTexts returns a batch for partition 0 that is not idempotent.
func producedTexts(count int, text string) protoapi.ProduceBatch {
	batch := protoapi.ProduceBatch{Log: protoapi.LogRef{Name: logName}, Producer: protoapi.Producer{ID: -1}}
	for range count {
		batch.Records.Append(core.Record{Kind: core.Text, Body: []byte(text)})
	}
	batch.SentBytes = len(batch.Records.Data)
	return batch
}

func producedKeys(count int) protoapi.ProduceBatch {
	batch := producedTexts(0, "")
	batch.Records.Uses = 1 << core.FieldKey
	for i := range count {
		batch.Records.Append(core.Record{Fields: core.AppendField(nil, core.FieldKey, strconv.Itoa(i))})
	}
	return batch
}

func (r *rig) wantProduced(got protoapi.ProduceResult, offset int64, why reason.Reason) {
	r.Helper()
	if reason.Of(got.Err) != why || why == "" && (got.Err != nil || got.Offset != offset) {
		r.Fatalf("got offset %d and the error %v; want offset %d and the reason %q", got.Offset, got.Err, offset, why)
	}
}

// sender is one producer as one partition sees it.
type sender struct {
	token     string
	id        int64
	partition int
}

type sentBatch struct {
	epoch           int16
	sequence, count int64
	offset          int64
	at              time.Duration
}

// idempotenceModel keeps every batch that each producer has stored since it was last forgotten.
type idempotenceModel struct {
	*rig
	history map[sender][]sentBatch
	latest  [2]int64
}

func TestIdempotenceMatchesItsModel(t *testing.T) {
	t.Parallel()
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		x := &idempotenceModel{rig: startRig(t, newDir()), history: map[sender][]sentBatch{}}
		defer x.stop()
		x.configure(`{"partitions":2}`)
		t.Repeat(map[string]func(*rapid.T){
			"send":       x.send,
			"send more":  x.send,
			"send again": x.send,
			"upkeep": func(t *rapid.T) {
				switch rapid.IntRange(0, 15).Draw(t, "upkeep") {
				case 13:
					x.restart()
				case 14, 15:
					x.clock.Advance(9 * time.Hour)
				default:
					x.must(x.engine.ForgetProducers())
				}
			},
		})

		for i, stats := range x.describe().Stats.Partitions {
			if stats.Latest != x.latest[i] {
				t.Fatalf("partition %d ends at %d, want %d", i, stats.Latest, x.latest[i])
			}
		}
		x.clock.Advance(producerSweepAge)
		x.must(x.engine.ForgetProducers())
		if left := x.keysIn(tableProducers); left != 0 {
			t.Fatalf("%d producers are left after they have expired", left)
		}
	})
}

func (x *idempotenceModel) send(t *rapid.T) {
	from := rapid.SampledFrom([]sender{{"a", 7, 0}, {"a", 7, 1}, {"b", 7, 0}, {"a", 8, 0}}).Draw(t, "sender")
	history := x.history[from]
	if n := len(history); n > 0 && x.clock.Uptime()-history[n-1].at >= producerExpiry {
		history = nil
	}
	sent := drawSentBatch(t, history)
	sent.offset = x.latest[from.partition]
	sent.at = x.clock.Uptime()

	batch := producedTexts(int(sent.count), "x")
	batch.Partition = from.partition
	batch.Producer = protoapi.Producer{ID: from.id, Epoch: sent.epoch}
	batch.Sequence = int32(sent.sequence)
	batch.Follows = rapid.Bool().Draw(t, "follows")
	offset, why := judgeSentBatch(history, sent, batch.Follows)
	x.wantProduced(x.produceAs(from.token, batch)[0], offset, why)
	if why == "" && offset == sent.offset {
		x.history[from] = append(history, sent)
		x.latest[from.partition] += sent.count
	}
}

// drawSentBatch mostly draws the next batch or an earlier one.
func drawSentBatch(t *rapid.T, history []sentBatch) sentBatch {
	sent := sentBatch{
		sequence: rapid.SampledFrom([]int64{0, 3, math.MaxInt32 - 2, math.MaxInt32}).Draw(t, "sequence"),
		count:    rapid.Int64Range(1, 3).Draw(t, "count"),
	}
	if len(history) == 0 {
		return sent
	}
	last := history[len(history)-1]
	sent.epoch = last.epoch
	switch rapid.IntRange(0, 9).Draw(t, "kind") {
	case 9:
		sent.epoch++
	case 8:
	case 5, 6, 7:
		sent = history[max(0, len(history)-rapid.IntRange(1, 7).Draw(t, "back"))]
	default:
		sent.sequence = (last.sequence + last.count) % (1 << 31)
	}
	return sent
}

func judgeSentBatch(history []sentBatch, sent sentBatch, follows bool) (int64, reason.Reason) {
	if len(history) == 0 && follows {
		return 0, reason.OutOfSequence
	}
	if len(history) == 0 {
		return sent.offset, ""
	}
	last := history[len(history)-1]
	if sent.epoch < last.epoch {
		return 0, reason.OldProducerEpoch
	}
	for _, old := range history[max(0, len(history)-5):] {
		if old.epoch == sent.epoch && old.sequence == sent.sequence && old.count == sent.count {
			return old.offset, ""
		}
	}
	next := (last.sequence + last.count) % (1 << 31)
	if sent.epoch > last.epoch {
		next = 0
	}
	if sent.sequence != next {
		return 0, reason.OutOfSequence
	}
	return sent.offset, ""
}

func TestManyProducersAreServedInTurnsAndForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`)
	batches := make([]protoapi.ProduceBatch, 3*core.SweepKeys)
	for i := range batches {
		batches[i] = producedTexts(1, "x")
		batches[i].Producer.ID = int64(i)
	}
	for range 2 {
		for i, result := range r.produceAs("a", batches...) {
			r.wantProduced(result, int64(i), "")
		}
	}

	r.clock.Advance(producerExpiry - time.Hour)
	batches[9].Sequence = 1
	r.wantProduced(r.produceAs("a", batches[9])[0], int64(len(batches)), "")
	r.clock.Advance(producerSweepAge - producerExpiry + time.Hour)
	r.must(r.engine.ForgetProducers())
	if left := r.keysIn(tableProducers); left != 1 {
		t.Fatalf("%d producers are left, want the one that has come back", left)
	}
}

func TestEachProducedBatchIsRefusedOnItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{"compact":true,"keys_per_partition":true,"max_batch_bytes":100}`)
	elsewhere, beyond, large := producedKeys(1), producedKeys(1), producedKeys(1)
	elsewhere.Log.Name = "missing"
	beyond.Partition = 1
	large.SentBytes = 101
	keyless := producedKeys(1)
	keyless.Records.Append(core.Record{})

	got := r.produceAs("a",
		producedKeys(2), elsewhere, beyond, large, keyless, producedKeys(core.IndexEntries/4), producedKeys(0),
		producedKeys(largeBatchEntries/4), producedKeys(1))
	r.wantProduced(got[0], 0, "")
	r.wantProduced(got[1], 0, reason.LogNotFound)
	r.wantProduced(got[2], 0, reason.PartitionNotFound)
	r.wantProduced(got[3], 0, reason.BatchTooLarge)
	r.wantProduced(got[4], 0, reason.KeyMissing)
	r.wantProduced(got[5], 0, reason.BatchTooLarge)
	r.wantProduced(got[6], 0, reason.InvalidBatch)
	r.wantProduced(got[7], 2, "")
	r.wantProduced(got[8], 2+largeBatchEntries/4, "")
}

func TestAFullDiskAnswersARepeatedBatchAndRefusesANewOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{"use_append_time":true}`)
	batch := producedTexts(1, "x")
	batch.Producer.ID = 1
	first := r.produceAs("a", batch)[0]
	if first.AppendTime != r.clock.Wall().UnixNano() {
		t.Fatalf("the append time is %d", first.AppendTime)
	}

	const capacity = 8 << 30
	r.disk.SetSpace(capacity, capacity-200<<20)
	r.clock.Advance(time.Minute)
	next := batch
	next.Sequence = 1
	got := r.produceAs("a", batch, next)
	if got[0] != first || got[1].Err == nil || got[1].Err.Kind != core.DiskFull {
		t.Fatalf("on a full disk the results are %+v", got)
	}
	r.disk.SetSpace(capacity, 0)
	r.wantProduced(r.produceAs("a", next)[0], 1, "")
}

func TestProducedBatchesAreCompressedAsTheLogAsks(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{"compression":"zstd","partitions":2}`)
	text := strings.Repeat("order ", 20)
	batch := producedTexts(2*core.BatchRecords, text)
	batch.Partition = 1
	r.wantProduced(r.produceAs("a", batch)[0], 0, "")
	r.restart()

	if stored := r.describe().Stats.Bytes; stored > int64(batch.SentBytes/10) {
		t.Fatalf("%d bytes are stored for %d", stored, batch.SentBytes)
	}
	all, err := r.read(api.ReadRequest{From: api.Earliest})
	r.must(err)
	if len(all) != batch.Records.Len() || string(all[len(all)-1].Body) != text {
		t.Fatalf("%d messages are read back", len(all))
	}
}

func TestAProducedBatchMayHaveAMillionRecords(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`)
	const million = 1_000_000
	got := r.produceAs("a", producedTexts(million, ""), producedTexts(maxProducedRecords+1, ""), producedTexts(1, ""))
	r.wantProduced(got[0], 0, "")
	r.wantProduced(got[1], 0, reason.BatchTooLarge)
	r.wantProduced(got[2], million, "")
}
