package bridge

import (
	"fmt"
	"strings"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// DeleteLog removes a log.
func (b *Bridge) DeleteLog(tx *store.Tx, request *api.DeleteRequest) (*api.Deleted, error) {
	l, err := b.Logs.Find(request.Name)
	if err != nil {
		return nil, err
	}
	remove := func(tx *store.Tx) {
		b.Followers.RemoveAll(tx, l)
		l.Delete(tx)
	}
	return b.deleteResource(tx, request, api.Destination{Log: l.Name}, l.ID, remove)
}

// DeleteQueue removes a queue.
func (b *Bridge) DeleteQueue(tx *store.Tx, request *api.DeleteRequest) (*api.Deleted, error) {
	q, err := b.Queues.Find(request.Name)
	if err == nil {
		err = q.CheckUnpinned()
	}
	if err != nil {
		return nil, err
	}
	if q.IsFollower() {
		return b.deleteFollower(tx, q.Name)
	}
	return b.deleteResource(tx, request, api.Destination{Queue: q.Name}, q.ID, q.Delete)
}

func (b *Bridge) deleteIdleQueue(tx *store.Tx, q *brokermode.Queue) {
	if b.unbindSome(tx, api.Destination{Queue: q.Name}) {
		return
	}
	_, err := b.DeleteQueue(tx, &api.DeleteRequest{Target: api.Target{Name: q.Name}, Cascade: true})
	tx.Must(err) // an idle queue has no pins
}

// unbindSome deletes some of the bindings to an idle resource, if it has more than can be deleted under one hold of
// the write lock. It reports whether it did, in which case the resource itself must wait for a later attempt.
func (b *Bridge) unbindSome(tx *store.Tx, what api.Destination) bool {
	if b.Router.CountUsers(what) <= core.CascadedBindings {
		return false
	}
	for _, binding := range b.Router.SomeUsers(what, core.TurnKeys) {
		b.Router.Unbind(tx, binding)
	}
	return true
}

// DeleteExchange removes an exchange and its own bindings.
func (b *Bridge) DeleteExchange(tx *store.Tx, request *api.DeleteRequest) (*api.Deleted, error) {
	x, err := b.Router.Find(request.Name)
	if err != nil {
		return nil, err
	}
	remove := func(tx *store.Tx) { b.Router.Delete(tx, x) }
	return b.deleteResource(tx, request, api.Destination{Exchange: x.Name}, x.ID, remove)
}

// deleteResource deletes a log, a queue or an exchange by calling remove. If bindings or feeds use it, they are
// deleted too with cascade, and otherwise the request is refused.
func (b *Bridge) deleteResource(
	tx *store.Tx, request *api.DeleteRequest, what api.Destination, id store.ResourceID, remove func(*store.Tx),
) (*api.Deleted, error) {
	mode, name, _ := what.One(api.LogMode, api.QueueMode, api.ExchangeMode)
	if b.pins[brokermode.Target{Mode: mode, Name: name}] > 0 {
		return nil, core.Errorf(core.Conflict, "a prepared transaction needs %s %q; "+
			"commit it or roll it back first", mode, name).Suggest(remedy.ListPrepared{})
	}
	count := b.Router.CountUsers(what)
	feeds := b.feedsUsing(what)
	if count+len(feeds) > 0 && !request.Cascade {
		return nil, errInUse(mode, name, b.Router.SomeUsers(what, core.CascadedBindings), count, feeds)
	}
	if count > core.CascadedBindings {
		return nil, core.Errorf(core.TooLarge, "%d bindings lead to %s %q, and one request deletes at most %d; "+
			"first delete some of them, or the exchanges that have them", count, mode, name, core.CascadedBindings)
	}

	for _, binding := range b.Router.Users(what) {
		b.Router.Unbind(tx, binding)
	}
	for _, f := range feeds {
		b.removeFeed(tx, f)
	}
	remove(tx)
	b.sweeps.remove(id)
	b.temporaries.remove(id)
	return &api.Deleted{Deleted: name}, nil
}

func errInUse(mode api.Mode, name string, bindings []*brokermode.Binding, bindingCount int, feeds []*feed) error {
	const maxNamed = 3
	var users []api.User
	for _, f := range feeds[:min(len(feeds), core.MaxListItems)] {
		users = append(users, api.User{Feed: f.Name})
	}
	for _, binding := range bindings[:min(len(bindings), core.MaxListItems)] {
		described := binding.Describe()
		users = append(users, api.User{Exchange: described.Exchange, Binding: described.Name})
	}

	var named []string
	for _, user := range users[:min(len(users), maxNamed)] {
		if user.Feed != "" {
			named = append(named, fmt.Sprintf("feed %q", user.Feed))
		} else {
			named = append(named, fmt.Sprintf("binding %q of exchange %q", user.Binding, user.Exchange))
		}
	}
	if more := bindingCount + len(feeds) - len(named); more > 0 {
		named = append(named, fmt.Sprintf("%d more", more))
	}
	return core.Errorf(core.Conflict,
		"%s %q is used by %s; delete those first, or pass cascade=true to delete them with it",
		mode, name, strings.Join(named, ", ")).With("used_by", users)
}

// Bind creates a binding or changes it.
func (b *Bridge) Bind(tx *store.Tx, edit *api.BindingEdit) (*api.Binding, error) {
	return b.Router.Bind(tx, edit, b.checkExists)
}

func (b *Bridge) checkExists(target brokermode.Target) error {
	_, err := b.dedupTargetOf(target)
	return err
}
