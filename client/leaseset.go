package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// leaseSet tracks the messages that one worker of Queue.Consume has leased. A message's receipt starts in unhandled.
// If its handler fails, it is nacked at once. If the handler succeeds, it moves to unacked, and is acked with the
// next receive or renewal, which saves a request.
//
// The worker's goroutine owns the set. It shares it with the goroutine that renews leases only during keepAliveWhile,
// so mu is needed only in what runs then.
type leaseSet struct {
	*reporter
	queue   *Queue
	options ConsumeOptions

	mu sync.Mutex
	// unhandled is in the order of delivery. unacked has been handled successfully.
	unhandled, unacked []Receipt
	// lost marks the receipts in unhandled that a renewal found to be stale.
	lost map[Receipt]bool
	// ackInDoubt is set after an ack whose call failed. It may have taken effect, so it is no surprise if the
	// receipts are stale on the next try.
	ackInDoubt bool
}

// receive acks the handled messages and leases new ones, in one request.
func (s *leaseSet) receive(ctx context.Context, maxMessages int, wait time.Duration) (*Messages, error) {
	ctx, cancel := fetchContext(ctx, wait)
	defer cancel()

	// Renewals need to know the length of the lease, so the first receive looks it up.
	o := &s.options
	if o.Lease == 0 && core.HasWildcard(s.queue.Name()) {
		o.Lease = defaultPatternLease
	} else if o.Lease == 0 {
		info, err := s.queue.Get(ctx)
		if err != nil {
			return nil, err
		}
		o.Lease = time.Duration(*info.WithDefaults().Lease)
	}

	received, err := s.queue.Receive(ctx, ReceiveOptions{
		Max: maxMessages, Wait: wait, Lease: o.Lease, Filter: o.Filter, Consumer: o.Consumer, Ack: s.unacked,
	})
	if err != nil {
		s.ackInDoubt = len(s.unacked) > 0
		return nil, err
	}
	s.acked(len(s.unacked), received.Stale)
	s.unhandled = received.Receipts()
	s.lost = nil
	return &received.Messages, nil
}

// acked drops the first count receipts from unacked, and reports those that the server found stale.
func (s *leaseSet) acked(count int, stale []Receipt) {
	s.mu.Lock()
	s.unacked = s.unacked[count:]
	s.mu.Unlock()
	if len(stale) > 0 && !s.ackInDoubt {
		s.report(core.Errorf(StaleReceipt,
			"%d handled messages had lost their lease and may be handled again; use a longer lease", len(stale)))
	}
	s.ackInDoubt = false
}

// each yields the messages whose lease this worker still has, until ctx ends. The caller must call finish for each.
func (s *leaseSet) each(ctx context.Context, messages *Messages) iter.Seq[*Delivery] {
	return func(yield func(*Delivery) bool) {
		for delivery := range messages.All {
			if ctx.Err() != nil {
				return
			}
			skipped := s.skipLost()
			if !skipped && !yield(delivery) {
				return
			}
		}
	}
}

// skipLost drops the next message if its lease is lost, since another consumer may have it. It reports whether it did.
func (s *leaseSet) skipLost() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost := s.lost[s.unhandled[0]]
	if lost {
		s.unhandled = s.unhandled[1:]
	}
	return lost
}

// ackNeed says whether a handled message still needs an ack. Queue.Process acks it in its transaction.
type ackNeed bool

const needsAck, alreadyAcked ackNeed = true, false

// finish records the handler's result for the next count messages, and nacks them if it failed.
func (s *leaseSet) finish(ctx context.Context, count int, failure error, need ackNeed) {
	if failure != nil && ctx.Err() != nil {
		// The handler was cancelled, which is not the messages' fault. They stay in unhandled, and close releases them.
		return
	}
	s.mu.Lock()
	receipts := s.unhandled[:count]
	s.unhandled = s.unhandled[count:]
	if failure == nil && need == needsAck {
		s.unacked = append(s.unacked, receipts...)
	}
	s.mu.Unlock()
	if failure != nil {
		s.report(failure)
		reason := core.Shorten(strings.ToValidUTF8(failure.Error(), ""), core.MaxReasonBytes)
		err := s.nack(ctx, NackOptions{Reason: reason}, receipts)
		s.report(err)
	}
}

// renew extends the leases of the unhandled messages, and acks the handled ones.
func (s *leaseSet) renew(ctx context.Context) error {
	s.mu.Lock()
	open := slices.Clone(s.unhandled)
	s.mu.Unlock()
	settled, err := s.queue.Extend(ctx, s.options.Lease, open...)
	stale, err := staleOf(open, settled, err)
	if err != nil {
		return fmt.Errorf("renewing leases: %w", err)
	}
	lost := make(map[Receipt]bool, len(stale))
	for _, receipt := range stale {
		lost[receipt] = true
	}
	s.mu.Lock()
	s.lost = lost
	s.mu.Unlock()
	return s.ackHandled(ctx)
}

func (s *leaseSet) ackHandled(ctx context.Context) error {
	s.mu.Lock()
	done := slices.Clone(s.unacked)
	s.mu.Unlock()
	settled, err := s.queue.Ack(ctx, done...)
	stale, err := staleOf(done, settled, err)
	if err != nil {
		s.ackInDoubt = true
		return fmt.Errorf("%d handled messages may come again, because their ack failed: %w", len(done), err)
	}
	s.acked(len(done), stale)
	return nil
}

// staleOf returns the stale receipts of an ack or an extend. The server answers with an error if all are stale, and
// with a list if only some are.
func staleOf(receipts []Receipt, settled *Settled, err error) ([]Receipt, error) {
	switch {
	case errors.Is(err, StaleReceipt):
		return receipts, nil
	case err != nil:
		return nil, err
	}
	return settled.Stale, nil
}

// nack retries for a short while, even if ctx has ended. A stale receipt is no error: its message is back already.
func (s *leaseSet) nack(ctx context.Context, options NackOptions, receipts []Receipt) error {
	return s.queue.at.client.retryBriefly(ctx, func(ctx context.Context) error {
		_, err := s.queue.Nack(ctx, options, receipts...)
		if err != nil && !errors.Is(err, StaleReceipt) {
			return fmt.Errorf("%d messages come back only when their lease ends, because their nack failed: %w",
				len(receipts), err)
		}
		return nil
	})
}

// close acks the handled messages, and releases the others without counting an attempt.
func (s *leaseSet) close(ctx context.Context) error {
	ackErr := s.queue.at.client.retryBriefly(ctx, s.ackHandled)
	releaseErr := s.nack(ctx, NackOptions{Release: true}, s.unhandled)
	return errors.Join(ackErr, releaseErr)
}
