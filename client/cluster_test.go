package client_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestNothingIsLostOrDoubledWhenTheLeaderStops(t *testing.T) {
	const total = 300
	cluster := servertest.StartCluster(t)
	leader := cluster.Leader()
	var addresses []string
	for _, node := range cluster.Nodes {
		addresses = append(addresses, node.HTTPURL())
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*testTimeout)
	defer cancel()
	f := &fixture{T: t, ctx: ctx}
	f.client = f.connect(strings.Join(addresses, ","))
	f.log, f.queue = f.client.Log("orders"), f.client.Queue("jobs")
	must(f.log.Put(ctx, client.LogSettings{}))
	must(f.queue.Put(ctx, client.QueueSettings{}))

	// Each number is published to the log, and moved from there to the queue.
	moved := background(func() error {
		move := func(_ context.Context, order *client.Delivery, ops *client.Ops) error {
			ops.Publish(f.queue, text(string(order.Body)))
			return nil
		}
		return f.log.Group("movers").Process(ctx, client.GroupOptions{Limit: total}, move)
	})
	var stopped <-chan error
	for i, number := range numbers(0, total) {
		switch i {
		case total / 10:
			stopped = background(leader.Close)
		case total - 1:
			check(await(f, stopped))
		}
		message := text(number)
		message.ID = number
		must(f.log.Publish(ctx, message))
	}
	check(await(f, moved))
	f.wantSame(f.stored(), numbers(0, total))
	f.wantSame(bodies(&must(f.queue.Receive(ctx, client.ReceiveOptions{Max: 2 * total})).Messages), numbers(0, total))
}
