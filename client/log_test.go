package client_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/client"
)

func TestLookupTakesAnyKey(t *testing.T) {
	f := start(t)
	must(f.log.Patch(f.ctx, client.LogSettings{IndexKeys: new(true)}))
	for _, key := range []string{"", "..", "tenant/7?x", "a b+%2F#\n", "é\x00"} {
		for _, body := range []string{"old", "new " + key} {
			must(f.log.Publish(f.ctx, &client.Message{Key: []byte(key), Body: []byte(body)}))
		}
		got := []string{string(must(f.log.Lookup(f.ctx, []byte(key))).Body)}
		got = append(got, bodies(&must(f.log.Read(f.ctx, client.ReadOptions{Key: []byte(key)})).Messages)...)
		f.wantSame(got, []string{"new " + key, "old", "new " + key})
	}
	_, err := f.log.Lookup(f.ctx, []byte("absent"))
	f.wantKind(err, client.NotFound)
}

// buryNeedle publishes "needle" behind more than one filtered call scans.
func (f *fixture) buryNeedle(target client.Target) {
	hay := numbers(0, 10_000)
	for range 20 {
		f.publish(target, hay...)
	}
	f.publish(target, "needle")
}

func TestScanReadsOnPastEmptyPages(t *testing.T) {
	f := start(t)
	f.buryNeedle(f.log.Target)
	options := client.ReadOptions{Filter: `text == "needle"`}
	if page := must(f.log.Read(f.ctx, options)); page.Len() > 0 || !page.More {
		t.Fatal("one read scanned the whole log, so this test needs a longer one")
	}
	var got []string
	for d, err := range f.log.Scan(f.ctx, options) {
		got = append(got, string(must(d, err).Body))
	}
	f.wantSame(got, []string{"needle"})
}

func expecting(body string, offset int64) *client.Message {
	return &client.Message{Body: []byte(body), ExpectOffset: &offset}
}

func TestAProducerStoresNothingAfterAFailedExpectation(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, "another writer's")
	sent := make(chan struct{})
	producer := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		<-sent
		forward.ServeHTTP(w, r)
	}).Log("orders").NewProducer(client.ProducerOptions{})
	must(producer.Send(f.ctx, expecting("first", 0)))
	// The other writer's message makes this expectation true.
	second := must(producer.Send(f.ctx, expecting("second", 1)))
	close(sent)
	f.wantKind(producer.Close(f.ctx), client.Conflict)
	if _, err := second.Wait(f.ctx); err == nil || !strings.Contains(err.Error(), "earlier message failed") {
		t.Fatal(err)
	}
	f.wantSame(f.stored(), []string{"another writer's"})
}

func TestARetriedExpectationDoesNotConflictWithItself(t *testing.T) {
	f := start(t)
	producer := f.losingFirst("batch").Log("orders").NewProducer(client.ProducerOptions{})
	for i, body := range numbers(0, 3) {
		must(producer.Send(f.ctx, expecting(body, int64(i))))
	}
	check(producer.Close(f.ctx))
	f.wantSame(f.stored(), numbers(0, 3))
}
