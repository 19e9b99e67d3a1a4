package brokermode

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// Binding leads the messages of an exchange that match it to one target. Routing reads it without a lock, so it is
// immutable: an edit makes a new Binding, which takes over the stats.
type Binding struct {
	// The definition's name is EXCHANGE/BINDING.
	store.Definition[api.BindingSettings]
	exchange *Exchange
	name     string
	rules
	stats *bindingStats
}

// rules are a binding's settings, compiled.
type rules struct {
	to        Target
	words     []string
	filter    *expr.Filter
	transform *expr.Transform
	key       *expr.Key
}

// Target is a log, a queue, an exchange or a subject.
type Target struct {
	// Mode is the kind of destination, and Name its name.
	Mode api.Mode `json:"Mode"`
	Name string   `json:"Name"`
}

type bindingStats struct {
	matched, errors atomic.Int64
	lastError       atomic.Pointer[string]
}

// patternWords parses a pattern. A missing one matches every route.
func patternWords(text *string) ([]string, error) {
	if text == nil {
		return []string{core.AnyWords}, nil
	}
	pattern, err := core.ParsePattern(*text)
	if err != nil {
		return nil, core.AsError(err).In("pattern")
	}
	return pattern.Words(), nil
}

func compileRules(settings api.BindingSettings, limits *core.Limits) (r rules, err error) {
	r.to.Mode, r.to.Name, err = settings.To.One(api.QueueMode, api.LogMode, api.ExchangeMode, api.SubjectMode)
	if err == nil && r.to.Mode == api.SubjectMode {
		err = api.CheckSubject(r.to.Name, false)
	}
	if err != nil {
		return r, core.AsError(err).In("to")
	}

	var errs [4]error
	r.words, errs[0] = patternWords(settings.Pattern)
	r.filter, errs[1] = expr.Optional("filter", settings.Filter, limits, expr.CompileFilter)
	r.transform, errs[2] = expr.Optional("transform", settings.Transform, limits, expr.CompileTransform)
	r.key, errs[3] = expr.Optional("key", settings.Key, limits, expr.CompileKey)
	return r, cmp.Or(errs[:]...)
}

// loadBinding compiles a stored binding and links it.
func (r *Router) loadBinding(definition store.Definition[api.BindingSettings]) (b *Binding, err error) {
	definition.Settings = definition.Settings.WithDefaults()
	exchange, name, _ := strings.Cut(definition.Name, "/")
	b = &Binding{Definition: definition, name: name, stats: &bindingStats{}}
	b.exchange, err = r.Find(exchange)
	if err != nil {
		return nil, err
	}
	b.rules, err = compileRules(definition.Settings, expr.ForStored(r.limits))
	if err == nil {
		r.link(b)
	}
	return b, err
}

// link puts a binding into its exchange's indexes and the router's. unlink takes it out.
func (r *Router) link(b *Binding) {
	x := b.exchange
	x.bindings.Set(b.name, b)
	x.change(func() { x.patterns.Add(b.words, b) })
	if r.bindingsTo[b.Settings.To] == nil {
		r.bindingsTo[b.Settings.To] = map[*Binding]struct{}{}
	}
	r.bindingsTo[b.Settings.To][b] = struct{}{}
}

func (r *Router) unlink(b *Binding) {
	x := b.exchange
	x.bindings.Delete(b.name)
	x.change(func() { x.patterns.Remove(b.words, b) })
	delete(r.bindingsTo[b.Settings.To], b)
	if len(r.bindingsTo[b.Settings.To]) == 0 {
		delete(r.bindingsTo, b.Settings.To)
	}
}

// findBinding returns a binding, or an error that says how to create it.
func (r *Router) findBinding(target *api.BindingTarget) (*Binding, error) {
	if err := core.CheckName(target.Binding); err != nil {
		return nil, core.AsError(err).In("binding")
	}
	x, err := r.Find(target.Name)
	if err != nil {
		return nil, err
	}
	b, ok := x.bindings.Get(target.Binding)
	if !ok {
		return nil, core.Errorf(core.NotFound, "exchange %q has no binding %q; create it", x.Name, target.Binding).
			Suggest(remedy.Bind{Exchange: x.Name, Binding: target.Binding})
	}
	return b, nil
}

// isWide reports whether the first format of the store could not hold the binding.
func (b *Binding) isWide(limits *core.Limits) bool {
	s := &b.Settings
	return core.IsEscapedName(b.name) || s.Pattern != nil && core.IsLongPattern(*s.Pattern) ||
		expr.NeedsWideFormat(limits, s.Filter, s.Transform, s.Key)
}

