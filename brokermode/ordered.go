package brokermode

import (
	"crypto/sha256"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// In an ordered queue, the messages with the same key are an order group. One message, the leader, goes through the
// usual states. The others are blocked, in a table of their own, so a busy key never holds up another. A group has
// a key in tableGroups exactly while it has a leader. Its value is the group's floor: none of its blocked parcels
// starts at a lower seq.

// groupOf names a message key's group. The name is short however long the key is, and none is a prefix of another.
func groupOf(key []byte) string {
	const longest = 20
	if len(key) < longest {
		return string(core.AppendSized(nil, key))
	}
	digest := sha256.Sum256(key)
	return string(core.AppendSized(nil, digest[:longest]))
}

func (q *Queue) groupKey(group string) string { return q.key(tableGroups) + group }

// groupFloor is 0 for a group with nothing blocked.
func (q *Queue) groupFloor(tx *store.Tx, group string) (floor int64, hasLeader bool) {
	value := tx.Get(q.groupKey(group))
	d := core.Decode(value)
	return d.Int(), value != nil
}

// joinGroup blocks a detached parcel behind its group's leader. If there is none, its first message becomes the
// leader.
func (q *Queue) joinGroup(tx *store.Tx, p *parcel) {
	floor, hasLeader := q.groupFloor(tx, p.group)
	group := p.group
	if !hasLeader {
		if len(p.messages) == 1 {
			q.readyWhenDue(tx, p)
			tx.Insert(q.groupKey(group), core.AppendUvarints(nil, 0))
			return
		}
		q.readyWhenDue(tx, p.splitOff(1, isFirst))
	}
	q.attach(tx, p, blocked)
	if floor == 0 || p.first() < floor {
		tx.Put(q.groupKey(group), core.AppendUvarints(nil, uint64(p.first())))
	}
}

func isFirst(i int) bool { return i == 0 }

// unblock is called when a group's leader has gone. It makes the next blocked message the leader, or ends the
// group.
func (q *Queue) unblock(tx *store.Tx, group string) {
	var next *parcel
	if floor, _ := q.groupFloor(tx, group); floor != 0 {
		prefix := q.key(tableBlocked) + group
		next = q.parcelAt(tx, withSeq(prefix, floor))
		if next == nil {
			next = q.firstFrom(tx, prefix, withSeq(prefix, floor))
		}
	}
	if next == nil {
		tx.Delete(q.groupKey(group))
		return
	}

	floor := next.first() + 1
	if len(next.messages) > 1 {
		floor = next.messages[1].seq
	}
	tx.Put(q.groupKey(group), core.AppendUvarints(nil, uint64(floor)))
	leader := q.detachFirst(tx, next, 1)
	q.readyWhenDue(tx, leader)
}
