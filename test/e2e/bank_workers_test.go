package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	// longestLife is the longest that a worker lasts, and that the customer waits for an answer.
	longestLife = 2 * time.Second
	bankBatch   = 8
	bankPause   = 5 * time.Millisecond
)

// workerStep is one round of a worker's job.
type workerStep func(ctx context.Context, tandem *client.Client, name string) error

// order places transfers until the bank closes, and repeats each batch until it is confirmed.
func (b *bank) order(ctx context.Context, closing *atomic.Bool) {
	random := rand.New(rand.NewPCG(b.seed, 1))
	orders := b.line.client(random, func() {}).Queue("orders")
	for !closing.Load() && ctx.Err() == nil {
		var batch client.Batch
		for range 1 + random.IntN(4) {
			t := transfer{
				Number: b.ordered + batch.Len(),
				From:   random.IntN(bankAccounts),
				To:     random.IntN(bankAccounts),
				Amount: 1 + random.IntN(100),
			}
			body, _ := json.Marshal(t)
			batch.Add(
				&client.Message{Kind: client.JSON, Body: body, ID: fmt.Sprint(t.Number), Key: fmt.Append(nil, t.From)})
		}
		for confirmed := false; !confirmed && ctx.Err() == nil; b.pause() {
			attempt, cancel := context.WithTimeout(ctx, longestLife)
			_, err := orders.PublishBatch(attempt, &batch)
			cancel()
			confirmed = err == nil
		}
		b.ordered += batch.Len()
	}
}

// supervise starts a worker again whenever it is killed. A killed one loses its
// connection and all that it knows, and sends nothing more.
func (b *bank) supervise(ctx context.Context, number int, work workerStep) {
	random := rand.New(rand.NewPCG(b.seed, uint64(2+number)))
	expected := []error{
		client.StaleReceipt,
		client.StaleCommit,
		client.Conflict,
		client.OutcomeUnknown,
		client.Unavailable,
	}
	for ctx.Err() == nil {
		life, kill := context.WithTimeout(ctx, time.Duration(random.Int64N(int64(longestLife))))
		tandem := b.line.client(random, kill)
		for life.Err() == nil {
			err := work(life, tandem, fmt.Sprint("worker-", number))
			if err == nil || life.Err() != nil {
				continue
			}
			_, cutOff := errors.AsType[*client.ConnectionError](err)
			if !cutOff && !slices.ContainsFunc(expected, func(kind error) bool { return errors.Is(err, kind) }) {
				b.t.Errorf("worker %d: %v", number, err)
			}
			time.Sleep(bankPause)
		}
		kill()
		b.line.deaths.Add(1)
	}
}

func (b *bank) debit(ctx context.Context, tandem *client.Client, _ string) error {
	return b.fromQueue(ctx, tandem, "orders", "debits", inOnePhase)
}

// settle first ends what killed workers have left prepared, which may race with a living one.
func (b *bank) settle(ctx context.Context, tandem *client.Client, _ string) error {
	for prepared, err := range tandem.Transactions(ctx) {
		if err != nil {
			return err
		}
		end := tandem.Transaction(prepared.ID).Commit
		if prepared.ID[0]%2 == 0 {
			end = tandem.Transaction(prepared.ID).Rollback
		}
		if _, err := end(ctx); err != nil {
			return err
		}
	}
	return b.fromQueue(ctx, tandem, "clearing", "cleared", inTwoPhases)
}

func (b *bank) fromQueue(ctx context.Context, tandem *client.Client, queue, log string, run phases) error {
	from := tandem.Queue(queue)
	received, err := from.Receive(ctx, client.ReceiveOptions{Max: bankBatch, Wait: b.lease, Lease: b.lease})
	if err != nil {
		return err
	}
	return b.move(ctx, tandem, &received.Messages, tandem.Log(log), run,
		func(tx *client.Transaction) { tx.Ack(from, received.Receipts()...) })
}

func (b *bank) clear(ctx context.Context, tandem *client.Client, name string) error {
	member := tandem.Log("debits").Group("clearers").Member(name)
	polled, err := member.Poll(ctx, client.PollOptions{Max: bankBatch, Wait: b.lease, Session: b.lease})
	if err != nil {
		return err
	}
	return b.move(ctx, tandem, &polled.Messages, tandem.Queue("clearing"), inOnePhase,
		func(tx *client.Transaction) { tx.CommitCursor(member, polled.Next) })
}

// move leaves the messages' ids behind, so that deduplication cannot hide a double.
func (b *bank) move(
	ctx context.Context,
	tandem *client.Client,
	messages *client.Messages,
	to client.Addressee,
	run phases,
	consume func(*client.Transaction),
) error {
	if messages.Len() == 0 {
		return nil
	}
	b.moves.Add(1)
	tx := tandem.NewTransaction()
	for message := range messages.All {
		tx.Publish(to, &client.Message{Kind: message.Kind, Body: message.Body, Key: message.Key})
	}
	if b.split {
		if err := run(ctx, tx); err != nil {
			return err
		}
		tx = tandem.NewTransaction()
	}
	consume(tx)
	return run(ctx, tx)
}

type phases func(context.Context, *client.Transaction) error

func inOnePhase(ctx context.Context, tx *client.Transaction) error {
	_, err := tx.Run(ctx)
	return err
}

func inTwoPhases(ctx context.Context, tx *client.Transaction) error {
	_, err := tx.Prepare(ctx)
	if err == nil {
		_, err = tx.Commit(ctx)
	}
	return err
}
