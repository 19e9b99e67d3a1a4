package brokermode

import "github.com/tandem-mq/tandem/core"

// Estimate tells beforehand about how many keys publishes will write, which is what they cost in time and memory.
// It follows the steps of [arrivals.open], for records that go into stored batches one after another.
// The zero Estimate is ready.
type Estimate struct {
	// open has each queue's newest parcel of each kind, and queues those that have been met.
	open   map[openKey]openParcel
	queues map[*Queue]bool
	// numbers stands for the terms that have been met, which most queues share, so that open stays small.
	numbers map[terms]int32
	// passed is the size of the earlier publishes.
	passed int
}

type openKey struct {
	queue *Queue
	kind  int32
}

type openParcel struct {
	terms int32
	// A parcel ends with its stored batch. Those are not yet made, so stretches of their size stand in for them.
	stretch, members int32
}

// Pass ends the publish of a batch.
func (s *Estimate) Pass(batch *core.Batch) { s.passed += len(batch.Data) }

// Add returns the keys that one queue's part of a publish adds.
func (s *Estimate) Add(e *Enqueue) (entries int) {
	if s.open == nil {
		s.open, s.queues, s.numbers = map[openKey]openParcel{}, map[*Queue]bool{}, map[terms]int32{}
	}
	if !s.queues[e.Queue] {
		s.queues[e.Queue] = true
		entries++ // the queue's summary
	}
	t, varies := e.Queue.adapt(terms{}), e.hasTerms()
	// last is the parcel of the previous record, whose terms were before. It is put back under key when they change.
	var last openParcel
	var key openKey
	var before terms
	var number int32
	for n := range e.Cargo.Len() {
		record := e.Cargo.Index(n)
		if varies {
			t = e.termsOf(record)
		}
		t.failure = e.Failures[n]
		if n == 0 || t != before {
			if n > 0 {
				s.open[key] = last
			}
			before, number, key = t, s.numberOf(t), openKey{e.Queue, s.numberOf(t.kind())}
			last = s.open[key]
		}
		next := openParcel{terms: number, stretch: int32((s.passed + int(e.Cargo.Batch.Ends[record])) / core.BatchBytes)}
		if last.members == 0 && t.group != "" {
			entries++ // in the table of groups
		}
		if last.members == 0 || last.members == core.ParcelMessages || last.terms != next.terms || last.stretch != next.stretch {
			last = next
			entries += t.keysOfParcel()
		} else if t.group != "" && last.members == 1 {
			entries += t.keysOfParcel() // a key's first message may be split off to lead it
		}
		last.members++
	}
	s.open[key] = last
	return entries
}

func (s *Estimate) numberOf(t terms) int32 {
	number, known := s.numbers[t]
	if !known {
		number = int32(len(s.numbers))
		s.numbers[t] = number
	}
	return number
}

// keysOfParcel counts the one in the expiry table too.
func (t terms) keysOfParcel() int {
	if t.ttl != 0 {
		return 2
	}
	return 1
}
