package brokermode

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// rig is a router with one exchange, "x", for which every queue exists.
type rig struct {
	testing.TB
	*Router
	store *store.Store
}

func newRig(t testing.TB) *rig {
	storage, err := store.Open(store.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = storage.Close() })
	s := &rig{TB: t, store: storage}
	s.update(func(tx *store.Tx) (err error) {
		s.Router, err = OpenRouter(tx, new(core.DefaultLimits()))
		if err == nil {
			_, err = s.Put(tx, &api.ExchangeEdit{Edit: api.Edit{Target: api.Target{Name: "x"}}})
		}
		return err
	})
	return s
}

func (s *rig) update(act func(*store.Tx) error) {
	s.Helper()
	if err := s.store.Do(act); err != nil {
		s.Fatal(err)
	}
}

func (s *rig) bindMany(count int, settings func(i int) string) {
	s.Helper()
	s.update(func(tx *store.Tx) (err error) {
		for i := 0; i < count && err == nil; i++ {
			edit := &api.BindingEdit{}
			if err = api.Bind([]byte(settings(i)), edit, s.limits); err == nil {
				edit.Name, edit.Binding = "x", fmt.Sprint("b", i)
				_, err = s.Bind(tx, edit, func(Target) error { return nil })
			}
		}
		return err
	})
}

func routedBatch(count int, route func(i int) string) (batch core.Batch) {
	for i := range count {
		fields := core.AppendField(nil, core.FieldRoute, route(i))
		batch.Append(core.Record{Kind: core.JSON, Body: []byte(`{"id":1}`), Fields: fields})
	}
	return batch
}

func TestARouteThroughADeletedExchangeIsNotCurrent(t *testing.T) {
	s := newRig(t)
	x := s.findUnlocked("x")
	s.update(func(tx *store.Tx) error {
		s.Delete(tx, x)
		return nil
	})
	s.byName.Store("x", x) // as for a publish that found it a moment before
	route, err := s.Route("x", routedBatch(1, func(int) string { return "a" }))
	if err != nil || route.IsCurrent() {
		t.Errorf("the route is current, or failed: %v", err)
	}
}

func TestRoutingIsBounded(t *testing.T) {
	fallback := func(i int) string { return fmt.Sprintf(`{"to":{"queue":"q"},"fallback":%v}`, i > 0) }
	longName := func(i int) string { return fmt.Sprintf(`{"to":{"queue":"%0200d"}}`, i) }
	openPattern := func(i int) string {
		words := strings.NewReplacer("0", "#.a.", "1", "#.*.").Replace(fmt.Sprintf("%010b", i))
		return fmt.Sprintf(`{"to":{"queue":"q"},"pattern":"%sz"}`, words)
	}
	for name, c := range map[string]struct {
		bindings, messages int
		settings           func(i int) string
		route              string
	}{
		"fallbacks that are passed over": {500, 2100, fallback, "a"},
		"long names in the answer":       {200, 2000, longName, "a"},
		"patterns that stay open":        {1024, 1, openPattern, strings.Repeat("a.", 500) + "a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRig(t)
			s.bindMany(c.bindings, c.settings)
			batch := routedBatch(c.messages, func(int) string { return c.route })
			if _, err := s.Route("x", batch); !errors.Is(err, core.TooLarge) {
				t.Errorf("got %v", err)
			}
			if _, err := s.Route("x", routedBatch(1, func(int) string { return "a" })); err != nil {
				t.Errorf("a small publish got %v", err)
			}
		})
	}
}

func TestSubscriptionsCannotMakeAPublishFail(t *testing.T) {
	const messages = 10_000
	s := newRig(t)
	for range core.Deliveries/messages + 1 {
		tap, err := s.NewTap(&api.SubscribeRequest{})
		if err != nil {
			t.Fatal(err)
		}
		tap.Start(s.findUnlocked("x"))
	}
	if _, err := s.Route("x", routedBatch(messages, func(int) string { return "a" })); err != nil {
		t.Error(err)
	}
}

func TestASubscriptionThatFallsBehindGetsAllUpToItsEnd(t *testing.T) {
	s := newRig(t)
	tap, _ := s.NewTap(&api.SubscribeRequest{})
	tap.Start(s.findUnlocked("x"))
	var batch core.Batch
	batch.Append(core.Record{Body: make([]byte, 1<<20)})
	for range 20 {
		route, _ := s.Route("x", batch)
		route.Announce(1, func(int) bool { return true })
	}
	var err error
	got := 0
	for err == nil {
		var messages api.Messages
		messages, err = tap.Next(t.Context())
		got += messages.Len()
	}
	if got != core.TapBytes>>20 || !errors.Is(err, core.Busy) {
		t.Errorf("got %d messages, then %v", got, err)
	}
}

func TestBindingsWithTheSameExpressionsShareARecord(t *testing.T) {
	s := newRig(t)
	s.bindMany(10, func(i int) string { return fmt.Sprintf(`{"to":{"queue":"q%d"},"key":"value.id + %d"}`, i, i%2) })
	route, err := s.Route("x", routedBatch(3, func(int) string { return "a" }))
	if err != nil || route.Batch.Len() != 3*(1+2) {
		t.Fatalf("got %d records, %v", route.Batch.Len(), err)
	}
	for i, leg := range route.Legs {
		if key := string(route.Batch.Record(leg.Records[2]).Fields.Get(core.FieldKey)); key != fmt.Sprint(1+i%2) {
			t.Errorf("%s got the key %s", leg.Name, key)
		}
	}
}
