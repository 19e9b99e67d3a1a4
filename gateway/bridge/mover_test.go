package bridge

import (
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
			if _, err = b.Logs.Put(tx, &api.LogEdit{Edit: api.Edit{Target: api.Target{Name: name}}}); err == nil {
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

	m := &mover{bridge: b, ctx: t.Context()}
	m.feedRules, err = compileFeed(api.FeedSettings{Log: "from", To: api.Destination{Log: "to"}, Filter: new("value == 1")}, b.Limits)
	must(err)
	haul, err := logs["from"].Pull(logmode.Progress{}, 0)
	must(err)
	l, err := m.sift(haul)
	must(err)
	must(storage.Do(func(tx *store.Tx) (err error) {
		for i := 0; i < feeds && err == nil; i++ {
			_, err = m.store(tx, l, 0)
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
