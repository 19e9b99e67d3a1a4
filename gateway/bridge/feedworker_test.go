package bridge

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/logmode"
)

// Feeds of one log wake together, and each brings the same batch's records into the same entry.
func TestManyFeedsMayBringOneBatchToALogAtOnce(t *testing.T) {
	const feeds = 150
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	storage, err := store.Open(store.Options{Dir: t.TempDir()})
	must(err)
	defer func() { _ = storage.Close() }()
	b, err := Open(storage, core.DefaultLimits())
	must(err)
	defer b.Close()
	logs := map[string]*logmode.Log{}
	for _, name := range []string{"from", "to"} {
		must(storage.Do(func(tx *store.Tx) (err error) {
			_, err = b.Logs.Put(tx, &api.LogEdit{Edit: api.Edit{Target: api.Target{Name: name}}})
			if err == nil {
				logs[name], err = b.Logs.Find(name)
			}
			return err
		}))
	}
	request := &api.BatchRequest{Target: api.Target{Name: "from"}}
	for i := range core.BatchRecords {
		request.Messages.Append(core.Record{Kind: core.JSON, Body: []byte{byte('0' + i%2)}})
	}
	done, err := b.Publish(api.LogMode, request)
	must(err)
	must(done.Ticket.Wait())

	w := &feedWorker{bridge: b, ctx: t.Context()}
	settings := api.FeedSettings{Log: "from", To: api.Destination{Log: "to"}, Filter: new("value == 1")}
	w.feedRules, err = compileFeed(settings, b.Limits)
	must(err)
	fetched, err := logs["from"].Pull(logmode.Progress{}, 0)
	must(err)
	fb, err := w.buildBatch(fetched)
	must(err)
	must(storage.Do(func(tx *store.Tx) (err error) {
		for i := 0; i < feeds && err == nil; i++ {
			_, err = w.stage(tx, fb, 0)
		}
		return err
	}))
	must(storage.Do(func(*store.Tx) error {
		if got := logs["to"].Lag(logmode.Progress{}); got != feeds*core.BatchRecords/2 {
			t.Errorf("the log has %d messages", got)
		}
		return nil
	}))
}

func TestAFeedStoresAnewWhatCompactionReleasedSinceItsFetch(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	folder := t.TempDir()
	open := func() *Bridge {
		storage, err := store.Open(store.Options{Dir: folder})
		must(err)
		b, err := Open(storage, core.DefaultLimits())
		must(err)
		return b
	}
	b := open()
	shut := func() {
		b.Close()
		must(b.Store.Close())
	}
	defer shut()
	var from *logmode.Log
	must(b.Store.Do(func(tx *store.Tx) (err error) {
		for _, settings := range []string{`{"name":"from","compact":true}`, `{"name":"to"}`} {
			edit := &api.LogEdit{}
			if err = api.Bind([]byte(settings), edit, b.Limits); err != nil {
				return err
			}
			if _, err = b.Logs.Put(tx, edit); err != nil {
				return err
			}
		}
		from, err = b.Logs.Find("from")
		return err
	}))
	publish := func(key, body string) {
		request := &api.BatchRequest{Target: api.Target{Name: "from"}}
		request.Messages.Uses = 1 << core.FieldKey
		fields := core.AppendField(nil, core.FieldKey, []byte(key))
		request.Messages.Append(core.Record{Kind: core.Text, Fields: fields, Body: []byte(body)})
		done, err := b.Publish(api.LogMode, request)
		must(err)
		must(done.Ticket.Wait())
	}
	publish("a", "superseded")
	publish("b", "kept")

	fetched, err := from.Pull(logmode.Progress{}, 0)
	must(err)
	w := &feedWorker{bridge: b, ctx: t.Context()}
	w.feedRules, err = compileFeed(api.FeedSettings{Log: "from", To: api.Destination{Log: "to"}}, b.Limits)
	must(err)
	fb, err := w.buildBatch(fetched)
	must(err)
	publish("a", "newer")
	must(b.Logs.Compact())
	must(b.Store.Do(func(tx *store.Tx) error {
		if tx.Holds(fb.slots[0].Batch) || !tx.Holds(fb.slots[1].Batch) {
			t.Error("compaction must have let go of the first batch, and only of that")
		}
		_, err := w.stage(tx, fb, 0)
		return err
	}))

	// After a restart, no cache has the batch that was let go.
	shut()
	b = open()
	reader, err := b.Logs.NewReader(&api.ReadRequest{Target: api.Target{Name: "to"}})
	must(err)
	answer, err := reader.Read(t.Context(), 0)
	must(err)
	var got []string
	for _, run := range answer.Runs {
		for _, record := range run.All {
			got = append(got, string(record.Fields.Get(core.FieldKey))+"="+string(record.Body))
		}
	}
	if !slices.Equal(got, []string{"a=superseded", "b=kept"}) {
		t.Errorf("the destination has %q", got)
	}
}

