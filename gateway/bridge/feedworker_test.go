package bridge

import (
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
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

	m := &feedWorker{bridge: b, ctx: t.Context()}
	m.feedRules, err = compileFeed(
		api.FeedSettings{Log: "from", To: api.Destination{Log: "to"}, Filter: new("value == 1")},
		b.Limits,
	)
	must(err)
	fetched, err := logs["from"].Pull(logmode.Progress{}, 0)
	must(err)
	l, err := m.buildBatch(fetched)
	must(err)
	must(storage.Do(func(tx *store.Tx) (err error) {
		for i := 0; i < feeds && err == nil; i++ {
			_, err = m.stage(tx, l, 0)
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
		request.Messages.Append(
			core.Record{Kind: core.Text, Fields: core.AppendField(nil, core.FieldKey, []byte(key)), Body: []byte(body)},
		)
		done, err := b.Publish(api.LogMode, request)
		must(err)
		must(done.Ticket.Wait())
	}
	publish("a", "superseded")
	publish("b", "kept")

	fetched, err := from.Pull(logmode.Progress{}, 0)
	must(err)
	m := &feedWorker{bridge: b, ctx: t.Context()}
	m.feedRules, err = compileFeed(api.FeedSettings{Log: "from", To: api.Destination{Log: "to"}}, b.Limits)
	must(err)
	l, err := m.buildBatch(fetched)
	must(err)
	publish("a", "newer")
	must(b.Logs.Compact())
	must(b.Store.Do(func(tx *store.Tx) error {
		if tx.Holds(l.slots[0].Batch) || !tx.Holds(l.slots[1].Batch) {
			t.Error("compaction must have let go of the first batch, and only of that")
		}
		_, err := m.stage(tx, l, 0)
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
