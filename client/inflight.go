package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// inFlightBatch is one batch of a [Producer], from its first message until every message has an outcome.
type inFlightBatch struct {
	batch Batch
	// sealed is set once sending has begun. The batch then takes no more messages. Producer.mu guards it.
	sealed bool
	// parts has the outcomes in the order of the messages. There are several if the batch had to be split. Only
	// sendLoop may touch it until done is closed.
	parts []part
	done  chan struct{}

	// outcomes has an entry for each message. The first Pending.Wait fills it from parts.
	expandOnce sync.Once
	outcomes   []outcome
}

// part is the outcome of one request, which carried count messages.
type part struct {
	count   int
	results *Results
	err     error
}

type outcome struct {
	result Result
	err    error
}

func (f *inFlightBatch) wait(ctx context.Context) error {
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Pending is the future result of a message that [Producer.Send] has accepted. You may ignore it, and check the
// error of [Producer.Flush] or [Producer.Close] instead.
type Pending struct {
	inFlight *inFlightBatch
	index    int
}

// Wait blocks until the message has an outcome, and returns where it was stored or why it was not.
func (p Pending) Wait(ctx context.Context) (Result, error) {
	f := p.inFlight
	if f == nil {
		return Result{}, core.Errorf(Invalid, "the message was never sent; check the error of Send")
	}
	if err := f.wait(ctx); err != nil {
		return Result{}, err
	}
	f.expandOnce.Do(f.expandParts)
	return f.outcomes[p.index].result, f.outcomes[p.index].err
}

// expandParts fills outcomes. It runs only on demand, so that a caller who ignores Pending pays nothing per message.
func (f *inFlightBatch) expandParts() {
	for _, part := range f.parts {
		if part.err != nil {
			f.outcomes = append(f.outcomes, slices.Repeat([]outcome{{err: part.err}}, part.count)...)
			continue
		}
		for result := range part.results.All {
			f.outcomes = append(f.outcomes, outcome{result: result})
		}
	}
}

// sendLoop publishes the batches one at a time, oldest first, and returns when none is left.
func (p *Producer) sendLoop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.inFlight) > 0 {
		oldest := p.inFlight[0]
		oldest.sealed = true
		p.mu.Unlock()

		_ = p.publishOrSplit(oldest, &oldest.batch, nil) // the outcomes are recorded in oldest.parts

		p.mu.Lock()
		p.buffered -= oldest.batch.Size()
		if oldest.batch.Size() <= p.options.BatchBytes {
			p.spare = oldest.batch
			p.spare.Reset()
		}
		oldest.batch = Batch{}
		p.inFlight = slices.Delete(p.inFlight, 0, 1)
		close(oldest.done)
	}
}

// publishOrSplit publishes a batch and records its outcome in f. If the server refuses the batch for its content, it
// publishes each half in the same way, so that in the end only the messages at fault fail.
//
// A full queue takes as many messages as fit. Its QueueFull error is returned, and passed on as full for the later
// halves, which then fail without being sent.
func (p *Producer) publishOrSplit(f *inFlightBatch, batch *Batch, full error) error {
	var results *Results
	sent := time.Now()
	err := full
	if full == nil {
		results, err = p.publish(batch)
		if batch.Len() > 1 && isAny(err, Invalid, TooLarge, Conflict, Unroutable, TransformFailed, QueueFull) {
			first, second := batch.halves()
			full = p.publishOrSplit(f, first, nil)
			return p.publishOrSplit(f, second, full)
		}
	}

	settled := part{count: batch.Len(), results: results, err: withoutIndex(err)}
	f.parts = append(f.parts, settled)
	// A failed conditional message always stops the producer. The next message expects the offset after this one,
	// and another writer's message could meet that expectation by taking this one's place.
	stop := err != nil && (p.options.StopOnError || batch.isConditional())
	p.recordOutcome(settled, Doubt{batch.ID, batch.Len(), sent}, stop)
	if errors.Is(err, QueueFull) {
		return err
	}
	return nil
}

func (p *Producer) publish(batch *Batch) (*Results, error) {
	// Only this goroutine writes stopped, so it may read it without the lock.
	if p.stopped != nil {
		return nil, errors.New("not sent, because an earlier message failed: " + p.stopped.Error())
	}
	if err := p.lifetime.Err(); err != nil {
		return nil, fmt.Errorf("not sent, because the producer was closed first: %w", err)
	}
	policy := retryPolicy{giveUpAfter: p.options.RetryFor, onError: p.options.OnRetry}
	return p.target.publishOnce(p.lifetime, batch, policy)
}

// recordOutcome adds a request's outcome to the statistics. If it is a failure and stop is set, the producer stops.
func (p *Producer) recordOutcome(settled part, attempt Doubt, stop bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case settled.err == nil:
		p.stats.Stored += int64(settled.count)
		p.stats.Unrouted += unrouted(settled.results)
		for _, run := range settled.results.Runs {
			if run.Duplicate {
				p.stats.Duplicates += int64(run.Count)
			}
		}
		return
	case isAny(settled.err, OutcomeUnknown, Internal, Damaged):
		p.stats.Unknown += int64(settled.count)
		if p.doubt == nil {
			p.doubt = new(attempt)
		}
	default:
		p.stats.Failed += int64(settled.count)
	}
	if p.unreported == nil {
		p.unreported = settled.err
	}
	if stop && p.stopped == nil {
		p.stopped = settled.err
	}
}
