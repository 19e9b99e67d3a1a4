package logmode

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

func anyLogName(string) error { return nil }

// fetchFrom asks for the log's first partitions, from these offsets.
func fetchFrom(offsets ...int64) *protoapi.FetchRequest {
	request := &protoapi.FetchRequest{Logs: []protoapi.LogRef{{Name: logName}}, MinBytes: 1, MaxBytes: 1 << 20}
	for index, offset := range offsets {
		wanted := protoapi.FetchPartition{Partition: index, Offset: offset, MaxBytes: 1 << 20}
		request.Partitions = append(request.Partitions, wanted)
	}
	return request
}

func (r *rig) fetchNow(request *protoapi.FetchRequest) *protoapi.FetchAnswer {
	r.Helper()
	answer, err := r.engine.Fetch(context.Background(), request, anyLogName)
	r.must(err)
	return answer
}

// fetchAsleep starts a fetch that waits for a minute, and returns once it does.
func (r *rig) fetchAsleep(request *protoapi.FetchRequest) <-chan *protoapi.FetchAnswer {
	request.Wait = api.Duration(time.Minute)
	answered := make(chan *protoapi.FetchAnswer, 1)
	asleep := r.store.Polling()
	go func() {
		answer, _ := r.engine.Fetch(context.Background(), request, anyLogName) // a test fails on its nil
		answered <- answer
	}()
	for r.store.Polling() == asleep && len(answered) == 0 {
		runtime.Gosched()
	}
	return answered
}

// appendTexts appends one batch to a partition, in a transaction unless that is 0.
func (r *rig) appendTexts(index int, transaction TransactionID, texts ...string) {
	var batch core.Batch
	for _, text := range texts {
		batch.Append(core.Record{Kind: core.Text, Body: []byte(text)})
	}
	r.appendRecords(index, transaction, &batch)
}

func (r *rig) appendRecords(index int, transaction TransactionID, batch *core.Batch) {
	l := r.log()
	r.must(l.update(func(tx *store.Tx) { l.partitions[index].appendBatch(tx, batch, nil, transaction) }))
}

func (r *rig) endFetchedTransaction(id TransactionID, commit bool) {
	r.must(r.log().update(func(tx *store.Tx) { r.engine.EndTransaction(tx, id, commit) }))
	r.must(r.engine.RemoveAborted())
}

// fetchModel is what each partition should hold, and a consumer's place in it.
type fetchModel struct {
	*rig
	// texts has "" at an offset that was aborted.
	texts [][]string
	// open lists the offsets of the open transaction in each partition.
	open        [][]int
	transaction TransactionID
	positions   []int64
	turn        int
	// passedOver counts the fetches since a partition with messages has got any.
	passedOver []int
}

func (m *fetchModel) stable(index int) int64 {
	if len(m.open[index]) > 0 {
		return int64(m.open[index][0])
	}
	return int64(len(m.texts[index]))
}

func (m *fetchModel) append(t *rapid.T) {
	index := rapid.IntRange(0, len(m.texts)-1).Draw(t, "partition")
	transaction := rapid.SampledFrom([]TransactionID{0, 0, m.transaction}).Draw(t, "transaction")
	first := len(m.texts[index])
	for i, size := range rapid.SliceOfN(rapid.IntRange(1, 600), 1, 6).Draw(t, "sizes") {
		m.texts[index] = append(m.texts[index], strings.Repeat(string(rune('a'+(first+i)%26)), size))
		if transaction != 0 {
			m.open[index] = append(m.open[index], first+i)
		}
	}
	m.appendTexts(index, transaction, m.texts[index][first:]...)
}

func (m *fetchModel) end(t *rapid.T) {
	commit := rapid.Bool().Draw(t, "commit")
	m.endFetchedTransaction(m.transaction, commit)
	m.transaction++
	for index, offsets := range m.open {
		for i := 0; i < len(offsets) && !commit; i++ {
			m.texts[index][offsets[i]] = ""
		}
		m.open[index] = nil
	}
}

