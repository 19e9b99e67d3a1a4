package client

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"time"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

// Transaction applies all of its [Ops] or none. Add the ops, then call Run, or for a two-phase commit, Prepare and
// later Commit or Rollback. The server remembers a transaction's id for 24 hours, so these four methods retry by
// themselves and are safe to repeat.
type Transaction struct {
	Ops
	// RetryFor is how long a call is retried while the server is unavailable. The default is 1 minute.
	RetryFor time.Duration
	at       endpoint
}

// NewTransaction returns an empty transaction with a random id. It makes no request.
func (c *Client) NewTransaction() *Transaction { return c.Transaction(rand.Text()) }

// Transaction returns a handle on the transaction with that id. Use it to choose the id of a new transaction, or to
// commit or roll back one that was prepared earlier. It makes no request.
func (c *Client) Transaction(id string) *Transaction {
	return &Transaction{at: endpoint{client: c, collection: "transactions", name: id, check: checkTransactionID}}
}

func checkTransactionID(id string) error {
	if id == "" || !utf8.ValidString(id) {
		return core.Errorf(Invalid,
			"%s is not a transaction's id; give UTF-8 text that no other transaction has", core.Quote(id))
	}
	return nil
}

// Transactions yields the prepared transactions in the order of ids. An error ends the sequence.
func (c *Client) Transactions(ctx context.Context) iter.Seq2[*TransactionInfo, error] {
	return list[TransactionInfo](ctx, c.Transaction("").at)
}

// ID returns the transaction's id.
func (t *Transaction) ID() string { return t.at.name }

// Get returns the state of a transaction that is prepared, or ended within 24 hours.
func (t *Transaction) Get(ctx context.Context) (*TransactionInfo, error) {
	info := new(TransactionInfo)
	if _, err := t.doByID(ctx, call{method: http.MethodGet, answer: info}); err != nil {
		return nil, err
	}
	return info, nil
}

// doByID makes a call whose path is relative to the transaction.
func (t *Transaction) doByID(ctx context.Context, request call) (status int, err error) {
	if err := checkTransactionID(t.ID()); err != nil {
		return 0, err
	}
	inQuery := request
	inQuery.path = "/v1/transaction" + request.path
	inQuery.query = url.Values{"id": {t.ID()}}
	byPath := func() (err error) {
		status, err = t.at.do(ctx, request)
		return err
	}
	byQuery := func() (err error) {
		status, err = t.at.client.do(ctx, inQuery)
		return err
	}
	err = byPathOrQuery(t.ID(), byPath, byQuery)
	return status, err
}

// Run applies the ops and returns once they are on disk. After any error but [OutcomeUnknown] it has changed nothing.
func (t *Transaction) Run(ctx context.Context) (*TransactionInfo, error) {
	return t.submit(ctx, false, t.policy())
}

// Prepare is the first phase of a two-phase commit. The server checks the ops and stores them, but they have no
// visible effect until Commit.
func (t *Transaction) Prepare(ctx context.Context) (*TransactionInfo, error) {
	return t.submit(ctx, true, t.policy())
}

// Commit applies a prepared transaction.
func (t *Transaction) Commit(ctx context.Context) (*TransactionInfo, error) {
	return t.send(ctx, t.policy(), t.doByID, call{path: "/commit"})
}

// Rollback discards a prepared transaction. If the server does not know the id, it records it as rolled back, so that
// a Prepare that arrives late is refused.
func (t *Transaction) Rollback(ctx context.Context) (*TransactionInfo, error) {
	return t.send(ctx, t.policy(), t.doByID, call{path: "/rollback"})
}

func (t *Transaction) policy() retryPolicy {
	return retryPolicy{giveUpAfter: positiveOr(t.RetryFor, defaultRetryFor)}
}

func (t *Transaction) submit(ctx context.Context, prepare bool, policy retryPolicy) (*TransactionInfo, error) {
	if err := checkTransactionID(t.ID()); err != nil {
		return nil, err
	}
	body, err := t.encode(t.ID(), prepare)
	if err != nil {
		return nil, err
	}
	return t.send(ctx, policy, t.at.doOnCollection, call{contentType: jsonType, body: body})
}

// send posts a request through do, and retries it under policy.
func (t *Transaction) send(
	ctx context.Context, policy retryPolicy, do func(context.Context, call) (int, error), request call,
) (*TransactionInfo, error) {
	info := new(TransactionInfo)
	request.method = http.MethodPost
	request.answer = info
	policy.perAttempt = attemptTimeout
	inDoubt := false
	err := policy.run(ctx, func(ctx context.Context) error {
		_, err := do(ctx, request)
		inDoubt = inDoubt || errors.Is(err, OutcomeUnknown)
		return err
	})
	if err == nil {
		return info, nil
	}

	// An attempt whose answer was lost may still take effect. A later error rules that out only if it gives the
	// transaction's state.
	if refusal, ok := errors.AsType[*Error](err); inDoubt && (!ok || refusal.Details["state"] == nil) {
		return nil, core.Errorf(OutcomeUnknown,
			"transaction %s may or may not have taken effect; repeat the call or look it up: %v",
			core.Quote(t.ID()), err)
	}
	return nil, err
}
