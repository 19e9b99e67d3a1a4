package bridge

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
)

// addFollower makes the log "a" with three messages, and a share group's queue on it.
func (b testBridge) addFollower() (f *followers.Follower) {
	putAll(b, b.Logs.Put, `{"name":"a"}`)
	done, err := b.Publish(api.LogMode,
		requestOf[api.BatchRequest](b, `{"name":"a","messages":[{"value":0},{"value":1},{"value":2}]}`))
	b.must(err)
	b.must(done.Ticket.Wait())
	b.must(b.Store.Do(func(tx *store.Tx) error {
		log, err := b.Logs.Find("a")
		if err == nil {
			f, err = b.Followers.Add(tx, log, "share", "g", api.QueueSettings{}, followers.Start{})
		}
		return err
	}))
	return f
}

// leaseFrom returns the offsets that a new consumer gets from partition 0.
func (b testBridge) leaseFrom(f *followers.Follower, most int) (offsets []int64) {
	var fetch *followers.Fetch
	ticket, err := b.Store.Update(func(tx *store.Tx) error {
		wants := []followers.Want{{Follower: f, Partitions: []int{0}}}
		budget := api.Budget{Messages: most, Bytes: math.MaxInt}
		fetch = b.Followers.Fetch(tx, b.Followers.NewConsumer(), wants, budget, 0)
		return nil
	})
	b.must(err)
	runs, err := fetch.Finish(b.t.Context(), ticket)
	b.must(err)
	for _, run := range runs {
		for offset := range run.All {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func TestASalvageKeepsAFollowerAndItsMessages(t *testing.T) {
	found, b := salvageAfter(t, clocktest.New(), func(b testBridge) { b.leaseFrom(b.addFollower(), 2) })
	f := b.Followers.Find("a~~share.g")
	got := slices.Concat(b.leaseFrom(f, 10), b.leaseFrom(f, 10))
	if !found.Sound || !slices.Equal(got, []int64{0, 1, 2}) {
		t.Errorf("got offsets %v, after %+v", got, found)
	}
}

func TestASalvageDropsAFollowerThatHasLostItsLog(t *testing.T) {
	found, b := salvageAfter(t, clocktest.New(), func(b testBridge) {
		f := b.addFollower()
		b.must(b.Store.Do(func(tx *store.Tx) error {
			f.Log.Delete(tx)
			return nil
		}))
	})
	const want = `queue "a~~share.g" is dropped`
	if b.Shares.Has("g") || len(found.Changes) != 1 || !strings.HasPrefix(found.Changes[0], want) {
		t.Errorf("the changes are %q", found.Changes)
	}
}

func TestASalvageMovesAFollowerBackToTheEndOfItsLog(t *testing.T) {
	_, b := salvageAfter(t, clocktest.New(), func(b testBridge) {
		f := b.addFollower()
		b.must(b.Store.Do(func(tx *store.Tx) error {
			f.Seek(tx, 0, brokermode.Place{Next: 7})
			return nil
		}))
	})
	b.must(b.Store.Do(func(*store.Tx) error {
		if place := b.Followers.Find("a~~share.g").Place(0); place.Next != 3 {
			t.Errorf("it stands at %+v", place)
		}
		return nil
	}))
}
