package main

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
)

// recoverInDoubt ends the transactions that an earlier run left prepared. It may itself be killed at any point.
func (b *bookkeeper) recoverInDoubt(ctx context.Context) error {
	if err := b.recoverPostgres(ctx); err != nil {
		return err
	}
	return b.recoverTandem(ctx)
}

// recoverPostgres commits all that it finds, since Tandem had prepared before it.
func (b *bookkeeper) recoverPostgres(ctx context.Context) error {
	const query = `SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1)`
	rows, err := b.db.Query(ctx, query, idPrefix)
	if err != nil {
		return err
	}
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for i := 0; err == nil && i < len(ids); i++ {
		_, err = b.db.Exec(ctx, `COMMIT PREPARED `+literal(ids[i]))
	}
	return err
}

// recoverTandem follows PostgreSQL: a transaction commits if its row is there.
func (b *bookkeeper) recoverTandem(ctx context.Context) error {
	for prepared, err := range b.tandem.Transactions(ctx) {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(prepared.ID, idPrefix) {
			continue
		}
		var isBooked bool
		const query = `SELECT EXISTS (SELECT FROM payments WHERE transaction_id = $1)`
		if err := b.db.QueryRow(ctx, query, prepared.ID).Scan(&isBooked); err != nil {
			return err
		}
		tx := b.tandem.Transaction(prepared.ID)
		if isBooked {
			_, err = tx.Commit(ctx)
		} else {
			_, err = tx.Rollback(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
