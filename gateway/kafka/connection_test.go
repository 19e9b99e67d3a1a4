package kafka

import (
	"context"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// converse serves one connection with these handlers. It sends the requests, and returns all that comes back.
func converse(t *testing.T, handlers []handler, requests ...kmsg.Request) []byte {
	t.Helper()
	limits := core.DefaultLimits()
	g := gateway.NewFront(limits, gateway.Parts{
		Tokens: access.NewMirror("", nil), Load: load.New(&limits),
		Counters: monitor.NewCounters(), Logger: slog.New(slog.DiscardHandler),
	}, nil)
	p := New(g, Options{})
	for _, h := range handlers {
		p.apis[h.key] = h
	}
	var frames []byte
	for _, request := range requests {
		frames = append(frames, kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)...)
	}

	client, socket := net.Pipe()
	p.admit(t.Context(), socket)
	_, _ = client.Write(frames)
	received, _ := io.ReadAll(client)
	p.running.Wait()
	if held := g.Load.Requests.Used(); held != 0 {
		t.Errorf("%d bytes are still claimed", held)
	}
	return received
}

func TestAPanicClosesTheConnectionAndWhatHasStartedIsStillFinished(t *testing.T) {
	const panicsAtStart, panicsAtFinish = 1, 2
	for _, when := range []int32{panicsAtStart, panicsAtFinish} {
		started, finished := 0, 0
		produce := pipelined(0, 0, func(_ *session, request *kmsg.ProduceRequest, _ *load.Claim) finisher {
			if request.TimeoutMillis == panicsAtStart {
				panic("at the start")
			}
			started++
			return func(ctx context.Context) (kmsg.Response, error) {
				if ctx.Err() == nil {
					finished++
				}
				if request.TimeoutMillis == panicsAtFinish {
					panic("at the finish")
				}
				return request.ResponseKind(), nil
			}
		})
		sound, buggy := &kmsg.ProduceRequest{}, &kmsg.ProduceRequest{TimeoutMillis: when}
		received := converse(t, []handler{produce}, sound, buggy, sound)
		if oneResponse := 12; len(received) != oneResponse || started != finished {
			t.Errorf("case %d: got %x; %d started and %d finished", when, received, started, finished)
		}
	}
}

func TestComplaintsComeInABurstAndThenAtIntervals(t *testing.T) {
	var c complaints
	now := time.Unix(1000, 0)
	lines := 0
	for range 100 {
		if _, isAdmitted := c.admit(now); isAdmitted {
			lines++
		}
	}
	omitted, isAdmitted := c.admit(now.Add(complaintInterval))
	if lines != complaintBurst || !isAdmitted || omitted != 100-complaintBurst {
		t.Errorf("%d lines at once, and later %t with %d omitted", lines, isAdmitted, omitted)
	}
}
