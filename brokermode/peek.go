package brokermode

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// shortNotes is how many bytes of a message's notes (its state, times and reason) do not count toward a peek's
// size.
const shortNotes = 256

// Peek shows messages without changing them: leased ones, then the ready in the
// order of delivery, the delayed by when they are due, and the dead by when they died.
func (e *Engine) Peek(request *api.PeekRequest) (*api.PeekAnswer, error) {
	return e.PeekContext(context.Background(), request)
}

// PeekContext is Peek for a caller that may have to wait for memory.
func (e *Engine) PeekContext(ctx context.Context, request *api.PeekRequest) (answer *api.PeekAnswer, err error) {
	reserved := memory.HoldOf(ctx).Messages()
	err = reserved.Retry(ctx, func() (err error) {
		answer, err = e.peek(request, reserved)
		return err
	})
	return answer, err
}

func (e *Engine) peek(request *api.PeekRequest, reserved *memory.Reservation) (*api.PeekAnswer, error) {
	budget, err := api.NewBudget(cmp.Or(request.Max, api.DefaultReadMax), request.MaxBytes, 0, e.limits)
	if err != nil {
		return nil, err
	}
	seek := func(_ *store.Tx, b *browser) error { return b.seek(request.After) }
	b, err := e.browse(reserved, request.Name, cmp.Or(request.State, api.AllStates), request.Filter, nil, seek)
	if err != nil {
		return nil, err
	}

	snapshot := e.store.Snapshot()
	defer snapshot.Close()
	var deliveries []delivery
	// starts has the position of each delivery, so that the page can end before one that is damaged.
	var starts []peekPosition
	scanErr := b.scanSlice(snapshot, func(p *parcel, messages []message) int {
		shown := p.shown(b.queue, messages[0])
		// Each message repeats the notes, and a dead one's may be far longer than its body.
		longNotes := max(0, len(shown.Notes)-shortNotes)
		fits := 0
		for fits < len(messages) && budget.Take(int(messages[fits].size)+longNotes) {
			fits++
		}
		if p.origin == nil {
			deliveries = appendDeliveries(deliveries, p, messages[:fits], shown)
		} else {
			for i := range fits { // each has its own offset in its notes
				deliveries = appendDeliveries(deliveries, p, messages[i:i+1], p.shown(b.queue, messages[i]))
			}
		}
		for _, added := range deliveries[len(starts):] {
			starts = append(starts, peekPosition{b.sections[0], added.First})
		}
		return fits
	})
	// A filter reads the records, so it meets damage during the scan. The browser then stands at the damaged
	// parcel.
	if scanErr != nil && !errors.Is(scanErr, core.Damaged) {
		return nil, scanErr
	}

	if bytes := bytesToRead(deliveries); !reserved.Cover(bytes) {
		return nil, memory.Shortage(bytes)
	}
	next := b.position()
	messages, err := e.readDeliveries(snapshot, deliveries, reserved, func(unreadable int) bool {
		next = &starts[unreadable]
		return false
	})
	if messages.Len() == 0 {
		err = cmp.Or(err, scanErr)
	}
	if errors.Is(err, core.Damaged) {
		// All of a parcel is in one batch, so the rest of it is damaged too.
		pastParcel := peekPosition{next.section, math.MaxInt64}
		return nil, core.AsError(err).With("resume_after", *pastParcel.cursor(b.queue))
	}
	return &api.PeekAnswer{Messages: messages, Next: next.cursor(b.queue)}, err
}

// shown is how a peek shows the parcel's messages, from first on. One that waits has the attempt that it will be
// delivered with.
func (p *parcel) shown(q *Queue, first message) api.Run {
	standing := api.Standing{State: p.state.public()}
	attempt := p.attempts + 1
	switch standing.State {
	case api.Dead:
		standing.Dead = &api.Death{Reason: p.reason, Detail: p.detail, Time: core.Time(p.at)}
		attempt = max(1, p.attempts)
	case api.Leased:
		attempt = p.attempts
	case api.Delayed:
		standing.Due = new(core.Time(p.at))
	}
	if p.expires != 0 && p.state != dead {
		standing.Expires = new(core.Time(p.expires))
	}
	if p.origin != nil {
		standing.Origin = &api.Origin{Partition: p.origin.partition, Offset: p.offsetOf(first)}
	}
	notes, _ := json.Marshal(standing) // strings and times always encode
	return api.Run{Source: q.Name, Attempt: attempt, Notes: notes}
}

// peekPosition is where a page starts: at a seq, within the parcel whose key is the section's from. nil stands for
// the end of the queue.
type peekPosition struct {
	section section
	seq     int64
}

func (b *browser) position() *peekPosition {
	if len(b.sections) == 0 {
		return nil
	}
	return &peekPosition{b.sections[0], b.resume}
}

func (p *peekPosition) cursor(q *Queue) *string {
	if p == nil {
		return nil
	}
	raw := core.AppendUvarints(nil, uint64(q.ID), uint64(p.section.number), uint64(p.seq))
	raw = append(raw, p.section.from...)
	return new(base64.RawURLEncoding.EncodeToString(raw))
}

// seek moves the browser to the cursor that an earlier page returned.
func (b *browser) seek(cursor string) error {
	if cursor == "" {
		return nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(cursor)
	d := core.Decode(raw)
	id := store.ResourceID(d.Uint())
	number := int(d.Int())
	resume := d.Int()
	from := string(d.Rest())
	if err != nil || !d.OK() || id != b.queue.ID {
		return core.Errorf(core.Invalid, `after: %s is not a cursor of this queue; `+
			`pass the "next" of the page before unchanged`, core.Quote(cursor))
	}

	b.sections = slices.DeleteFunc(b.sections, func(s section) bool { return s.number < number })
	if len(b.sections) > 0 && b.sections[0].number == number && from >= b.sections[0].from {
		b.sections[0].from, b.resume = from, resume
	}
	return nil
}
