package gateway

import (
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
)

// redactedFailure replaces the error text of an expression, which may quote the message that it failed on.
const redactedFailure = "the details may quote a message, so they are shown only to a token that may consume it"

// redacting wraps a handler so that redact removes from each answer what a named token may not see.
func redacting[A any](h handler, redact func(*access.Caller, *A)) handler {
	start := h.start
	h.start = func(caller *access.Caller, request any) Call {
		call := start(caller, request)
		if !caller.IsAdmin() {
			call.redact = func(answer any) { redact(caller, answer.(*A)) }
		}
		return call
	}
	return h
}

// inEach applies a redaction to every item of a list.
func inEach[T any](redact func(*access.Caller, *T)) func(*access.Caller, *api.List[T]) {
	return func(caller *access.Caller, list *api.List[T]) {
		for i := range list.Items {
			redact(caller, &list.Items[i])
		}
	}
}

func redactBinding(caller *access.Caller, binding *api.Binding) {
	if binding.Stats.LastError != nil && !caller.May(access.Consume, binding.Exchange) {
		binding.Stats.LastError = new(redactedFailure)
	}
}

// redactFeed hides only a transform's error. A filter that fails counts as no match, so it never stops a feed.
func redactFeed(caller *access.Caller, feed *api.Feed) {
	if feed.Stats.Error != nil && feed.Transform != nil && !caller.May(access.Consume, feed.Log) {
		feed.Stats.Error = new(redactedFailure)
	}
}

// redactTrial removes the verdicts of exchanges that the caller may not view, since they show bindings' expressions.
func redactTrial(caller *access.Caller, trial *api.Trial) {
	trial.Bindings = slices.DeleteFunc(trial.Bindings, func(verdict api.Verdict) bool {
		return !caller.May(access.View, verdict.Exchange)
	})
}
