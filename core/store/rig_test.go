package store

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/salvage"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
	"github.com/tandem-mq/tandem/core/store/storetest"
)

const (
	testResource ResourceID = 7
	plainTable   Table      = 1
	bodyTable    Table      = 2 | HoldsBatch
)

func plainKey(n int) string { return Key(testResource, 0, plainTable, uint64(n)) }
func bodyKey(n int) string  { return Key(testResource, 0, bodyTable, uint64(n)) }

// reporter is what the testing package and rapid have in common.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig is a store on a lying disk and a clock that stands still, so background work runs only when it is signalled.
type rig struct {
	*Store
	t       reporter
	options Options
	disk    *storetest.Disk
	clock   *clocktest.Clock
}

func newRig(t *testing.T, options ...func(*Options)) *rig {
	r := startRig(t, t.TempDir(), options...)
	t.Cleanup(r.kill)
	return r
}

func startRig(t reporter, dir string, options ...func(*Options)) *rig {
	r := &rig{t: t, disk: storetest.NewDisk(), clock: clocktest.New()}
	r.options = Options{Dir: dir, FS: r.disk, Clock: r.clock}
	for _, option := range options {
		option(&r.options)
	}
	r.open()
	return r
}

func smallSegments(o *Options) { o.SegmentBytes = 16 << 10 }

func (r *rig) must(errs ...error) {
	r.t.Helper()
	if err := errors.Join(errs...); err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	r.disk.RestorePower()
	s, err := Open(r.options)
	r.must(err)
	r.Store = s
}

// kill stops the store without a last checkpoint.
func (r *rig) kill() {
	r.mu.Lock()
	r.fail(errors.New("killed"))
	r.mu.Unlock()
	_ = r.Close()
}

func (r *rig) crash() {
	r.t.Helper()
	r.disk.CutPower()
	r.kill()
	r.open()
}

func (r *rig) restart() {
	r.t.Helper()
	r.must(r.Close())
	r.open()
}

// expectRefusal has Open fail with these words and leave the journal as it is.
func (r *rig) expectRefusal(words string) {
	r.t.Helper()
	before := r.disk.Files()
	s, err := Open(r.options)
	if err == nil {
		r.Store = s
	}
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		r.t.Fatalf("Open gives %v, want one line with %q", err, words)
	}
	if !maps.EqualFunc(before, r.disk.Files(), bytes.Equal) {
		r.t.Fatalf("a refused Open changed the journal")
	}
}

// stage runs a transaction without waiting for its sync.
func (r *rig) stage(change func(*Tx)) Ticket {
	r.t.Helper()
	ticket, err := r.Update(func(tx *Tx) error {
		change(tx)
		return nil
	})
	r.must(err)
	return ticket
}

func (r *rig) do(change func(*Tx)) {
	r.t.Helper()
	r.must(r.stage(change).Wait())
}

// holdSync returns once the change is written and waits for its sync.
func (r *rig) holdSync(t *testing.T, change func(*Tx)) (*storetest.Hold, Ticket) {
	hold := r.disk.HoldSync()
	t.Cleanup(hold.Release)
	ticket := r.stage(change)
	select {
	case <-hold.Reached():
	case <-ticket.outcome.done:
		t.Fatal("the change was answered without a sync")
	}
	return hold, ticket
}

func record(body string) *core.Batch {
	data := core.AppendRecord(nil, core.Record{Body: []byte(body)})
	return &core.Batch{Data: data, Ends: []uint32{uint32(len(data))}}
}

func hold(tx *Tx, n int, id BatchID) {
	tx.Insert(bodyKey(n), AppendBatchID(nil, id))
	tx.Retain(id)
}

// publish stores a body, in a batch of its own, under bodyKey(n).
func publish(n int, body string) func(*Tx) {
	return func(tx *Tx) { hold(tx, n, new(Packer).Add(tx, record(body), 0).Batch) }
}

func release(n int) func(*Tx) {
	return func(tx *Tx) {
		tx.Release(HeldBatch(tx.Get(bodyKey(n))))
		tx.Delete(bodyKey(n))
	}
}

func put(n int, value string) func(*Tx) {
	return func(tx *Tx) { tx.Put(plainKey(n), []byte(value)) }
}

// contents returns a table by number: its values, or the bodies that they hold.
func contents(s *Snapshot, table Table) (map[int]string, error) {
	all := map[int]string{}
	var fault error
	err := s.Scan(Key(testResource, 0, table), "", func(key string, value []byte) bool {
		if schema.IsHolder(key) {
			var batch *core.Batch
			batch, fault = s.Batch(HeldBatch(value))
			if fault != nil {
				return false
			}
			value = batch.Record(0).Body
		}
		all[int(KeyNumber(key, 0))] = string(value)
		return true
	})
	return all, errors.Join(err, fault)
}

func (r *rig) read(table Table) (map[int]string, error) {
	s := r.Snapshot()
	defer s.Close()
	return contents(s, table)
}

func (r *rig) expect(table Table, want map[int]string) {
	r.t.Helper()
	s := r.Snapshot()
	defer s.Close()
	r.expectIn(s, table, want)
}

func (r *rig) expectIn(s *Snapshot, table Table, want map[int]string) {
	r.t.Helper()
	if got, err := contents(s, table); err != nil || !maps.Equal(got, want) {
		if len(got)+len(want) > 200 {
			r.t.Fatalf("table %#x differs: %d keys and error %v, want %d keys", table, len(got), err, len(want))
		}
		r.t.Fatalf("table %#x holds %.20v with error %v, want %.20v", table, got, err, want)
	}
}

func (r *rig) expectKind(err error, kind core.Kind) {
	r.t.Helper()
	if !errors.Is(err, kind) {
		r.t.Fatalf("got %v, want an error of kind %s", err, kind)
	}
}

func (r *rig) end() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int(r.synced.Position.Offset)
}

func (r *rig) firstSegment() []byte { return r.disk.Files()[r.segments.Path(1)] }

// flip changes a bit of the first segment; a second call puts it back.
func (r *rig) flip(at int) {
	data := r.firstSegment()
	data[at] ^= 1 << (at % 8)
	r.disk.SetFile(r.segments.Path(1), data)
}

func (r *rig) stateDir() string {
	return filepath.Join(r.options.Dir, schema.ShardDir, schema.StateDir)
}

// saveState copies Badger's files, and returns a function that puts the copy in their place.
func (r *rig) saveState(t *testing.T) (restore func()) {
	saved := t.TempDir()
	r.must(os.CopyFS(saved, os.DirFS(r.stateDir())))
	return func() { r.must(os.RemoveAll(r.stateDir()), os.CopyFS(r.stateDir(), os.DirFS(saved))) }
}

// editState works on the Badger of a closed store.
func (r *rig) editState(edit func(*kv.State)) {
	s, err := kv.Open(r.stateDir(), slog.New(slog.DiscardHandler), salvage.CheckTables)
	r.must(err)
	defer func() { r.must(s.DB.Close()) }()
	edit(s)
}
