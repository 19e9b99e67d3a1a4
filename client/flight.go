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

// flight is one batch of a [Producer], from its first message to its outcome.
type flight struct {
	batch Batch
	// left is set once the batch is on its way and takes no more.
	left bool
	// parts cover the messages in order. Others may read them once done is closed.
	parts []part
	done  chan struct{}

	spread   sync.Once
	outcomes []outcome
}

// part is the outcome of one request.
type part struct {
	count   int
	results *Results
	err     error
}

type outcome struct {
	result Result
	err    error
}

func (f *flight) wait(ctx context.Context) error {
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Pending is a message that a [Producer] has taken. It may be ignored.
type Pending struct {
	flight *flight
	index  int
}

// Wait returns where the message was stored, or why it was not.
func (p Pending) Wait(ctx context.Context) (Result, error) {
	f := p.flight
	if f == nil {
		return Result{}, core.Errorf(Invalid, "the message was never sent; check the error of Send")
	}
	if err := f.wait(ctx); err != nil {
		return Result{}, err
	}
	f.spread.Do(f.spreadParts)
	return f.outcomes[p.index].result, f.outcomes[p.index].err
}

// spreadParts is put off until someone asks, so that others pay nothing per message.
func (f *flight) spreadParts() {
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

// drain publishes the flights in turn until none is left.
func (p *Producer) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.flights) > 0 {
		oldest := p.flights[0]
		oldest.left = true
		p.mu.Unlock()
		_ = p.deliver(oldest, &oldest.batch, nil) // each message has its own outcome
		p.mu.Lock()
		p.buffered -= oldest.batch.Size()
		if oldest.batch.Size() <= p.options.BatchBytes {
			p.spare = oldest.batch
			p.spare.Reset()
		}
		oldest.batch = Batch{}
		p.flights = slices.Delete(p.flights, 0, 1)
		close(oldest.done)
	}
}

// deliver halves a batch that is refused for its content, until only the
// messages at fault fail. A full queue gets as many as fit, and its refusal is returned.
func (p *Producer) deliver(f *flight, batch *Batch, full error) error {
	var results *Results
	sent, err := time.Now(), full
	if full == nil {
		results, err = p.publish(batch)
	}
	if full == nil && batch.Len() > 1 && isAny(err, Invalid, TooLarge, Conflict, Unroutable, TransformFailed, QueueFull) {
		first, second := batch.halves()
		return p.deliver(f, second, p.deliver(f, first, nil))
	}
	settled := part{count: batch.Len(), results: results, err: withoutIndex(err)}
	f.parts = append(f.parts, settled)
	// Were the next message tried, another writer's could meet its expectation in this one's place.
	p.count(settled, Doubt{batch.ID, batch.Len(), sent}, err != nil && (p.options.StopOnError || batch.isConditional()))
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
	return p.target.publishOnce(p.lifetime, batch, retry{within: p.options.RetryFor, onError: p.options.OnRetry})
}

func (p *Producer) count(settled part, attempt Doubt, stop bool) {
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
