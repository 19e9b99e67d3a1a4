//go:build unix

package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tandem-mq/tandem/client"
)

const dieAt = "BOOKKEEPER_DIES_AT"

// TestMain lets the test binary stand in for the program, and be killed at a stage.
func TestMain(m *testing.M) {
	last := stage(os.Getenv(dieAt))
	if last == "" {
		m.Run()
		return
	}
	log.Fatal("it was not killed: ", run(context.Background(), os.Args[1], os.Args[2], func(now stage) {
		if now == last {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			time.Sleep(patience)
		}
	}))
}

func TestAPaymentIsBookedOnceWhereverTheProgramIsKilled(t *testing.T) {
	database := startPostgres(t)
	broker, ctx := startTandem(t), t.Context()
	_, err := broker.Queue("payments").Put(ctx, client.QueueSettings{Lease: new(client.Duration(quietFor / 2))})
	check(t, err)

	var paid []string
	for _, window := range []struct {
		stage   stage
		inDoubt [2]int
	}{
		{received, [2]int{0, 0}}, {inserted, [2]int{0, 0}}, {tandemPrepared, [2]int{1, 0}},
		{postgresPrepared, [2]int{1, 1}}, {postgresCommitted, [2]int{1, 0}}, {tandemCommitted, [2]int{0, 0}},
	} {
		paid = append(paid, string(window.stage))
		_, err := broker.Queue("payments").Publish(ctx, &client.Message{Kind: client.Text, Body: []byte(window.stage)})
		check(t, err)
		program := exec.CommandContext(ctx, os.Args[0], broker.Server(), database.url)
		program.Env = []string{dieAt + "=" + string(window.stage)}
		if output, err := program.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
			t.Fatalf("%s: %v\n%s", window.stage, err, output)
		}
		broker.crash()
		database.crash()
		broker.start()
		database.start()
		if got := inDoubt(t, broker, database); got != window.inDoubt {
			t.Fatalf("%s: Tandem and PostgreSQL have %v prepared, want %v", window.stage, got, window.inDoubt)
		}

		check(t, run(ctx, broker.Server(), database.url, func(stage) {}))
		if got := inDoubt(t, broker, database); got != [2]int{} {
			t.Fatalf("%s: %v are still prepared", window.stage, got)
		}
		checkBooks(t, broker, database, paid)
	}
}

// inDoubt counts the prepared transactions of Tandem and of PostgreSQL.
func inDoubt(t *testing.T, broker *tandem, database *postgres) (counts [2]int) {
	for _, err := range broker.Transactions(t.Context()) {
		check(t, err)
		counts[0]++
	}
	check(t, database.db.QueryRow(t.Context(), `SELECT count(*) FROM pg_prepared_xacts`).Scan(&counts[1]))
	return counts
}

func checkBooks(t *testing.T, broker *tandem, database *postgres, paid []string) {
	t.Helper()
	result, err := database.db.Query(t.Context(), `SELECT encode(payment, 'escape') FROM payments ORDER BY payment`)
	check(t, err)
	rows, err := pgx.CollectRows(result, pgx.RowTo[string])
	check(t, err)
	var booked []string
	for message, err := range broker.Log("booked").Scan(t.Context(), client.ReadOptions{}) {
		check(t, err)
		booked = append(booked, string(message.Body))
	}
	queue, err := broker.Queue("payments").Get(t.Context())
	check(t, err)
	if !slices.Equal(rows, slices.Sorted(slices.Values(paid))) || !slices.Equal(booked, paid) ||
		queue.Stats.Acked != int64(len(paid)) {
		t.Fatalf("paid %q, but the table has %q, the log has %q, and %d are acked", paid, rows, booked,
			queue.Stats.Acked)
	}
}
