// Command postgres books payments with a two-phase commit between Tandem and PostgreSQL.
//
// For each message of the queue "payments" it inserts a row, acks the message
// and appends it to the log "booked": all three or none, wherever it is killed.
// It ends when the queue has been quiet for a while, or at the first error;
// the next start finishes what was left half done.
//
//	go run . http://127.0.0.1:4280 postgres://localhost/shop
//
// PostgreSQL needs max_prepared_transactions above 0.
package main

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/tandem-mq/tandem/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: postgres TANDEM_URL POSTGRES_URL")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], func(stage) {}); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, tandemURL, postgresURL string, reached func(stage)) error {
	tandem, err := client.New(tandemURL)
	if err != nil {
		return err
	}
	defer tandem.Close()
	db, err := pgx.Connect(ctx, postgresURL)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close(ctx) }()

	b := &bookkeeper{tandem: tandem, db: db, reached: reached}
	if err := b.open(ctx); err != nil {
		return err
	}
	if err := b.recoverInDoubt(ctx); err != nil {
		return err
	}
	return b.bookAll(ctx)
}
