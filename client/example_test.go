package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
)

// exampleServer stands in for "tandem serve".
func exampleServer(options ...func(*server.Config)) (c *client.Client, stop func()) {
	folder := must(os.MkdirTemp("", "tandem-example-"))
	config := server.Config{Data: folder, HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0"}
	for _, option := range options {
		option(&config)
	}
	running := must(server.Start(config))
	c = must(client.New(running.HTTPURL()))
	return c, func() {
		c.Close()
		check(errors.Join(running.Close(), os.RemoveAll(folder)))
	}
}

// A log keeps its messages, so it can be read twice.
func ExampleLog() {
	c, stop := exampleServer()
	defer stop()
	ctx, orders := context.Background(), c.Log("orders")

	must(orders.Put(ctx, client.LogSettings{}))
	must(orders.Publish(ctx, &client.Message{Kind: client.JSON, Key: []byte("alice"), Body: []byte(`{"total":12}`)}))
	for range 2 {
		for order := range must(orders.Read(ctx, client.ReadOptions{From: client.Earliest})).All {
			fmt.Printf("%d %s %s\n", order.Offset, order.Key, order.Body)
		}
	}
	// Output:
	// 0 alice {"total":12}
	// 0 alice {"total":12}
}

// A queue keeps a message until it is acked.
func ExampleQueue() {
	c, stop := exampleServer()
	defer stop()
	ctx, jobs := context.Background(), c.Queue("jobs")

	must(jobs.Put(ctx, client.QueueSettings{Lease: new(client.Duration(time.Minute))}))
	must(jobs.Publish(ctx, &client.Message{Kind: client.Text, Body: []byte("resize 7.png")}))
	for job := range must(jobs.Receive(ctx, client.ReceiveOptions{Wait: time.Second})).All {
		fmt.Printf("%s, attempt %d\n", job.Body, job.Attempt)
		must(jobs.Ack(ctx, job.Receipt))
	}
	fmt.Println(must(jobs.Receive(ctx, client.ReceiveOptions{})).Len(), "left")
	// Output:
	// resize 7.png, attempt 1
	// 0 left
}

func ExampleProducer() {
	c, stop := exampleServer()
	defer stop()
	ctx, clicks := context.Background(), c.Log("clicks")
	must(clicks.Put(ctx, client.LogSettings{}))

	producer := clicks.NewProducer(client.ProducerOptions{})
	var last client.Pending
	for i := range 10_000 {
		last = must(producer.Send(ctx, &client.Message{Kind: client.JSON, Body: fmt.Appendf(nil, `{"click":%d}`, i)}))
	}
	check(producer.Close(ctx))
	fmt.Println("the last has offset", must(last.Wait(ctx)).Offset)
	// Output: the last has offset 9999
}

func ExampleQueue_Consume() {
	c, stop := exampleServer()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	mail := c.Queue("mail")
	must(mail.Put(ctx, client.QueueSettings{Backoff: client.Backoff{Min: new(client.Duration(time.Millisecond))}}))
	must(mail.Publish(ctx, &client.Message{Kind: client.Text, Body: []byte("welcome")}))

	options := client.ConsumeOptions{OnError: func(err error) { fmt.Println(err) }}
	check(mail.Consume(ctx, options, func(_ context.Context, letter *client.Delivery) error {
		if letter.Attempt == 1 {
			return errors.New("the mail server is busy")
		}
		fmt.Printf("sent %s at attempt %d\n", letter.Body, letter.Attempt)
		cancel()
		return nil
	}))
	// Output:
	// the mail server is busy
	// sent welcome at attempt 2
}

func ExampleLog_Follow() {
	c, stop := exampleServer()
	defer stop()
	ctx, events := context.Background(), c.Log("events")
	must(events.Put(ctx, client.LogSettings{}))

	var position client.Position
	for _, name := range []string{"opened", "closed"} {
		must(events.Publish(ctx, &client.Message{Kind: client.Text, Body: []byte(name)}))
		// Without Drain it waits for more until ctx ends.
		show := func(_ context.Context, page *client.Page) error {
			for event := range page.All {
				fmt.Printf("%d %s\n", event.Offset, event.Body)
			}
			return nil
		}
		position = must(events.Follow(ctx, client.FollowOptions{From: position, Drain: true}, show))
	}
	// Output:
	// 0 opened
	// 1 closed
}

func ExampleError() {
	c, stop := exampleServer()
	defer stop()

	_, err := c.Queue("absent").Publish(context.Background(), &client.Message{})
	fmt.Println(errors.Is(err, client.NotFound))
	// Output: true
}
