package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// seat is one consume loop's place in its group.
type seat struct {
	*reporter
	member  *Member
	options GroupOptions
	// inHand is the last poll until it is committed or given up, and handled counts those of its messages that are done.
	inHand  *Polled
	handled int
	// committed is set if a transaction has committed the poll in hand.
	committed bool
	// lost is set once the session has run out, so that the messages in hand are another's.
	lost atomic.Bool
}

func (g *Group) newSeat(options GroupOptions) *seat {
	options.Session = positiveOr(options.Session, time.Duration(api.DefaultSession))
	return &seat{reporter: &reporter{onError: options.OnError}, member: g.Member(cmp.Or(options.Member, uniqueName())), options: options}
}

// uniqueName tells an operator where a consumer runs.
func uniqueName() string {
	const hostBytes, randomBytes = 64, 10
	host, _ := os.Hostname()
	return core.Shorten(cmp.Or(host, "consumer"), hostBytes) + "-" + rand.Text()[:randomBytes]
}

func (s *seat) finished() bool { return s.inHand != nil && s.handled == s.inHand.Len() }

// poll commits what is in hand, if all of it is handled, and reads on.
func (s *seat) poll(ctx context.Context, most int, wait time.Duration) (*Polled, error) {
	if wait > 0 {
		var stop func()
		ctx, stop = s.endedByLeaving(ctx)
		defer stop()
	}
	ctx, cancel := fetchContext(ctx, wait)
	defer cancel()
	options := PollOptions{Max: most, MaxBytes: s.options.MaxBytes, Wait: wait, Session: s.options.Session, From: s.options.From}
	if s.finished() {
		if s.committed {
			options.After = s.inHand.Next // it also carries which partition is next in turn
		} else {
			options.Commit = s.inHand.Next
		}
		polled, err := s.member.Poll(ctx, options)
		if !errors.Is(err, StaleCommit) {
			if err == nil {
				s.inHand = nil
			}
			return polled, err
		}
		s.reportUncommitted(err)
	}
	s.inHand, options.Commit, options.After = nil, "", ""
	return s.member.Poll(ctx, options)
}

// endedByLeaving returns the context of a waiting poll. Dropped, the poll could
// reach the server after the leave and join again. So once ctx ends, the member
// keeps leaving until the poll has returned, which a leave makes it do.
func (s *seat) endedByLeaving(ctx context.Context) (context.Context, func()) {
	polling, cancel := outlasting(ctx, settleTimeout)
	ended := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(ended)
		for polling.Err() == nil {
			_ = s.member.Leave(polling) // the loop's last leave reports any failure
			select {
			case <-time.After(shortestPoll):
			case <-polling.Done():
			}
		}
	})
	return polling, func() {
		cancel()
		if !stop() {
			<-ended
		}
	}
}

func (s *seat) reportUncommitted(err error) {
	if s.handled > 0 && !s.committed {
		s.report(fmt.Errorf("%d handled messages were not committed: %w", s.handled, err))
	}
}

// take makes a poll the one in hand, once any gap before it has been told.
func (s *seat) take(polled *Polled) error {
	switch {
	case polled.Skipped == 0:
	case s.options.OnSkip == nil:
		s.report(core.Errorf(OffsetOutOfRange, "group %q skipped %d offsets that were deleted before it had read them; keep the log's messages for longer",
			s.member.group.Name(), polled.Skipped).With("skipped", polled.Skipped))
	default:
		if err := s.options.OnSkip(polled.Skipped); err != nil {
			return err
		}
	}
	s.inHand, s.handled, s.committed = polled, 0, false
	s.lost.Store(false)
	return nil
}

func (s *seat) heartbeatWhile(ctx context.Context, work func()) {
	s.keepAliveWhile(ctx, s.options.Session, work, func(ctx context.Context) error {
		_, err := s.member.Heartbeat(ctx)
		switch {
		case err == nil, errors.Is(err, NotFound) && s.lost.Swap(true):
			return nil
		case errors.Is(err, NotFound):
			return fmt.Errorf("the messages in hand go to the partitions' next owner: %w", err)
		}
		return fmt.Errorf("renewing the session: %w", err)
	})
}

// leave commits what was handled and hands the partitions on.
func (s *seat) leave(ctx context.Context) error {
	c := s.member.group.at.client
	err := c.insist(ctx, s.commit)
	if errors.Is(err, StaleCommit) {
		s.reportUncommitted(err)
		err = nil
	} else if err != nil {
		err = fmt.Errorf("%d handled messages may come again, because their commit failed: %w", s.handled, err)
	}
	// A name that is missing or invalid was never joined.
	if left := c.insist(ctx, s.member.Leave); left != nil && !errors.Is(left, NotFound) && !errors.Is(left, Invalid) {
		err = errors.Join(err, fmt.Errorf("the partitions move only when the session ends, because leaving failed: %w", left))
	}
	return err
}

func (s *seat) commit(ctx context.Context) (err error) {
	switch {
	case s.inHand == nil, s.committed, s.handled == 0 && (s.inHand.Skipped == 0 || !s.finished()):
		return nil
	case s.finished():
		_, err = s.member.Commit(ctx, s.inHand.Next)
		return err
	}
	return s.commitPart(ctx)
}

// commitPart commits the start of a poll. Unlike a cursor, offsets would undo a
// seek, so it leaves out a partition that does not stand where the poll began.
func (s *seat) commitPart(ctx context.Context) error {
	group, err := s.member.group.Get(ctx)
	if err != nil {
		return err
	}
	offsets, seen, left := map[int]int64{}, map[int]bool{}, s.handled
	for _, run := range s.inHand.Runs {
		count := min(run.Count, left)
		if count == 0 {
			break
		}
		_, goesOn := offsets[run.Partition]
		if goesOn || !seen[run.Partition] && run.Partition < len(group.Partitions) && group.Partitions[run.Partition].Committed == run.First {
			offsets[run.Partition] = run.First + int64(count)
		}
		seen[run.Partition], left = true, left-count
	}
	if len(offsets) > 0 {
		_, err = s.member.CommitOffsets(ctx, offsets)
	}
	return err
}
