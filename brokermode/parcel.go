package brokermode

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// state is where a message stands; the package's documentation has the moves. The numbers are stored.
type state uint8

const (
	ready state = iota
	leased
	// leaseExpired is deliverable like ready, but its last receipt is still valid.
	leaseExpired
	delayed
	dead
	// blocked waits for an earlier message of its key, in an ordered queue.
	blocked
	// pinned is held by a prepared transaction, as if by a lease that never expires.
	pinned
	stateCount
)

// public is the state as users know it.
func (s state) public() api.State {
	return [...]api.State{
		ready:        api.Ready,
		leased:       api.Leased,
		leaseExpired: api.Ready,
		delayed:      api.Delayed,
		dead:         api.Dead,
		blocked:      api.Ready,
		pinned:       api.Leased,
	}[s]
}

// Why a message was dead-lettered.
const (
	reasonAttempts  = "max_attempts"
	reasonRejected  = "rejected"
	reasonExpired   = "expired"
	reasonTransform = "transform_failed"

	detailExpired = "the lease expired"
)

// message is one message of a parcel. Its content is the record with that index in the parcel's batch.
type message struct {
	seq    int64
	size   uint32
	record uint16
	// marked selects the message for detachMarked.
	marked bool
}

// storedKeys is what a parcel has in the store: its keys, and a reference to a batch. It is zero for a new parcel.
type storedKeys struct {
	key, expiryKey string
	batch          store.BatchID
}

// parcel is messages of one batch that share their state and history. It is stored under one key.
type parcel struct {
	batch    store.BatchID
	state    state
	priority int
	// time is when they were published, and at is when they are due or, if dead, when they died. Both are
	// wall-clock nanoseconds.
	time, at int64
	// attempts counts the deliveries that count toward max_attempts, including the current one. deliveryCount never
	// goes back, even for a release or a redrive, so a receipt names one delivery by it.
	attempts      int
	deliveryCount uint32
	lease         time.Duration // the length of the last lease
	// expires is ttl past when they were first due, or 0 for never.
	ttl, expires int64
	// group names their order group in an ordered queue, and is empty otherwise.
	group string
	// reason and detail say why they were dead-lettered. Before that, reason is empty or lostWithOthers.
	reason, detail string
	// messages are in the order of their seqs.
	messages []message
	// origin is set only in a follower.
	origin *origin

	// The rest is not stored.

	bytes  int64
	stored storedKeys
	// dirty is set while the parcel is in Queue.changed.
	dirty bool
	// until is the uptime at which the lease expires, unless it has been renewed.
	until time.Duration
	// holder is the consumer that has the lease. It is nil in other states, and may be nil for a lease that no
	// delivery began: one after a restart, after a pin, or from the extend of an expired lease.
	holder *consumer
	// leasedAt is the engine's logical time at its last delivery.
	leasedAt uint64
	// leaseSetIndex is its index in its holder's leaseSet.
	leaseSetIndex int
	sent          lastDelivery
	cohorts       cohorts
}

func (p *parcel) first() int64 { return p.messages[0].seq }

func (p *parcel) last() int64 { return p.messages[len(p.messages)-1].seq }

// find returns the index of the message with a seq, or where it would be.
func (p *parcel) find(seq int64) (int, bool) {
	return slices.BinarySearchFunc(p.messages, seq, func(m message, seq int64) int { return cmp.Compare(m.seq, seq) })
}

// isHeld reports whether the receipts of the parcel's last delivery are valid.
func (p *parcel) isHeld() bool {
	return p.state == leased || p.state == leaseExpired || p.state == pinned
}

// canExpire reports whether a TTL applies. It does not to leased messages: a consumer that has one may finish it.
func (p *parcel) canExpire() bool {
	return p.expires != 0 && p.state.public() != api.Leased && p.state != dead
}

// leadsGroup reports whether the rest of the parcel's order group waits for it. Such a parcel has one message.
func (p *parcel) leadsGroup() bool { return p.group != "" && p.state != blocked && p.state != dead }

// splitOff moves the count messages for which take is true into a new parcel. It must leave at least one.
func (p *parcel) splitOff(count int, take func(i int) bool) *parcel {
	part := *p
	part.stored = storedKeys{}
	part.dirty = false
	part.bytes = 0
	part.messages = make([]message, 0, count)

	kept := p.messages[:0]
	for i, m := range p.messages {
		if take(i) {
			part.messages = append(part.messages, m)
			part.bytes += int64(m.size)
		} else {
			kept = append(kept, m)
		}
	}
	p.messages = kept
	p.bytes -= part.bytes
	return &part
}

// encode writes each message as its size, shifted left by one bit. Where seq and record do not both follow on from
// the message before, that bit is set and the two come next.
func (p *parcel) encode() []byte {
	out := store.AppendBatchID(make([]byte, 0, 48+len(p.detail)+2*len(p.messages)), p.batch)
	out = core.AppendUvarints(out, uint64(p.state), uint64(p.priority), uint64(p.time), uint64(p.at),
		uint64(p.attempts), uint64(p.deliveryCount), uint64(p.lease), uint64(p.ttl), uint64(p.expires))
	out = core.AppendSized(out, p.group)
	out = core.AppendSized(out, p.reason)
	out = core.AppendSized(out, p.detail)

	out = binary.AppendUvarint(out, uint64(len(p.messages)))
	var before message
	for _, m := range p.messages {
		if m.seq == before.seq+1 && m.record == before.record+1 {
			out = binary.AppendUvarint(out, uint64(m.size)<<1)
		} else {
			out = core.AppendUvarints(out, uint64(m.size)<<1|1, uint64(m.seq-before.seq), uint64(m.record))
		}
		before = m
	}
	if p.origin != nil {
		out = core.AppendUvarints(out, uint64(p.origin.partition), uint64(p.offsetOf(p.messages[0])))
	}
	return out
}

func (q *Queue) decodeParcel(key string, value []byte) (*parcel, error) {
	d := core.Decode(value)
	p := &parcel{
		batch:         store.BatchID(d.Uint()),
		state:         state(d.Uint()),
		priority:      int(d.Int()),
		time:          d.Int(),
		at:            d.Int(),
		attempts:      int(d.Int()),
		deliveryCount: uint32(d.Uint()),
		lease:         time.Duration(d.Int()),
		ttl:           d.Int(),
		expires:       d.Int(),
		group:         string(d.Sized()),
		reason:        string(d.Sized()),
		detail:        string(d.Sized()),
		messages:      make([]message, d.Count()),
	}

	var before message
	for i := range p.messages {
		head := d.Uint()
		m := message{seq: before.seq + 1, record: before.record + 1, size: uint32(head >> 1)}
		if head&1 != 0 {
			m.seq = before.seq + d.Int()
			m.record = uint16(d.Uint())
		}
		p.messages[i] = m
		before = m
		p.bytes += int64(m.size)
	}
	if d.More() && len(p.messages) > 0 {
		p.origin = &origin{partition: int(d.Int()), shift: d.Int() - p.first()}
	}

	if !d.OK() || len(p.messages) == 0 || p.state >= stateCount || p.priority > core.MaxPriority {
		return nil, store.Damagef("an index entry of a queue is damaged")
	}
	p.stored = storedKeys{key: key, expiryKey: q.expiryKeyOf(p), batch: p.batch}
	return p, nil
}
