package brokermode_test

import (
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// BenchmarkPublishThroughAnExchange routes, stores and announces 500 messages at a time, as the gateway does, with a
// disk in memory. All have the same route and a priority, so that the caches of one publish have something to save.
func BenchmarkPublishThroughAnExchange(b *testing.B) {
	for _, c := range []struct {
		name       string
		queues     int
		queue      string
		binding    string
		withTap    bool
		cacheTerms bool
	}{
		{name: "one queue", queues: 1},
		{name: "one queue and a tap", queues: 1, withTap: true},
		{name: "ten transforms", queues: 10, binding: `,"transform":"{'id': value.id}"`},
		{name: "ten queues", queues: 10},
		{name: "ten queues with TermsCache", queues: 10, cacheTerms: true},
		{name: "ten ordered", queues: 10, queue: `"ordered":true`},
		{name: "ten ordered with TermsCache", queues: 10, queue: `"ordered":true`, cacheTerms: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newQueueRig(b)
			router := r.newFanOut(c.queues, c.queue, c.binding)
			if c.withTap {
				tap, err := router.NewTap(&api.SubscribeRequest{Pattern: new("order.*.cancelled")})
				r.must(err)
				x, err := router.Find("x")
				r.must(err)
				tap.Start(x)
				defer tap.Close()
			}

			message := core.Message{
				Kind: core.JSON, Body: []byte(`{"id":1}`), Priority: 1,
				Route: "order.eu.paid", Key: []byte("5b1f0c1e-7d0a-4c55-9a43-0e6f1d2c3b4a"),
			}
			var records []byte
			for range 500 {
				records = message.AppendRecord(records)
			}
			batch, err := core.ParseBatch(records, &r.limits)
			r.must(err)

			for b.Loop() {
				route, err := router.Route("x", batch)
				r.must(err)
				r.must(r.store.Do(func(tx *store.Tx) error { return r.storeLegs(tx, route, c.cacheTerms) }))
				route.Announce(1, func(int) bool { return true })
			}
		})
	}
}

// newFanOut makes the exchange "x" and binds new queues to it. queue and binding are more of their settings, as JSON.
func (r *queueRig) newFanOut(queues int, queue, binding string) (router *brokermode.Router) {
	exchange := api.Edit{Target: api.Target{Name: "x"}}
	r.must(r.store.Do(func(tx *store.Tx) (err error) {
		router, err = brokermode.OpenRouter(tx, &r.limits)
		if err == nil {
			_, err = router.Put(tx, &api.ExchangeEdit{Edit: exchange})
		}
		return err
	}))

	for i := range queues {
		name := fmt.Sprint("q", i)
		r.put(name, "{"+queue+"}")
		var edit api.BindingEdit
		settings := fmt.Appendf(nil, `{"to":{"queue":%q},"pattern":"order.*.paid"%s}`, name, binding)
		r.must(api.Bind(settings, &edit, &r.limits))
		edit.Name, edit.Binding = "x", name
		r.must(r.store.Do(func(tx *store.Tx) error {
			_, err := router.Bind(tx, &edit, func(brokermode.Target) error { return nil })
			return err
		}))
	}
	return router
}

func (r *queueRig) storeLegs(tx *store.Tx, route *brokermode.Route, cacheTerms bool) error {
	var terms *brokermode.TermsCache
	if cacheTerms {
		terms = &brokermode.TermsCache{}
	}
	var estimate brokermode.Estimate
	slots := make([]store.Slot, route.Batch.Len())
	for _, leg := range route.Legs {
		q, err := r.engine.Find(leg.Name)
		if err != nil {
			return err
		}
		records := store.Cargo{Batch: &route.Batch, Picked: leg.Records, Slots: slots}
		enqueue := brokermode.Enqueue{Queue: q, Cargo: records, Terms: terms}
		estimate.Add(&enqueue)
		enqueue.Apply(tx)
	}
	return nil
}