// Bind creates a binding or changes it. exists must return an error for a log or a queue that does not exist.
func (r *Router) Bind(tx *store.Tx, edit *api.BindingEdit, exists func(Target) error) (*api.Binding, error) {
	old, err := r.findBinding(&api.BindingTarget{Target: edit.Target, Binding: edit.Binding})
	x, missing := r.Find(edit.Name)
	if err != nil && (edit.Patch || missing != nil || core.AsError(err).Kind != core.NotFound) {
		return nil, err
	}

	b := &Binding{exchange: x, name: edit.Binding, stats: &bindingStats{}}
	if old != nil {
		b.Definition, b.stats = old.Definition, old.stats
	} else if x.bindings.Len() >= core.Bindings {
		return nil, core.Errorf(core.Conflict, "exchange %q has %d bindings, which is the limit; "+
			"remove some, or spread them over more exchanges", x.Name, core.Bindings)
	}
	b.Settings = api.Apply(&edit.Edit, edit.BindingSettings, b.Settings).WithDefaults()
	b.rules, err = compileRules(b.Settings, r.limits)
	if err != nil {
		return nil, err
	}

	if b.to.Mode == api.ExchangeMode {
		err = r.checkCycle(x, b.to.Name)
	} else if b.to.Mode != api.SubjectMode {
		err = exists(b.to)
	}
	if err != nil {
		return nil, core.AsError(err).In("to")
	}
	storable, err := r.bindings.Check(b.Settings)
	if err != nil {
		return nil, err
	}
	if err := tx.RequireWideIf(b.isWide(r.limits)); err != nil {
		return nil, err
	}

	if old != nil {
		r.unlink(old)
	} else {
		b.Definition = r.bindings.Define(tx, x.Name+"/"+b.name, b.Settings)
	}
	r.link(b)
	r.bindings.Put(tx, b.Definition, storable, b)
	described := b.Describe()
	described.New = old == nil
	return &described, nil
}

// checkCycle refuses a binding from x to another exchange if that exchange already leads to x.
func (r *Router) checkCycle(x *Exchange, to string) error {
	next, err := r.Find(to)
	if err != nil {
		return err
	}
	if next != x && next.bindings.Len() == 0 {
		return nil // it leads nowhere, so there is no need to search
	}
	path := core.Cycle(x.Name, to, func(exchange string) (sources []string) {
		for b := range r.bindingsTo[api.Destination{Exchange: exchange}] {
			sources = append(sources, b.exchange.Name)
		}
		return sources
	})
	if path != nil {
		return core.Errorf(core.Invalid, "this would close a cycle (%s); remove one of its other bindings first",
			strings.Join(path, " -> "))
	}
	return nil
}

// Unbind removes a binding.
func (r *Router) Unbind(tx *store.Tx, b *Binding) {
	r.unlink(b)
	r.bindings.RemoveKeyless(tx, b.Definition)
	tx.Spend(1)
}

// GetBinding describes a binding.
func (r *Router) GetBinding(_ *store.Tx, target *api.BindingTarget) (*api.Binding, error) {
	b, err := r.findBinding(target)
	if err != nil {
		return nil, err
	}
	return new(b.Describe()), nil
}

// DeleteBinding removes a binding by name.
func (r *Router) DeleteBinding(tx *store.Tx, target *api.BindingTarget) (*api.Deleted, error) {
	b, err := r.findBinding(target)
	if err != nil {
		return nil, err
	}
	r.Unbind(tx, b)
	return &api.Deleted{Deleted: b.name}, nil
}

// Users returns the bindings that lead to a destination, sorted by name.
func (r *Router) Users(of api.Destination) []*Binding { return r.SomeUsers(of, r.CountUsers(of)) }

// CountUsers is the length of [Router.Users].
func (r *Router) CountUsers(of api.Destination) int { return len(r.bindingsTo[of]) }

// SomeUsers is [Router.Users] with a limit on their number. Which ones it returns is arbitrary.
func (r *Router) SomeUsers(of api.Destination, most int) (some []*Binding) {
	for b := range r.bindingsTo[of] {
		if len(some) == most {
			break
		}
		some = append(some, b)
	}
	slices.SortFunc(some, func(a, b *Binding) int { return cmp.Compare(a.Name, b.Name) })
	return some
}

// ListBindings describes one page of an exchange's bindings.
func (r *Router) ListBindings(_ *store.Tx, request *api.PartsRequest) (*api.List[api.Binding], error) {
	x, err := r.Find(request.Name)
	if err != nil {
		return nil, err
	}
	return api.Page(&request.ListRequest, &x.bindings, (*Binding).Describe), nil
}

// Describe returns the binding's settings and counts.
func (b *Binding) Describe() api.Binding {
	return api.Binding{
		Identity:        api.Identity{Name: b.name, Created: core.Time(b.Created)},
		Exchange:        b.exchange.Name,
		BindingSettings: b.Settings,
		Stats: api.BindingStats{
			Matched:   b.stats.matched.Load(),
			Errors:    b.stats.errors.Load(),
			LastError: b.stats.lastError.Load(),
		},
	}
}
