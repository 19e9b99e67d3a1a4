package main

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tandem-mq/tandem/client"
)

const (
	// idPrefix tells this program's transactions from others', in both systems.
	idPrefix = "bookkeeper-"
	quietFor = time.Second
)

// stage is how far a payment has got. The test kills the process at each.
type stage string

const (
	received          stage = "received"
	inserted          stage = "inserted"
	tandemPrepared    stage = "tandem-prepared"
	postgresPrepared  stage = "postgres-prepared"
	postgresCommitted stage = "postgres-committed"
	tandemCommitted   stage = "tandem-committed"
)

type bookkeeper struct {
	tandem  *client.Client
	db      *pgx.Conn
	reached func(stage)
}

// open waits until no other bookkeeper is connected. PostgreSQL frees a killed
// one's lock only after its last statement, so recovery never races with that.
func (b *bookkeeper) open(ctx context.Context) error {
	if _, err := b.db.Exec(ctx, `SELECT pg_advisory_lock(hashtext($1))`, idPrefix); err != nil {
		return err
	}
	const create = `CREATE TABLE IF NOT EXISTS payments (transaction_id text PRIMARY KEY, payment bytea NOT NULL)`
	if _, err := b.db.Exec(ctx, create); err != nil {
		return err
	}
	if _, err := b.tandem.Queue("payments").Put(ctx, client.QueueSettings{}); err != nil {
		return err
	}
	_, err := b.tandem.Log("booked").Put(ctx, client.LogSettings{})
	return err
}

func (b *bookkeeper) bookAll(ctx context.Context) error {
	for {
		payments, err := b.tandem.Queue("payments").Receive(ctx, client.ReceiveOptions{Wait: quietFor})
		if err != nil || payments.Len() == 0 {
			return err
		}
		for payment := range payments.All {
			if err := b.book(ctx, payment); err != nil {
				return err
			}
		}
	}
}

// book prepares Tandem first and commits it last. So PostgreSQL alone knows the
// outcome: once it has prepared, both have promised, and the payment will be booked.
func (b *bookkeeper) book(ctx context.Context, payment *client.Delivery) error {
	b.reached(received)
	id := idPrefix + rand.Text()
	if _, err := b.db.Exec(ctx, `BEGIN`); err != nil {
		return err
	}
	const insert = `INSERT INTO payments VALUES ($1, coalesce($2, ''::bytea))`
	if _, err := b.db.Exec(ctx, insert, id, payment.Body); err != nil {
		return err
	}
	b.reached(inserted)

	tx := b.tandem.Transaction(id)
	tx.Ack(b.tandem.Queue("payments"), payment.Receipt)
	tx.Publish(b.tandem.Log("booked"), &client.Message{Kind: payment.Kind, Body: payment.Body})
	if _, err := tx.Prepare(ctx); err != nil {
		return err
	}
	b.reached(tandemPrepared)
	if _, err := b.db.Exec(ctx, `PREPARE TRANSACTION `+literal(id)); err != nil {
		return err
	}
	b.reached(postgresPrepared)

	if _, err := b.db.Exec(ctx, `COMMIT PREPARED `+literal(id)); err != nil {
		return err
	}
	b.reached(postgresCommitted)
	if _, err := tx.Commit(ctx); err != nil {
		return err
	}
	b.reached(tandemCommitted)
	return nil
}

// literal quotes an id for the statements that take no parameters.
func literal(id string) string { return "'" + strings.ReplaceAll(id, "'", "''") + "'" }
