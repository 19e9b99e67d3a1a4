package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	bankSeed       = 1
	bankAccounts   = 10
	openingBalance = 1000
)

func TestTheBankKeepsEveryTransferExactlyOnce(t *testing.T) {
	b := openBank(t, false)
	b.tradeUnderFire(20)
	for _, fault := range b.audit() {
		t.Error(fault)
	}
}

func TestTheBankFailsItsAuditWhenTransactionsAreSplit(t *testing.T) {
	b := openBank(t, true)
	b.tradeUnderFire(4)
	faults := b.audit()
	if t.Log(faults); len(faults) == 0 {
		t.Error("the audit found nothing, so it would not find a broken transaction either")
	}
}

type transfer struct{ Number, From, To, Amount int }

// bank moves each transfer along this line. Money leaves an account in debits and arrives in credits.
//
//	queue orders -> log debits -> queue clearing -> (two phases) log cleared -> (feed) queue credits
type bank struct {
	t      *testing.T
	server *server
	line   *faultyLine
	// split has the workers publish in one transaction, and ack or commit in another.
	split bool
	// ordered counts the transfers that the customer has had confirmed.
	ordered int
	moves   atomic.Int64
}

func openBank(t *testing.T, split bool) *bank {
	b := &bank{t: t, server: startServer(t), line: newFaultyLine(t), split: split}
	b.line.connect(b.server.httpURL)
	tandem, ctx := b.server.client, t.Context()
	for _, name := range []string{"orders", "clearing", "credits"} {
		_, err := tandem.Queue(name).Put(ctx, client.QueueSettings{MaxAttempts: new(0)})
		check(t, err)
	}
	for _, name := range []string{"debits", "cleared"} {
		_, err := tandem.Log(name).Put(ctx, client.LogSettings{Partitions: new(4)})
		check(t, err)
	}
	_, err := tandem.Feed("credit").Put(ctx, client.FeedSettings{Log: "cleared", To: client.Destination{Queue: "credits"}})
	check(t, err)
	return b
}

// tradeUnderFire returns when the server has been killed at least that often, and every transfer has come to rest.
func (b *bank) tradeUnderFire(leastKills int) {
	const leastMoves, mostKills, longestRun = 300, 200, 500 * time.Millisecond
	working, stop := context.WithCancel(b.t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for i, work := range []shift{b.debit, b.debit, b.clear, b.clear, b.settle, b.settle} {
		workers.Go(func() { b.employ(working, i, work) })
	}
	var closing atomic.Bool
	closed := make(chan struct{})
	workers.Go(func() {
		defer close(closed)
		b.order(working, &closing)
	})

	random, kills := rand.New(rand.NewPCG(bankSeed, 0)), 0
	for ; kills < leastKills || b.moves.Load() < leastMoves; kills++ {
		if kills == mostKills {
			b.t.Fatalf("only %d moves in %d runs", b.moves.Load(), kills)
		}
		time.Sleep(time.Duration(random.Int64N(int64(longestRun))))
		b.line.connect("")
		b.server.kill()
		b.server.start()
		b.line.connect(b.server.httpURL)
	}
	closing.Store(true)
	b.line.calm.Store(true)
	<-closed
	for deadline := time.Now().Add(patience); !b.isAtRest(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatal("some transfers are stuck")
		}
	}
	b.t.Logf("%d transfers; the server was killed %d times and workers %d times; %d answers were dropped",
		b.ordered, kills, b.line.deaths.Load(), b.line.dropped.Load())
}

// isAtRest looks along the line, so that no transfer can slip behind it.
func (b *bank) isAtRest() bool {
	tandem, ctx := b.server.client, b.t.Context()
	isEmpty := func(queue string) bool {
		info, err := tandem.Queue(queue).Get(ctx)
		check(b.t, err)
		return info.Stats.Ready+info.Stats.Leased+info.Stats.Delayed == 0
	}
	if !isEmpty("orders") {
		return false
	}
	group, err := tandem.Log("debits").Group("clearers").Get(ctx)
	if check(b.t, err); group.Lag > 0 || !isEmpty("clearing") {
		return false
	}
	feed, err := tandem.Feed("credit").Get(ctx)
	check(b.t, err)
	return feed.Stats.Lag == 0
}

// audit returns what is wrong with the books.
func (b *bank) audit() (faults []string) {
	tandem, ctx := b.server.client, b.t.Context()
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
		faults = append(faults, fmt.Sprintf("%d of %d transfers did not appear exactly once; the first, %d, was debited %d times and credited %d times",
			len(wrong), b.ordered, wrong[0], debited[wrong[0]], credited[wrong[0]]))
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
