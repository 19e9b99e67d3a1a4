package client

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Target has the methods that publish. [Log], [Queue] and [Exchange] embed it.
type Target struct {
	endpoint    endpoint
	destination Destination
}

// Addressee is anything that can be published to: a [Log], a [Queue], an [Exchange], or the [Target] of one.
type Addressee interface {
	// Destination returns its kind and name.
	Destination() Destination
	target() Target
}

func (t Target) target() Target { return t }

// Destination returns the target's kind and name, for use in the settings of a binding or a feed.
func (t Target) Destination() Destination { return t.destination }

// DeleteCascade deletes the target together with the bindings and feeds that name it.
func (t Target) DeleteCascade(ctx context.Context) error {
	query := url.Values{"cascade": {"true"}}
	_, err := invoke[api.Deleted](ctx, t.endpoint, call{method: http.MethodDelete, query: query})
	return err
}

// Name returns the name of the log, queue or exchange.
func (t Target) Name() string { return t.endpoint.name }

// Publish stores one message and returns once it is on disk. Give the message
// an ID to make it safe to repeat after [OutcomeUnknown].
func (t Target) Publish(ctx context.Context, message *Message) (Result, error) {
	const headBytes = 64
	batch := Batch{data: make([]byte, 0, headBytes+len(message.Body))}
	batch.Add(message)
	results, err := t.PublishBatch(ctx, &batch)
	if err != nil {
		return Result{}, withoutIndex(err)
	}
	var only Result
	for result := range results.All {
		only = result
	}
	return only, nil
}

// PublishBatch stores all of a batch or none of it, and returns once it is on disk.
func (t Target) PublishBatch(ctx context.Context, batch *Batch) (results *Results, err error) {
	c := t.endpoint.client
	switch {
	case batch.Len() == 0:
		return &Results{}, nil
	case !c.retriesItself(ctx):
		return t.send(ctx, batch)
	case batch.isIdentified():
		return t.publishIdentified(ctx, batch, c.failoverPolicy(writesIdempotently))
	}
	err = c.failoverPolicy(writes).run(ctx, func(ctx context.Context) (err error) {
		results, err = t.send(ctx, batch)
		return err
	})
	return results, err
}

// send makes one attempt to publish a batch. Retries happen above it and never below, so that it sees every failure
// and can set inUse.
func (t Target) send(ctx context.Context, batch *Batch) (*Results, error) {
	request := call{method: http.MethodPost, path: "/batch", contentType: api.BinaryType, body: batch.data}
	if batch.ID != "" {
		request.query = url.Values{"id": {batch.ID}}
	}
	results, err := invoke[Results](ctx, t.endpoint, request)
	batch.inUse = batch.inUse || err != nil
	return results, err
}

// unrouted counts the messages that an exchange sent nowhere.
func unrouted(results *Results) (count int64) {
	for _, run := range results.Runs {
		if results.Mode == api.ExchangeMode && len(run.Routed) == 0 {
			count += int64(run.Count)
		}
	}
	return count
}

// withoutIndex removes the message's index from an error about a batch of one, where it would only confuse.
func withoutIndex(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.Description = strings.TrimPrefix(refusal.Description, "messages[0]: ")
		delete(refusal.Details, "index")
	}
	return err
}

// publishOnce stores a batch exactly once under a fresh id, retrying as policy allows.
func (t Target) publishOnce(ctx context.Context, batch *Batch, policy retryPolicy) (*Results, error) {
	batch.ID = rand.Text()
	policy.perAttempt = attemptTimeout
	return t.publishIdentified(ctx, batch, policy)
}

// publishIdentified retries a batch whose ids keep it from being stored twice.
func (t Target) publishIdentified(ctx context.Context, batch *Batch, policy retryPolicy) (results *Results, err error) {
	var unknownSince time.Time
	err = policy.run(ctx, func(ctx context.Context) (err error) {
		if !unknownSince.IsZero() {
			if err := t.checkDedupWindow(ctx, unknownSince); err != nil {
				return err
			}
		}
		start := time.Now()
		results, err = t.send(ctx, batch)
		if errors.Is(err, OutcomeUnknown) && unknownSince.IsZero() {
			unknownSince = start
		}
		return err
	})
	if err != nil && !unknownSince.IsZero() {
		// An earlier attempt may have taken effect, even if the last error's kind says that nothing happened.
		return nil, core.Errorf(OutcomeUnknown, "the messages may or may not be stored: %v", err)
	}
	return results, err
}

// checkDedupWindow returns an error if more than half of the target's dedup window has passed since sent. The server
// might forget the batch's id before a retry arrives, and store the batch twice.
func (t Target) checkDedupWindow(ctx context.Context, sent time.Time) error {
	type dedupSettings struct {
		Window Duration `json:"dedup_window"`
	}
	settings, err := invoke[dedupSettings](ctx, t.endpoint, call{method: http.MethodGet})
	if err == nil && time.Since(sent) > time.Duration(settings.Window)/2 {
		return core.Errorf(Conflict,
			"an answer was lost, and a dedup_window of %s is too short to retry safely; raise it", settings.Window)
	}
	return err
}
