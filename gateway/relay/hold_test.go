package relay

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// briefLeader takes only so many orders.
type briefLeader struct {
	room  int
	taken []*order
}

func (l *briefLeader) take(o *order) bool {
	if len(l.taken) == l.room {
		return false
	}
	l.taken = append(l.taken, o)
	return true
}

func newRelay(t *testing.T) (r *Relay, publish *gateway.Operation) {
	t.Helper()
	r = New("", core.DefaultLimits(), slog.New(slog.DiscardHandler))
	t.Cleanup(r.Close)
	publish, err := gateway.NewFront(core.DefaultLimits(), gateway.Parts{}, r).Lookup("exchanges.publish")
	if err != nil {
		t.Fatal(err)
	}
	return r, publish
}

func TestOrdersKeepTheirOrderFromLeaderToLeader(t *testing.T) {
	r, publish := newRelay(t)
	var sent []*order
	submit := func() {
		sent = append(sent, newOrder(kindCall, publish, nil, &api.PublishRequest{}))
		r.hold.submit(sent[len(sent)-1])
	}
	first, second, third := &briefLeader{room: 2}, &briefLeader{room: 1}, &briefLeader{room: 9}
	submit()
	r.hold.open(first)
	submit()
	submit() // the leader has ended, and the hold does not know yet
	r.hold.shut(slices.Clone(first.taken[1:]))
	submit()
	r.hold.open(second) // it ends while it is given what was held
	r.hold.shut(nil)
	r.hold.open(third)
	submit()
	if got := slices.Concat(first.taken[:1], second.taken, third.taken); !slices.Equal(got, sent) {
		t.Errorf("sent %v, but the leaders ran %v", sent, got)
	}
}

func TestOnlyACapturedMessageIsInDoubtWhenItFindsNoLeader(t *testing.T) {
	r, publish := newRelay(t)
	addressed, captured := r.Start(publish, nil, &api.PublishRequest{}), r.Start(publish, nil, &api.PublishRequest{Captured: true})
	r.Close()
	if _, err := addressed.Finish(t.Context()); !errors.Is(err, core.Unavailable) {
		t.Errorf("a publish: %v", err)
	}
	if _, err := captured.Finish(t.Context()); !errors.Is(err, core.OutcomeUnknown) {
		t.Errorf("a captured one: %v", err)
	}
}

// If each withdrawal searched the hold, they would together outlast the time for which the one that stays is held.
func TestWithdrawingManyOrdersDelaysNoOther(t *testing.T) {
	r, publish := newRelay(t)
	orders := make([]*order, 60_000)
	for i := range orders {
		orders[i] = newOrder(kindCall, publish, nil, &api.Nothing{})
		r.hold.submit(orders[i])
	}
	stays := orders[len(orders)/2]
	for _, o := range orders {
		if o != stays {
			r.hold.withdraw(o)
			<-o.done
		}
	}
	leader := &briefLeader{room: len(orders)}
	r.hold.open(leader)
	if !slices.Equal(leader.taken, []*order{stays}) || r.hold.bytes != 0 {
		t.Errorf("the leader got %d orders, and %d bytes count as held", len(leader.taken), r.hold.bytes)
	}
}
