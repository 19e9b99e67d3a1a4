package replica

import (
	"context"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

const (
	// claimPatience is how long the stream's leader tries to claim before it lets another try.
	claimPatience = 2 * time.Second
	// The stream is trimmed by at least trimBytes at a time, or every trimInterval.
	trimBytes    = 16 << 20
	trimInterval = 10 * time.Second
)

// claim leads for a term, if this node leads the stream and has applied all of it. It reports whether it has claimed.
func (n *Node) claim(at store.Applied) bool {
	if !n.opts.Server.LeadsStream(streamName) || n.retiring.Err() != nil || n.failedTerms.isWaiting(time.Now()) || n.isForming(at) {
		n.claiming = time.Time{}
		return false
	}
	if n.claiming.IsZero() {
		n.claiming = time.Now()
	} else if time.Since(n.claiming) > claimPatience || n.View().hasRoomElsewhere() {
		n.claiming = time.Time{}
		n.opts.Server.StepDown(streamName)
		return false
	}
	// A peer that is further shows that this copy of the stream has lost its end.
	if members := n.View().members(at.Cluster); len(members) <= n.opts.Size/2 || furthest(members).Applied.Seq > at.Seq {
		return false
	}
	ctx, giveUp := context.WithCancel(n.stopping)
	defer giveUp()
	w := &writer{ctx: ctx, stream: n.stream, at: at, admit: n.admit}
	// If this fails it may still have been committed, and is then applied like any other node's claim.
	if err := w.write(kindClaim, nil); err != nil {
		n.logger.Debug("a claim has failed", "error", err)
		return false
	}
	n.claiming = time.Time{}
	if w.at.Seq == firstClaim(n.copy) {
		return true
	}
	n.peers.update(func(s *Status) { s.Claimed = true })
	defer n.peers.update(func(s *Status) { s.Claimed = false })
	if err := n.lead(w, giveUp); err != nil {
		pause := n.failedTerms.fail(time.Now())
		n.logger.Error("this node's storage failed while it led", "error", err, "pause", pause)
		n.blame(err)
		n.opts.Server.StepDown(streamName)
	}
	return true
}

// lead ends with the store closed, which drops all that was staged and not committed.
func (n *Node) lead(w *writer, giveUp func()) error {
	s := n.shard.store
	ticket, err := s.Apply(nil, w.at)
	if err = errors.Join(err, ticket.Wait()); err != nil {
		return errors.Join(err, n.shard.close())
	}
	epoch := w.at.Epoch
	s.Lead(w)
	end, err := n.opts.Lead(s)
	if err != nil {
		if errors.Is(err, core.Unavailable) || errors.Is(err, core.OutcomeUnknown) {
			err = nil // the term ended while the engines loaded
		}
		return errors.Join(err, n.shard.close())
	}
	n.logger.Info("this node leads", "epoch", epoch)
	n.caughtUp.Store(true)
	n.become(Leader)
	reason, orderly := n.watchTerm(epoch)
	n.become(Follower)
	if !orderly {
		giveUp()
	}
	end()
	n.logger.Info("this node no longer leads", "epoch", epoch, "reason", reason)
	n.become(Follower)
	if orderly {
		n.opts.Server.StepDown(streamName)
	}
	return n.shard.close()
}

// watchTerm returns when the term should end. If that is orderly, what is staged can still be committed.
func (n *Node) watchTerm(epoch uint64) (reason string, orderly bool) {
	trimming, stop := context.WithCancel(n.stopping)
	defer stop()
	n.running.Go(func() { n.trim(trimming) })
	ticker := time.NewTicker(followInterval)
	defer ticker.Stop()
	for {
		select {
		case <-n.retiring.Done():
			return "it is stopping", true
		case <-n.shard.store.Failed():
			return "an entry could not be committed", false
		case <-ticker.C:
		}
		n.become(Leader)
		n.readCopy(false)
		switch view := n.View(); {
		case !view.hearsMajority():
			return "it hears no majority", false
		case furthest(view.members(view.Self.Applied.Cluster)).Applied.Epoch > epoch:
			return "another node has claimed", false
		case !n.opts.Server.LeadsStream(streamName):
			return "JetStream has another leader, or none", true
		case view.Self.Damaged && n.copy != nil && view.mender(n.copy.First).Name != "":
			return "its store is damaged", true
		case view.hasRoomElsewhere():
			return "its disk is nearly full", true
		}
	}
}

// trim runs beside a term.
func (n *Node) trim(ctx context.Context) {
	for last := time.Now(); n.sleep(beatInterval*2, ctx.Done()) && ctx.Err() == nil; {
		held := n.opts.Server.Stream(streamName)
		if held == nil || held.Bytes < min(trimBytes, n.opts.StreamBytes) && time.Since(last) < trimInterval {
			continue
		}
		if through := n.View().trimPoint(held.First, held.Bytes, n.opts.StreamBytes); through >= held.First {
			if err := n.stream.trim(ctx, through); err != nil {
				n.logger.Debug("the journal could not be trimmed", "error", err)
			}
		}
		last = time.Now()
	}
}

func (n *Node) admit() error {
	if n.peers.full.Load() {
		return core.Errorf(core.DiskFull, `the disks of most nodes are nearly full (see "tandem cluster"), so the cluster takes no new messages; `+
			"consume, purge, truncate or delete what is not needed, or enlarge them")
	}
	return nil
}