// A disk that is only nearly full refuses the feed's messages. This one refuses the write lock itself.
func TestAFeedShowsThatItWaitsWhileTheDiskRefusesEveryChange(t *testing.T) {
	const capacity = 1 << 30
	b := testBridge{t: t}
	clock := clocktest.New()
	disk := storetest.NewDisk()
	s, err := store.Open(store.Options{Dir: t.TempDir(), Clock: clock, FS: disk})
	b.must(err)
	defer func() { b.must(s.Close()) }()
	budget := memory.New(memory.DefaultBytes, memory.DefaultBytes)
	b.Bridge, err = OpenWithin(s, core.DefaultLimits(), budget)
	b.must(err)
	defer b.Close()

	// The store reads the disk's free space once a second.
	eventually := func(what string, holds func() bool) {
		t.Helper()
		deadline := time.Now().Add(10 * time.Second)
		for !holds() {
			if time.Now().After(deadline) {
				t.Fatalf("timed out waiting until %s", what)
			}
			clock.Advance(time.Second)
			time.Sleep(time.Millisecond)
		}
	}
	stats := func() api.FeedStats {
		var described *api.Feed
		_, err := s.Inspect(func(tx *store.Tx) (err error) {
			described, err = b.GetFeed(tx, &api.Target{Name: "f"})
			return err
		})
		b.must(err)
		return described.Stats
	}

	// Taking all memory for feeds keeps the worker from moving the message before the disk is full.
	feedMemory := budget.Reservation(memory.Feeds, nil)
	feedMemory.Set(memory.DefaultBytes)
	putAll(b, b.Logs.Put, `{"name":"from"}`, `{"name":"to"}`)
	done, err := b.Publish(api.LogMode, requestOf[api.BatchRequest](b, `{"name":"from","messages":[{"value":1}]}`))
	b.must(errors.Join(err, done.Ticket.Wait()))
	_, err = b.PutFeed(requestOf[api.FeedEdit](b, `{"name":"f","log":"from","from":"earliest","to":{"log":"to"}}`))
	b.must(err)

	// The clock has stood still, so the store has no ballast to give up.
	disk.SetSpace(capacity, capacity)
	eventually("the store refuses the write lock", func() bool {
		return errors.Is(s.Do(func(*store.Tx) error { return nil }), core.DiskFull)
	})
	feedMemory.Release()
	eventually("the feed shows that it waits", func() bool { return stats().Waiting != nil })
	got := stats()
	if got.State != api.FeedRunning || got.Moved != 0 || !strings.Contains(*got.Waiting, "reserve is spent") {
		t.Errorf("on a full disk the feed is %s, has moved %d and waits for %q", got.State, got.Moved, *got.Waiting)
	}

	disk.SetSpace(capacity, 0)
	eventually("the feed moves the message", func() bool { return stats().Moved > 0 })
	got = stats()
	if got.State != api.FeedRunning || got.Moved != 1 || got.Waiting != nil {
		t.Errorf("with space again the feed has %+v", got)
	}
}
