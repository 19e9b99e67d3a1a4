package brokermode

import (
	"encoding/binary"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// state is where a message stands. The numbers are part of the format.
type state uint8

const (
	ready state = iota
	leased
	// lapsed is ready again after its lease ended, with a receipt that still holds.
	lapsed
	delayed
	dead
	// blocked waits for an earlier message of its key, in an ordered queue.
	blocked
	// pinned is leased to a prepared transaction, without an end.
	pinned
	stateCount
)

// public is the state as users know it.
func (s state) public() api.State {
	return [...]api.State{ready: api.Ready, leased: api.Leased, lapsed: api.Ready, delayed: api.Delayed, dead: api.Dead, blocked: api.Ready, pinned: api.Leased}[s]
}

// Why a message died.
const (
	reasonAttempts  = "max_attempts"
	reasonRejected  = "rejected"
	reasonExpired   = "expired"
	reasonTransform = "transform_failed"

	detailExpired = "the lease expired"
)

type member struct {
	seq    int64
	size   uint32
	record uint16
	// picked marks the member for the next split.
	picked bool
}

// footprint is what a parcel has in the store, which is nothing while it is new.
type footprint struct {
	key, expiryKey string
	batch          store.BatchID
}

// parcel is messages of one batch that share their state and history.
type parcel struct {
	batch    store.BatchID
	state    state
	priority int
	// time is when they were published, and at when they are due or when they died.
	time, at int64
	// attempts have been spent, the current one included. deliveries also counts those given back.
	attempts   int
	deliveries uint32
	lease      time.Duration
	// expires is ttl past when they were first due, or 0 for never.
	ttl, expires int64
	// group stands for their key in an ordered queue, and is empty otherwise.
	group string
	// reason and detail say why they died. Before that, reason is empty or lostInCompany.
	reason, detail string
	// members are in the order of their seqs.
	members []member

	// The rest is not stored.
	bytes  int64
	stored footprint
	dirty  bool
	until  time.Duration
	holder *consumer
	// granted is the engine's turn at its last delivery.
	granted uint64
	// place is its index in its holder's leaseSet.
	place   int
	sent    sending
	cohorts cohorts
}

func (p *parcel) first() int64 { return p.members[0].seq }

func (p *parcel) isHeld() bool { return p.state == leased || p.state == lapsed || p.state == pinned }

func (p *parcel) last() int64 { return p.members[len(p.members)-1].seq }

// canExpire leaves out leased messages: a consumer that has one may finish it.
func (p *parcel) canExpire() bool {
	return p.expires != 0 && p.state.public() != api.Leased && p.state != dead
}

// leadsGroup reports whether the rest of the parcel's key waits for it. Such a parcel has one member.
func (p *parcel) leadsGroup() bool { return p.group != "" && p.state != blocked && p.state != dead }

// splitOff moves the members for which take is true, which must not be all, into a new parcel.
func (p *parcel) splitOff(count int, take func(i int) bool) *parcel {
	part := *p
	part.stored, part.dirty, part.bytes, part.members = footprint{}, false, 0, make([]member, 0, count)
	kept := p.members[:0]
	for i, m := range p.members {
		if take(i) {
			part.members = append(part.members, m)
			part.bytes += int64(m.size)
		} else {
			kept = append(kept, m)
		}
	}
	p.members = kept
	p.bytes -= part.bytes
	return &part
}

// encode writes each member as its size, with its seq and record only where they jump.
func (p *parcel) encode() []byte {
	out := store.AppendBatchID(make([]byte, 0, 48+len(p.detail)+2*len(p.members)), p.batch)
	out = core.AppendUvarints(out, uint64(p.state), uint64(p.priority), uint64(p.time), uint64(p.at),
		uint64(p.attempts), uint64(p.deliveries), uint64(p.lease), uint64(p.ttl), uint64(p.expires))
	out = core.AppendSized(core.AppendSized(core.AppendSized(out, p.group), p.reason), p.detail)
	out = binary.AppendUvarint(out, uint64(len(p.members)))
	var before member
	for _, m := range p.members {
		if m.seq == before.seq+1 && m.record == before.record+1 {
			out = binary.AppendUvarint(out, uint64(m.size)<<1)
		} else {
			out = core.AppendUvarints(out, uint64(m.size)<<1|1, uint64(m.seq-before.seq), uint64(m.record))
		}
		before = m
	}
	return out
}

func (q *Queue) decodeParcel(key string, value []byte) (*parcel, error) {
	d := core.Decode(value)
	p := &parcel{
		batch: store.BatchID(d.Uint()), state: state(d.Uint()), priority: int(d.Int()), time: d.Int(), at: d.Int(),
		attempts: int(d.Int()), deliveries: uint32(d.Uint()), lease: time.Duration(d.Int()),
		ttl: d.Int(), expires: d.Int(), group: string(d.Sized()), reason: string(d.Sized()), detail: string(d.Sized()), members: make([]member, d.Count()),
	}
	var before member
	for i := range p.members {
		head := d.Uint()
		m := member{seq: before.seq + 1, record: before.record + 1, size: uint32(head >> 1)}
		if head&1 != 0 {
			m.seq, m.record = before.seq+d.Int(), uint16(d.Uint())
		}
		p.members[i], before = m, m
		p.bytes += int64(m.size)
	}
	if !d.OK() || len(p.members) == 0 || p.state >= stateCount || p.priority > core.MaxPriority {
		return nil, store.Damagef("an index entry of a queue is damaged")
	}
	p.stored = footprint{key: key, expiryKey: q.expiryKeyOf(p), batch: p.batch}
	return p, nil
}
