package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const auditPage = 10_000

// audit compares all that the idle server holds with the ledgers. Then, as a
// careful publisher would, it repeats each publish that had no answer.
func (w *workload) audit() {
	t, c := w.server.t, w.server.client
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), maxWait)
	defer cancel()
	log, queue := c.Log(logName), c.Queue(queueName)
	if err := w.readWholeLog(ctx, log); err != nil {
		t.Fatalf("the log: %v", err)
	}
	if err := w.leaseWholeQueue(ctx, queue); err != nil {
		t.Fatalf("the queue: %v", err)
	}
	for l, target := range map[*ledger]client.Target{w.log: log.Target, w.queue: queue.Target} {
		unanswered, err := l.balance()
		for _, b := range unanswered {
			w.unanswered++
			if b.stored {
				w.unansweredButStored++
			}
			err = errors.Join(err, publish(ctx, target, l, b))
		}
		if err != nil {
			t.Fatalf("%s: %v", target.Name(), err)
		}
	}
}

func (w *workload) readWholeLog(ctx context.Context, log *client.Log) error {
	var next [partitions]int64
	for from, more := client.Earliest, true; more; {
		page, err := log.Read(ctx, client.ReadOptions{From: from, Max: auditPage})
		if err != nil {
			return err
		}
		if err := w.log.find(&page.Messages); err != nil {
			return err
		}
		for _, run := range page.Runs {
			if run.First != next[run.Partition] {
				return fmt.Errorf("partition %d goes on at offset %d, not %d", run.Partition, run.First,
					next[run.Partition])
			}
			next[run.Partition] += int64(run.Count)
		}
		from, more = page.Next, page.More
	}
	return nil
}

// leaseWholeQueue waits out the leases from before the restart. It gives
// everything back, so that a backlog lives through several restarts.
func (w *workload) leaseWholeQueue(ctx context.Context, queue *client.Queue) error {
	var held []client.Receipt
	for {
		received, err := queue.Receive(ctx, client.ReceiveOptions{Max: auditPage, Lease: time.Hour, Wait: lease / 4})
		if err != nil {
			return err
		}
		if err := w.queue.find(&received.Messages); err != nil {
			return err
		}
		held = append(held, received.Receipts()...)
		info, err := queue.Get(ctx)
		if err != nil {
			return err
		}
		if stats := info.Stats; stats.Ready+stats.Delayed+stats.Dead == 0 && stats.Leased == int64(len(held)) {
			break
		}
	}
	for receipts := range slices.Chunk(held, auditPage) {
		if _, err := queue.Nack(ctx, client.NackOptions{Release: true}, receipts...); err != nil {
			return err
		}
	}
	return nil
}

// find notes that the audit under way has come across these messages.
func (l *ledger) find(messages *client.Messages) error {
	numbers, err := l.see(messages, l.now())
	for _, number := range numbers {
		if l.messages[number].foundIn == l.audits {
			return fmt.Errorf("message %d is there twice", number)
		}
		l.messages[number].foundIn = l.audits
	}
	return err
}

// balance ends an audit. Of a batch that was confirmed, or of which any part
// was ever seen, each message must have been found or acked.
func (l *ledger) balance() (unanswered []*batch, err error) {
	for _, b := range l.batches {
		members := l.messages[b.first:b.end]
		if !b.confirmed {
			unanswered = append(unanswered, b)
			b.stored = slices.ContainsFunc(members, func(m message) bool { return m.placed })
		}
		for i := range members {
			switch m := &members[i]; {
			case !b.stored, m.foundIn == l.audits, m.goneAt != 0:
			case m.openAcks > 0:
				m.goneAt = l.clock
			case b.confirmed:
				return nil, fmt.Errorf("message %d was confirmed at %v and is missing", b.first+i, m.at)
			default:
				return nil, fmt.Errorf("the batch of messages %d to %d was seen, but message %d is missing", b.first,
					b.end-1, b.first+i)
			}
			members[i].openAcks = 0
		}
	}
	l.audits++
	return unanswered, nil
}

// totals counts the messages that were published, and those that were acked.
func (l *ledger) totals() (published, acked int) {
	for _, m := range l.messages {
		if m.goneAt != 0 {
			acked++
		}
	}
	return len(l.owners), acked
}
