package brokermode

import "github.com/tandem-mq/tandem/core"

// Estimate tells beforehand about how many keys publishes will write, which is what they cost in time and memory.
// It follows the steps of [arrivals.open], for records that go into stored batches one after another.
// The zero Estimate is ready.
type Estimate struct {
	// open has each queue's newest parcel of each kind.
	open map[*Queue]map[terms]*openParcel
	// passed is the size of the earlier publishes.
	passed int
}

type openParcel struct {
	terms terms
	// A parcel ends with its stored batch. Those are not yet made, so stretches of their size stand in for them.
	stretch, members int
}

// Pass ends the publish of a batch.
func (s *Estimate) Pass(batch *core.Batch) { s.passed += len(batch.Data) }

// Add returns the keys that one queue's part of a publish adds.
func (s *Estimate) Add(e *Enqueue) (entries int) {
	if s.open == nil {
		s.open = map[*Queue]map[terms]*openParcel{}
	}
	byKind := s.open[e.Queue]
	if byKind == nil {
		byKind = map[terms]*openParcel{}
		s.open[e.Queue] = byKind
		entries++ // the queue's summary
	}
	var last *openParcel
	t, varies := e.Queue.adapt(terms{}), e.hasTerms()
	for n := range e.Cargo.Len() {
		record := e.Cargo.Index(n)
		if varies {
			t = e.termsOf(record)
		}
		t.failure = e.Failures[n]
		if last == nil || last.terms.kind() != t.kind() {
			last = byKind[t.kind()]
		}
		stretch := (s.passed + int(e.Cargo.Batch.Ends[record])) / core.BatchBytes
		switch {
		case last == nil:
			last = &openParcel{terms: t, stretch: stretch}
			byKind[t.kind()] = last
			entries += t.keysOfParcel()
			if t.group != "" {
				entries++ // in the table of groups
			}
		case last.terms != t || last.stretch != stretch || last.members == core.ParcelMessages:
			*last = openParcel{terms: t, stretch: stretch}
			entries += t.keysOfParcel()
		case t.group != "" && last.members == 1:
			entries += t.keysOfParcel() // a key's first message may be split off to lead it
		}
		last.members++
	}
	return entries
}

// keysOfParcel counts the one in the expiry table too.
func (t terms) keysOfParcel() int {
	if t.ttl != 0 {
		return 2
	}
	return 1
}
