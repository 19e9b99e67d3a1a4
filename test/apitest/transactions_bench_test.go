package apitest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server/servertest"
)

// BenchmarkAckAndAppend acks 100 messages and appends 100 in each of three ways,
// which take turns. A ratio above 1 means that the transaction is faster.
func BenchmarkAckAndAppend(b *testing.B) {
	const count = 100
	must := func(_ any, err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	ctx := b.Context()
	tandem, err := client.New(servertest.Start(b).HTTPURL())
	must(nil, err)
	defer tandem.Close()
	jobs, results := tandem.Queue("jobs"), tandem.Log("results")
	must(jobs.Put(ctx, client.QueueSettings{}))
	must(results.Put(ctx, client.LogSettings{}))
	messages := slices.Repeat(
		[]*client.Message{{Kind: client.JSON, Body: []byte(`{"note":"` + strings.Repeat("x", 89) + `"}`)}}, count)

	var batch client.Batch
	publish := func(ctx context.Context, to client.Target) error {
		batch.Reset()
		for _, message := range messages {
			batch.Add(message)
		}
		_, err := to.PublishBatch(ctx, &batch)
		return err
	}
	ack := func(receipts []client.Receipt) error {
		_, err := jobs.Ack(ctx, receipts...)
		return err
	}
	ways := []func([]client.Receipt) error{
		func(receipts []client.Receipt) error {
			tx := tandem.NewTransaction()
			tx.Ack(jobs, receipts...)
			tx.Publish(results, messages...)
			_, err := tx.Run(ctx)
			return err
		},
		func(receipts []client.Receipt) error { return errors.Join(publish(ctx, results.Target), ack(receipts)) },
		// Both calls at once can share a sync, but a crash may then keep the ack and lose the results.
		func(receipts []client.Receipt) error {
			acked := make(chan error, 1)
			go func() { acked <- ack(receipts) }()
			return errors.Join(publish(ctx, results.Target), <-acked)
		},
	}
	took := make([][]time.Duration, len(ways))
	for round := 0; b.Loop(); round++ {
		for turn := range ways {
			way := (round + turn) % len(ways)
			must(nil, publish(ctx, jobs.Target))
			received, err := jobs.Receive(ctx, client.ReceiveOptions{Max: count})
			must(nil, err)
			if received.Len() != count {
				b.Fatalf("received %d messages", received.Len())
			}
			receipts, began := received.Receipts(), time.Now()
			must(nil, ways[way](receipts))
			took[way] = append(took[way], time.Since(began))
		}
	}
	median := func(way int) float64 {
		slices.Sort(took[way])
		return float64(took[way][len(took[way])/2]) / float64(time.Microsecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "µs/transaction")
	b.ReportMetric(median(1)/median(0), "x-two-calls")
	b.ReportMetric(median(2)/median(0), "x-two-calls-at-once")
}
