package gateway

import (
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
)

// concealedFailure replaces the failure of an expression, which may quote the message that it failed on.
const concealedFailure = "the details may quote a message, so they are shown only to a token that may consume it"

// concealing has conceal take out of each answer what a named token may not see.
func concealing[A any](h handler, conceal func(*access.Caller, *A)) handler {
	start := h.start
	h.start = func(caller *access.Caller, request any) Call {
		call := start(caller, request)
		if !caller.IsAdmin() {
			call.conceal = func(answer any) { conceal(caller, answer.(*A)) }
		}
		return call
	}
	return h
}

func inEach[T any](conceal func(*access.Caller, *T)) func(*access.Caller, *api.List[T]) {
	return func(caller *access.Caller, list *api.List[T]) {
		for i := range list.Items {
			conceal(caller, &list.Items[i])
		}
	}
}

func concealInBinding(caller *access.Caller, binding *api.Binding) {
	if binding.Stats.LastError != nil && !caller.May(access.Consume, binding.Exchange) {
		binding.Stats.LastError = new(concealedFailure)
	}
}

// concealInFeed relies on a failed filter being no match, and so no failure of the feed.
func concealInFeed(caller *access.Caller, feed *api.Feed) {
	if feed.Stats.Error != nil && feed.Transform != nil && !caller.May(access.Consume, feed.Log) {
		feed.Stats.Error = new(concealedFailure)
	}
}

// concealInTrial leaves out the bindings of other exchanges on the way, whose expressions a verdict would show.
func concealInTrial(caller *access.Caller, trial *api.Trial) {
	trial.Bindings = slices.DeleteFunc(trial.Bindings, func(verdict api.Verdict) bool { return !caller.May(access.View, verdict.Exchange) })
}
