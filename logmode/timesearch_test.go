package logmode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

const noTimestamp = -1

// timeRig is a log of one partition, whose time index has blocks of 4 and 16 offsets.
type timeRig struct {
	*rig
	// timestamps has the producer's time of every offset that was ever appended.
	timestamps    []int64
	transaction   TransactionID
	useAppendTime bool
}

func newTimeRig(r *rig) *timeRig {
	r.engine.smallTimeBlockBits = 2
	return &timeRig{rig: r}
}

func (r *timeRig) append(transaction TransactionID, key string, timestamps ...int64) {
	var data []byte
	for _, timestamp := range timestamps {
		fields := core.AppendField(nil, core.FieldKey, key)
		if timestamp != noTimestamp {
			fields = core.AppendNumber(fields, core.FieldTimestamp, timestamp)
		}
		data = core.AppendRecord(data, core.Record{Kind: core.Text, Fields: fields, Body: []byte("m")})
	}
	batch, err := core.ParseBatch(data, r.engine.limits)
	r.must(err)
	l := r.log()
	r.must(r.store.Do(func(tx *store.Tx) error {
		produced := protoapi.ProduceBatch{Records: batch}
		if !slices.Contains(timestamps, noTimestamp) {
			produced.HighestTime = new(slices.Max(timestamps))
		}
		l.partitions[0].appendProduced(tx, &produced, nil, transaction)
		return nil
	}))
	r.timestamps = append(r.timestamps, timestamps...)
}

func (r *timeRig) search(at int64) protoapi.FoundOffset {
	found, err := r.log().partitions[0].searchTime(context.Background(), at)
	r.must(err)
	return found
}

// readTimes reads every message as a native client would.
func (r *timeRig) readTimes() (messages []protoapi.FoundOffset) {
	all, err := r.read(api.ReadRequest{})
	r.must(err)
	for _, delivery := range all {
		message := protoapi.FoundOffset{Offset: delivery.Offset, Time: r.timestamps[delivery.Offset]}
		if message.Time == noTimestamp || r.useAppendTime {
			message.Time = delivery.Time.UnixMilli()
		}
		messages = append(messages, message)
	}
	return messages
}

func searchLinearly(messages []protoapi.FoundOffset, at int64) protoapi.FoundOffset {
	found := noOffset
	for _, message := range messages {
		if at == protoapi.HighestTime && message.Time > found.Time {
			found = message
		}
		if at != protoapi.HighestTime && message.Time >= at {
			return message
		}
	}
	return found
}

func (r *timeRig) drawTime(t *rapid.T) int64 {
	if rapid.IntRange(0, 40).Draw(t, "extreme") == 40 {
		return rapid.SampledFrom([]int64{0, math.MaxInt64}).Draw(t, "time")
	}
	return r.clock.Wall().UnixMilli() + rapid.Int64Range(-60, 20).Draw(t, "skew")
}

func (r *timeRig) appendSome(t *rapid.T) {
	timestamps := make([]int64, rapid.IntRange(1, 20).Draw(t, "count"))
	kind := rapid.SampledFrom([]string{"timed", "timed", "native", "mixed"}).Draw(t, "kind")
	for i := range timestamps {
		timestamps[i] = r.drawTime(t)
		if kind == "native" || kind == "mixed" && rapid.Bool().Draw(t, "native") {
			timestamps[i] = noTimestamp
		}
	}
	transaction := TransactionID(0)
	if rapid.Bool().Draw(t, "transactional") {
		transaction = r.transaction
	}
	r.append(transaction, fmt.Sprint("k", rapid.IntRange(0, 30).Draw(t, "key")), timestamps...)
	r.clock.Advance(time.Duration(rapid.IntRange(0, 9000).Draw(t, "pause")) * time.Microsecond)
}

func (r *timeRig) beginOrEndTransaction(t *rapid.T) {
	commit := rapid.Bool().Draw(t, "commit")
	r.must(r.store.Do(func(tx *store.Tx) error {
		if r.transaction == 0 {
			r.transaction = tx.NewID()
		} else {
			r.engine.EndTransaction(tx, r.transaction, commit)
			r.transaction = 0
		}
		return nil
	}))
	r.must(r.engine.RemoveAborted())
}

func (r *timeRig) compareSearches(t *rapid.T) {
	messages := r.readTimes()
	times := []int64{protoapi.HighestTime, 0, r.drawTime(t)}
	for i := 0; i < 3 && len(messages) > 0; i++ {
		at := rapid.SampledFrom(messages).Draw(t, "message").Time
		times = append(times, at, max(at, at+1))
	}
	for _, at := range times {
		if got, want := r.search(at), searchLinearly(messages, at); got != want {
			t.Fatalf("the search for %d found %+v, want %+v", at, got, want)
		}
	}
}

