package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// An id is used up only by a message that reaches a log, a queue or a subject. A message that an exchange routes
// nowhere uses up neither its own id nor its share of its batch's. So when a batch is sent again, only the messages
// that were routed the first time are duplicates, and the others are routed again.

// These prefixes keep the ids of messages and of whole batches apart.
const (
	messageID = "m"
	batchID   = "b"
)

// hasID reports whether the key is stored and within the window. It reads only the first part of the result.
func (t dedupTarget) hasID(tx *store.Tx, key string) bool {
	value := tx.Get(key)
	return value != nil && storedAt(value)+int64(t.window) > tx.Now()
}

// firstResult returns the result of an id's first publish, or nil. The messages that it stored are marked Duplicate.
func (t dedupTarget) firstResult(tx *store.Tx, key string) *api.Results {
	_, stored := t.loadResult(tx, key)
	if stored == nil {
		return nil
	}
	var first api.Results
	if !first.DecodeRuns(stored) {
		tx.Must(errDamagedID)
	}
	for i, run := range first.Runs {
		first.Runs[i].Duplicate = hasDestination(first.Mode, run)
	}
	return &first
}

// hasDestination reports whether some destination has the messages of a result.
func hasDestination(mode api.Mode, run api.ResultRun) bool {
	return mode != api.ExchangeMode || run.Duplicate || len(run.Routed) > 0
}

func anyHasDestination(results *api.Results) bool {
	return slices.ContainsFunc(results.Runs, func(run api.ResultRun) bool { return hasDestination(results.Mode, run) })
}

// dedupCheck is the result of looking up the ids of one publish. Making it changes nothing in the store.
type dedupCheck struct {
	target dedupTarget
	// batchKey is set if the batch has an id.
	batchKey string
	// batchResult is the first publish's result, if the batch's id makes the whole batch a duplicate.
	batchResult *api.Results
	// partial is set if the batch's id makes only some of its messages duplicates.
	partial bool
	// messages has an entry for each message. It is nil if there was no need to check them one by one.
	messages []messageCheck
	// listed is shared by the publishes of a transaction.
	listed *destinationCount
}

// messageCheck is the dedup check of one message.
type messageCheck struct {
	// key is the message's key in the dedup store, if its own id was looked up.
	key string
	// duplicate is set if the id is stored, or came earlier in the same request, or if first is set.
	duplicate bool
	// usesID is set if the message uses up its id.
	usesID bool
	// first is the message's result in the first publish of its batch.
	first *api.ResultRun
}

// isFresh reports whether a message is not a duplicate.
func (dc *dedupCheck) isFresh(message int) bool {
	return dc.batchResult == nil && (dc.messages == nil || !dc.messages[message].duplicate)
}

// checkIDs looks up the ids of a publish. It adds those that the publish uses up to the drafts.
func checkIDs(tx *store.Tx, target dedupTarget, p *publication, d *drafts) dedupCheck {
	dc := dedupCheck{target: target}
	if target.window == 0 {
		return dc
	}
	if p.batchID != "" {
		dc.batchKey = target.prefix() + batchID + p.batchID
		dc.checkBatchID(target.firstResult(tx, dc.batchKey), p.Count)
	}
	if dc.batchResult == nil && p.Batch.Uses.Has(core.FieldID) {
		dc.listed = &d.listed
		dc.checkMessageIDs(tx, p, d.ids)
	}
	return dc
}

// checkBatchID applies the result that is stored under the batch's id, which may be nil.
func (dc *dedupCheck) checkBatchID(first *api.Results, count int) {
	if first == nil || !anyHasDestination(first) {
		return
	}
	// A batch of another length cannot be matched with the first message by message, so all of it is a duplicate.
	wasUnrouted := func(run api.ResultRun) bool { return !run.Duplicate }
	if first.Len() != count || !slices.ContainsFunc(first.Runs, wasUnrouted) {
		dc.batchResult = first
		return
	}

	dc.partial = true
	for one := range first.Each {
		var m messageCheck
		if one.Duplicate {
			m = messageCheck{duplicate: true, first: new(one)}
		}
		dc.messages = append(dc.messages, m)
	}
}

