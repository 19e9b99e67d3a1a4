package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	// The warehouse leaves each order this long for a cancellation, so its group always lags a little.
	cancellationWindow = 15 * time.Second
	// A review takes about as long as large orders take to come, so at peak traffic some expire.
	reviewTime = 5 * time.Second
	chargeTime = 150 * time.Millisecond
	// One charge in this many times out at its first attempt, and goes through at its second.
	timeoutEvery = 13
)

func (s *Shop) jobs() map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"storefront":  s.sell,
		"payments":    s.worker(paymentsQueue, "cashier", 3, s.charge),
		"shipping":    s.worker(shippingQueue, "packer", 2, s.ship),
		"review":      s.worker(reviewQueue, "reviewer", 1, sleepHandler(reviewTime)),
		"mail":        s.worker("mail.*", "mailer", 2, sleepHandler(50*time.Millisecond)),
		"analytics-1": s.reader(ordersLog, "analytics", "analytics-1", 0),
		"analytics-2": s.reader(ordersLog, "analytics", "analytics-2", 0),
		"warehouse":   s.reader(ordersLog, "warehouse", "warehouse-1", cancellationWindow),
		"suggestions": s.reader(clicksLog, "suggestions", "suggestions-1", 0),
	}
}

type handler = func(context.Context, *client.Delivery) error

func (s *Shop) worker(queue, name string, count int, handle handler) func(context.Context) error {
	return func(ctx context.Context) error {
		return s.tandem.Queue(queue).Consume(ctx, client.ConsumeOptions{Consumer: name, Workers: count, Max: 1}, handle)
	}
}

// reader is a group's member that handles each message once it is old enough.
func (s *Shop) reader(log, group, member string, age time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		options := client.GroupOptions{Member: member, Max: 25}
		consumers := s.tandem.Log(log).Group(group)
		return consumers.Consume(ctx, options, func(ctx context.Context, event *client.Delivery) error {
			sleep(ctx, time.Until(event.Time.Add(age)))
			return nil
		})
	}
}

func sleepHandler(effort time.Duration) handler {
	return func(ctx context.Context, _ *client.Delivery) error {
		sleep(ctx, effort)
		return nil
	}
}

// parseOrder reads a body that may be anything, since visitors publish too.
func parseOrder(delivery *client.Delivery) (found order, err error) {
	if json.Unmarshal(delivery.Body, &found) != nil || found.ID == 0 {
		return found, errors.New(`this is no order: the body must be a JSON object with a number as its "id"`)
	}
	return found, nil
}

func (s *Shop) charge(ctx context.Context, delivery *client.Delivery) error {
	placed, err := parseOrder(delivery)
	sleep(ctx, chargeTime)
	switch {
	case err != nil:
		return err
	case placed.Card == "expired":
		return fmt.Errorf("the bank declined order %d: the card has expired", placed.ID)
	case placed.ID%timeoutEvery == 0 && delivery.Attempt == 1:
		return errors.New("the bank did not answer in time")
	}
	paid := placed.message(routePaid)
	paid.ID = "paid-" + placed.number()
	_, err = s.tandem.Exchange(shopExchange).Publish(ctx, paid)
	return err
}

func (s *Shop) ship(ctx context.Context, delivery *client.Delivery) error {
	paid, err := parseOrder(delivery)
	if err != nil || paid.Postcode != "" {
		return err
	}
	// No retry would help. The ack that follows finds its receipt stale, and changes nothing.
	reason := fmt.Sprintf("the carrier refused order %d: the address has no postcode", paid.ID)
	_, err = s.tandem.Queue(shippingQueue).Nack(ctx, client.NackOptions{Dead: true, Reason: reason}, delivery.Receipt)
	return err
}
