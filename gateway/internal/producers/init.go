package producers

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Init gives a producer its id and epoch. isToken reports whether a token with that name can still connect.
func (c *Coordinator) Init(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.InitProducerRequest, isToken func(name string) bool,
) (*protoapi.Producer, error) {
	if request.TransactionalID == "" {
		return &protoapi.Producer{ID: newProducerID(tx)}, nil
	}
	if err := checkID(request.TransactionalID); err != nil {
		return nil, err
	}
	if request.Timeout <= 0 || request.Timeout > maxTimeout {
		return nil, reason.TransactionTimeout.Errorf(core.Invalid,
			"a transaction's timeout is %v; it must be longer than 0 and at most %v", request.Timeout, maxTimeout)
	}

	p := c.find(tx, request.TransactionalID)
	var err error
	switch {
	case p != nil && p.Settings.Token != caller.Token() && isToken(p.Settings.Token):
		err = errForeign(p)
	case p == nil || p.Settings.Token != caller.Token():
		p, err = c.create(tx, caller, request.TransactionalID, p)
	case request.Current == nil || p.Settings.Epoch == noEpoch || *request.Current == p.current():
	case p.Settings.Previous != nil && previous(*request.Current) == *p.Settings.Previous:
		// The producer has missed the answer to this very request.
		return new(p.current()), nil
	default:
		err = errFenced(reason.ProducerFenced, p)
	}
	if err != nil {
		return nil, err
	}
	c.beginEpoch(tx, p, request)
	return new(p.current()), nil
}

// newProducerID returns an id that was never used. The store's ids follow the clock, so they do not repeat after a
// restore unless the clock is behind. For that case each restore also picks one of many ranges of ids.
func newProducerID(tx *store.Tx) int64 {
	const ranges, rangeBits = 1021, 53
	id := tx.NewID()
	if era := tx.Era(); era != 0 {
		id += (1 + era%ranges) << rangeBits
	}
	return int64(id)
}

func checkID(transactionalID string) error {
	if transactionalID == "" || len(transactionalID) > maxIDBytes {
		return core.Errorf(core.Invalid, "the transactional id has %d bytes; give it from 1 to %d",
			len(transactionalID), maxIDBytes)
	}
	return nil
}

// create makes a producer that has no epoch and is not stored yet. abandoned, unless it is nil, has the same
// transactional id and a token that is gone, and is replaced.
func (c *Coordinator) create(
	tx *store.Tx, caller protoapi.Caller, transactionalID string, abandoned *producer,
) (*producer, error) {
	if used := c.byToken[caller.Token()]; used != nil && used.ids >= maxTokenIDs && !caller.IsAdmin() {
		return nil, errTooManyIDs("this token", maxTokenIDs)
	}
	if abandoned == nil && c.producers.Len() >= maxIDs {
		return nil, errTooManyIDs("the server", maxIDs)
	}
	if err := c.account.Check(producerBytes + len(transactionalID)); err != nil {
		return nil, err
	}

	if abandoned != nil {
		if abandoned.isOpen() {
			c.end(tx, abandoned, false)
		}
		c.remove(tx, abandoned)
	}
	stored := record{Token: caller.Token(), ProducerID: newProducerID(tx), Epoch: noEpoch}
	p := &producer{Definition: c.producers.Define(tx, transactionalID, stored)}
	c.register(p)
	return p, nil
}

// beginEpoch fences whoever has the producer's present epoch, and aborts their transaction.
func (c *Coordinator) beginEpoch(tx *store.Tx, p *producer, request *protoapi.InitProducerRequest) {
	if p.isOpen() {
		c.end(tx, p, false)
	}
	if p.Settings.Epoch >= lastEpoch {
		c.renumber(tx, p)
		p.Settings.Epoch = noEpoch
	}
	p.Settings.Epoch++
	p.Settings.Previous = nil
	if request.Current != nil {
		p.Settings.Previous = new(previous(*request.Current))
	}
	p.Settings.Timeout = request.Timeout
	p.Settings.State = protoapi.TransactionNone
	c.save(tx, p)
}

// identify returns the producer that a request comes from, unless it is another token's or has been fenced. Kafka
// tells a fenced producer so with a different code in different requests, so the caller gives the reason.
func (c *Coordinator) identify(
	tx *store.Tx, token string, from protoapi.TransactionalProducer, fenced reason.Reason,
) (*producer, error) {
	if err := checkID(from.TransactionalID); err != nil {
		return nil, err
	}
	p := c.find(tx, from.TransactionalID)
	switch {
	case p != nil && p.Settings.Token != token:
		return nil, errForeign(p)
	case p == nil || p.Settings.ProducerID != from.Producer.ID || p.Settings.Epoch == noEpoch:
		return nil, reason.WrongProducerID.Errorf(core.Conflict,
			"transactional id %s does not have producer id %d, or has expired; initialize the producer again",
			core.Quote(from.TransactionalID), from.Producer.ID)
	case p.Settings.Epoch != from.Producer.Epoch || p.Settings.Epoch > lastEpoch:
		return nil, errFenced(fenced, p)
	}
	return p, nil
}

func errForeign(p *producer) error {
	return reason.ForeignTransaction.Errorf(core.Forbidden,
		"transactional id %s belongs to another token; use that token, or choose another id", core.Quote(p.Name))
}

func errFenced(why reason.Reason, p *producer) error {
	return why.Errorf(core.Conflict,
		"a newer producer has taken transactional id %s, or its transaction has timed out; close this producer",
		core.Quote(p.Name))
}

func errTooManyIDs(holder string, limit int) error {
	return reason.TransactionLimit.Errorf(core.Conflict,
		"%s has %d transactional ids, which is the limit; use the same id each time that a program starts",
		holder, limit)
}