// checkMessageIDs looks up each message's own id. seen has the keys that the transaction has met so far, and is added
// to. It is nil for a publish on its own.
func (dc *dedupCheck) checkMessageIDs(tx *store.Tx, p *publication, seen map[string]bool) {
	if dc.messages == nil {
		dc.messages = make([]messageCheck, p.Count)
	}
	if seen == nil {
		seen = make(map[string]bool, p.Count)
	}

	prefix := dc.target.prefix() + messageID
	usesID := p.idUse()
	for i := range dc.messages {
		id := p.Batch.Record(i).Fields.Get(core.FieldID)
		if id == nil || dc.messages[i].duplicate {
			continue
		}
		m := messageCheck{key: prefix + string(id)}
		m.duplicate = seen[m.key] || dc.target.hasID(tx, m.key)
		m.usesID = !m.duplicate && usesID(i)
		if m.duplicate || m.usesID {
			seen[m.key] = true
		}
		dc.messages[i] = m
	}
}

// idUse returns a function that reports whether a new message uses up its id, which it does if it has a destination.
func (p *publication) idUse() func(message int) bool {
	if p.To.Mode != api.ExchangeMode || p.usesAllIDs {
		return func(int) bool { return true }
	}
	routed := make([]bool, p.Count)
	for _, leg := range p.Legs {
		for _, message := range leg.Messages {
			routed[message] = true
		}
	}
	return func(message int) bool { return routed[message] }
}

// destinationCount limits the destinations that one answer lists for duplicates, as routing does for new messages.
// Without it, a small batch could repeat thousands of times the id of a message that went to a million destinations.
type destinationCount struct{ destinations, nameBytes int }

func (c *destinationCount) isFull() bool {
	return c.destinations >= core.Deliveries || c.nameBytes >= core.DerivedBytes
}

// duplicateResult returns a duplicate's result. For an exchange it omits the destinations once the answer is full.
func (dc *dedupCheck) duplicateResult(tx *store.Tx, m messageCheck, mode api.Mode) api.ResultRun {
	if m.first != nil {
		return *m.first
	}
	run := api.ResultRun{Count: 1}
	if mode != api.ExchangeMode || !dc.listed.isFull() {
		// A salvage may have kept only some parts of a large result.
		if first := dc.target.firstResult(tx, m.key); first != nil {
			run = first.Runs[0]
		}
	}
	dc.listed.destinations += len(run.Routed)
	for _, to := range run.Routed {
		dc.listed.nameBytes += len(to.Name)
	}
	run.Duplicate = true
	return run
}

// withDuplicates takes the results of the fresh messages and stores their ids. It returns a result for every message
// of the publish, with the duplicates' results back in their places.
func (b *Bridge) withDuplicates(tx *store.Tx, dc *dedupCheck, fresh api.Results) api.Results {
	all := fresh
	if dc.messages != nil {
		all = api.Results{Mode: fresh.Mode}
		next := 0
		addDuplicates := func() {
			for ; next < len(dc.messages) && dc.messages[next].duplicate; next++ {
				all.Add(dc.duplicateResult(tx, dc.messages[next], fresh.Mode))
			}
		}
		for one := range fresh.Each {
			addDuplicates()
			if m := dc.messages[next]; m.usesID {
				result := api.Results{Mode: fresh.Mode, Runs: []api.ResultRun{one}}
				b.storeResult(tx, dc.target, m.key, result.AppendRuns(nil))
			}
			all.Add(one)
			next++
		}
		addDuplicates()
	}

	// A batch that is sent again and stores nothing must not restart its id's window.
	if dc.batchKey != "" && (anyHasDestination(&fresh) || !dc.partial && anyHasDestination(&all)) {
		b.storeResult(tx, dc.target, dc.batchKey, all.AppendRuns(nil))
	}
	return all
}
