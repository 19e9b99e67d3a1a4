package brokermode

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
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
	stateCount
)

// Why a message died.
const (
	reasonAttempts = "max_attempts"
	reasonRejected = "rejected"

	detailExpired = "the lease expired"
)

type member struct {
	seq    int64
	size   uint32
	record uint16
	// picked marks the member for the next split.
	picked bool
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
	// reason and detail say why they died.
	reason, detail string
	// members are in the order of their seqs.
	members []member

	// The rest is not stored.
	bytes int64
	// key is where the parcel is stored, or empty if it is not yet.
	key    string
	dirty  bool
	until  time.Duration
	holder *consumer
}

func (p *parcel) first() int64 { return p.members[0].seq }

func (p *parcel) isHeld() bool { return p.state == leased || p.state == lapsed }

// splitOff moves the members for which take is true, which must not be all, into a new parcel.
func (p *parcel) splitOff(count int, take func(i int) bool) *parcel {
	part := *p
	part.key, part.dirty, part.bytes, part.members = "", false, 0, make([]member, 0, count)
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
		uint64(p.attempts), uint64(p.deliveries), uint64(p.lease))
	out = core.AppendSized(core.AppendSized(out, p.reason), p.detail)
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

func decodeParcel(key string, value []byte) (*parcel, error) {
	d := core.Decode(value)
	p := &parcel{
		key: key, batch: store.BatchID(d.Uint()), state: state(d.Uint()), priority: int(d.Int()), time: d.Int(), at: d.Int(),
		attempts: int(d.Int()), deliveries: uint32(d.Uint()), lease: time.Duration(d.Int()),
		reason: string(d.Sized()), detail: string(d.Sized()), members: make([]member, d.Count()),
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
		return nil, errors.New("an index entry of a queue is damaged")
	}
	return p, nil
}
