package replica

import (
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
)

// JetStream can make a stream while one of its nodes is down. If the stream's first leader then loses its files, it and
// the absent node elect each other with nothing, and undo what the third node has. A node that holds even one message
// refuses that vote. So a stream's first claim begins no term, and the second is written only once every node holds the first.
// Any store that is past the first claim shows that this has happened, so from then on a majority is enough.

// formingPatience is how long a new stream waits for its nodes before the log says so.
const formingPatience = time.Second

// firstClaim is the sequence of a stream's first message. It is 0 for a stream that does not record it,
// which waits for every node only if nothing has been written to it at all.
func firstClaim(held *transport.Stream) uint64 {
	first, _ := strconv.ParseUint(held.Metadata[metaFirst], 10, 64)
	return first
}

// awaitsNodes reports that the stream's leader, whose store is at seq, must not claim until other nodes are there.
// It must hear them all as well: the stream may only look new because its copies were lost, and one of their stores would show that.
func (v View) awaitsNodes(held *transport.Stream, seq uint64) bool {
	switch first := firstClaim(held); {
	case seq > first:
		return false
	case !v.hearsHolders():
		return true
	default:
		return seq == first && held.Current < v.Size-1
	}
}

// isForming is awaitsNodes for the present moment. It tells the operator of a wait that lasts.
func (n *Node) isForming(at store.Applied) bool {
	n.readCopy(true)
	if n.copy == nil {
		return true
	}
	view := n.View()
	if !view.awaitsNodes(n.copy, at.Seq) {
		n.formingTold = time.Time{}
		return false
	}
	if n.formingTold.IsZero() {
		n.formingTold = time.Now().Add(formingPatience - repeatAfter)
	}
	if time.Since(n.formingTold) > repeatAfter {
		n.formingTold = time.Now()
		n.logger.Warn("the replicated journal is new, and takes no writes until every node has a copy; start those that are down, "+
			"with an empty folder if theirs is lost", "down", namesOf(view.where(isDown)))
	}
	return true
}
