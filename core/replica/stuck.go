package replica

import (
	"log/slog"
	"time"
)

const (
	stuckAfter = 15 * time.Second
	// After a fault a node pauses, twice as long each time. It tells of the same one once in repeatAfter.
	shortestPause = 50 * time.Millisecond
	longestPause  = 5 * time.Second
	repeatAfter   = time.Minute
	// shortestTermPause follows the first term that ends in a fault.
	shortestTermPause = 250 * time.Millisecond
)

// progress tells a node that is stuck from one that is waiting or slow.
type progress struct {
	// mark changes whenever this node, or a cluster without a leader, gets anywhere.
	mark [3]uint64
	// waited counts only time in which the node has looked, so that being frozen does not count.
	waited time.Duration
	looked time.Time
	// remedies counts those tried since the node last kept up.
	remedies int
	// restarted is set once JetStream has started again in that time.
	restarted bool
}

// keepsCopy reports that JetStream should start again from its files, and not from nothing. A node without
// a copy helps elect nobody until all nodes are back, and what stops JetStream is mostly not in its files.
func (p *progress) keepsCopy(view View, stopped bool) bool {
	return !view.isServedWithoutSelf() || stopped && (!p.restarted || view.Self.DiskFull)
}

// watchProgress steps in where JetStream will not mend its copies by itself, and reports whether it has.
func (n *Node) watchProgress(view View) (bool, error) {
	p, leader, self := &n.progress, view.Leader(), view.Self
	mark := [3]uint64{self.Applied.Seq, 0, leader.Applied.Epoch}
	if n.copy != nil {
		mark[1] = n.copy.Last
	}
	leftBehind := leader.Name != "" && (n.copy == nil || n.copy.Last < leader.Applied.Seq)
	deadEnd := n.copy != nil && view.mayBeginAnew()
	// JetStream stops by itself when a write fails.
	stopped := !n.opts.Server.RunsJetStream()
	p.waited += min(time.Since(p.looked), longestPause)
	if mark != p.mark || !leftBehind && !deadEnd && !stopped {
		p.waited = 0
	}
	p.mark, p.looked = mark, time.Now()
	if self.Role == Follower && !leftBehind {
		p.remedies, p.restarted = 0, false
	}
	if p.waited < n.opts.StuckAfter<<(p.remedies/2) {
		return false, nil
	}
	const mostRemedies = 10
	held := n.copy
	p.waited, p.remedies, n.copy = 0, p.remedies+1, nil
	if p.remedies > mostRemedies {
		p.remedies -= 2
	}
	switch donor := view.donor(self.Applied.Cluster); {
	case deadEnd && self.Applied.Seq+1 < held.First:
		// Only what a majority had stored is trimmed, so their stores are gone.
		n.logger.Error("no node's store has all that was confirmed, so the cluster stays down; stop the nodes and put back a lost shard-0 folder "+
			"(see cluster/set-aside), or accept the loss and delete cluster/jetstream on all of them", "furthest", self.Applied.Seq, "confirmed", held.First-1)
		return true, nil
	case deadEnd:
		n.logger.Warn("no node can lead on from this node's store, which is the furthest; beginning a new journal from it")
		return true, n.stream.delete(n.stopping)
	case held != nil && p.remedies%2 == 1 && donor.Applied.Seq > self.Applied.Seq:
		// The leader may be unable to read what this node lacks. That is trimmed once this store is past it.
		return true, n.restore(donor, errStalled)
	case p.keepsCopy(view, stopped):
		n.logger.Warn("this node's copy of the journal does not move; starting it again")
		err := n.opts.Server.RestartJetStream()
		p.restarted = err == nil
		if err != nil {
			// Told here, since the next step ends without a fault.
			n.logger.Error("this node's copy of the journal stays stopped; trying on", "error", err)
		}
		return true, err
	}
	// The others go on without this node, so they need nothing of its copy.
	n.logger.Warn("this node's copy of the journal does not catch up; fetching it anew from the others")
	return true, n.opts.Server.ResetJetStream()
}

// setbacks paces the tries after a fault.
type setbacks struct {
	pause time.Duration
	text  string
	told  time.Time
}

// note tells of a fault once it has lasted a moment, since many pass with a change of leader.
func (s *setbacks) note(logger *slog.Logger, err error) time.Duration {
	s.pause = min(max(2*s.pause, shortestPause), longestPause)
	if s.pause > time.Second/4 && (err.Error() != s.text || time.Since(s.told) > repeatAfter) {
		s.text, s.told = err.Error(), time.Now()
		logger.Error("this node cannot follow the cluster; trying on", "error", err)
	}
	return s.pause
}

// backoff keeps the leadership from going round at full speed when every node fails as the leader. A node hands
// over at once after a failed term. If the stream comes back to it, it claims only after a pause that doubles each time.
type backoff struct {
	failed time.Time
	pause  time.Duration
}

func (b *backoff) fail(now time.Time) time.Duration {
	if now.Sub(b.failed) > repeatAfter {
		b.pause = 0
	}
	b.failed, b.pause = now, min(max(2*b.pause, shortestTermPause), longestPause)
	return b.pause
}

func (b *backoff) isWaiting(now time.Time) bool { return now.Sub(b.failed) < b.pause }
