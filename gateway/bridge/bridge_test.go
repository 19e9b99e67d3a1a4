package bridge

import (
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
)

// testBridge is a bridge on a real store, whose requests are given as JSON.
type testBridge struct {
	*Bridge
	t testing.TB
}

func openTestBridge(t testing.TB) testBridge {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Clock: clocktest.New()})
	b := testBridge{t: t}
	b.must(err)
	t.Cleanup(func() { b.must(s.Close()) })
	b.Bridge, err = Open(s, core.DefaultLimits())
	b.must(err)
	t.Cleanup(b.Close)
	return b
}

func (b testBridge) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func requestOf[R any](b testBridge, text string) *R {
	b.t.Helper()
	request := new(R)
	b.must(api.Bind([]byte(text), request, b.Limits))
	return request
}

// putAll runs an operation for each request, all under one hold of the write lock.
func putAll[R, A any](b testBridge, put func(*store.Tx, *R) (*A, error), requests ...string) {
	b.t.Helper()
	b.must(b.Store.Do(func(tx *store.Tx) error {
		for _, text := range requests {
			if _, err := put(tx, requestOf[R](b, text)); err != nil {
				return err
			}
		}
		return nil
	}))
}

func numbered(count int, format string) (texts []string) {
	for i := range count {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}