func TestTheTimeIndexAgreesWithALinearSearch(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		r := newTimeRig(startRig(rt, t.TempDir()))
		defer r.stop()
		r.configure(fmt.Sprintf(`{"compact":%v}`, rapid.Bool().Draw(rt, "compact")))
		for range 30 {
			switch rapid.SampledFrom([]byte("aaaaaaaaxxctru")).Draw(rt, "step") {
			case 'a':
				r.appendSome(rt)
			case 'x':
				r.beginOrEndTransaction(rt)
			case 'c':
				r.must(r.engine.Compact())
			case 't':
				before := rapid.IntRange(0, len(r.timestamps)).Draw(rt, "before")
				_, err := r.truncate(api.AtOffset(int64(before)), nil)
				r.must(err)
			case 'r':
				r.restart()
				r.engine.smallTimeBlockBits = 2
			case 'u':
				r.useAppendTime = rapid.IntRange(0, 3).Draw(rt, "append time") == 3
				r.configure(fmt.Sprintf(`{"use_append_time":%v}`, r.useAppendTime))
			}
			r.compareSearches(rt)
		}
	})
}

func TestTheTimeIndexIsOnlyStoredForTimestampsThatAreThere(t *testing.T) {
	r := newTimeRig(newRig(t, `{}`))
	for range 8 {
		r.append(0, "k", noTimestamp, noTimestamp, noTimestamp, noTimestamp)
	}
	if keys := r.keysIn(tableTimes); keys != 0 {
		t.Fatalf("a log without timestamps has %d keys for them", keys)
	}
	for i := range int64(8) {
		r.append(0, "k", i, i, i, i)
	}
	if keys := r.keysIn(tableTimes); keys != 8+2 {
		t.Fatalf("8 small blocks and 2 large ones have %d keys", keys)
	}

	_, err := r.truncate(api.Latest, nil)
	r.must(err)
	r.append(0, "k", 9)
	r.must(r.store.Reclaim())
	if keys := r.keysIn(tableTimes); keys != 2 {
		t.Fatalf("after the truncation, one message has %d keys", keys)
	}
}

func TestATimeFarAheadBoundsOnlyItsOwnBlock(t *testing.T) {
	r := newTimeRig(newRig(t, `{}`))
	r.append(0, "k", math.MaxInt32, 1, 2, 3, 4, 5, 6, 7, 8)
	r.must(r.log().withSnapshot(nil, nil, func(s *logSnapshot) error {
		search := timeSearch{partitionCursor: &s.cursors[0], stored: s.stored}
		bounds, err := search.boundsOf(search.timeBlockAt(0, 4))
		if want := (timeBounds{highest: 7}); bounds != want {
			t.Errorf("the second block has the bounds %+v, want %+v", bounds, want)
		}
		return err
	}))
}

func TestASearchEndsWithItsContext(t *testing.T) {
	r := newTimeRig(newRig(t, `{}`))
	r.append(0, "k", 1, 2, 3)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if found, err := r.log().partitions[0].searchTime(ctx, 2); !errors.Is(err, core.Unavailable) {
		t.Fatalf("a cancelled search found %+v, with the error %v", found, err)
	}
}

func TestASearchSurvivesTheLossOfTheTimeIndex(t *testing.T) {
	t.Parallel()
	// A check reads the journal from the real disk, which the usual rig does not write.
	onDisk := &rig{failer: t, dir: t.TempDir(), clock: clocktest.New()}
	var err error
	onDisk.store, err = store.Open(store.Options{Dir: onDisk.dir, Clock: onDisk.clock})
	onDisk.must(err)
	onDisk.must(onDisk.store.Do(func(tx *store.Tx) error {
		onDisk.engine, err = Open(tx, onDisk.store, new(core.DefaultLimits()))
		return err
	}))
	r := newTimeRig(onDisk)
	r.configure(`{"max_batch_bytes":1000}`)
	late := r.clock.Wall().Add(time.Hour).UnixMilli()
	r.append(0, "k", 1, 2, late, 4, 5, 6)
	p := r.log().partitions[0]
	r.stop()

	v, err := store.Examine(t.Context(), r.dir, nil)
	r.must(err)
	defer v.Close()
	r.must(v.Clear(p.key(tableTimes)))
	v.Unknown = []string{"some entries of the journal"}
	_, err = Mend(v)
	r.must(err)
	search := timeSearch{partitionCursor: &partitionCursor{partition: p, extent: p.durable}, stored: v.Snapshot()}
	if found, err := search.run(t.Context(), late); err != nil || found.Offset != 2 {
		t.Fatalf("the search found %+v, with the error %v", found, err)
	}
}
