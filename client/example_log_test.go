package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/client"
)

// A group remembers how far it has read.
func ExampleGroup_Consume() {
	c, stop := exampleServer()
	defer stop()
	ctx, orders := context.Background(), c.Log("orders")
	must(orders.Put(ctx, client.LogSettings{Partitions: new(4)}))

	for _, order := range []string{"tea", "cake"} {
		must(orders.Publish(ctx, &client.Message{Kind: client.Text, Body: []byte(order)}))
		// Without Drain it waits for more until ctx ends.
		bill := func(_ context.Context, order *client.Delivery) error {
			fmt.Printf("billed %s\n", order.Body)
			return nil
		}
		check(orders.Group("billing").Consume(ctx, client.GroupOptions{Drain: true}, bill))
	}
	// Output:
	// billed tea
	// billed cake
}

// An account is the sum of its key's events. An event is stored only if none
// has been added since the account was loaded, so two writers cannot overdraw it.
func Example_eventSourcing() {
	c, stop := exampleServer()
	defer stop()
	ctx, events := context.Background(), c.Log("accounts")
	must(events.Put(ctx, client.LogSettings{Partitions: new(4), IndexKeys: new(true)}))

	type account struct {
		key              []byte
		balance, version int64
	}
	load := func(name string) account {
		a := account{key: []byte(name), version: -1}
		for event, err := range events.Scan(ctx, client.ReadOptions{Key: a.key}) {
			check(err)
			var change struct{ Amount int64 }
			check(json.Unmarshal(event.Body, &change))
			a.balance, a.version = a.balance+change.Amount, event.Offset
		}
		return a
	}
	book := func(a account, amount int64) error {
		if a.balance+amount < 0 {
			return fmt.Errorf("%s has only %d", a.key, a.balance)
		}
		_, err := events.Publish(ctx, &client.Message{
			Kind: client.JSON, Key: a.key, Body: fmt.Appendf(nil, `{"amount":%d}`, amount), ExpectKeyOffset: &a.version,
		})
		return err
	}

	check(book(load("alice"), 100))
	check(book(load("bob"), 5))
	atTheTill, online := load("alice"), load("alice")
	check(book(atTheTill, -70))
	if err := book(online, -60); errors.Is(err, client.Conflict) {
		fmt.Println("the account has changed; loading it again")
		fmt.Println(book(load("alice"), -60))
	}
	// Output:
	// the account has changed; loading it again
	// alice has only 30
}
