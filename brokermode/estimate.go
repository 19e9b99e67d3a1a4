package brokermode

import "github.com/tandem-mq/tandem/core"

// Estimate predicts about how many keys some publishes will write, which is what they cost in time and memory. It
// mirrors how arrivals.open groups messages into parcels, and assumes that their records are stored one after
// another. The zero Estimate is ready.
type Estimate struct {
	// open has each queue's newest parcel of each kind, and queues the queues that have been counted.
	open   map[openKey]openParcel
	queues map[*Queue]bool
	// numbers gives each distinct terms a number. Most queues share them, so this keeps open small.
	numbers map[terms]int32
	// passed is the size in bytes of the earlier publishes.
	passed int
}

type openKey struct {
	queue *Queue
	kind  int32
}

type openParcel struct {
	terms int32
	// A parcel ends with its stored batch. No batch is made yet, so its number is guessed from the bytes before it.
	batch    int32
	messages int32
}

// Pass moves on to the next publish. Call it once every queue's part of the batch has been added.
func (est *Estimate) Pass(batch *core.Batch) { est.passed += len(batch.Data) }

// Add returns the number of keys that one queue's part of a publish adds.
func (est *Estimate) Add(e *Enqueue) (entries int) {
	if est.open == nil {
		est.open = map[openKey]openParcel{}
		est.queues = map[*Queue]bool{}
		est.numbers = map[terms]int32{}
	}
	if !est.queues[e.Queue] {
		est.queues[e.Queue] = true
		entries++ // the queue's summary
	}

	t := e.Queue.adapt(terms{})
	varies := e.hasTerms()
	// last is the previous record's parcel, and before its terms. last goes back into est.open only when the terms
	// change. Without that, a publish of 500 messages to ten queues takes 1.1 times the CPU.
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
				est.open[key] = last
			}
			before = t
			number = est.numberOf(t)
			key = openKey{e.Queue, est.numberOf(t.kind())}
			last = est.open[key]
		}

		offset := est.passed + int(e.Cargo.Batch.Ends[record])
		next := openParcel{terms: number, batch: int32(offset / core.BatchBytes)}
		if last.messages == 0 && t.group != "" {
			entries++ // in the table of groups
		}
		hasRoom := last.messages != 0 && last.messages != core.ParcelMessages
		if !hasRoom || last.terms != next.terms || last.batch != next.batch {
			last = next
			entries += t.keysOfParcel()
		} else if t.group != "" && last.messages == 1 {
			entries += t.keysOfParcel() // a key's first message may be split off to lead it
		}
		last.messages++
	}
	est.open[key] = last
	return entries
}

func (est *Estimate) numberOf(t terms) int32 {
	number, known := est.numbers[t]
	if !known {
		number = int32(len(est.numbers))
		est.numbers[t] = number
	}
	return number
}

// keysOfParcel is how many keys a parcel has: its own, and with a TTL one in the expiry table.
func (t terms) keysOfParcel() int {
	if t.ttl != 0 {
		return 2
	}
	return 1
}
