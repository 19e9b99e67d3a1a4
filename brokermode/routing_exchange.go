package brokermode

import (
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/brokermode/internal/trie"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Router is all the exchanges and bindings of one store. They change under the write lock, and route outside it.
type Router struct {
	limits    *core.Limits
	exchanges *store.Catalog[api.ExchangeSettings, *Exchange]
	bindings  *store.Catalog[api.BindingSettings, *Binding]
	// byName maps each name to its *Exchange, for use outside the write lock.
	byName   sync.Map
	backlogs backlogs
	// bindingsTo holds the bindings that lead to each destination.
	bindingsTo map[api.Destination]map[*Binding]struct{}
	// changedCaptures names the exchanges whose subjects may have changed since TakeChangedCaptures.
	changedCaptures map[string]struct{}

	// Configured, if set, is called when an exchange has been made or its settings changed.
	Configured func(*store.Tx, *Exchange)
}

// Exchange passes each message on to the destinations of the bindings that match it. It keeps no messages.
type Exchange struct {
	store.Definition[api.ExchangeSettings]
	bindings btree.Map[string, *Binding]
	packer   store.Packer
	deleted  bool
	// version changes whenever anything that a route depends on does, so that a publish can tell that it must route
	// again.
	version atomic.Uint64

	// mu guards the three fields below, which routing reads outside the write lock. It is held for a lookup, never
	// while an expression runs.
	mu       sync.RWMutex
	patterns trie.Trie[*Binding]
	taps     trie.Trie[*Tap]
	rejects  bool // a message that no binding takes is refused

	published, unrouted atomic.Int64
	// tapCount lets a publish see that there are no taps without taking mu. Without it, a publish of 500 messages
	// takes 1.1 times the CPU.
	tapCount atomic.Int64
	// used is stamped by each publish, and at the end of each subscription.
	used store.LastUse
}

// OpenRouter loads the exchanges and their bindings.
func OpenRouter(tx *store.Tx, limits *core.Limits) (*Router, error) {
	r := &Router{
		limits:     limits,
		bindingsTo: map[api.Destination]map[*Binding]struct{}{},
		exchanges:  store.NewCatalog[api.ExchangeSettings, *Exchange]("exchange"),
		bindings:   store.NewCatalog[api.BindingSettings, *Binding]("binding"),
	}
	err := r.exchanges.Load(tx, func(definition store.Definition[api.ExchangeSettings]) (*Exchange, error) {
		x := &Exchange{Definition: definition}
		r.configure(x, definition.Settings.WithDefaults())
		return x, nil
	})
	if err != nil {
		return nil, err
	}
	err = r.bindings.Load(tx, r.loadBinding)
	return r, err
}

func (r *Router) configure(x *Exchange, settings api.ExchangeSettings) {
	r.noteCapture(x.Name, x.Settings.Subjects, settings.Subjects)
	x.Settings = settings
	x.change(func() { x.rejects = *settings.Unrouted == api.Reject })
	r.byName.Store(x.Name, x)
}

// change runs an edit under mu, and makes the routes that went through the exchange out of date.
func (x *Exchange) change(edit func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	edit()
	x.version.Add(1)
}

// Find returns an exchange, or an error that says how to create it.
func (r *Router) Find(name string) (*Exchange, error) { return r.exchanges.Find(name) }

// findUnlocked is Find for use outside the write lock. It returns nil if there is no such exchange.
func (r *Router) findUnlocked(name string) *Exchange {
	found, _ := r.byName.Load(name)
	x, _ := found.(*Exchange)
	return x
}

// Packer returns the packer for the records that several destinations of an exchange share. The exchange must
// exist.
func (r *Router) Packer(name string) *store.Packer { return &r.findUnlocked(name).packer }

// All yields every exchange, by name.
func (r *Router) All(yield func(string, *Exchange) bool) { r.exchanges.Ascend("", yield) }

// Put creates an exchange or changes its settings.
func (r *Router) Put(tx *store.Tx, edit *api.ExchangeEdit) (*api.Exchange, error) {
	x, err := r.Find(edit.Name)
	isNew := err != nil
	if isNew && edit.Patch {
		return nil, err
	}
	if isNew {
		x = &Exchange{}
	}

	settings := api.Apply(&edit.Edit, edit.ExchangeSettings, x.Settings).WithDefaults()
	if err := settings.Check(); err != nil {
		return nil, err
	}
	storable, err := r.exchanges.Check(settings)
	if err != nil {
		return nil, err
	}
	if err := tx.RequireFormatFor(edit.Name); err != nil {
		return nil, err
	}
	if isNew {
		x.Definition = r.exchanges.Define(tx, edit.Name, settings)
	}
	if isNew || len(edit.Given) > 0 {
		r.configure(x, settings)
		r.exchanges.Put(tx, x.Definition, storable, x)
		if r.Configured != nil {
			r.Configured(tx, x)
		}
	}
	described := x.Describe()
	described.New = isNew
	return &described, nil
}

// Delete removes an exchange with its own bindings, and ends its subscriptions.
func (r *Router) Delete(tx *store.Tx, x *Exchange) {
	for _, b := range x.bindings.Values() {
		r.Unbind(tx, b)
	}
	r.noteCapture(x.Name, x.Settings.Subjects, nil)
	x.deleted = true
	x.change(func() {
		x.taps.Each(func(t *Tap) { t.end(core.Errorf(core.NotFound, "exchange %q has been deleted", x.Name)) })
	})
	r.byName.Delete(x.Name)
	r.exchanges.Remove(tx, x.Definition)
}

// List describes one page of exchanges.
func (r *Router) List(request *api.ListRequest) *api.List[api.Exchange] {
	return api.Page(request, r.exchanges, (*Exchange).Describe)
}

// Describe returns the exchange's settings and counts.
func (x *Exchange) Describe() api.Exchange {
	return api.Exchange{
		Identity:         api.Identity{Name: x.Name, Created: core.Time(x.Created)},
		ExchangeSettings: x.Settings,
		Stats: api.ExchangeStats{
			Bindings:  x.bindings.Len(),
			Published: x.published.Load(),
			Unrouted:  x.unrouted.Load(),
		},
	}
}

// Use returns a number that grows with each publish, and whether the exchange has a subscriber.
func (x *Exchange) Use() (uses int64, attended bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.published.Load(), !x.taps.IsEmpty()
}

// LastUse is when the exchange last had a publish or a subscriber.
func (x *Exchange) LastUse() *store.LastUse { return &x.used }
