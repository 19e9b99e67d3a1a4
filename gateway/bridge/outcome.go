package bridge

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// openOutcomes finds the resource under which transactions' outcomes are kept, and creates it on the first start.
func (b *Bridge) openOutcomes(tx *store.Tx) error {
	const name = "outcomes"
	singletons := store.NewCatalog[struct{}, store.ResourceID]("shard")
	err := singletons.Load(tx, func(definition store.Definition[struct{}]) (store.ResourceID, error) {
		return definition.ID, nil
	})
	if err != nil {
		return err
	}

	id, exists := singletons.Get(name)
	if !exists {
		storable, err := singletons.Check(struct{}{})
		if err != nil {
			return err
		}
		definition := singletons.Define(tx, name, struct{}{})
		id = definition.ID
		singletons.Put(tx, definition, storable, id)
	}
	b.outcomes = dedupTarget{id: id, window: outcomeWindow}
	return nil
}

func (b *Bridge) storeOutcome(tx *store.Tx, t *api.Transaction) {
	value := core.AppendSized(nil, t.State)
	value = core.AppendSized(value, t.Token)
	value = api.AppendOpResults(value, t.Results)
	b.storeResult(tx, b.outcomes, b.outcomes.prefix()+t.ID, value)
}

// describeTransaction describes a transaction that is prepared or has ended. It returns nil for an unknown id.
func (b *Bridge) describeTransaction(tx *store.Tx, id string) *api.Transaction {
	if id == "" {
		return nil
	}
	if prepared, ok := b.prepared.Get(id); ok {
		return new(prepared.describe(tx))
	}
	at, value := b.outcomes.loadResult(tx, b.outcomes.prefix()+id)
	if value == nil {
		return nil
	}

	d := core.Decode(value)
	state := string(d.Sized())
	token := string(d.Sized())
	results, whole := api.DecodeOpResults(d.Rest())
	if !whole {
		tx.Must(errDamagedID)
	}
	return &api.Transaction{ID: id, State: state, Token: token, Time: core.Time(at), Results: results}
}

func idOf(target *api.TransactionTarget) (string, error) {
	id := cmp.Or(target.Name, target.ID)
	return id, checkTransactionID(id)
}

// GetTransaction describes a prepared transaction, or one that ended within the last day.
func (b *Bridge) GetTransaction(tx *store.Tx, target *api.TransactionTarget) (*api.Transaction, error) {
	id, err := idOf(target)
	if err != nil {
		return nil, err
	}
	known, err := b.transactionFor(tx, id, target.By)
	if known == nil && err == nil {
		err = errNoTransaction(id)
	}
	return known, err
}

// transactionFor is describeTransaction with a check that the claimant may see the transaction.
func (b *Bridge) transactionFor(tx *store.Tx, id string, by api.Claimant) (*api.Transaction, error) {
	known := b.describeTransaction(tx, id)
	if known != nil && !by.Sees(known.Token) {
		return nil, core.Errorf(core.Forbidden, "transaction %s belongs to another token; "+
			"use that token or the admin's, or choose ids that no other client does", core.Quote(id))
	}
	return known, nil
}

func errNoTransaction(id string) error {
	return core.Errorf(core.NotFound, "there is no transaction %s: it was never prepared, or ended more than %s ago",
		core.Quote(id), outcomeWindow).Suggest(remedy.ListPrepared{})
}

// ListTransactions describes one page of the prepared transactions.
func (b *Bridge) ListTransactions(
	tx *store.Tx, request *api.TransactionListRequest,
) (*api.List[api.Transaction], error) {
	request.Restrict(func(id string) bool {
		prepared, _ := b.prepared.Get(id)
		return request.By.Sees(prepared.Settings.Token)
	})
	describe := func(prepared *preparedTransaction) api.Transaction { return prepared.describe(tx) }
	return api.Page(&request.ListRequest, b.prepared, describe), nil
}
