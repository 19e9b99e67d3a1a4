package bridge

import (
	"errors"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/logmode"
)

// errReroute says that an exchange changed after a publish was routed and before it got the write lock.
var errReroute = errors.New("the route is out of date")

// publication is a publish that has been routed and compressed, outside the write lock.
// Its exported fields are stored as JSON in a prepared transaction's plan.
type publication struct {
	To brokermode.Target `json:"To"`
	// Batch holds the Count messages of the request, then the records that bindings derived from them.
	Batch core.Batch `json:"Batch"`
	Count int        `json:"Count"`
	// Legs is set for an exchange.
	Legs []*brokermode.Leg `json:"Legs"`

	batchID string
	meter   *memory.Meter
	// minWindow forces a dedup check even if the target has no dedup_window any more.
	minWindow api.Duration
	// usesAllIDs makes a message use up its id even if it goes nowhere. See preparedState.UnroutedIDsFree.
	usesAllIDs bool
	// route is nil if the exchange was missing. At a prepared transaction's commit it serves only for announcing.
	route *brokermode.Route
	// packed has the compressed copy for each log that has one, by name.
	packed map[string]*logmode.Packed
}

// Published is a publish that has been staged. It is durable once the ticket is done.
type Published struct {
	Results api.Results
	Ticket  store.Ticket
	// Announce, if set, must be called once the ticket is done. It tells subjects and subscriptions.
	Announce func()
}

// Publish stores a batch, all or nothing. The batch must not change until the ticket is done.
func (b *Bridge) Publish(mode api.Mode, request *api.BatchRequest) (Published, error) {
	return b.PublishWithin(mode, request, nil)
}

// PublishWithin is Publish with a reservation that grows to cover the routed copies and the results.
// The caller releases it.
func (b *Bridge) PublishWithin(
	mode api.Mode, request *api.BatchRequest, reserved *memory.Reservation,
) (done Published, err error) {
	if len(request.ID) > b.Limits.KeyBytes || !utf8.ValidString(request.ID) {
		return done, core.Errorf(core.Invalid,
			"id: a batch's id is UTF-8 of at most %d bytes; shorten or encode it", b.Limits.KeyBytes)
	}

	err = b.withRetries(reserved, func(meter *memory.Meter) error {
		p, err := b.newPublication(brokermode.Target{Mode: mode, Name: request.Name}, request.Messages, meter)
		if err != nil {
			return err
		}
		p.batchID = request.ID
		done.Ticket, err = b.Store.Update(func(tx *store.Tx) error {
			checked, err := b.checkPublish(tx, p, &drafts{})
			if err == nil {
				done.Results, done.Announce = checked.apply(tx)
			}
			return err
		})
		return err
	})
	return done, err
}

// withRetries repeats an attempt whose routes went out of date, or that must first wait for memory or a checkpoint.
func (b *Bridge) withRetries(reserved *memory.Reservation, attempt func(*memory.Meter) error) error {
	const attempts = 16
	for range attempts {
		err := reserved.RetryBriefly(func() error { return attempt(reserved.Meter()) })
		if !asksForRetry(err) {
			return err
		}
		if errors.Is(err, errCatchingUp) {
			if err := b.Store.Checkpoint(); err != nil {
				return err
			}
		}
	}
	return core.Errorf(core.Busy, "the exchange's bindings change faster than this request can be routed, "+
		"or other large requests keep the store busy; "+
		"try again, with fewer messages if need be")
}

func asksForRetry(err error) bool { return errors.Is(err, errReroute) || errors.Is(err, errCatchingUp) }

// inOp says which op an error is about, unless it only asks for another attempt.
func inOp(err error, op int) error {
	if _, isShort := errors.AsType[memory.Shortage](err); isShort || asksForRetry(err) {
		return err
	}
	return api.InOp(err, op)
}

func (b *Bridge) newPublication(
	to brokermode.Target, batch core.Batch, meter *memory.Meter,
) (p *publication, err error) {
	if err := checkFields(to.Mode, batch.Uses); err != nil {
		return nil, err
	}
	p = &publication{To: to, Batch: batch, Count: batch.Len(), meter: meter}
	switch to.Mode {
	case api.LogMode:
		b.pack(p, to.Name, nil)
	case api.ExchangeMode:
		p.route, err = b.Router.RouteWithin(to.Name, batch, meter)
		if p.route != nil {
			p.Batch = p.route.Batch
			p.Legs = p.route.Legs
			err = b.packLegs(p)
		}
	}
	return p, err
}

// packLegs compresses a copy for each log that asks for it. Past core.PackedBytes of copies,
// the remaining logs share the plain one, which then takes less of both memory and disk.
func (b *Bridge) packLegs(p *publication) error {
	const recordBytes = 64
	total := 0
	for _, leg := range p.allLegs() {
		if leg.Mode != api.LogMode || !b.Logs.Compresses(leg.Name) {
			continue
		}
		cargo := store.Cargo{Batch: &p.Batch, Picked: leg.Records}
		bytes := 0
		for n := range cargo.Len() {
			bytes += p.Batch.Size(cargo.Index(n)) + recordBytes
		}
		if total > 0 && total+bytes > core.PackedBytes {
			continue
		}
		total += bytes
		if err := p.meter.Add(bytes); err != nil {
			return err
		}
		b.pack(p, leg.Name, leg.Records)
	}
	return nil
}

// pack compresses the given records, or all if they are nil, for a log that asks for compression.
func (b *Bridge) pack(p *publication, log string, records []int) {
	if packed := b.Logs.Pack(log, store.Cargo{Batch: &p.Batch, Picked: records}); packed != nil {
		if p.packed == nil {
			p.packed = map[string]*logmode.Packed{}
		}
		p.packed[log] = packed
	}
}

// checkFields refuses a message field that the target would otherwise silently ignore.
func checkFields(mode api.Mode, uses core.FieldSet) error {
	// foreign lists the fields to refuse, and home is where they have a meaning.
	foreign := []core.Field{core.FieldExpectOffset, core.FieldExpectKeyOffset, core.FieldPartition}
	home := api.LogMode
	switch mode {
	case api.LogMode:
		foreign = []core.Field{core.FieldPriority, core.FieldDelay, core.FieldDeliverAt, core.FieldTTL}
		home = api.QueueMode
	case api.ExchangeMode:
		foreign = foreign[:2] // an exchange passes the partition on to its logs
	}
	for _, field := range foreign {
		if uses.Has(field) {
			return core.Errorf(core.Invalid,
				"%q has no meaning in this %s; leave it out, or publish straight to a %s", field, mode, home)
		}
	}
	return nil
}
