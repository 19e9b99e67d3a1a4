package bridge

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// openOutcomes finds the resource under which the ends of transactions are kept, and makes it on the first start.
func (b *Bridge) openOutcomes(tx *store.Tx) error {
	const name = "outcomes"
	singletons := store.NewCatalog[struct{}, store.ResourceID]("shard")
	err := singletons.Load(tx, func(definition store.Definition[struct{}]) (store.ResourceID, error) { return definition.ID, nil })
	id, exists := singletons.Get(name)
	if err == nil && !exists {
		definition := singletons.Define(tx, name, struct{}{})
		id = definition.ID
		singletons.Save(tx, definition, id)
	}
	b.outcomes = dedupTarget{id: id, window: outcomeWindow}
	return err
}

func (b *Bridge) rememberOutcome(tx *store.Tx, t *api.Transaction) {
	b.remember(tx, b.outcomes, b.outcomes.prefix()+t.ID, api.AppendOpResults(core.AppendSized(nil, t.State), t.Results))
}

// describeTransaction returns nil for an id that is not known.
func (b *Bridge) describeTransaction(tx *store.Tx, id string) *api.Transaction {
	if id == "" {
		return nil
	}
	if held, ok := b.prepared.Get(id); ok {
		return new(held.describe(tx))
	}
	at, value := b.outcomes.recall(tx, b.outcomes.prefix()+id)
	if value == nil {
		return nil
	}
	d := core.Decode(value)
	state := string(d.Sized())
	results, whole := api.DecodeOpResults(d.Rest())
	if !whole {
		tx.Must(errDamagedID)
	}
	return &api.Transaction{ID: id, State: state, Time: core.Time(at), Results: results}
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
	if known := b.describeTransaction(tx, id); known != nil {
		return known, nil
	}
	return nil, errNoTransaction(id)
}

func errNoTransaction(id string) error {
	return core.Errorf(core.NotFound, "there is no transaction %s: it was never prepared, or ended more than %s ago; GET /v1/transactions lists the prepared ones", core.Quote(id), outcomeWindow)
}

// ListTransactions describes one page of the prepared transactions.
func (b *Bridge) ListTransactions(tx *store.Tx, request *api.ListRequest) (*api.List[api.Transaction], error) {
	return api.Page(request, b.prepared, func(held *heldTransaction) api.Transaction { return held.describe(tx) }), nil
}
