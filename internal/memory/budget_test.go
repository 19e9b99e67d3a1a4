package memory

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem-mq/tandem/core"
)

const mebibyte = 1 << 20

func newDefault() *Budget { return New(DefaultBytes, 96*mebibyte) }

// fill reserves pieces until one is refused.
func fill(b *Budget, p Pool, token any, piece int) (taken []*Reservation) {
	for r := b.Reservation(p, token); r.Cover(piece); r = b.Reservation(p, token) {
		taken = append(taken, r)
	}
	return taken
}

func TestAllPoolsTogetherStayWithinTheBudgetAndEachKeepsItsFloor(t *testing.T) {
	b := newDefault()
	var total int64
	for p := range Pools {
		fill(b, p, nil, SmallBytes)
		total += b.Used(p)
		if floor := layout[p].floor * mebibyte; b.Used(p) < floor || b.Used(p) > layout[p].ceiling*mebibyte {
			t.Errorf("%s has %d bytes", p, b.Used(p))
		}
	}
	// Each of the two pools without a floor takes one reservation all the same.
	if total < DefaultBytes || total > DefaultBytes+2*SmallBytes {
		t.Errorf("%d bytes are reserved of %d", total, DefaultBytes)
	}
}

func TestOneTokenLeavesRoomForAnotherAndLargeOnesForSmall(t *testing.T) {
	b := newDefault()
	fill(b, Requests, "greedy", mebibyte)
	if !b.Reservation(Requests, "modest").Cover(8 * mebibyte) {
		t.Error("another token finds no room")
	}
	fill(b, Requests, nil, mebibyte)
	if !b.Reservation(Requests, "modest").Cover(SmallBytes) {
		t.Error("a small reservation finds no room")
	}
}

func TestSmallOnesFindRoomWhenAnotherPoolHasTakenAllThatIsShared(t *testing.T) {
	b := newDefault()
	fill(b, Requests, nil, mebibyte)
	b.Reservation(Routing, nil).Cover(DefaultBytes)
	if small := len(fill(b, Requests, nil, SmallBytes)); small*SmallBytes != 4*mebibyte {
		t.Errorf("%d small reservations fit", small)
	}
}

func TestTheLargestFitsAloneAndOnlyAlone(t *testing.T) {
	b := newDefault()
	first, second := b.Reservation(Routing, nil), b.Reservation(Routing, nil)
	if !first.Cover(2*DefaultBytes) || second.Cover(1) {
		t.Fatal("one that is too large must fit, and then nothing beside it")
	}
	first.Release()
	if !second.Cover(1) || first.Cover(2*DefaultBytes) {
		t.Fatal("it must not fit beside another")
	}
}

func TestTokensAreServedRoundRobinAtAFullPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newDefault()
		taken := fill(b, Scans, nil, mebibyte)
		var served []string
		for _, token := range strings.Split("aaaabc", "") {
			go func() {
				_ = b.Reservation(Scans, token).Await(t.Context(), mebibyte)
				served = append(served, token)
			}()
			synctest.Wait()
		}
		for _, r := range taken[:6] {
			r.Release()
			synctest.Wait()
		}
		if got := strings.Join(served, ""); got != "abcaaa" {
			t.Errorf("served %s", got)
		}
	})
}

func TestARequestThatFindsNoRoomIsBusyAndHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newDefault()
		b.Reservation(Results, nil).Set(20 * mebibyte)
		if err := b.Reservation(Results, nil).AwaitBriefly(20 * mebibyte); !errors.Is(err, core.Busy) {
			t.Errorf("got %v", err)
		}
		if !b.Reservation(Results, nil).Cover(mebibyte) {
			t.Error("the waiter that gave up is still queued")
		}
	})
}

func TestAClientGetsNoMoreThanItsShareUntilItReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newDefault()
		ctx, _ := b.Connect(t.Context(), 4*mebibyte, nil)
		granted := make(chan *Hold, 100)
		for range cap(granted) {
			go func() {
				if _, hold := NewHold(ctx); hold.Messages().Await(ctx, mebibyte) == nil {
					granted <- hold
				}
			}()
		}
		for range cap(granted) {
			synctest.Wait()
			if used := b.Used(Messages); used == 0 || used > 5*mebibyte {
				t.Fatalf("the client holds %d bytes", used)
			}
			(<-granted).Release()
		}
	})
}

func TestOnlyAStalledClientIsCutOffAndOnlyWhenOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newDefault()
		held := b.Reservation(Messages, nil)
		held.Set(64 * mebibyte)
		var cut []string
		watch := func(name string) *Client {
			return b.Watch(func() {
				cut = append(cut, name)
				go held.Release()
			})
		}
		watch("stalled").BeginWrite()
		idle := watch("idle")
		idle.BeginWrite()
		idle.EndWrite()
		time.Sleep(time.Hour)
		watch("reading").BeginWrite()
		err := b.Reservation(Messages, nil).AwaitBriefly(mebibyte)
		if err != nil || !slices.Equal(cut, []string{"stalled"}) {
			t.Errorf("cut off %v, and then: %v", cut, err)
		}
	})
}

func TestOnlyAClientFarPastItsShareIsCutOffForItsBacklog(t *testing.T) {
	b := newDefault()
	var cut []int
	for _, unread := range []int{20, 40, 10} {
		ctx, _ := b.Connect(t.Context(), 4*mebibyte, func() { cut = append(cut, unread) })
		_, hold := NewHold(ctx)
		arrived := b.Reservation(Messages, nil)
		arrived.Set(unread * mebibyte)
		hold.Adopt(arrived)
	}
	for range 3 {
		b.CutOffGreediest()
	}
	if !slices.Equal(cut, []int{40, 20}) {
		t.Errorf("cut off those with %v MiB unread", cut)
	}
}

// Workers hold memory in one pool while they wait in later ones, and some give up.
func TestWorkThatWaitsInOrderAlwaysEndsAndGivesAllBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16*mebibyte, mebibyte)
		var workers sync.WaitGroup
		for worker := range uint64(200) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(1, worker))
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+worker%2*1e6)*time.Second)
				defer cancel()
				for p := range Pools {
					r := b.Reservation(p, worker%3)
					defer r.Release()
					if random.IntN(2) == 0 && r.Await(ctx, 1<<random.IntN(25)) != nil && worker%2 == 1 {
						t.Errorf("worker %d waited for ever in %s", worker, p)
					}
					time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				}
			})
		}
		workers.Wait()
		if fresh := New(16*mebibyte, mebibyte); b.shared != fresh.shared || b.waiters != 0 {
			t.Errorf("%d shared bytes and %d waiters are left", b.shared, b.waiters)
		}
		for p := range Pools {
			if b.Used(p) != 0 || len(b.pools[p].byToken) != 0 {
				t.Errorf("%s still has %d bytes", p, b.Used(p))
			}
		}
	})
}

func TestSizesCoverJSON(t *testing.T) {
	for _, text := range []string{"", "plain text of some length", strings.Repeat("\x01", 21), `"é" \ 日本語` + "\n\t"} {
		got := EscapedSize([]byte(text))
		want := len(core.AppendJSONString(nil, []byte(text))) - len(`""`)
		if got != want {
			t.Errorf("%q takes %d bytes, not %d", text, want, got)
		}
		value := struct {
			Names []string
			When  *time.Time
			Sizes map[string]int
		}{[]string{text, text}, &time.Time{}, map[string]int{text: 1 << 40}}
		if encoded, _ := json.Marshal(value); SizeOf(value) < len(encoded) {
			t.Errorf("%d bytes do not cover %s", SizeOf(value), encoded)
		}
	}
}
