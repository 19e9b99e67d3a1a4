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

// holding is the leases of one worker of a consume loop. Its goroutine owns it, and
// shares it with a renewing one only within keepAliveWhile.
type holding struct {
	*reporter
	queue   *Queue
	options ConsumeOptions

	mu sync.Mutex
	// open are the messages not yet handled, in order; done, those handled and not yet acked.
	open, done []Receipt
	// lost are those of open that the server has taken back.
	lost map[Receipt]bool
	// ackInDoubt is set while some of done may have been acked by a call that failed.
	ackInDoubt bool
}

// receive acks what is done and leases more.
func (h *holding) receive(ctx context.Context, most int, wait time.Duration) (*Messages, error) {
	ctx, cancel := fetchContext(ctx, wait)
	defer cancel()
	o := &h.options
	if o.Lease == 0 && core.HasWildcard(h.queue.Name()) {
		o.Lease = defaultPatternLease
	} else if o.Lease == 0 {
		info, err := h.queue.Get(ctx)
		if err != nil {
			return nil, err
		}
		o.Lease = time.Duration(*info.WithDefaults().Lease)
	}
	received, err := h.queue.Receive(ctx, ReceiveOptions{Max: most, Wait: wait, Lease: o.Lease, Filter: o.Filter, Consumer: o.Consumer, Ack: h.done})
	if err != nil {
		h.ackInDoubt = len(h.done) > 0
		return nil, err
	}
	h.acked(len(h.done), received.Stale)
	h.open, h.lost = received.Receipts(), nil
	return &received.Messages, nil
}

// acked forgets the first count of done.
func (h *holding) acked(count int, stale []Receipt) {
	h.mu.Lock()
	h.done = h.done[count:]
	h.mu.Unlock()
	if len(stale) > 0 && !h.ackInDoubt {
		h.report(core.Errorf(StaleReceipt, "%d handled messages had lost their lease and may be handled again; use a longer lease", len(stale)))
	}
	h.ackInDoubt = false
}

// each yields the messages that are still this worker's, until ctx ends. The caller finishes each.
func (h *holding) each(ctx context.Context, messages *Messages) iter.Seq[*Delivery] {
	return func(yield func(*Delivery) bool) {
		for delivery := range messages.All {
			if ctx.Err() != nil || !h.skipLost() && !yield(delivery) {
				return
			}
		}
	}
}

// skipLost passes over the next message if another consumer may have it by now.
func (h *holding) skipLost() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	lost := h.lost[h.open[0]]
	if lost {
		h.open = h.open[1:]
	}
	return lost
}

// ackNeed says whether a handler's success still has to be told to the server.
type ackNeed bool

const needsAck, alreadyAcked ackNeed = true, false

// finish records how the next count messages fared.
func (h *holding) finish(ctx context.Context, count int, failure error, need ackNeed) {
	if failure != nil && ctx.Err() != nil {
		// The handler was cut short, so its messages stay open and are released.
		return
	}
	h.mu.Lock()
	receipts := h.open[:count]
	h.open = h.open[count:]
	if failure == nil && need == needsAck {
		h.done = append(h.done, receipts...)
	}
	h.mu.Unlock()
	if failure != nil {
		h.report(failure)
		reason := core.Shorten(strings.ToValidUTF8(failure.Error(), ""), core.MaxReasonBytes)
		h.report(h.giveBack(ctx, NackOptions{Reason: reason}, receipts))
	}
}

// renew extends what is open and acks what is done.
func (h *holding) renew(ctx context.Context) error {
	h.mu.Lock()
	open := slices.Clone(h.open)
	h.mu.Unlock()
	settled, err := h.queue.Extend(ctx, h.options.Lease, open...)
	stale, err := staleOf(open, settled, err)
	if err != nil {
		return fmt.Errorf("renewing leases: %w", err)
	}
	lost := make(map[Receipt]bool, len(stale))
	for _, receipt := range stale {
		lost[receipt] = true
	}
	h.mu.Lock()
	h.lost = lost
	h.mu.Unlock()
	return h.ackDone(ctx)
}

func (h *holding) ackDone(ctx context.Context) error {
	h.mu.Lock()
	done := slices.Clone(h.done)
	h.mu.Unlock()
	settled, err := h.queue.Ack(ctx, done...)
	stale, err := staleOf(done, settled, err)
	if err != nil {
		h.ackInDoubt = true
		return fmt.Errorf("%d handled messages may come again, because their ack failed: %w", len(done), err)
	}
	h.acked(len(done), stale)
	return nil
}

// staleOf treats an answer in which every receipt is stale like one in which some are.
func staleOf(receipts []Receipt, settled *Settled, err error) ([]Receipt, error) {
	switch {
	case errors.Is(err, StaleReceipt):
		return receipts, nil
	case err != nil:
		return nil, err
	}
	return settled.Stale, nil
}

func (h *holding) giveBack(ctx context.Context, options NackOptions, receipts []Receipt) error {
	return h.queue.at.client.insist(ctx, func(ctx context.Context) error {
		if _, err := h.queue.Nack(ctx, options, receipts...); err != nil && !errors.Is(err, StaleReceipt) {
			return fmt.Errorf("%d messages come back only when their lease ends, because their nack failed: %w", len(receipts), err)
		}
		return nil
	})
}

// letGo acks what is done and releases what is open.
func (h *holding) letGo(ctx context.Context) error {
	return errors.Join(h.queue.at.client.insist(ctx, h.ackDone), h.giveBack(ctx, NackOptions{Release: true}, h.open))
}
