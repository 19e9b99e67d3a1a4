package replica

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
)

// ErrMisplaced stops a node whose folder has data that is not the cluster's, since joining would throw that data away.
var ErrMisplaced = errors.New("this node cannot join")

// bootstrap creates the stream, if this is the node to do so. Its store takes the cluster's id first, so that there is
// never a stream that continues from no store.
func (n *Node) bootstrap(view View) error {
	chosen, err := view.bootstrapNode()
	if err != nil && view.Self.HasData && view.Self.Applied.Cluster == 0 {
		return fmt.Errorf("%w: %w", ErrMisplaced, err)
	}
	if err != nil || chosen.Name != n.opts.Name {
		return err
	}
	from := view.Self.Applied
	if from.Cluster == 0 {
		from.Cluster = rand.Uint64() | 1 //nolint:gosec // it only tells clusters apart
		if err := n.shard.store.Join(from); err != nil {
			return err
		}
		n.setRole(Joining)
	}
	// This fails until JetStream has a leader of its own and has heard from every node.
	blank := from.Seq == 0 && !view.Self.HasData
	if err := n.stream.create(n.stopping, n.opts.Size, from, blank); err != nil {
		n.logger.Debug("the journal cannot be created yet", "error", err)
		n.sleep(followInterval, nil)
	} else {
		n.logger.Info("the replicated journal has been created", "nodes", n.opts.Size, "from_data", view.Self.HasData)
	}
	return nil
}

// joinCluster makes an empty store part of the cluster. If the stream does not begin from nothing, that takes a peer's
// snapshot.
func (n *Node) joinCluster(view View, cluster uint64) error {
	switch source := view.snapshotSource(cluster); {
	case view.Self.HasData:
		return fmt.Errorf("%w: %s has data that is not this cluster's; "+
			"give the node an empty --data, and it will copy a peer's", ErrMisplaced, n.opts.Store.Dir)
	case n.localStream.Metadata[metaBlank] == "true" && view.Self.Applied.Cluster == 0:
		defer n.setRole(Joining)
		return n.shard.store.Join(store.Applied{Cluster: cluster})
	case source.Name != "":
		return n.restore(source, errEmpty)
	}
	n.cannotLead.Store(true)
	return errors.New("this node's store is empty, and no node that is up has one to copy")
}

// A new stream must reach every node before it takes writes. JetStream can create a stream while one of its nodes is
// down. If the stream's first leader then loses its files, it and the absent node can elect each other with empty
// copies, and undo what the third node holds. A node that holds even one message refuses such a vote.
//
// So a stream's first claim begins no term, and the second claim is written only once every node holds the first.
// Any store that is past the first claim proves that this has happened, and from then on a majority is enough.

// formingLogDelay is how long a new stream waits for its nodes before that is logged.
const formingLogDelay = time.Second

// firstClaim returns the sequence of a stream's first message. It is 0 for a stream of an earlier release, which does
// not record it. Such a stream waits for every node only if nothing has been written to it.
func firstClaim(local *transport.Stream) uint64 {
	first, _ := strconv.ParseUint(local.Metadata[metaFirst], 10, 64)
	return first
}

// awaitsNodes reports whether the stream's leader, whose store is at seq, must wait for other nodes before it claims.
// It must also hear them all: the stream may only look new because its copies were lost, which their stores would show.
func (v View) awaitsNodes(local *transport.Stream, seq uint64) bool {
	switch first := firstClaim(local); {
	case seq > first:
		return false
	case !v.hearsAllReplicas():
		return true
	default:
		return seq == first && local.Current < v.Size-1
	}
}

// isForming applies awaitsNodes to fresh information, and logs a wait that lasts.
func (n *Node) isForming(at store.Applied) bool {
	n.refreshLocalStream(true)
	if n.localStream == nil {
		return true
	}
	view := n.View()
	if !view.awaitsNodes(n.localStream, at.Seq) {
		n.formingLogged = time.Time{}
		return false
	}
	if n.formingLogged.IsZero() {
		n.formingLogged = time.Now().Add(formingLogDelay - repeatAfter)
	}
	if time.Since(n.formingLogged) > repeatAfter {
		n.formingLogged = time.Now()
		n.logger.Warn("the replicated journal is new, and takes no writes until every node has a copy; "+
			"start those that are down, with an empty folder if theirs is lost", "down", namesOf(view.where(isDown)))
	}
	return true
}
