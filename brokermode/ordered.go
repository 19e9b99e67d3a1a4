package brokermode

import (
	"cmp"
	"crypto/sha256"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// In an ordered queue each key is a group. One message leads it, and goes
// through the usual states. The others are blocked, in a table of their own, so
// a busy key is never in the way of another. A group has a key in tableGroups
// exactly while it has a leader; its value is where its blocked parcels start.

// groupOf is short whatever the key's length, and no group is the start of another.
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

// joinGroup files a detached parcel behind its key's leader, or makes its first message that.
func (q *Queue) joinGroup(tx *store.Tx, p *parcel) {
	floor, hasLeader := q.groupFloor(tx, p.group)
	group := p.group
	if !hasLeader {
		if len(p.members) == 1 {
			q.offer(tx, p)
			tx.Insert(q.groupKey(group), core.AppendUvarints(nil, 0))
			return
		}
		q.offer(tx, p.splitOff(1, isFirst))
	}
	q.attach(tx, p, blocked)
	if floor == 0 || p.first() < floor {
		tx.Put(q.groupKey(group), core.AppendUvarints(nil, uint64(p.first())))
	}
}

func isFirst(i int) bool { return i == 0 }

// unblock gives a group whose leader has gone its next one.
func (q *Queue) unblock(tx *store.Tx, group string) {
	var next *parcel
	if floor, _ := q.groupFloor(tx, group); floor != 0 {
		shelf := q.key(tableBlocked) + group
		next = q.fetch(tx, withSeq(shelf, floor))
		if next == nil {
			next = q.firstFrom(tx, shelf, withSeq(shelf, floor))
		}
	}
	if next == nil {
		tx.Delete(q.groupKey(group))
		return
	}
	floor := int64(0)
	if len(next.members) > 1 {
		floor = next.members[1].seq
	}
	tx.Put(q.groupKey(group), core.AppendUvarints(nil, uint64(cmp.Or(floor, next.first()+1))))
	q.offer(tx, q.detach(tx, next, 1, isFirst))
}
