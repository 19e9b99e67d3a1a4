package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// groupSession is the state of one Group.Consume loop: its membership, and its progress through the latest poll.
// The loop's goroutine owns it. The goroutine that sends heartbeats writes only lost.
type groupSession struct {
	*reporter
	member  *Member
	options GroupOptions
	// current is the latest poll, until it is committed or abandoned.
	current *Polled
	// handled counts the messages of current that have been handled, from its start.
	handled int
	// committed is set if a transaction has committed current.
	committed bool
	// lost is set once the session has expired. The messages of current then belong to another member.
	lost atomic.Bool
}

func (g *Group) newSession(options GroupOptions) *groupSession {
	options.Session = positiveOr(options.Session, time.Duration(api.DefaultSession))
	return &groupSession{
		reporter: &reporter{onError: options.OnError},
		member:   g.Member(cmp.Or(options.Member, uniqueName())),
		options:  options,
	}
}

func (s *groupSession) finished() bool { return s.current != nil && s.handled == s.current.Len() }

// poll fetches the next messages. The same request commits the current poll, if all of that has been handled.
func (s *groupSession) poll(ctx context.Context, maxMessages int, wait time.Duration) (*Polled, error) {
	if wait > 0 {
		var stop func()
		ctx, stop = s.longPollContext(ctx)
		defer stop()
	}
	ctx, cancel := fetchContext(ctx, wait)
	defer cancel()

	options := PollOptions{
		Max: maxMessages, MaxBytes: s.options.MaxBytes, Wait: wait, Session: s.options.Session, From: s.options.From,
	}
	if s.finished() {
		if s.committed {
			// The cursor is still needed, because it says which partition has the next turn.
			options.After = s.current.Next
		} else {
			options.Commit = s.current.Next
		}
		polled, err := s.member.Poll(ctx, options)
		if !errors.Is(err, StaleCommit) {
			if err == nil {
				s.current = nil
			}
			return polled, err
		}
		s.reportUncommitted(err)
	}

	// There is nothing that can be committed, so start again from the group's committed offsets.
	s.current = nil
	options.Commit = ""
	options.After = ""
	return s.member.Poll(ctx, options)
}

// longPollContext returns the context for a poll that waits, and a function to call once the poll has returned.
//
// Such a poll must not just be cancelled when ctx ends. It could reach the server after the member's leave, and join
// the group again. Instead the member sends leaves until the poll returns, which a leave makes it do.
func (s *groupSession) longPollContext(ctx context.Context) (context.Context, func()) {
	polling, cancel := withGrace(ctx, settleTimeout)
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

func (s *groupSession) reportUncommitted(err error) {
	if s.handled > 0 && !s.committed {
		s.report(fmt.Errorf("%d handled messages were not committed: %w", s.handled, err))
	}
}

// accept makes a poll the current one. First it reports any offsets that were deleted before they could be read.
func (s *groupSession) accept(polled *Polled) error {
	switch {
	case polled.Skipped == 0:
	case s.options.OnSkip == nil:
		err := core.Errorf(OffsetOutOfRange,
			"group %q skipped %d offsets that were deleted before it had read them; keep the log's messages for longer",
			s.member.group.Name(), polled.Skipped)
		s.report(err.With("skipped", polled.Skipped))
	default:
		if err := s.options.OnSkip(polled.Skipped); err != nil {
			return err
		}
	}

	s.current = polled
	s.handled = 0
	s.committed = false
	s.lost.Store(false)
	return nil
}

func (s *groupSession) heartbeatWhile(ctx context.Context, work func()) {
	s.keepAliveWhile(ctx, s.options.Session, work, func(ctx context.Context) error {
		_, err := s.member.Heartbeat(ctx)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, NotFound):
			alreadyReported := s.lost.Swap(true)
			if alreadyReported {
				return nil
			}
			return fmt.Errorf("the messages in hand go to the partitions' next owner: %w", err)
		}
		return fmt.Errorf("renewing the session: %w", err)
	})
}

// leave commits what was handled and leaves the group.
func (s *groupSession) leave(ctx context.Context) error {
	c := s.member.group.at.client
	err := c.retryBriefly(ctx, s.commit)
	if errors.Is(err, StaleCommit) {
		s.reportUncommitted(err)
		err = nil
	} else if err != nil {
		err = fmt.Errorf("%d handled messages may come again, because their commit failed: %w", s.handled, err)
	}

	// NotFound and Invalid mean that the member is not in the group, so there is nothing to leave.
	leaveErr := c.retryBriefly(ctx, s.member.Leave)
	if leaveErr != nil && !isAny(leaveErr, NotFound, Invalid) {
		leaveErr = fmt.Errorf("the partitions move only when the session ends, because leaving failed: %w", leaveErr)
		err = errors.Join(err, leaveErr)
	}
	return err
}

// commit commits as much of the current poll as has been handled. An empty poll is committed only to get past a gap.
func (s *groupSession) commit(ctx context.Context) (err error) {
	switch {
	case s.current == nil, s.committed, s.handled == 0 && (s.current.Skipped == 0 || !s.finished()):
		return nil
	case s.finished():
		_, err = s.member.Commit(ctx, s.current.Next)
		return err
	}
	return s.commitPart(ctx)
}

// commitPart commits the handled start of the current poll, by explicit offsets. The server refuses a cursor from
// before a seek, but would accept offsets and so undo the seek. A partition is therefore left out unless its committed
// offset is still where the poll began.
func (s *groupSession) commitPart(ctx context.Context) error {
	group, err := s.member.group.Get(ctx)
	if err != nil {
		return err
	}

	offsets := map[int]int64{}
	seen := map[int]bool{}
	left := s.handled
	for _, run := range s.current.Runs {
		count := min(run.Count, left)
		if count == 0 {
			break
		}
		_, continues := offsets[run.Partition]
		unmoved := !seen[run.Partition] && run.Partition < len(group.Partitions) &&
			group.Partitions[run.Partition].Committed == run.First
		if continues || unmoved {
			offsets[run.Partition] = run.First + int64(count)
		}
		seen[run.Partition] = true
		left -= count
	}
	if len(offsets) > 0 {
		_, err = s.member.CommitOffsets(ctx, offsets)
	}
	return err
}
