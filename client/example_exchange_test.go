package client_test

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/tandem-mq/tandem/client"
)

// subscribe makes a queue that gets what the binding takes.
func subscribe(
	ctx context.Context, c *client.Client, events *client.Exchange, name string, binding client.BindingSettings,
) *client.Queue {
	queue := c.Queue(name)
	must(queue.Put(ctx, client.QueueSettings{}))
	binding.To = queue.Destination()
	must(events.Binding(name).Put(ctx, binding))
	return queue
}

// drain prints what a queue holds.
func drain(ctx context.Context, queue *client.Queue) {
	check(queue.Consume(ctx, client.ConsumeOptions{Drain: true}, func(_ context.Context, d *client.Delivery) error {
		fmt.Printf("%s: %s\n", d.Queue, d.Body)
		return nil
	}))
}

func event(route, body string) *client.Message {
	return &client.Message{Kind: client.JSON, Route: route, Body: []byte(body)}
}

// One producer, many consumers: each has its own queue, and gets what its binding takes.
func Example_oneToMany() {
	c, stop := exampleServer()
	defer stop()
	ctx, orders := context.Background(), c.Exchange("orders")
	must(orders.Put(ctx, client.ExchangeSettings{}))
	billing := subscribe(ctx, c, orders, "billing", client.BindingSettings{})
	large := client.BindingSettings{Filter: new("value.total > 100"), Transform: new("{id: value.id}")}
	review := subscribe(ctx, c, orders, "review", large)

	must(orders.Publish(ctx, event("", `{"id":1,"total":12}`)))
	must(orders.Publish(ctx, event("", `{"id":2,"total":900}`)))
	drain(ctx, billing)
	drain(ctx, review)
	// Output:
	// billing: {"id":1,"total":12}
	// billing: {"id":2,"total":900}
	// review: {"id":2}
}

// Many producers, one consumer: a pattern covers every till's queue, and a pool of workers shares the work.
func Example_manyToOne() {
	c, stop := exampleServer()
	defer stop()
	ctx := context.Background()
	var tills sync.WaitGroup
	for _, shop := range []string{"oslo", "lima", "pune"} {
		tills.Go(func() {
			sales := c.Queue("sales." + shop)
			must(sales.Put(ctx, client.QueueSettings{}))
			producer := sales.NewProducer(client.ProducerOptions{})
			for sale := range 20 {
				body := fmt.Appendf(nil, `{"sale":%d}`, sale)
				must(producer.Send(ctx, &client.Message{Kind: client.JSON, Body: body}))
			}
			check(producer.Close(ctx))
		})
	}
	tills.Wait()

	var mu sync.Mutex
	booked := map[string]int{}
	count := func(_ context.Context, sale *client.Delivery) error {
		mu.Lock()
		defer mu.Unlock()
		booked[sale.Queue]++
		return nil
	}
	check(c.Queue("sales.*").Consume(ctx, client.ConsumeOptions{Workers: 4, Drain: true}, count))
	fmt.Println(booked)
	// Output: map[sales.lima:20 sales.oslo:20 sales.pune:20]
}

// Many producers, many consumers, and a log that keeps all that passed.
func Example_manyToManyWithAnArchive() {
	c, stop := exampleServer()
	defer stop()
	ctx, events, archive := context.Background(), c.Exchange("events"), c.Log("archive")
	must(events.Put(ctx, client.ExchangeSettings{}))
	must(archive.Put(ctx, client.LogSettings{}))
	must(events.Binding("archive").Put(ctx, client.BindingSettings{To: archive.Destination()}))
	shipping := subscribe(ctx, c, events, "shipping", client.BindingSettings{Pattern: new("order.*")})
	mail := subscribe(ctx, c, events, "mail", client.BindingSettings{Pattern: new("*.created")})

	shop, accounts := events.NewProducer(client.ProducerOptions{}), events.NewProducer(client.ProducerOptions{})
	must(accounts.Send(ctx, event("user.created", `"ann"`)))
	check(accounts.Close(ctx))
	must(shop.Send(ctx, event("order.created", `7`)))
	must(shop.Send(ctx, event("cart.emptied", `8`)))
	check(shop.Close(ctx))

	drain(ctx, shipping)
	drain(ctx, mail)
	for kept, err := range archive.Scan(ctx, client.ReadOptions{}) {
		check(err)
		fmt.Println("archive:", kept.Route)
	}
	// Output:
	// shipping: 7
	// mail: "ann"
	// mail: 7
	// archive: user.created
	// archive: order.created
	// archive: cart.emptied
}

func ExampleRequester() {
	c, stop := exampleServer()
	defer stop()
	ctx, shout := context.Background(), c.Queue("shout")
	must(shout.Put(ctx, client.QueueSettings{}))

	var service sync.WaitGroup
	defer service.Wait()
	service.Go(func() {
		reply := func(_ context.Context, request *client.Delivery, ops *client.Ops) error {
			ops.Reply(request, &client.Message{Kind: client.Text, Body: bytes.ToUpper(request.Body)})
			return nil
		}
		check(shout.Process(ctx, client.ConsumeOptions{Limit: 1}, reply))
	})

	requester := must(c.NewRequester(ctx))
	answer := must(requester.Request(ctx, shout, &client.Message{Kind: client.Text, Body: []byte("hello")}))
	fmt.Printf("%s\n", answer.Body)
	check(requester.Close(ctx))
	// Output: HELLO
}
