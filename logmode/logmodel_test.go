package logmode

import (
	"bytes"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// stored is a message that the model holds.
type stored struct {
	core.Message
	address
	// number counts up through the whole log, and is in the body.
	number, size int
	time         time.Time
	// agesFrom is when compaction first knew of a tombstone.
	agesFrom time.Time
	// transaction is set until its transaction is committed.
	transaction TransactionID
	aborted     bool
}

// logModel runs a log beside a plain list of its messages.
type logModel struct {
	*rig
	settings api.LogSettings
	messages []*stored
	ranges   []api.PartitionStats
	numbers  int
	// building is set while the key index may be incomplete, and compressed once sizes may be smaller than the model's.
	building, compressed bool
	// open has each producer's transaction, or 0. inexact is set once one may have delayed a tombstone.
	open    [3]TransactionID
	inexact bool
	// history has every message that was ever appended.
	history map[address]*stored
}

func TestALogMatchesItsModel(t *testing.T) {
	t.Parallel()
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		x := &logModel{rig: startRig(t, newDir()), history: map[address]*stored{}}
		defer x.stop()
		x.must(x.store.RequireFormat(store.WideFormat))
		partitions := rapid.IntRange(1, 3).Draw(t, "partitions")
		compact := rapid.Bool().Draw(t, "compact")
		x.configure(fmt.Sprintf(`{"partitions":%d,"compact":%v,"tombstone_age":"5s"}`, partitions, compact))
		x.adoptSettings()
		actions := map[string]func(*rapid.T){
			"publish":       x.append,
			"publish more":  x.append,
			"publish again": x.append,
			"expect":        x.expect,
			"settings":      x.change,
			"retain":        x.retain,
			"truncate":      x.truncateSome,
			"compact":       x.compact,
			"lookup":        x.find,
			"read":          x.search,
			"wait": func(t *rapid.T) {
				x.clock.Advance(time.Duration(rapid.IntRange(1, 8).Draw(t, "seconds")) * time.Second)
			},
			"upkeep": func(t *rapid.T) {
				if rapid.IntRange(0, 2).Draw(t, "restart") == 0 {
					x.restart()
				} else {
					x.must(x.store.Repack())
					x.must(x.store.Reclaim())
				}
			},
			"": x.check,
		}
		if rapid.IntRange(0, 2).Draw(t, "transactions") > 0 {
			actions["publish again"] = x.produce
			actions["produce"] = x.produce
			actions["end"] = x.end
			actions["end another"] = x.end
			actions["remove aborted"] = x.removeAborted
		}
		t.Repeat(actions)
		x.settle(t)
		x.empty(t)
	})
}

func (x *logModel) adoptSettings() {
	x.settings = x.describe().LogSettings
	for p := len(x.ranges); p < *x.settings.Partitions; p++ {
		x.ranges = append(x.ranges, api.PartitionStats{Partition: p})
	}
	x.compressed = x.compressed || *x.settings.Compression == api.Zstd
}

func (x *logModel) change(t *rapid.T) {
	settings := rapid.SampledFrom([]string{
		`{"compact":true}`, `{"compact":false}`, `{"index_keys":true}`, `{"compact":false,"index_keys":false}`,
		`{"max_bytes":3000}`, `{"max_bytes":12000}`,
		`{"max_age":"20s"}`, `{"max_age":"1m"}`, `{"max_age":null,"max_bytes":null}`,
		`{"compression":"zstd"}`, `{"compression":"none"}`, `{"tombstone_age":"0s"}`, `{"tombstone_age":"15s"}`,
		`{"keys_per_partition":true}`, `{"keys_per_partition":null}`,
		`{"compact_after":"4s"}`, `{"compact_after":"20s"}`, `{"compact_after":null}`,
		fmt.Sprintf(`{"partitions":%d}`, len(x.ranges)+1),
	}).Draw(t, "settings")
	before := x.settings
	_, err := underLock(x.rig, x.engine.Put, x.edit(settings))
	movesKeys := strings.Contains(settings, "partitions") && *before.IndexKeys && !hasKeysPerPartition(before)
	x.wantKind(err, core.Conflict, movesKeys && len(x.messages) > 0)
	x.adoptSettings()
	x.building = x.building || *x.settings.IndexKeys && !*before.IndexKeys || *x.settings.Compact && !*before.Compact
	regrouped := hasKeysPerPartition(before) != hasKeysPerPartition(x.settings)
	x.building = x.building || regrouped
	for _, m := range x.messages {
		if !*x.settings.Compact || regrouped {
			m.agesFrom = time.Time{}
		}
	}
}

func drawKey(t *rapid.T) string {
	return rapid.SampledFrom([]string{"", "a", "b", "c", "d/e", "f", "g", "h", "i", "j", "k", "l"}).Draw(t, "key")
}

