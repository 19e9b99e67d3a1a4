package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

func newTransactionCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the prepared transactions, with their age",
		Example: "  tandem transaction list",
		Args:    argCount(0, 0),
	}
	show := transactionVerb("show", "Show a transaction that is prepared, or ended within 24 hours",
		(*client.Transaction).Get, describeTransaction)
	commit := transactionVerb("commit", "Commit a prepared transaction", (*client.Transaction).Commit, describeEnd)
	rollback := transactionVerb("rollback", "Roll a prepared transaction back, or bar an id that is not known",
		(*client.Transaction).Rollback, describeEnd)
	return parentCommand("transaction", "See and end the transactions that wait in a two-phase commit",
		"  tandem transaction list\n  tandem transaction commit order-7",
		remoteCall(list, listTransactions), show, commit, rollback)
}

// transactionVerb makes a subcommand that applies call to a transaction, and prints the result with text.
func transactionVerb(
	verb, summary string,
	call func(*client.Transaction, context.Context) (*client.TransactionInfo, error),
	text func(*client.TransactionInfo) string,
) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " ID",
		Short:   summary,
		Example: "  tandem transaction " + verb + " order-7",
		Args:    argCount(1, 1),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		tx := s.client.Transaction(args[0])
		// Get comes first because it fails at once if the server is down, whereas Commit and Rollback would retry.
		info, err := tx.Get(ctx)
		unknown := errors.Is(err, client.NotFound)
		if unknown && verb != "rollback" {
			return fmt.Errorf(`there is no transaction %s: it was never prepared, or ended more than 24 hours ago; `+
				`see "tandem transaction list"`, core.Quote(args[0]))
		}
		if verb != "show" && (err == nil || unknown) {
			info, err = call(tx, ctx)
		}
		if err != nil {
			return err
		}
		if unknown {
			s.notef("no transaction %s was prepared; that id is now barred", core.Quote(args[0]))
		}
		return s.out.report(info, text(info))
	})
}

func listTransactions(ctx context.Context, s session, _ []string) error {
	row := func(info *client.TransactionInfo) []string {
		return cells(info.ID, ageOf(info), strings.Join(info.Ops, "; "))
	}
	return printList(s.out, s.client.Transactions(ctx), []string{"ID", "AGE", "OPS"}, row)
}

// ageOf is nil unless the transaction is prepared.
func ageOf(info *client.TransactionInfo) *client.Duration {
	if info.Age == nil {
		return nil
	}
	return new(client.Duration(time.Duration(*info.Age).Round(time.Second)))
}

func describeTransaction(info *client.TransactionInfo) string {
	rows := [][]string{
		cells("id", info.ID),
		cells("state", info.State),
		cells("time", info.Time),
		cells("age", ageOf(info)),
	}
	for i, op := range info.Ops {
		rows = append(rows, cells(fmt.Sprintf("op %d", i), op))
	}
	return table(rows)
}

func describeEnd(info *client.TransactionInfo) string {
	state := strings.ReplaceAll(info.State, "_", " ")
	if info.Duplicate {
		state = "already " + state
	}
	return fmt.Sprintf("%s transaction %s\n", state, core.Quote(info.ID))
}
