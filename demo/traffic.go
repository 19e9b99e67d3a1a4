package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	// One batch a beat keeps the syncs few.
	beat = 500 * time.Millisecond
	// tide is how long the traffic takes to swell and ebb, which gives the charts a shape.
	tide          = 3 * time.Minute
	openingOrders = 40
	firstOrder    = 1001
	customers     = 200
	reminderDelay = 2 * time.Minute

	// Orders go wrong at fixed intervals, and each way once among the opening ones.
	declinedEvery, declinedAt     = 211, 5
	guestEvery, guestAt           = 307, 9
	noPostcodeEvery, noPostcodeAt = 401, 14
)

type item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	// Price is in cents, as is an order's Total.
	Price int `json:"price"`
}

type account struct {
	Email string `json:"email"`
}

type order struct {
	ID       int      `json:"id"`
	Customer string   `json:"customer"`
	Account  *account `json:"account"`
	Region   string   `json:"region"`
	Postcode string   `json:"postcode"`
	Card     string   `json:"card"`
	Items    []item   `json:"items"`
	Total    int      `json:"total"`
}

func (o order) number() string { return strconv.Itoa(o.ID) }

func (o order) message(route string) *client.Message {
	message := jsonMessage(route, o.Customer, o)
	message.Headers = map[string]string{"region": o.Region}
	return message
}

func jsonMessage(route, key string, value any) *client.Message {
	body, _ := json.Marshal(value) // the demo's own values hold only strings and numbers
	return &client.Message{Kind: client.JSON, Body: body, Route: route, Key: []byte(key)}
}

// till makes up what the shop's customers do. Every run sees the same orders.
type till struct {
	random *rand.Rand
	sold   int
}

func newTill() *till { return &till{random: rand.New(rand.NewPCG(1, 1))} }

func (t *till) customer() string { return fmt.Sprintf("customer-%03d", t.random.IntN(customers)) }

func (t *till) item() item {
	catalogue := [...]item{
		{SKU: "inner-tube", Price: 790}, {SKU: "bell", Price: 1450}, {SKU: "chain", Price: 2990},
		{SKU: "front-light", Price: 3900}, {SKU: "saddle", Price: 6400}, {SKU: "helmet", Price: 8900},
	}
	picked := catalogue[t.random.IntN(len(catalogue))]
	picked.Quantity = 1 + t.random.IntN(2)
	return picked
}

func (t *till) nextOrder() order {
	customer := t.customer()
	next := order{
		ID: firstOrder + t.sold, Customer: customer, Account: &account{Email: customer + "@example.com"},
		Region: [...]string{"eu", "eu", "us", "apac"}[t.random.IntN(4)], Postcode: strconv.Itoa(10000 + t.random.IntN(90000)), Card: "valid",
	}
	for range 1 + t.random.IntN(3) {
		bought := t.item()
		next.Items, next.Total = append(next.Items, bought), next.Total+bought.Price*bought.Quantity
	}
	switch {
	case t.sold%declinedEvery == declinedAt:
		next.Card = "expired"
	case t.sold%guestEvery == guestAt:
		next.Account = nil
	case t.sold%noPostcodeEvery == noPostcodeAt:
		next.Postcode = ""
	}
	t.sold++
	return next
}

// visits returns that many orders, among the page views and abandoned carts that come with them.
func (t *till) visits(orders int) *client.Batch {
	var batch client.Batch
	for range orders {
		placed := t.nextOrder()
		batch.Add(placed.message(routePlaced))
		for range 3 + t.random.IntN(6) {
			batch.Add(jsonMessage(routeViewed, t.customer(), map[string]any{"path": "/products/" + t.item().SKU}))
		}
		if placed.ID%5 == 0 {
			customer := t.customer()
			reminder := jsonMessage(routeAbandoned, customer, map[string]any{"to": customer + "@example.com", "left": t.item()})
			reminder.Delay = reminderDelay
			batch.Add(reminder)
		}
		if placed.ID%40 == 0 {
			batch.Add(jsonMessage(routeSurvey, placed.Customer, map[string]any{"stars": 3 + t.random.IntN(3)}))
		}
	}
	return &batch
}

func (s *Shop) publishOpening(ctx context.Context) error {
	_, err := s.tandem.Exchange(shopExchange).PublishBatch(ctx, s.till.visits(openingOrders))
	return err
}

// sell publishes between one and five orders a second.
func (s *Shop) sell(ctx context.Context) error {
	for opened := time.Now(); ctx.Err() == nil; rest(ctx, beat) {
		swell := math.Sin(2 * math.Pi * float64(time.Since(opened)) / float64(tide))
		orders := int(1.5 + swell + s.till.random.Float64())
		if _, err := s.tandem.Exchange(shopExchange).PublishBatch(ctx, s.till.visits(orders)); err != nil {
			return err
		}
	}
	return nil
}
