package gateway

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

// errNobody refuses a nil caller, so that a protocol that forgets to authenticate a client serves it nothing.
var errNobody = core.Errorf(core.Unauthorized, "the client has not authenticated; give a token")

// rule refuses a named token's request, or narrows it to what the token may see. Rules do not apply to the admin.
type rule func(caller *access.Caller, request any) error

// defaultRule requires the operation's action on the request's name. A listing has no name, so it is narrowed to the
// names that the caller may view. Any other operation is for the admin alone, unless onlyIf gives it a rule.
func defaultRule(op *Operation) rule {
	return func(caller *access.Caller, request any) error {
		if targeted, ok := request.(api.Targeted); ok && !op.TakesID {
			return caller.Check(op.Action, targeted.Subject().Name)
		}
		scoped, ok := request.(interface{ Restrict(func(string) bool) })
		if !ok || op.Action != access.View {
			return caller.Check(access.Administer, "")
		}
		if !caller.May(access.View, core.AnyWords) {
			scoped.Restrict(func(name string) bool { return caller.May(access.View, name) })
		}
		return nil
	}
}

// onlyIf replaces the operations' default rule.
func onlyIf[R any](permit func(*access.Caller, *R) error, ops ...*Operation) {
	for _, op := range ops {
		op.permit = func(caller *access.Caller, request any) error { return permit(caller, request.(*R)) }
	}
}

// alsoIf adds to the operations' default rule.
func alsoIf[R any](permit func(*access.Caller, *R) error, ops ...*Operation) {
	for _, op := range ops {
		previous := op.permit
		op.permit = func(caller *access.Caller, request any) error {
			if err := previous(caller, request); err != nil {
				return err
			}
			return permit(caller, request.(*R))
		}
	}
}

func anyToken(*access.Caller, *api.Nothing) error { return nil }

// mayUse checks every name that is not empty, so that a request with more names than it should have hides none.
func mayUse(caller *access.Caller, action access.Action, names ...string) error {
	for _, name := range names {
		if name != "" {
			if err := caller.Check(action, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayMove checks a binding or a feed. To have the server move messages takes the same permissions as consuming and
// publishing them by hand.
func mayMove(caller *access.Caller, from string, to api.Destination) error {
	return cmp.Or(
		mayUse(caller, access.Consume, from),
		mayUse(caller, access.Publish, to.Log, to.Queue, to.Exchange, to.Subject),
	)
}

// mayCapture keeps an exchange from capturing subjects that its manager may not read.
func mayCapture(caller *access.Caller, edit *api.ExchangeEdit) error {
	if err := mayUse(caller, access.Consume, edit.Subjects...); err != nil {
		return core.AsError(err).In("subjects")
	}
	return nil
}

// maySelect treats a filter as a read, since counting the matches of many filters would reveal a message's content.
func maySelect(caller *access.Caller, request *api.RedriveRequest) error {
	if request.Filter == "" {
		return nil
	}
	if err := caller.Check(access.Consume, request.Name); err != nil {
		return core.AsError(err).In("filter")
	}
	return nil
}

func maySelectForPurge(caller *access.Caller, request *api.PurgeRequest) error {
	return maySelect(caller, &request.RedriveRequest)
}

// mayBind runs under the write lock with the edit itself, since an edit without a destination keeps the existing one.
func (g *Gateway) mayBind(tx *store.Tx, caller *access.Caller, edit *api.BindingEdit) error {
	to := edit.To
	target := &api.BindingTarget{Target: edit.Target, Binding: edit.Binding}
	if existing, err := g.bridge.Router.GetBinding(tx, target); err == nil {
		to = cmp.Or(to, existing.To)
	}
	return mayMove(caller, edit.Name, to)
}

// mayFeed checks a feed's source and destination, and writes them into the edit. The edit then fails if the feed is
// replaced by one with other ends between this check and the change.
func (g *Gateway) mayFeed(caller *access.Caller, edit *api.FeedEdit) error {
	_, err := g.bridge.Store.Inspect(func(tx *store.Tx) error {
		if existing, err := g.bridge.GetFeed(tx, &edit.Target); err == nil {
			edit.Log = cmp.Or(edit.Log, existing.Log)
			edit.To = cmp.Or(edit.To, existing.To)
		}
		return nil
	})

	if len(edit.Given) > 0 {
		edit.Given = append(edit.Given, "log", "to")
	}
	if err == nil && (edit.Log == "" || edit.To == api.Destination{}) {
		err = core.Errorf(core.Invalid, `there is no feed %q yet, so "log" and "to" are needed; give both`, edit.Name)
	}
	return cmp.Or(mayMove(caller, edit.Log, edit.To), err)
}

// mayTransact checks every op, and makes the caller the transaction's owner.
func mayTransact(caller *access.Caller, request *api.TransactionRequest) error {
	request.By = api.Claimant{Token: caller.Self().Name, OwnOnly: true}
	for i, op := range request.Ops {
		action := access.Consume
		if op.Op == api.OpPublish {
			action = access.Publish
		}
		if err := mayUse(caller, action, op.Log, op.Queue, op.Exchange); err != nil {
			return api.InOp(err, i)
		}
	}
	return nil
}

// transactionAccess gives a token access to its own transactions, or to all of them if it has the action for every
// name.
func transactionAccess(caller *access.Caller, action access.Action) api.Claimant {
	return api.Claimant{Token: caller.Self().Name, OwnOnly: !caller.May(action, core.AnyWords)}
}

func mayResolve(caller *access.Caller, target *api.TransactionTarget) error {
	target.By = transactionAccess(caller, access.Manage)
	if target.By.OwnOnly && !caller.MayAny(access.Publish) && !caller.MayAny(access.Consume) {
		return core.Errorf(core.Forbidden, `token %q may neither publish nor consume, so it has no transactions; `+
			`use the token that prepared this one, or one that may manage "#"`, caller.Self().Name)
	}
	return nil
}

func mayGetTransaction(caller *access.Caller, target *api.TransactionTarget) error {
	target.By = transactionAccess(caller, access.View)
	return nil
}

func mayListTransactions(caller *access.Caller, request *api.TransactionListRequest) error {
	request.By = transactionAccess(caller, access.View)
	return nil
}

func maySeeHistory(caller *access.Caller, request *api.HistoryRequest) error {
	return mayUse(caller, access.View, request.Name)
}