func (x *logModel) drawMessage(t *rapid.T) core.Message {
	x.numbers++
	padding := strings.Repeat("pad", rapid.SampledFrom([]int{0, 10, 40, 300}).Draw(t, "padding"))
	body := fmt.Appendf(nil, `{"n":%d,"pad":%q}`, x.numbers, padding)
	message := core.Message{Kind: core.JSON, Body: body, Key: []byte(drawKey(t))}
	switch rapid.IntRange(0, 7).Draw(t, "shape") {
	case 5:
		message.Kind, message.Body = core.Tombstone, nil
	case 6:
		message.Key = nil
	case 7:
		message.Key, message.Partition = nil, new(x.drawPartition(t))
	}
	return message
}

func (x *logModel) drawPartition(t *rapid.T) int {
	return rapid.IntRange(0, len(x.ranges)-1).Draw(t, "partition")
}

func (x *logModel) append(t *rapid.T) {
	messages := make([]core.Message, rapid.IntRange(1, 12).Draw(t, "count"))
	for i := range messages {
		messages[i] = x.drawMessage(t)
	}
	x.record(messages, x.publish(messages...))
}

// record takes the last numbers that were drawn, and moves the clock so that no two publishes share a time.
func (x *logModel) record(messages []core.Message, results []api.Result) {
	for i, message := range messages {
		p := results[i].Partition
		ignoresKey := message.Key != nil && message.Partition == nil && p != partitionOf(message.Key, len(x.ranges))
		ignoresPartition := message.Partition != nil && p != *message.Partition
		if ignoresKey || ignoresPartition || results[i].Offset != x.ranges[p].Latest {
			x.Fatalf("message %d went to %+v; the log stood at %+v", i, results[i], x.ranges)
		}
		m := &stored{
			Message: message,
			address: address{p, results[i].Offset},
			number:  x.numbers - len(messages) + i + 1,
			size:    len(message.AppendRecord(nil)),
			time:    x.clock.Wall(),
		}
		if *x.settings.Compact {
			m.agesFrom = m.time
		}
		x.messages = append(x.messages, m)
		x.history[m.address] = m
		x.ranges[p].Latest++
	}
	x.building = x.building || x.isHeld()
	x.clock.Advance(time.Millisecond)
}

// expect sends a key twice, so that the second message's expectation depends on the first.
func (x *logModel) expect(t *rapid.T) {
	key, byKey := drawKey(t), rapid.Bool().Draw(t, "by key")
	home := partitionOf([]byte(key), len(x.ranges))
	next, newest := x.ranges[home].Latest, int64(-1)
	undecided := false
	for _, m := range x.messages {
		if x.isSameKey(m, &stored{Message: keyed(key, ""), address: address{partition: home}}) {
			newest = m.offset
			undecided = undecided || !x.isVisible(m)
		}
	}
	misses := rapid.SampledFrom([][2]int64{{0, 0}, {1, 0}, {0, 1}, {0, -1}}).Draw(t, "misses")
	messages := []core.Message{keyed(key, "first"), keyed(key, "second")}
	x.numbers += 2
	if byKey {
		messages[0].ExpectKeyOffset, messages[1].ExpectKeyOffset = new(newest+misses[0]), new(next+misses[1])
	} else {
		messages[0].ExpectOffset, messages[1].ExpectOffset = new(next+misses[0]), new(next+1+misses[1])
	}
	results, err := x.tryPublish(messages...)
	switch {
	case byKey && !*x.settings.IndexKeys:
		x.wantKind(err, core.Invalid, true)
	case byKey && undecided:
		x.wantKind(err, core.Busy, true)
	case byKey && x.building && err != nil && core.AsError(err).Kind == core.Busy:
	default:
		x.wantKind(err, core.Conflict, misses != [2]int64{})
	}
	if err == nil {
		x.record(messages, results)
	}
}

func (x *logModel) newest(key string) *stored {
	for _, m := range slices.Backward(x.messages) {
		if m.Key != nil && string(m.Key) == key && x.isVisible(m) {
			return m
		}
	}
	return nil
}

func (x *logModel) finishIndex() {
	x.building = x.building && x.isHeld()
	for _, m := range x.messages {
		if *x.settings.Compact && m.agesFrom.IsZero() {
			m.agesFrom = x.clock.Wall()
		}
	}
}

func (x *logModel) compact(*rapid.T) {
	x.must(x.engine.Compact())
	x.finishIndex()
	if *x.settings.Compact {
		x.removeSuperseded()
		x.removeTombstones()
	}
}

func (x *logModel) find(t *rapid.T) {
	key := drawKey(t)
	found, err := x.lookup(key)
	if !*x.settings.IndexKeys {
		x.wantKind(err, core.Invalid, true)
		return
	}
	x.finishIndex()
	x.wantKind(err, core.NotFound, x.newest(key) == nil)
	if err == nil {
		x.same(deliveries(found.Messages), []*stored{x.newest(key)})
	}
}

func (x *logModel) matching(matches func(*stored) bool) []*stored {
	return slices.DeleteFunc(slices.Clone(x.messages), func(m *stored) bool { return !matches(m) })
}

