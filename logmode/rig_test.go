package logmode

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/store/storetest"
)

const (
	logName      = "l"
	segmentBytes = 16 << 10
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig is one log on a real store. Nothing retains, compacts or ticks unless the test does.
type rig struct {
	failer
	dir    string
	clock  *clocktest.Clock
	disk   *storetest.Disk
	store  *store.Store
	engine *Engine
}

func newRig(t *testing.T, settings string) *rig {
	r := startRig(t, t.TempDir())
	t.Cleanup(r.stop)
	r.configure(settings)
	return r
}

func startRig(t failer, dir string) *rig {
	r := &rig{failer: t, dir: dir, clock: clocktest.New(), disk: storetest.NewDisk()}
	r.start()
	return r
}

func (r *rig) start() { r.startOn(r.disk) }

func (r *rig) startOn(disk store.FS) {
	var err error
	r.store, err = store.Open(store.Options{Dir: r.dir, Clock: r.clock, FS: disk, SegmentBytes: segmentBytes})
	r.must(err)
	r.must(r.store.Do(func(tx *store.Tx) error {
		r.engine, err = Open(tx, r.store, new(core.DefaultLimits()))
		return err
	}))
}

func (r *rig) stop() { r.must(r.store.Close()) }

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// wantKind checks that err is of a kind if refused is true, and nil if not.
func (r *rig) wantKind(err error, kind core.Kind, refused bool) {
	r.Helper()
	if refused && !errors.Is(err, kind) || !refused && err != nil {
		r.Fatalf("got the error %v; want %s: %v", err, kind, refused)
	}
}

func underLock[R, A any](r *rig, operation func(*store.Tx, *R) (*A, error), request *R) (answer *A, err error) {
	err = r.store.Do(func(tx *store.Tx) error {
		answer, err = operation(tx, request)
		return err
	})
	return answer, err
}

// edit creates the log, or changes the settings that are given.
func (r *rig) edit(settings string) *api.LogEdit {
	edit := &api.LogEdit{}
	r.must(api.Bind([]byte(settings), edit, r.engine.limits))
	_, err := r.engine.lockAndFind(logName)
	edit.Name, edit.Patch = logName, err == nil
	return edit
}

func (r *rig) configure(settings string) {
	r.Helper()
	_, err := underLock(r, r.engine.Put, r.edit(settings))
	r.must(err)
}

func (r *rig) log() *Log {
	l, err := r.engine.lockAndFind(logName)
	r.must(err)
	return l
}

func (r *rig) describe() (described api.Log) {
	l := r.log()
	r.must(r.store.Do(func(*store.Tx) error {
		described = l.Describe()
		return nil
	}))
	return described
}

func (r *rig) tryPublish(messages ...core.Message) (results []api.Result, err error) {
	var data []byte
	for _, message := range messages {
		data = message.AppendRecord(data)
	}
	batch, err := core.ParseBatch(data, r.engine.limits)
	r.must(err)
	l, records := r.log(), store.Cargo{Batch: &batch}
	packed := r.engine.Pack(logName, records)
	err = r.store.Do(func(tx *store.Tx) error {
		checked, err := l.Check(tx, nil, records, packed)
		if err == nil {
			results = slices.Collect(new(checked.Apply(tx)).All)
		}
		return err
	})
	return results, err
}

func (r *rig) publish(messages ...core.Message) []api.Result {
	r.Helper()
	results, err := r.tryPublish(messages...)
	r.must(err)
	return results
}

func keyed(key, text string) core.Message {
	return core.Message{Key: []byte(key), Kind: core.Text, Body: []byte(text)}
}

func deliveries(messages api.Messages) (all []api.Delivery) {
	for delivery := range messages.All {
		all = append(all, *delivery)
	}
	return all
}

// read follows the cursors to the log's end, each time with a new reader, as a client would.
func (r *rig) read(request api.ReadRequest) (all []api.Delivery, err error) {
	request.Name = logName
	for more := true; more; {
		reader, err := r.engine.NewReader(&request)
		if err != nil {
			return nil, err
		}
		page, err := reader.Read(context.Background(), 0)
		if err != nil {
			return nil, err
		}
		if request.Max > 0 && page.Len() > request.Max {
			r.Fatalf("a page has %d messages, and max is %d", page.Len(), request.Max)
		}
		all = append(all, deliveries(page.Messages)...)
		more = page.More
		request.From = page.Next
	}
	return all, nil
}

func (r *rig) wantTexts(from api.Position, want ...string) {
	r.Helper()
	all, err := r.read(api.ReadRequest{From: from})
	r.must(err)
	var got []string
	for _, delivery := range all {
		got = append(got, string(delivery.Body))
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the log holds %q, want %q", got, want)
	}
}

func (r *rig) lookup(key string) (*api.Found, error) {
	return r.engine.Lookup(context.Background(), &api.LookupRequest{Target: api.Target{Name: logName}, Key: &key})
}

func (r *rig) truncate(before api.Position, partition *int) (*api.Truncated, error) {
	request := &api.TruncateRequest{Target: api.Target{Name: logName}, Before: before, Partition: partition}
	return r.engine.Truncate(request)
}

// keysIn counts the stored keys of one table, in all partitions.
func (r *rig) keysIn(table store.Table) (count int) {
	l, partitions := r.log(), len(r.describe().Stats.Partitions)
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	for partition := range partitions {
		r.must(snapshot.Scan(store.Key(l.ID, partition, table), "", func(string, []byte) bool {
			count++
			return true
		}))
	}
	return count
}
