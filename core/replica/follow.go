package replica

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core/store"
)

// copyInterval is how long what JetStream says of this node's copy is good for, while there is a leader.
const copyInterval = time.Second

// readCopy looks at this node's copy of the stream.
func (n *Node) readCopy(fresh bool) {
	if !fresh && time.Since(n.copyRead) < copyInterval {
		return
	}
	n.copy, n.copyRead = n.opts.Server.Stream(streamName), time.Now()
	n.peers.update(func(s *Status) {
		s.HasStream, s.StreamBytes = n.copy != nil, 0
		if s.HasStream {
			s.StreamBytes = n.copy.Bytes
		} else {
			s.Unread = 0
		}
	})
	if n.copy != nil {
		n.peers.expect(n.copy.Nodes)
	}
}

// step does the next thing that the node's state calls for, and reports whether there is more to do at once.
func (n *Node) step() (more bool, err error) {
	if err := n.keepStoreOpen(); err != nil {
		n.unfit.Store(true)
		return false, err
	}
	view := n.View()
	n.readCopy(n.copy == nil || view.Leader().Name == "")
	if acted, err := n.watchProgress(view); acted {
		return true, err
	}
	if n.copy == nil {
		n.caughtUp.Store(false)
		n.become(Joining)
		return false, n.found(view)
	}
	cluster, _ := strconv.ParseUint(n.copy.Metadata[metaCluster], 10, 64)
	if view.Self.Applied.Cluster != cluster {
		return true, n.adopt(view, cluster)
	}
	if mender := view.mender(n.copy.First); n.damaged.Load() && mender.Name != "" {
		return true, n.restore(mender, errDamaged)
	}
	at, more, err := n.follow()
	blocked := errors.Is(err, errGap) || errors.Is(err, errDiverged)
	n.unfit.Store(err != nil && !errors.Is(err, errNoCopy))
	n.peers.update(func(s *Status) {
		s.Unread = 0
		if err != nil && !blocked && n.copy != nil {
			s.Unread = n.copy.Last
		}
	})
	switch donor := view.donor(cluster); {
	case blocked && donor.Applied.Seq > n.shard.store.Applied().Seq:
		return true, n.restore(donor, err)
	case errors.Is(err, errNoCopy):
		n.become(Joining)
		return false, nil
	case err != nil:
		n.become(Joining)
		return false, err
	}
	if leader := view.Leader(); leader.Name != "" && at.Seq >= leader.Applied.Seq {
		n.caughtUp.Store(true)
		n.become(Follower)
	} else {
		n.report(func(*Status) {})
	}
	if more {
		return true, nil
	}
	return n.claim(at), nil
}

// keepStoreOpen closes a follower's store that has failed, and opens it at the next step.
func (n *Node) keepStoreOpen() error {
	if n.shard.store != nil {
		select {
		case <-n.shard.store.Failed():
			err := n.shard.close()
			n.blame(err)
			n.peers.update(func(s *Status) { s.Role = Joining })
			return err
		default:
			return nil
		}
	}
	return n.openStore()
}

// follow applies what this node's copy of the stream has, for about a followInterval.
// The place that it returns is past the parts of an entry that has no end yet; those are read again next time.
func (n *Node) follow() (at store.Applied, more bool, err error) {
	s, began := n.shard.store, time.Now()
	c := cursor{at: s.Applied()}
	var last store.Ticket
	for more = true; more && err == nil && (c.parts != nil || time.Since(began) < followInterval); {
		more, err = n.stream.fetch(c.at.Seq+1, func(seq uint64, message []byte) error {
			effects, whole, err := c.take(seq, message)
			if whole {
				var ticket store.Ticket
				if ticket, err = s.Apply(effects, c.at); err == nil {
					last = ticket
				}
			}
			return err
		})
	}
	if err == nil && !more && c.at.Seq < n.copy.Last {
		// What was read of the copy may be old, and this is costly to believe.
		n.readCopy(true)
		if n.copy != nil && c.at.Seq < n.copy.Last {
			err = n.confirmGap(c.at.Seq + 1)
		}
	}
	if err = cmp.Or(last.Wait(), err); err != nil {
		return c.at, false, fmt.Errorf("after message %d: %w", c.at.Seq, err)
	}
	return c.at, more, nil
}

// confirmGap asks once more for a message that the copy should have by now.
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
