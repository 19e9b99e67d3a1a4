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

// Transaction does all of its ops or none. The server remembers its id for 24
// hours, so Run, Prepare, Commit and Rollback retry by themselves and may be repeated.
type Transaction struct {
	Ops
	// RetryFor (1 minute) is how long a call is tried again while the server is away.
	RetryFor time.Duration
	at       endpoint
}

// NewTransaction returns an empty transaction with a random id. It makes no request.
func (c *Client) NewTransaction() *Transaction { return c.Transaction(rand.Text()) }

// Transaction returns a handle on the transaction with that id, to fill and
// run, or to end one that was prepared earlier. It makes no request.
func (c *Client) Transaction(id string) *Transaction {
	return &Transaction{at: endpoint{client: c, collection: "transactions", name: id, check: checkTransactionID}}
}

func checkTransactionID(id string) error {
	if id == "" || !utf8.ValidString(id) {
		return core.Errorf(Invalid, "%s is not a transaction's id; give UTF-8 text that no other transaction has", core.Quote(id))
	}
	return nil
}

// Transactions yields the prepared transactions in the order of ids. An error ends the sequence.
func (c *Client) Transactions(ctx context.Context) iter.Seq2[*TransactionInfo, error] {
	return list[TransactionInfo](ctx, c.Transaction("").at)
}

// ID is the transaction's id.
func (t *Transaction) ID() string { return t.at.name }

// Get returns the state of a transaction that is prepared, or ended within 24 hours.
func (t *Transaction) Get(ctx context.Context) (*TransactionInfo, error) {
	info := new(TransactionInfo)
	if _, err := t.doByID(ctx, call{method: http.MethodGet, answer: info}); err != nil {
		return nil, err
	}
	return info, nil
}

// doByID makes a call about the transaction.
func (t *Transaction) doByID(ctx context.Context, request call) (status int, err error) {
	if err := checkTransactionID(t.ID()); err != nil {
		return 0, err
	}
	inQuery := request
	inQuery.path, inQuery.query = "/v1/transaction"+request.path, url.Values{"id": {t.ID()}}
	err = byPathOrQuery(t.ID(), func() (err error) {
		status, err = t.at.do(ctx, request)
		return err
	}, func() (err error) {
		status, err = t.at.client.do(ctx, inQuery)
		return err
	})
	return status, err
}

// Run applies the ops and returns once they are on disk. After any error but [OutcomeUnknown] it has changed nothing.
func (t *Transaction) Run(ctx context.Context) (*TransactionInfo, error) {
	return t.submit(ctx, false, t.policy())
}

// Prepare checks the ops and has the server hold them, invisible, until Commit or Rollback.
func (t *Transaction) Prepare(ctx context.Context) (*TransactionInfo, error) {
	return t.submit(ctx, true, t.policy())
}

// Commit applies a prepared transaction.
func (t *Transaction) Commit(ctx context.Context) (*TransactionInfo, error) {
	return t.send(ctx, t.policy(), t.doByID, call{path: "/commit"})
}

// Rollback drops a prepared transaction. An id that the server does not know is barred.
func (t *Transaction) Rollback(ctx context.Context) (*TransactionInfo, error) {
	return t.send(ctx, t.policy(), t.doByID, call{path: "/rollback"})
}

func (t *Transaction) policy() retry { return retry{within: positiveOr(t.RetryFor, defaultRetryFor)} }

func (t *Transaction) submit(ctx context.Context, prepare bool, policy retry) (*TransactionInfo, error) {
	if err := checkTransactionID(t.ID()); err != nil {
		return nil, err
	}
	body, err := t.encode(t.ID(), prepare)
	if err != nil {
		return nil, err
	}
	return t.send(ctx, policy, t.at.doOnCollection, call{contentType: jsonType, body: body})
}

func (t *Transaction) send(ctx context.Context, policy retry, do func(context.Context, call) (int, error), request call) (*TransactionInfo, error) {
	info, inDoubt := new(TransactionInfo), false
	request.method, request.answer = http.MethodPost, info
	policy.attemptFor = attemptTimeout
	err := policy.run(ctx, func(ctx context.Context) error {
		_, err := do(ctx, request)
		inDoubt = inDoubt || errors.Is(err, OutcomeUnknown)
		return err
	})
	if err == nil {
		return info, nil
	}
	// A refusal of the ops says nothing of an attempt that is still on its way, unless it names how the transaction stands.
	if refusal, ok := errors.AsType[*Error](err); inDoubt && (!ok || refusal.Details["state"] == nil) {
		return nil, core.Errorf(OutcomeUnknown, "transaction %s may or may not have taken effect; repeat the call or look it up: %v", core.Quote(t.ID()), err)
	}
	return nil, err
}
