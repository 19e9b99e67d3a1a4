package scale

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

const (
	overloadFactor, overloadMemory = 10, 512
	overloadFor                    = 20 * time.Second
	// The batch is work to route, so that two cores can offer ten times what they can store.
	floodMessages, floodFilters = 100, 40
)

// flood offers batches on a schedule, whether or not the earlier ones have been answered.
type flood struct {
	*process
	batch                    []byte
	http                     *http.Client
	sent, stored, busy, lost atomic.Int64
}

func BenchmarkOverload(b *testing.B) {
	for _, protocol := range []string{"rest", "websocket", "nats"} {
		b.Run(protocol, func(b *testing.B) {
			f := newFlood(b)
			capacity := f.measureCapacity()
			before := describe(b, f.Log("all")).Stats.Partitions[0].Latest
			f.stored.Store(0)
			connect := map[string]func() func(){"rest": f.overREST, "websocket": f.overSockets, "nats": f.overNATS}
			offer := connect[protocol]()
			ctx, stop := context.WithTimeout(b.Context(), overloadFor)
			defer stop()
			var readers sync.WaitGroup
			for range 50 {
				readers.Go(func() { f.replayUntil(ctx) })
			}
			for began := time.Now(); ctx.Err() == nil; time.Sleep(time.Millisecond) {
				for ctx.Err() == nil && float64(f.sent.Load()) < time.Since(began).Seconds()*capacity*overloadFactor {
					f.sent.Add(1)
					offer()
				}
			}
			readers.Wait()
			unanswered := func() int64 { return f.sent.Load() - f.stored.Load() - f.busy.Load() }
			ended := time.Now()
			drained := await(b, "all are answered",
				func() bool { return unanswered() == f.lost.Load() || time.Since(ended) > time.Minute })

			note("capacity", "%.0f batches of %d KB a second", capacity, len(f.batch)/1000)
			note("offered", "%.1f times that: %d stored, %d busy",
				float64(f.sent.Load())/overloadFor.Seconds()/capacity, f.stored.Load(), f.busy.Load())
			goal(b, "requests with no answer or another error", float64(unanswered()), 0, "")
			note("from the last request to the last answer", "%.1f s", drained.Seconds())
			goal(b, "the server's memory", float64(f.peakMemory())/megabyte, overloadMemory, "MB")
			appended := describe(b, f.Log("all")).Stats.Partitions[0].Latest - before
			if appended != f.stored.Load()*floodMessages || f.busy.Load() == 0 {
				b.Errorf("%d batches were confirmed and %d refused, and %d messages stored", f.stored.Load(),
					f.busy.Load(), appended)
			}
		})
	}
}

func newFlood(b *testing.B) *flood {
	f := &flood{
		process: startProcess(b),
		http:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true}},
	}
	message := `{"value":{"total":5,"items":[` + strings.Repeat(
		"1,",
		100,
	) + `1],"note":"` + strings.Repeat(
		"x",
		750,
	) + `"}}`
	f.batch = []byte(`{"messages":[` + strings.Repeat(message+",", floodMessages-1) + message + `]}`)
	f.createLog("all", client.LogSettings{MaxBytes: new(api.Size(200 * megabyte))})
	load{
		count:     200_000,
		bodyBytes: 1000,
		perBatch:  1000,
	}.publish(
		b,
		f.createLog("history", client.LogSettings{}).Target,
	)
	_, err := f.Exchange("in").Put(b.Context(), client.ExchangeSettings{})
	must(b, err)
	for n := range floodFilters {
		filter := fmt.Sprintf("sum(value.items) > %d", n)
		settings := client.BindingSettings{To: client.Destination{Log: "all"}, Filter: &filter}
		_, err = f.Exchange("in").Binding(fmt.Sprint(n)).Put(b.Context(), settings)
		must(b, err)
	}
	return f
}

func (f *flood) count(answer []byte) {
	switch {
	case bytes.Contains(answer[:min(len(answer), 40)], []byte(`"results"`)):
		f.stored.Add(1)
	case gjson.GetBytes(answer, "error.kind").Str == "busy":
		f.busy.Add(1)
	case f.lost.Add(1) == 1:
		note("the first other outcome", "%.200s", answer)
	}
}

func (f *flood) post() {
	response, err := f.http.Post(f.Server()+"/v1/exchanges/in/batch", "application/json", bytes.NewReader(f.batch))
	if err != nil {
		f.count([]byte(err.Error()))
		return
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // half an answer counts as lost
	f.count(answer)
}

func (f *flood) measureCapacity() (perSecond float64) {
	const period = 5 * time.Second
	var callers sync.WaitGroup
	for end, n := time.Now().Add(period), 0; n < 8; n++ {
		callers.Go(func() {
			for time.Now().Before(end) {
				f.post()
			}
		})
	}
	callers.Wait()
	return float64(f.stored.Load()) / period.Seconds()
}

// replayUntil asks for the largest answers that there are, and takes them slowly.
func (f *flood) replayUntil(ctx context.Context) {
	for ctx.Err() == nil {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet,
			f.Server()+"/v1/logs/history/messages?max=10000&from="+fmt.Sprint(time.Now().UnixMicro()%190_000), nil)
		if response, err := f.http.Do(request); err == nil {
			time.Sleep(2 * time.Second)
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}

func (f *flood) overREST() (offer func()) { return func() { go f.post() } }

func (f *flood) overSockets() (offer func()) {
	const sockets = 500
	frame := append([]byte(`{"ref":1,"op":"exchanges.batch","name":"in",`), f.batch[1:]...)
	due := make(chan struct{})
	for range sockets {
		conn, err := f.socket(f.b.Context())
		must(f.b, err)
		go func() {
			for range due {
				if err := conn.Write(f.b.Context(), websocket.MessageText, frame); err != nil {
					f.count([]byte(err.Error()))
				}
			}
		}()
		go func() {
			for _, answer, err := conn.Read(f.b.Context()); err == nil; _, answer, err = conn.Read(f.b.Context()) {
				f.count(answer)
			}
		}()
	}
	f.b.Cleanup(func() { close(due) })
	return func() { due <- struct{}{} }
}

func (f *flood) overNATS() (offer func()) {
	conn, err := nats.Connect(f.natsURL)
	must(f.b, err)
	f.b.Cleanup(conn.Close)
	_, err = conn.Subscribe("answers", func(answer *nats.Msg) { f.count(answer.Data) })
	must(f.b, err)
	return func() { must(f.b, conn.PublishRequest("tandem.exchanges.batch.in", "answers", f.batch)) }
}