func (m *fetchModel) fetch(t *rapid.T) {
	request := fetchFrom(m.positions...)
	request.Turn = m.turn
	request.MaxBytes = rapid.IntRange(0, 5000).Draw(t, "max")
	for i := range request.Partitions {
		request.Partitions[i].MaxBytes = rapid.IntRange(0, 3000).Draw(t, "partition's max")
	}
	answer := m.fetchNow(request)
	m.turn = answer.Turn
	runs, total := answer.Runs, 0
	for index, result := range answer.Results {
		if result.Err != nil || result.Stable != m.stable(index) || result.Latest != int64(len(m.texts[index])) {
			t.Fatalf("partition %d has the result %+v", index, result)
		}
		before := m.positions[index]
		bytes := m.consume(index, runs[:result.Runs], result.EndsInGap)
		runs = runs[result.Runs:]
		total += bytes
		if bytes > request.Partitions[index].MaxBytes && (result.Runs > 1 || m.hasSeveral(index, before)) {
			t.Fatalf("partition %d got %d bytes", index, bytes)
		}
		m.passedOver[index]++
		if m.positions[index] > before || before == result.Stable {
			m.passedOver[index] = 0
		}
		if m.passedOver[index] > len(m.texts) {
			t.Fatalf("partition %d starves", index)
		}
	}
	if total > request.MaxBytes && answer.Len() > 1 {
		t.Fatalf("the answer has %d bytes", total)
	}
}

// hasSeveral reports whether the consumer has passed more than one message since an offset.
func (m *fetchModel) hasSeveral(index int, since int64) bool {
	passed := slices.Clone(m.texts[index][since:m.positions[index]])
	return len(slices.DeleteFunc(passed, func(text string) bool { return text == "" })) > 1
}

// consume checks a partition's part of an answer, moves past it and returns its size.
func (m *fetchModel) consume(index int, runs []api.Run, endsInGap bool) (bytes int) {
	skipTo := func(offset int64) {
		if offset > m.stable(index) || strings.Join(m.texts[index][m.positions[index]:offset], "") != "" {
			m.Fatalf("partition %d skips from %d to %d", index, m.positions[index], offset)
		}
	}
	for _, run := range runs {
		bytes += len(run.Records)
		for offset, record := range run.All {
			skipTo(offset)
			if run.Partition != index || offset >= m.stable(index) || string(record.Body) != m.texts[index][offset] {
				m.Fatalf("offset %d of partition %d is wrong", offset, index)
			}
			m.positions[index] = offset + 1
		}
	}
	if endsInGap {
		if m.positions[index] == m.stable(index) {
			m.Fatalf("partition %d has no gap at its end", index)
		}
		skipTo(m.stable(index))
		m.positions[index] = m.stable(index)
	}
	return bytes
}

func TestFetchesAgreeWithAModel(t *testing.T) {
	const partitions = 4
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		dir := newDir()
		m := &fetchModel{
			rig: startRig(t, dir), texts: make([][]string, partitions), open: make([][]int, partitions),
			transaction: 1 << 40, positions: make([]int64, partitions), passedOver: make([]int, partitions),
		}
		defer m.stop()
		m.configure(`{"partitions": 4}`)
		restarted := false
		t.Repeat(map[string]func(*rapid.T){
			"append": m.append, "end": m.end, "fetch": m.fetch, "fetch again": m.fetch,
			"seek": func(t *rapid.T) {
				index := rapid.IntRange(0, partitions-1).Draw(t, "partition")
				m.positions[index] = rapid.Int64Range(0, m.stable(index)).Draw(t, "offset")
			},
			"restart": func(*rapid.T) {
				if !restarted && len(m.texts[0]) > 20 {
					restarted = true
					m.restart()
				}
			},
		})
	})
}

func TestAFetchWakesOnlyForWhatItCanRead(t *testing.T) {
	r := newRig(t, `{"partitions": 2}`)
	answered := r.fetchAsleep(fetchFrom(0))
	const transaction = 1 << 40
	r.appendTexts(1, 0, "for another")
	r.appendTexts(0, transaction, "open")
	l := r.log()
	r.must(l.update(func(*store.Tx) {
		for waiter := range l.partitions[0].fetches {
			if waiter.gained.Load() != 0 {
				t.Error("the fetch was woken")
			}
		}
	}))

	if result := r.fetchNow(fetchFrom(1)).Results[0]; result != (protoapi.FetchResult{Latest: 1}) {
		t.Errorf("an offset beyond the stable one has the result %+v", result)
	}
	r.endFetchedTransaction(transaction, true)
	if answer := <-answered; answer.Len() != 1 {
		t.Errorf("after the commit the answer is %+v", answer)
	}
	if r.log().partitions[0].fetches != nil || r.log().served.Load() != 1 || r.log().reading.Load() != 0 {
		t.Error("the fetch has left something behind, or was not counted")
	}
}

