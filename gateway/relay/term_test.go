package relay

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
)

// The budget outlives the term. When the term ends, a long poll may still be queued on its connection behind a write.
func TestALongPollThatOutlastsItsTermGivesItsMemoryBack(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	limits := core.DefaultLimits()
	storage, err := store.Open(store.Options{Dir: t.TempDir()})
	must(err)
	defer func() { _ = storage.Close() }()
	b, err := bridge.Open(storage, limits)
	must(err)
	defer b.Close()
	tokens, err := access.Open(storage, "")
	must(err)
	g := gateway.New(b, gateway.Parts{Tokens: tokens, Load: load.New(&limits), Logger: slog.New(slog.DiscardHandler)})
	receive, err := g.Lookup("queues.receive")
	must(err)
	term := &Term{gateway: g, store: storage}
	term.ctx, term.interrupt = context.WithCancelCause(t.Context())

	longPoll := &api.ReceiveRequest{Target: api.Target{Name: "jobs.*"}, Wait: api.Duration(time.Minute)}
	call, _ := term.start(receive, nil, longPoll)
	if g.Load.Memory.Used(memory.Waiting) == 0 {
		t.Fatal("the long poll has reserved nothing")
	}
	term.interrupt(errTermOver)
	term.reading.Lock()
	if _, err := call.Finish(t.Context()); !errors.Is(err, core.Unavailable) {
		t.Errorf("got %v", err)
	}
	if left := g.Load.Memory.Used(memory.Waiting); left != 0 {
		t.Errorf("%d bytes are still reserved", left)
	}
}