// same wants each partition in order, and the partitions interleaved by time.
func (x *logModel) same(got []api.Delivery, want []*stored) {
	x.Helper()
	inOrder := slices.IsSortedFunc(got, func(a, b api.Delivery) int { return a.Time.Compare(b.Time) })
	if len(got) != len(want) || !inOrder {
		x.Fatalf("got %d messages; want %d, in the order of time", len(got), len(want))
	}
	want = slices.Clone(want)
	slices.SortStableFunc(got, func(a, b api.Delivery) int { return a.Partition - b.Partition })
	slices.SortStableFunc(want, func(a, b *stored) int { return a.partition - b.partition })
	for i, m := range want {
		d := got[i]
		samePlace := address{d.Partition, d.Offset} == m.address && d.Time.Equal(m.time)
		sameBody := d.Kind == m.Kind && bytes.Equal(d.Body, m.Body)
		sameKey := bytes.Equal(d.Key, m.Key) && (d.Key == nil) == (m.Key == nil)
		if !samePlace || !sameBody || !sameKey {
			x.Fatalf("got %+v, want %+v", d, m)
		}
	}
}

func (x *logModel) drawTime(t *rapid.T) time.Time {
	at := x.clock.Wall()
	if len(x.messages) > 0 {
		at = x.messages[rapid.IntRange(0, len(x.messages)-1).Draw(t, "time of")].time
	}
	return at.Add(time.Duration(rapid.IntRange(-1, 1).Draw(t, "nanoseconds")))
}

func (x *logModel) search(t *rapid.T) {
	request := api.ReadRequest{Max: rapid.IntRange(1, 9).Draw(t, "max")}
	want := x.messages
	outside := false
	switch rapid.IntRange(0, 2).Draw(t, "from") {
	case 0:
		at := x.drawTime(t)
		request.From = api.AtTime(at)
		want = x.matching(func(m *stored) bool { return !m.time.Before(at) })
	case 1:
		r := x.ranges[x.drawPartition(t)]
		offset := rapid.Int64Range(r.Earliest-1, r.Latest+1).Draw(t, "offset")
		request.From = api.AtOffset(offset)
		request.Partition = &r.Partition
		outside = offset < r.Earliest || offset > r.Latest
		want = x.matching(func(m *stored) bool { return m.partition == r.Partition && m.offset >= offset })
	}
	if rapid.Bool().Draw(t, "by key") {
		request.Key = new(drawKey(t))
	}
	if rapid.Bool().Draw(t, "filtered") {
		request.Filter = "value.n % 3 == 0"
	}
	got, err := x.read(request)
	x.wantKind(err, core.OffsetOutOfRange, outside)
	if !outside {
		x.same(got, slices.DeleteFunc(slices.Clone(want), func(m *stored) bool {
			otherKey := request.Key != nil && (m.Key == nil || string(m.Key) != *request.Key)
			filteredOut := request.Filter != "" && (m.Kind != core.JSON || m.number%3 != 0)
			return otherKey || filteredOut || !x.isVisible(m)
		}))
	}
}

func (x *logModel) check(*rapid.T) {
	stats, size := x.describe().Stats, int64(0)
	for _, m := range x.messages {
		size += int64(m.size)
	}
	ranges := slices.Clone(x.ranges)
	for p := range ranges {
		if stable := x.stable(p); stable != ranges[p].Latest {
			ranges[p].Stable = &stable
		}
	}
	exact := stats.Bytes == size || x.compressed && stats.Bytes < size && stats.Bytes >= 0
	if !exact || stats.Messages != int64(len(x.messages)) || !reflect.DeepEqual(stats.Partitions, ranges) {
		x.Fatalf("the stats are %+v; want %d messages of %d bytes in %+v", stats, len(x.messages), size, x.ranges)
	}
	got, err := x.read(api.ReadRequest{})
	x.must(err)
	x.same(got, x.matching(x.isVisible))
	x.checkTransactions()
}

// empty truncates everything, and wants back every key and byte that the messages took.
func (x *logModel) empty(t *rapid.T) {
	_, err := x.truncate(api.Latest, nil)
	x.must(err)
	x.messages = nil
	for p := range x.ranges {
		x.ranges[p].Earliest = x.ranges[p].Latest
	}
	x.clock.Advance(time.Minute)
	x.compact(t)
	x.must(x.store.Reclaim())
	for _, table := range []store.Table{
		tableIndex, tableKeys, tableSuperseded, tableTombstones, tableClaims, tableClaimSpans, tableWaiting, tableKept,
	} {
		if count := x.keysIn(table); count > 0 {
			x.Fatalf("table %#x still has %d keys", table, count)
		}
	}
	sizes, err := x.disk.Sizes(filepath.Join(x.dir, "shard-0", "journal"))
	x.must(err)
	if len(sizes) != 1 {
		x.Fatalf("want only the current segment, got %v", sizes)
	}
	x.restart()
	x.append(t)
	x.check(t)
}
