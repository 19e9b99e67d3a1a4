package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
)

// Each order is acked in the same transaction that records it, so a crash can neither lose nor double it.
func ExampleQueue_Process() {
	c, stop := exampleServer()
	defer stop()
	ctx, orders, ledger := context.Background(), c.Queue("orders"), c.Log("ledger")
	must(orders.Put(ctx, client.QueueSettings{}))
	must(ledger.Put(ctx, client.LogSettings{}))
	must(orders.Publish(ctx, &client.Message{Kind: client.Text, Body: []byte("tea")}))

	record := func(_ context.Context, order *client.Delivery, ops *client.Ops) error {
		ops.Publish(ledger, &client.Message{Kind: client.Text, Body: fmt.Appendf(nil, "sold %s", order.Body)})
		return nil
	}
	check(orders.Process(ctx, client.ConsumeOptions{Drain: true}, record))
	for entry := range must(ledger.Read(ctx, client.ReadOptions{})).All {
		fmt.Printf("%s; %d order acked\n", entry.Body, must(orders.Get(ctx)).Stats.Acked)
	}
	// Output: sold tea; 1 order acked
}

// Yesterday billing acked the orders in pounds without charging them. With the
// bug fixed, it gets those again from the archive, and shipping sees none twice.
func Example_replayYesterday() {
	const day = 24 * time.Hour
	clock := clocktest.New()
	c, stop := exampleServer(func(config *server.Config) { config.Clock = clock })
	defer stop()
	ctx, orders, archive := context.Background(), c.Exchange("orders"), c.Log("archive")
	must(orders.Put(ctx, client.ExchangeSettings{}))
	must(archive.Put(ctx, client.LogSettings{}))
	must(orders.Binding("archive").Put(ctx, client.BindingSettings{To: archive.Destination()}))
	billing := subscribe(ctx, c, orders, "billing", client.BindingSettings{})
	shipping := subscribe(ctx, c, orders, "shipping", client.BindingSettings{})

	ack := func(context.Context, *client.Delivery) error { return nil }
	for _, date := range []string{"before", "yesterday", "today"} {
		clock.Advance(day)
		for _, currency := range []string{"EUR", "GBP"} {
			must(orders.Publish(ctx, event("", fmt.Sprintf(`{"placed":%q,"currency":%q}`, date, currency))))
		}
		check(billing.Consume(ctx, client.ConsumeOptions{Drain: true}, ack))
		check(shipping.Consume(ctx, client.ConsumeOptions{Drain: true}, ack))
	}

	today, replay := clock.Wall(), c.Feed("rebill")
	must(replay.Put(ctx, client.FeedSettings{
		Log: "archive", To: billing.Destination(), Filter: new(`value.currency == "GBP"`),
		From: new(client.AtTime(today.Add(-day))), Until: new(client.AtTime(today)),
	}))
	fmt.Println("moved", must(replay.Wait(ctx, client.WaitOptions{})).Stats.Moved)
	drain(ctx, billing)
	drain(ctx, shipping)
	// Output:
	// moved 1
	// billing: {"placed":"yesterday","currency":"GBP"}
}
