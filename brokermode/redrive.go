package brokermode

import (
	"context"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Redrive makes dead messages ready again at their first attempt, as far as the queue has room.
func (e *Engine) Redrive(ctx context.Context, request *api.RedriveRequest) (*api.Done, error) {
	if request.DryRun {
		return e.countSelection(ctx, request, api.Dead)
	}

	prepare := func(tx *store.Tx, b *browser) error {
		// A message that dies again while this runs stays dead. One that died in the future did so before the clock
		// was set back.
		began := tx.Now()
		b.wanted = func(p *parcel) bool { return p.state == dead && (p.at <= began || p.at > e.store.LastTime()) }
		return nil
	}
	b, err := e.browse(memory.HoldOf(ctx).Messages(), request.Name, api.Dead, request.Filter, request.Seqs, prepare)
	if err != nil {
		return nil, err
	}

	q := b.queue
	answer := &api.Done{}
	var taking tally // accepted by fits, but not yet alive
	var refusal error
	fits := func(m message) bool {
		one := tally{1, int64(m.size)}
		taking = taking.plus(one, 1)
		if !answer.Full && q.excess(q.occupied().plus(taking, 1)).isPositive() {
			answer.Full = true
			refusal = q.errFull(one)
		}
		return !answer.Full
	}
	err = b.modify(ctx, answer, fits, func(tx *store.Tx, p *parcel) {
		taking = tally{}
		q.redrive(tx, p)
	})
	if err == nil && answer.Done == 0 {
		err = refusal
	}
	return answer, err
}

// redrive starts the life of a detached dead parcel again.
func (q *Queue) redrive(tx *store.Tx, p *parcel) {
	p.attempts = 0
	p.reason, p.detail = "", ""
	// A group's blocked parcels must not interleave, and a later redrive may fill the gaps in this one's seqs.
	// So it is split at each gap.
	for p.group != "" && p.last()-p.first() >= int64(len(p.messages)) {
		run := 1
		for p.messages[run].seq == p.first()+int64(run) {
			run++
		}
		part := p.splitOff(run, func(i int) bool { return i < run })
		q.admit(tx, part, tx.Now())
	}
	q.admit(tx, p, tx.Now())
}
