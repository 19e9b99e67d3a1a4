package demo

import (
	"context"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

const (
	shopExchange = "shop"

	ordersLog    = "orders"
	clicksLog    = "clicks"
	customersLog = "customers"

	paymentsQueue  = "payments"
	reviewQueue    = "fraud-review"
	shippingQueue  = "shipping"
	receiptsQueue  = "mail.receipts"
	remindersQueue = "mail.reminders"
	unsortedQueue  = "unsorted"

	routePlaced    = "order.placed"
	routePaid      = "order.paid"
	routeRefunded  = "order.refunded"
	routeAbandoned = "cart.abandoned"
	routeViewed    = "page.viewed"
	routeSurvey    = "survey.answered"
)

func duration(d time.Duration) *client.Duration { return new(client.Duration(d)) }

// boundedLog and boundedQueue add the limits that hold even if a visitor stops every worker.
func boundedLog(settings client.LogSettings) client.LogSettings {
	settings.MaxAge, settings.MaxBytes = duration(time.Hour), new(api.Size(8<<20))
	return settings
}

func boundedQueue(settings client.QueueSettings) client.QueueSettings {
	settings.MaxMessages = new(int64(5000))
	settings.Overflow = new(api.DropOldest)
	settings.DeadTTL = duration(30 * time.Minute)
	return settings
}

func (s *Shop) createStores(ctx context.Context) (failures error) {
	for name, settings := range map[string]client.LogSettings{
		ordersLog:    {Partitions: new(4)},
		clicksLog:    {Partitions: new(2)},
		customersLog: {Compact: new(true)},
	} {
		_, err := s.tandem.Log(name).Put(ctx, boundedLog(settings))
		failures = errors.Join(failures, err)
	}
	for name, settings := range map[string]client.QueueSettings{
		paymentsQueue: {
			MaxAttempts: new(3),
			Backoff:     client.Backoff{Min: duration(time.Second), Max: duration(10 * time.Second)},
		},
		reviewQueue:    {TTL: duration(time.Minute)},
		shippingQueue:  {Ordered: new(true)},
		receiptsQueue:  {},
		remindersQueue: {},
		unsortedQueue:  {TTL: duration(5 * time.Minute), OnExpiry: new(api.Drop)},
	} {
		_, err := s.tandem.Queue(name).Put(ctx, boundedQueue(settings))
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s *Shop) route(ctx context.Context) error {
	exchange := s.tandem.Exchange(shopExchange)
	if _, err := exchange.Put(ctx, client.ExchangeSettings{DedupWindow: duration(time.Minute)}); err != nil {
		return err
	}
	for name, settings := range map[string]client.BindingSettings{
		"history": {To: client.Destination{Log: ordersLog}, Pattern: new("order.#")},
		"clicks":  {To: client.Destination{Log: clicksLog}, Pattern: new("page.*")},
		"last-order": {
			To: client.Destination{Log: customersLog}, Pattern: new(routePaid),
			Transform: new("{last_order: value.id, region: value.region}"),
		},
		"charge": {To: client.Destination{Queue: paymentsQueue}, Pattern: new(routePlaced)},
		"large-orders": {
			To: client.Destination{Queue: reviewQueue}, Pattern: new(routePlaced),
			Filter: new("value.total > 25000"),
		},
		// A guest has no account, so this transform fails, and the receipt becomes a dead letter.
		"receipt": {
			To: client.Destination{Queue: receiptsQueue}, Pattern: new(routePaid),
			Transform: new(`{to: value.account.email, subject: "Your order " + string(value.id), total: value.total}`),
		},
		"reminder":        {To: client.Destination{Queue: remindersQueue}, Pattern: new(routeAbandoned)},
		"everything-else": {To: client.Destination{Queue: unsortedQueue}, Fallback: new(true)},
	} {
		if _, err := exchange.Binding(name).Put(ctx, settings); err != nil {
			return err
		}
	}
	_, err := s.tandem.Feed("paid-to-shipping").Put(ctx, client.FeedSettings{
		Log: ordersLog, To: client.Destination{Queue: shippingQueue}, Filter: new(`route == "` + routePaid + `"`),
	})
	return err
}

// prepareRefund leaves a transaction for the visitor to commit or roll back.
func (s *Shop) prepareRefund(ctx context.Context) error {
	refunded := newGenerator().nextOrder()
	refund := s.tandem.Transaction("refund-" + refunded.number())
	refund.Publish(s.tandem.Log(ordersLog), refunded.message(routeRefunded))
	refund.Publish(s.tandem.Queue(receiptsQueue), jsonMessage(routeRefunded, refunded.Customer, map[string]any{
		"to": refunded.Account.Email, "subject": "Your refund for order " + refunded.number(), "total": refunded.Total,
	}))
	_, err := refund.Prepare(ctx)
	return err
}