func TestAFetchWaitsForItsMinimumOrItsDeadline(t *testing.T) {
	r := newRig(t, `{"partitions": 2}`)
	request := fetchFrom(0, 0)
	request.MinBytes = 2000
	r.appendTexts(0, 0, strings.Repeat("a", 800))
	answered := r.fetchAsleep(request)
	r.appendTexts(1, 0, strings.Repeat("b", 800))
	r.appendTexts(0, 0, strings.Repeat("c", 800))
	if answer := <-answered; answer.Len() != 3 {
		t.Errorf("the answer has %d messages", answer.Len())
	}

	request.MinBytes = 20_000
	answered = r.fetchAsleep(request)
	r.appendTexts(1, 0, "d")
	r.clock.Advance(time.Minute)
	if answer := <-answered; answer.Len() != 4 || r.log().served.Load() != 7 {
		t.Errorf("at the deadline the answer has %d messages, and %d were served", answer.Len(), r.log().served.Load())
	}
}

func TestDeletingALogEndsItsFetches(t *testing.T) {
	r := newRig(t, `{}`)
	l := r.log()
	byID := fetchFrom(0)
	byID.Logs[0] = protoapi.LogRef{ID: uint64(l.ID)}
	answers := map[reason.Reason]<-chan *protoapi.FetchAnswer{
		reason.LogNotFound: r.fetchAsleep(fetchFrom(0)), reason.LogIDNotFound: r.fetchAsleep(byID),
	}
	r.must(l.update(l.Delete))
	for want, answered := range answers {
		if err := (<-answered).Results[0].Err; reason.Of(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAFetchGetsItsFirstCompressedBatchWhole(t *testing.T) {
	r := newRig(t, `{}`)
	batch := core.Batch{Uses: 1 << core.FieldPacking}
	for _, continues := range []bool{true, true, false, true, false} {
		fields := core.AppendNumber(nil, core.FieldPacking, int64(protoapi.NewPacking(1, continues)))
		batch.Append(core.Record{Fields: fields, Body: make([]byte, core.BatchBytes)})
	}
	r.appendRecords(0, 0, &batch)
	for offset, want := range []int{3, 2, 1, 2} {
		request := fetchFrom(int64(offset))
		request.MaxBytes = 1
		if got := r.fetchNow(request).Len(); got != want {
			t.Errorf("a fetch from %d got %d messages, want %d", offset, got, want)
		}
	}
}

func TestAFetchReadsMorePartitionsThanItMergesAtOnce(t *testing.T) {
	r := newRig(t, `{"partitions": 300}`)
	messages := make([]core.Message, 300)
	for i := range messages {
		messages[i].Partition = &i
	}
	r.publish(messages...)
	if got := r.fetchNow(fetchFrom(make([]int64, 300)...)).Len(); got != 300 {
		t.Errorf("the answer has %d messages", got)
	}
}

func TestAFetchTakesLessWhenMemoryIsShort(t *testing.T) {
	r := newRig(t, `{}`)
	r.appendTexts(0, 0, slices.Repeat([]string{strings.Repeat("a", 200_000)}, 30)...)
	budget := memory.New(16<<20, 1<<20)
	budget.Reservation(memory.Messages, nil).Set(2 << 20)
	ctx, hold := budget.NewHold(t.Context())
	request := fetchFrom(0)
	request.MaxBytes, request.Partitions[0].MaxBytes = 8<<20, 8<<20
	answer, err := r.engine.Fetch(ctx, request, anyLogName)
	r.must(err)
	if count := answer.Len(); count == 0 || count == 30 || hold.Messages().Bytes() < count*200_000 {
		t.Errorf("the answer has %d messages, and %d bytes are reserved", count, hold.Messages().Bytes())
	}
}

func TestDamageFailsOnlyItsPartitionOfAFetch(t *testing.T) {
	r := newRig(t, `{"partitions": 2}`)
	r.appendTexts(0, 0, "before")
	r.appendTexts(0, 0, "to be damaged")
	r.appendTexts(1, 0, "beside")
	r.must(r.store.Checkpoint())
	r.restart()
	for path, data := range r.disk.Files() {
		r.disk.SetFile(path, []byte(strings.Replace(string(data), "to be damaged", "TO BE DAMAGED", 1)))
	}
	r.restart()
	if answer := r.fetchNow(fetchFrom(0, 0)); answer.Len() != 2 || answer.Results[0].Err != nil {
		t.Errorf("before the damage the answer is %+v", answer)
	}
	answer := r.fetchNow(fetchFrom(1, 0))
	if err := answer.Results[0].Err; answer.Len() != 1 || err == nil || !errors.Is(err, core.Damaged) {
		t.Errorf("at the damage the answer is %+v", answer)
	}
}
