package replica

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core/store"
)

// localStreamMaxAge is how long Node.localStream is used without asking JetStream again, while there is a leader.
const localStreamMaxAge = time.Second

// refreshLocalStream asks JetStream about this node's copy of the stream, if force is set or the last answer is old.
func (n *Node) refreshLocalStream(force bool) {
	if !force && time.Since(n.localStreamRead) < localStreamMaxAge {
		return
	}
	n.localStream = n.opts.Server.Stream(streamName)
	n.localStreamRead = time.Now()

	n.peers.update(func(s *Status) {
		s.HasStream = n.localStream != nil
		if s.HasStream {
			s.StreamBytes = n.localStream.Bytes
		} else {
			s.StreamBytes = 0
			s.Unread = 0
		}
	})
	if n.localStream != nil {
		n.peers.expect(n.localStream.Nodes)
	}
}

// step does the next thing that the node's state calls for, and reports whether there is more to do at once.
// If the node becomes the leader, the step lasts for the whole term.
func (n *Node) step() (more bool, err error) {
	if err := n.keepStoreOpen(); err != nil {
		n.cannotLead.Store(true)
		return false, err
	}
	view := n.View()
	n.refreshLocalStream(n.localStream == nil || view.Leader().Name == "")
	acted, err := n.watchProgress(view)
	if acted {
		return true, err
	}

	// Following needs a stream, and a sound store that belongs to the stream's cluster.
	if n.localStream == nil {
		n.caughtUp.Store(false)
		n.setRole(Joining)
		return false, n.bootstrap(view)
	}
	cluster, _ := strconv.ParseUint(n.localStream.Metadata[metaCluster], 10, 64)
	if view.Self.Applied.Cluster != cluster {
		return true, n.joinCluster(view, cluster)
	}
	if source := view.repairSource(n.localStream.First); n.damaged.Load() && source.Name != "" {
		return true, n.restore(source, errDamaged)
	}

	at, more, err := n.follow()
	needsSnapshot := errors.Is(err, errGap) || errors.Is(err, errDiverged)
	n.cannotLead.Store(err != nil && !errors.Is(err, errNoCopy))
	n.peers.update(func(s *Status) {
		s.Unread = 0
		if err != nil && !needsSnapshot && n.localStream != nil {
			s.Unread = n.localStream.Last
		}
	})
	switch source := view.snapshotSource(cluster); {
	case needsSnapshot && source.Applied.Seq > n.shard.store.Applied().Seq:
		return true, n.restore(source, err)
	case errors.Is(err, errNoCopy):
		n.setRole(Joining)
		return false, nil
	case err != nil:
		n.setRole(Joining)
		return false, err
	}

	if leader := view.Leader(); leader.Name != "" && at.Seq >= leader.Applied.Seq {
		n.caughtUp.Store(true)
		n.setRole(Follower)
	} else {
		n.updateStatus(func(*Status) {})
	}
	if more {
		return true, nil
	}
	return n.claim(at), nil
}

// keepStoreOpen opens the store if it is closed. It closes a store that has failed, so that the next step reopens it.
func (n *Node) keepStoreOpen() error {
	if n.shard.store != nil {
		select {
		case <-n.shard.store.Failed():
			err := n.shard.close()
			n.noteDamage(err)
			n.peers.update(func(s *Status) { s.Role = Joining })
			return err
		default:
			return nil
		}
	}
	return n.openStore()
}

// follow applies the messages in this node's copy of the stream, for about a followInterval. The position that it
// returns may lie past parts of an entry whose last part has not come yet; the next call reads those parts again.
func (n *Node) follow() (at store.Applied, more bool, err error) {
	s := n.shard.store
	began := time.Now()
	a := assembler{at: s.Applied()}
	var last store.Ticket
	apply := func(seq uint64, message []byte) error {
		effects, whole, err := a.add(seq, message)
		if !whole {
			return err
		}
		ticket, err := s.Apply(effects, a.at)
		if err == nil {
			last = ticket
		}
		return err
	}
	more = true
	for more && err == nil && (a.parts != nil || time.Since(began) < followInterval) {
		more, err = n.stream.fetch(a.at.Seq+1, apply)
	}

	if err == nil && !more && a.at.Seq < n.localStream.Last {
		// The last messages seem to be missing. A gap costs a snapshot, so check with fresh information first.
		n.refreshLocalStream(true)
		if n.localStream != nil && a.at.Seq < n.localStream.Last {
			err = n.confirmGap(a.at.Seq + 1)
		}
	}

	syncErr := last.Wait()
	err = cmp.Or(syncErr, err)
	if err != nil {
		return a.at, false, fmt.Errorf("after message %d: %w", a.at.Seq, err)
	}
	return a.at, more, nil
}

// confirmGap asks once more for a message that the local copy should have, and returns errGap if it is not there.
func (n *Node) confirmGap(wanted uint64) error {
	gap := errGap
	_, err := n.stream.fetch(wanted, func(seq uint64, _ []byte) error {
		if seq == wanted {
			gap = nil
		}
		return nil
	})
	return cmp.Or(err, gap)
}
