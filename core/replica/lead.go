package replica

import (
	"context"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

const (
	// claimTimeout is how long the stream's leader tries to claim before it lets another try.
	claimTimeout = 2 * time.Second
	// The stream is trimmed when it holds trimBytes, and otherwise every trimInterval.
	trimBytes    = 16 << 20
	trimInterval = 10 * time.Second
)

// claim runs a whole term, if this node leads the stream. The caller has applied all of the stream, up to at.
// It reports whether it has written a claim.
func (n *Node) claim(at store.Applied) bool {
	mayClaim := n.opts.Server.LeadsStream(streamName) && n.retiring.Err() == nil && !n.failedTerms.isWaiting(time.Now())
	if mayClaim {
		mayClaim = !n.isForming(at)
	}
	if !mayClaim {
		n.claiming = time.Time{}
		return false
	}
	if n.claiming.IsZero() {
		n.claiming = time.Now()
	} else if time.Since(n.claiming) > claimTimeout || n.View().hasRoomElsewhere() {
		n.claiming = time.Time{}
		n.opts.Server.StepDown(streamName)
		return false
	}

	// If a peer's store is further than this node could get, this node's copy of the stream has lost its end.
	nodes := n.View().nodesOf(at.Cluster)
	if len(nodes) <= n.opts.Size/2 || furthest(nodes).Applied.Seq > at.Seq {
		return false
	}

	ctx, abort := context.WithCancel(n.stopping)
	defer abort()
	w := &writer{ctx: ctx, stream: n.stream, at: at, admit: n.admit, local: n.shard.store, peers: n.peers}
	// If this fails it may still have been committed, and is then applied like any other node's claim.
	if err := w.write(kindClaim, nil); err != nil {
		n.logger.Debug("a claim has failed", "error", err)
		return false
	}
	n.claiming = time.Time{}
	if w.at.Seq == firstClaim(n.localStream) {
		return true // a stream's first claim begins no term; see bootstrap.go
	}

	n.peers.update(func(s *Status) { s.Claimed = true })
	defer n.peers.update(func(s *Status) { s.Claimed = false })
	if err := n.lead(w, abort); err != nil {
		pause := n.failedTerms.fail(time.Now())
		n.logger.Error("this node's storage failed while it led", "error", err, "pause", pause)
		n.noteDamage(err)
		n.opts.Server.StepDown(streamName)
	}
	return true
}

// lead runs the term that w has claimed. abort stops w from waiting for a majority. The store is closed at the end,
// which drops all that was staged and not committed.
func (n *Node) lead(w *writer, abort func()) error {
	s := n.shard.store
	ticket, err := s.Apply(nil, w.at)
	err = errors.Join(err, ticket.Wait())
	if err != nil {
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
	n.setRole(Leader)
	reason, orderly := n.watchTerm(epoch)
	n.setRole(Follower)
	if !orderly {
		abort()
	}
	end()
	n.logger.Info("this node no longer leads", "epoch", epoch, "reason", reason)
	n.setRole(Follower)
	if orderly {
		n.opts.Server.StepDown(streamName)
	}
	return n.shard.close()
}

// watchTerm returns when the term should end. If orderly is set, what is staged can still be committed.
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
		n.setRole(Leader)
		n.refreshLocalStream(false)
		switch view := n.View(); {
		case !view.hearsMajority():
			return "it hears no majority", false
		case furthest(view.nodesOf(view.Self.Applied.Cluster)).Applied.Epoch > epoch:
			return "another node has claimed", false
		case !n.opts.Server.LeadsStream(streamName):
			return "JetStream has another leader, or none", true
		case view.Self.Damaged && n.localStream != nil && view.repairSource(n.localStream.First).Name != "":
			return "its store is damaged", true
		case view.hasRoomElsewhere():
			return "its disk is nearly full", true
		}
	}
}

// trim drops the stream's messages that no node needs any more. It runs in the background during a term.
func (n *Node) trim(ctx context.Context) {
	last := time.Now()
	for {
		running := n.sleep(heartbeatInterval*2, ctx.Done())
		if !running || ctx.Err() != nil {
			return
		}
		local := n.opts.Server.Stream(streamName)
		if local == nil || local.Bytes < min(trimBytes, n.opts.StreamBytes) && time.Since(last) < trimInterval {
			continue
		}
		through := n.View().trimPoint(local.First, local.Bytes, n.opts.StreamBytes)
		if through >= local.First {
			if err := n.stream.trim(ctx, through); err != nil {
				n.logger.Debug("the journal could not be trimmed", "error", err)
			}
		}
		last = time.Now()
	}
}

// admit refuses new messages while the disks of a majority are nearly full.
func (n *Node) admit() error {
	if n.peers.full.Load() {
		return core.Errorf(core.DiskFull,
			"the disks of most nodes are nearly full, so the cluster takes no new messages; "+
				"consume, purge, truncate or delete what is not needed, or enlarge them").Suggest(remedy.ShowCluster{})
	}
	return nil
}
