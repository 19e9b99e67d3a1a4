package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	bankAccounts   = 10
	openingBalance = 1000
)

func TestTheBankKeepsEveryTransferExactlyOnce(t *testing.T) {
	s := startServer(t)
	b := openBank(t, s.client)
	b.tradeWithCrashes(s, 20)
	for _, fault := range b.audit(s.client) {
		t.Error(fault)
	}
}

func TestTheBankFailsItsAuditWhenTransactionsAreSplit(t *testing.T) {
	s := startServer(t)
	b := openBank(t, s.client)
	b.split = true
	b.tradeWithCrashes(s, 4)
	faults := b.audit(s.client)
	t.Log(faults)
	if len(faults) == 0 {
		t.Error("the audit found nothing, so it would not find a broken transaction either")
	}
}

type transfer struct{ Number, From, To, Amount int }

// bank moves each transfer along this line. Money leaves an account in debits and arrives in credits.
//
//	queue orders -> log debits -> queue clearing -> (two phases) log cleared -> (feed) queue credits
type bank struct {
	t    *testing.T
	line *faultyTransport
	seed uint64
	// lease is short, so that slow workers also lose their messages and partitions to others.
	lease time.Duration
	// pause is the customer's, between two calls.
	pause func()
	// split has the workers publish in one transaction, and ack or commit in another.
	split bool
	// ordered counts the transfers that the customer has had confirmed.
	ordered int
	moves   atomic.Int64
}

func openBank(t *testing.T, tandem *client.Client) *bank {
	b := &bank{
		t:     t,
		line:  newFaultyTransport(t),
		seed:  1,
		lease: 200 * time.Millisecond,
		pause: func() { time.Sleep(bankPause) },
	}
	b.line.connect(tandem.Server())
	ctx := t.Context()
	for _, name := range []string{"orders", "clearing", "credits"} {
		_, err := tandem.Queue(name).Put(ctx, client.QueueSettings{MaxAttempts: new(0)})
		check(t, err)
	}
	for _, name := range []string{"debits", "cleared"} {
		_, err := tandem.Log(name).Put(ctx, client.LogSettings{Partitions: new(4)})
		check(t, err)
	}
	_, err := tandem.Feed("credit").
		Put(ctx, client.FeedSettings{Log: "cleared", To: client.Destination{Queue: "credits"}})
	check(t, err)
	return b
}

// tradeWithCrashes returns when the server has been killed at least that often, and every transfer has come to rest.
func (b *bank) tradeWithCrashes(s *server, leastKills int) {
	const leastMoves, mostKills, longestRun = 300, 200, 500 * time.Millisecond
	random, kills := rand.New(rand.NewPCG(b.seed, 0)), 0
	b.trade(func() *client.Client {
		for ; kills < leastKills || b.moves.Load() < leastMoves; kills++ {
			if kills == mostKills {
				b.t.Fatalf("only %d moves in %d runs", b.moves.Load(), kills)
			}
			time.Sleep(time.Duration(random.Int64N(int64(longestRun))))
			b.line.connect()
			s.kill()
			s.start()
			b.line.connect(s.httpURL)
		}
		return s.client
	})
	b.t.Logf("the server was killed %d times", kills)
}

// trade keeps the bank at work while disturb runs, and then until every transfer has come to rest.
// disturb returns a client of a server that it has left running.
func (b *bank) trade(disturb func() *client.Client) {
	working, stop := context.WithCancel(b.t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for i, work := range []workerStep{b.debit, b.debit, b.clear, b.clear, b.settle, b.settle} {
		workers.Go(func() { b.supervise(working, i, work) })
	}
	var closing, closed atomic.Bool
	workers.Go(func() {
		b.order(working, &closing)
		closed.Store(true)
	})

	tandem := disturb()
	closing.Store(true)
	b.line.calm.Store(true)
	eventually(b.t, "every transfer is at rest", func() error {
		if !closed.Load() {
			return errors.New("the last order is not confirmed")
		}
		return b.checkAtRest(tandem)
	})
	b.t.Logf("%d transfers; workers were killed %d times; %d answers were dropped", b.ordered, b.line.deaths.Load(),
		b.line.dropped.Load())
}

// checkAtRest looks along the line, so that no transfer can slip behind it.
func (b *bank) checkAtRest(tandem *client.Client) error {
	ctx := b.t.Context()
	checkEmpty := func(queue string) error {
		info, err := tandem.Queue(queue).Get(ctx)
		if err == nil && info.Stats.Ready+info.Stats.Leased+info.Stats.Delayed > 0 {
			return fmt.Errorf("%s has %+v", queue, info.Stats)
		}
		return err
	}
	if err := checkEmpty("orders"); err != nil {
		return err
	}
	if group, err := tandem.Log("debits").Group("clearers").Get(ctx); err != nil || group.Lag > 0 {
		return cmp.Or(err, fmt.Errorf("the clearers lag: %+v", group))
	}
	if err := checkEmpty("clearing"); err != nil {
		return err
	}
	if feed, err := tandem.Feed("credit").Get(ctx); err != nil || feed.Stats.Lag > 0 {
		return cmp.Or(err, fmt.Errorf("the feed lags: %+v", feed))
	}
	return nil
}

// audit returns what is wrong with the books.
func (b *bank) audit(tandem *client.Client) (faults []string) {
	ctx := b.t.Context()
	var balances [bankAccounts]int
	debited, credited := map[int]int{}, map[int]int{}
	decode := func(message *client.Delivery) (t transfer) {
		check(b.t, json.Unmarshal(message.Body, &t))
		return t
	}
	for message, err := range tandem.Log("debits").Scan(ctx, client.ReadOptions{}) {
		check(b.t, err)
		t := decode(message)
		debited[t.Number]++
		balances[t.From] -= t.Amount
	}
	for more := true; more; {
		received, err := tandem.Queue("credits").Receive(ctx, client.ReceiveOptions{Max: 1000, Lease: time.Hour})
		check(b.t, err)
		for message := range received.All {
			t := decode(message)
			credited[t.Number]++
			balances[t.To] += t.Amount
		}
		more = received.Len() > 0
	}
	var wrong []int
	for number := range b.ordered {
		if debited[number] != 1 || credited[number] != 1 {
			wrong = append(wrong, number)
		}
	}
	if wrong != nil {
		faults = append(
			faults,
			fmt.Sprintf(
				"%d of %d transfers did not appear exactly once; "+
					"the first, %d, was debited %d times and credited %d times",
				len(wrong),
				b.ordered,
				wrong[0],
				debited[wrong[0]],
				credited[wrong[0]],
			),
		)
	}
	sum := 0
	for _, change := range balances {
		sum += openingBalance + change
	}
	if sum != bankAccounts*openingBalance {
		faults = append(faults, fmt.Sprintf("the accounts held %d and now hold %d", bankAccounts*openingBalance, sum))
	}
	return faults
}
