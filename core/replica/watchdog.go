package replica

import "time"

// stuckAfter is how long a node may make no progress before the watchdog acts.
const stuckAfter = 15 * time.Second

// watchdog tells a node that is stuck from one that is only waiting or slow.
type watchdog struct {
	position watchedPosition
	// waited is how long the node has been in trouble without position changing. Each check adds a bounded amount, so
	// time in which the process was frozen hardly counts.
	waited    time.Duration
	lastCheck time.Time
	// attempts counts the remedies that were tried since the node last kept up.
	attempts int
	// restarted is set if one of them restarted JetStream.
	restarted bool
}

// watchedPosition changes whenever this node makes progress, or the cluster gets a new leader.
type watchedPosition struct {
	applied, streamEnd, leaderEpoch uint64
}

// keepsCopy reports whether JetStream should restart from its files, and not with them deleted. That is preferred: a
// node without a copy of the stream cannot help elect a leader until all nodes are back, and what stops JetStream is
// rarely in its files.
func (w *watchdog) keepsCopy(view View, stopped bool) bool {
	return !view.isServedWithoutSelf() || stopped && (!w.restarted || view.Self.DiskFull)
}

// watchProgress looks for the states that JetStream does not recover from by itself. If one has lasted, it tries a
// remedy and reports true. The wait doubles with every second attempt.
func (n *Node) watchProgress(view View) (bool, error) {
	w := &n.watchdog
	leader := view.Leader()
	position := watchedPosition{applied: view.Self.Applied.Seq, leaderEpoch: leader.Applied.Epoch}
	if n.localStream != nil {
		position.streamEnd = n.localStream.Last
	}
	leftBehind := leader.Name != "" && (n.localStream == nil || n.localStream.Last < leader.Applied.Seq)
	noneCanLead := n.localStream != nil && view.mayRecreateStream()
	// JetStream stops by itself when a write fails.
	stopped := !n.opts.Server.RunsJetStream()

	w.waited += min(time.Since(w.lastCheck), longestPause)
	if position != w.position || !leftBehind && !noneCanLead && !stopped {
		w.waited = 0
	}
	w.position = position
	w.lastCheck = time.Now()
	if view.Self.Role == Follower && !leftBehind {
		w.attempts = 0
		w.restarted = false
	}
	if w.waited < n.opts.StuckAfter<<(w.attempts/2) {
		return false, nil
	}

	const maxAttempts = 10
	w.waited = 0
	w.attempts++
	if w.attempts > maxAttempts {
		w.attempts -= 2 // the wait stops growing, and the remedies still alternate
	}
	return true, n.tryRemedy(view, noneCanLead, stopped)
}

// tryRemedy acts on a node that is stuck. noneCanLead says that all nodes are up and none can lead on the present
// stream, and stopped that this node's JetStream is not running.
func (n *Node) tryRemedy(view View, noneCanLead, stopped bool) error {
	w := &n.watchdog
	applied := view.Self.Applied
	local := n.localStream
	n.localStream = nil // the next step asks JetStream again

	source := view.snapshotSource(applied.Cluster)
	switch {
	case noneCanLead && applied.Seq+1 < local.First:
		// The stream is trimmed only up to what a majority has stored, so the stores of that majority are lost.
		n.logger.Error("no node's store has all that was confirmed, so the cluster stays down; "+
			"stop the nodes and put back a lost shard-0 folder (see cluster/set-aside), "+
			"or accept the loss and delete cluster/jetstream on all of them",
			"furthest", applied.Seq, "confirmed", local.First-1)
		return nil
	case noneCanLead:
		n.logger.Warn("no node can take the lead after this node's store, which is the furthest ahead; " +
			"beginning a new journal from it")
		return n.stream.delete(n.stopping)
	case local != nil && w.attempts%2 == 1 && source.Applied.Seq > applied.Seq:
		// The leader may be unable to read the messages that this node lacks. A snapshot takes this store past them,
		// and then they are trimmed.
		return n.restore(source, errStalled)
	case w.keepsCopy(view, stopped):
		n.logger.Warn("this node's copy of the journal does not move; starting it again")
		err := n.opts.Server.RestartJetStream()
		w.restarted = err == nil
		if err != nil {
			// retryPacer would not log this, since the next step ends without an error.
			n.logger.Error("this node's copy of the journal stays stopped; still trying", "error", err)
		}
		return err
	}
	// The others serve without this node, so they need nothing from its copy of the stream.
	n.logger.Warn("this node's copy of the journal does not catch up; fetching it anew from the others")
	return n.opts.Server.ResetJetStream()
}
