package producers

import (
	"math"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/logmode"
)

// tableParts has a key for each request that has added parts to the open transaction, numbered from 0.
const tableParts store.Table = 0x21

const (
	// noEpoch is that of a producer id that no producer has been given yet.
	noEpoch = -1
	// lastEpoch is the highest that a producer is given. The one after it is kept for fencing that producer.
	lastEpoch = math.MaxInt16 - 1
)

// record is what is stored of a transactional id.
type record struct {
	Token      string `json:"token"`
	ProducerID int64  `json:"producer_id"`
	Epoch      int16  `json:"epoch"`
	// Previous is set if the producer asked for this epoch while it ran, so that it may repeat that request.
	Previous *previous                 `json:"previous,omitempty"`
	Timeout  time.Duration             `json:"timeout"`
	State    protoapi.TransactionState `json:"state"`
	// Since is when the state began, in Unix nanoseconds.
	Since int64 `json:"since"`
	// Transaction is 0 unless the state is open.
	Transaction logmode.TransactionID `json:"transaction,omitempty"`
}

// previous is what a producer was before its epoch.
type previous struct {
	ID    int64 `json:"producer_id"`
	Epoch int16 `json:"epoch"`
}

// producer is one transactional id, which is the Name of its definition.
type producer struct {
	store.Definition[record]
	// parts has what has been added to the open transaction, which is stored under partKeys keys.
	parts    map[part]struct{}
	partKeys uint64
	// due is its place in Coordinator.deadlines.
	due time.Duration
}

func (p *producer) isOpen() bool { return p.Settings.State == protoapi.TransactionOpen }

func (p *producer) current() protoapi.Producer {
	return protoapi.Producer{ID: p.Settings.ProducerID, Epoch: p.Settings.Epoch}
}

// age is how long the producer has been in its state. It is 0 while the clock is behind.
func (p *producer) age(tx *store.Tx) time.Duration {
	return time.Duration(max(0, tx.Now()-p.Settings.Since))
}

func (p *producer) has(wanted part) bool {
	_, found := p.parts[wanted]
	return found
}

func (c *Coordinator) load(tx *store.Tx, definition store.Definition[record]) (*producer, error) {
	p := &producer{Definition: definition}
	c.register(p)
	c.schedule(tx, p)
	if !p.isOpen() {
		return p, nil
	}

	c.open[p.Settings.Transaction] = p
	isWhole := true
	tx.Scan(store.Key(p.ID, 0, tableParts), "", func(key string, value []byte) bool {
		var parts []part
		parts, isWhole = decodeParts(value)
		c.holdParts(p, parts)
		p.partKeys = store.KeyNumber(key, 0) + 1
		return isWhole
	})
	if !isWhole {
		return nil, store.Damagef("the partitions of its transaction are damaged")
	}
	return p, nil
}

// register adds a producer to the indexes, and counts it for its token.
func (c *Coordinator) register(p *producer) {
	c.byProducerID[p.Settings.ProducerID] = p
	if c.byToken[p.Settings.Token] == nil {
		c.byToken[p.Settings.Token] = &usage{}
	}
	c.byToken[p.Settings.Token].ids++
	c.charge(producerBytes + len(p.Name))
}

// renumber gives a producer a new producer id.
func (c *Coordinator) renumber(tx *store.Tx, p *producer) {
	delete(c.byProducerID, p.Settings.ProducerID)
	p.Settings.ProducerID = newProducerID(tx)
	c.byProducerID[p.Settings.ProducerID] = p
}

// save stores a producer whose state begins now.
func (c *Coordinator) save(tx *store.Tx, p *producer) {
	p.Settings.Since = tx.Now()
	storable, err := c.producers.Check(p.Settings)
	tx.Must(err) // it has only numbers and a token's name
	c.producers.Put(tx, p.Definition, storable, p)
	c.schedule(tx, p)
}

// remove forgets a producer that has no open transaction.
func (c *Coordinator) remove(tx *store.Tx, p *producer) {
	tx.Spend(1)
	c.producers.RemoveKeyless(tx, p.Definition)
	c.deadlines.Remove(p)
	delete(c.byProducerID, p.Settings.ProducerID)
	c.charge(-producerBytes - len(p.Name))
	used := c.byToken[p.Settings.Token]
	used.ids--
	if used.ids == 0 {
		delete(c.byToken, p.Settings.Token)
	}
}

// part is a partition or a group that has been added to a transaction.
type part struct {
	// id is a log's id, or a hash of a group's name.
	id uint64
	// partition is wholeGroup for a group.
	partition int32
}

const wholeGroup = -1

// addParts stores parts that the open transaction does not have yet.
func (c *Coordinator) addParts(tx *store.Tx, p *producer, parts []part) {
	var value []byte
	for _, each := range parts {
		value = core.AppendUvarints(value, each.id, uint64(each.partition-wholeGroup))
	}
	tx.Insert(store.Key(p.ID, 0, tableParts, p.partKeys), value)
	p.partKeys++
	c.holdParts(p, parts)
}

func decodeParts(value []byte) (parts []part, ok bool) {
	d := core.Decode(value)
	for d.More() {
		parts = append(parts, part{id: d.Uint(), partition: int32(d.Int()) + wholeGroup})
	}
	return parts, d.OK()
}

func (c *Coordinator) holdParts(p *producer, parts []part) {
	if p.parts == nil {
		p.parts = make(map[part]struct{}, len(parts))
	}
	before := len(p.parts)
	for _, each := range parts {
		p.parts[each] = struct{}{}
	}
	c.countParts(p, len(p.parts)-before)
}

func (c *Coordinator) dropParts(tx *store.Tx, p *producer) {
	for n := range p.partKeys {
		tx.Delete(store.Key(p.ID, 0, tableParts, n))
	}
	c.countParts(p, -len(p.parts))
	p.parts = nil
	p.partKeys = 0
}

func (c *Coordinator) countParts(p *producer, change int) {
	c.openParts += change
	c.charge(change * partBytes)
	c.byToken[p.Settings.Token].parts += change
}
