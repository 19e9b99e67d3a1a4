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
	// Publishing one batch each interval keeps the number of syncs low.
	publishInterval = 500 * time.Millisecond
	// trafficPeriod is how long the traffic takes to rise and fall, which gives the charts a shape.
	trafficPeriod = 3 * time.Minute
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

// generator invents the customers' activity. Every run sees the same orders.
type generator struct {
	random *rand.Rand
	sold   int
}

func newGenerator() *generator { return &generator{random: rand.New(rand.NewPCG(1, 1))} }

func (g *generator) customer() string { return fmt.Sprintf("customer-%03d", g.random.IntN(customers)) }

func (g *generator) item() item {
	catalogue := [...]item{
		{SKU: "inner-tube", Price: 790}, {SKU: "bell", Price: 1450}, {SKU: "chain", Price: 2990},
		{SKU: "front-light", Price: 3900}, {SKU: "saddle", Price: 6400}, {SKU: "helmet", Price: 8900},
	}
	picked := catalogue[g.random.IntN(len(catalogue))]
	picked.Quantity = 1 + g.random.IntN(2)
	return picked
}

func (g *generator) nextOrder() order {
	customer := g.customer()
	next := order{
		ID: firstOrder + g.sold, Customer: customer, Account: &account{Email: customer + "@example.com"},
		Region:   [...]string{"eu", "eu", "us", "apac"}[g.random.IntN(4)],
		Postcode: strconv.Itoa(10000 + g.random.IntN(90000)),
		Card:     "valid",
	}
	for range 1 + g.random.IntN(3) {
		bought := g.item()
		next.Items = append(next.Items, bought)
		next.Total += bought.Price * bought.Quantity
	}
	switch {
	case g.sold%declinedEvery == declinedAt:
		next.Card = "expired"
	case g.sold%guestEvery == guestAt:
		next.Account = nil
	case g.sold%noPostcodeEvery == noPostcodeAt:
		next.Postcode = ""
	}
	g.sold++
	return next
}

// visits returns that many orders, among the page views and abandoned carts that come with them.
func (g *generator) visits(orders int) *client.Batch {
	var batch client.Batch
	for range orders {
		placed := g.nextOrder()
		batch.Add(placed.message(routePlaced))
		for range 3 + g.random.IntN(6) {
			batch.Add(jsonMessage(routeViewed, g.customer(), map[string]any{"path": "/products/" + g.item().SKU}))
		}
		if placed.ID%5 == 0 {
			customer := g.customer()
			cart := map[string]any{"to": customer + "@example.com", "left": g.item()}
			reminder := jsonMessage(routeAbandoned, customer, cart)
			reminder.Delay = reminderDelay
			batch.Add(reminder)
		}
		if placed.ID%40 == 0 {
			batch.Add(jsonMessage(routeSurvey, placed.Customer, map[string]any{"stars": 3 + g.random.IntN(3)}))
		}
	}
	return &batch
}

func (s *Shop) publishOpening(ctx context.Context) error {
	_, err := s.tandem.Exchange(shopExchange).PublishBatch(ctx, s.generator.visits(openingOrders))
	return err
}

// sell publishes between one and five orders a second.
func (s *Shop) sell(ctx context.Context) error {
	for opened := time.Now(); ctx.Err() == nil; sleep(ctx, publishInterval) {
		wave := math.Sin(2 * math.Pi * float64(time.Since(opened)) / float64(trafficPeriod))
		orders := int(1.5 + wave + s.generator.random.Float64())
		if _, err := s.tandem.Exchange(shopExchange).PublishBatch(ctx, s.generator.visits(orders)); err != nil {
			return err
		}
	}
	return nil
}
