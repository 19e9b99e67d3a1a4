package bridge

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
)

func TestASalvageMovesAFeedBackToTheEndOfItsLog(t *testing.T) {
	withFeed := func(dir string, prepare func(testBridge), act func(*store.Tx, *feed)) {
		b := testBridge{t: t}
		s, err := store.Open(store.Options{Dir: dir, Clock: clocktest.New()})
		b.must(err)
		defer func() { b.must(s.Close()) }()
		b.Bridge, err = Open(s, core.DefaultLimits())
		b.must(err)
		defer b.Close()
		prepare(b)
		b.must(s.Do(func(tx *store.Tx) error {
			f, err := b.feeds.Find("f")
			if err == nil {
				act(tx, f)
			}
			return err
		}))
	}
	damaged, salvaged, b := t.TempDir(), t.TempDir(), testBridge{t: t}
	withFeed(damaged, func(b testBridge) {
		putAll(b, b.Logs.Put, `{"name":"from","partitions":2}`, `{"name":"to"}`)
		_, err := b.PutFeed(requestOf[api.FeedEdit](b, `{"name":"f","log":"from","to":{"log":"to"},"paused":true}`))
		b.must(err)
	}, func(tx *store.Tx, f *feed) {
		// So it stands if the entries are lost that gave the log its messages and a third partition.
		f.progress.Next = []int64{0, 5, 1}
		f.saveProgress(tx)
	})
	b.must(os.Remove(filepath.Join(damaged, "FORMAT")))

	found, err := Inspect(t.Context(), damaged, nil)
	b.must(err)
	defer func() { b.must(found.Close()) }()
	b.must(found.Salvage(t.Context(), salvaged, io.Discard))
	withFeed(salvaged, func(testBridge) {}, func(_ *store.Tx, f *feed) {
		if !slices.Equal(f.progress.Next, []int64{0, 0}) || f.progress.Until != nil || len(found.Changes) != 1 {
			t.Errorf("the feed stands at %+v, and the changes are %q", f.progress, found.Changes)
		}
	})
}
