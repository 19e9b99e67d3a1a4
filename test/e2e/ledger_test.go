package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/tandem-mq/tandem/client"
)

const (
	// A body is its message's number, then a slice of the ledger's noise.
	numberBytes = 8
	noiseBytes  = 1 << 16
)

// place is a partition and an offset, or 0 and a seq.
type place struct {
	partition int
	position  int64
}

type message struct {
	size   int
	placed bool
	at     place
	// goneAt is the ledger's clock when the message was known to be acked, or 0.
	goneAt int
	// openAcks counts its acks that have had no answer.
	openAcks int
	// foundIn is the last audit that came across it.
	foundIn int
}

// batch is the messages from first up to, but not including, end.
type batch struct {
	first, end int
	// stored is set once it is confirmed, or an audit has found that it was stored.
	stored, confirmed bool
}

// ledger is all that clients sent to one log or queue, and all that the server told them of it.
type ledger struct {
	noise []byte

	mu       sync.Mutex
	messages []message
	batches  []*batch
	owners   map[place]int
	// clock orders confirmed acks against the start of receives.
	clock  int
	audits int
}

func newLedger() *ledger {
	l := &ledger{noise: make([]byte, 2*noiseBytes), owners: map[place]int{}, clock: 1, audits: 1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(l.noise)
	return l
}

func (l *ledger) filler(number int) []byte {
	return l.noise[number*7919%noiseBytes:][:l.messages[number].size]
}

// draft notes a new batch, before it is sent.
func (l *ledger) draft(random *rand.Rand, count, largest int) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &batch{first: len(l.messages), end: len(l.messages) + count}
	for range count {
		l.messages = append(l.messages, message{size: random.IntN(largest)})
	}
	l.batches = append(l.batches, b)
	return b
}

// encode gives two messages in three a key, so that a batch spans a log's partitions both ways.
func (l *ledger) encode(b *batch) *client.Batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	encoded := &client.Batch{ID: fmt.Sprint(b.first)}
	var body []byte
	for number := b.first; number < b.end; number++ {
		body = append(binary.BigEndian.AppendUint64(body[:0], uint64(number)), l.filler(number)...)
		m := client.Message{Body: body}
		if number%3 != 0 {
			m.Key = fmt.Append(nil, number%101)
		}
		encoded.Add(&m)
	}
	return encoded
}

// confirm takes the answer to a publish.
func (l *ledger) confirm(b *batch, results *client.Results) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if results.Len() != b.end-b.first {
		return fmt.Errorf("a batch of %d has %d results", b.end-b.first, results.Len())
	}
	number := b.first
	for result := range results.All {
		if result.Duplicate != b.stored {
			return fmt.Errorf("message %d: duplicate is %t, but stored before is %t", number, result.Duplicate,
				b.stored)
		}
		if err := l.locate(number, place{result.Partition, result.Offset + result.Seq}); err != nil {
			return err
		}
		number++
	}
	b.stored, b.confirmed = true, true
	return nil
}

// locate holds the server to one place for each message, and one message for each place, for ever.
func (l *ledger) locate(number int, at place) error {
	m := &l.messages[number]
	if m.placed {
		if m.at != at {
			return fmt.Errorf("message %d was at %v and is now at %v", number, m.at, at)
		}
		return nil
	}
	if other, taken := l.owners[at]; taken {
		return fmt.Errorf("%v was given to message %d, and again to message %d", at, other, number)
	}
	m.placed, m.at, l.owners[at] = true, at, number
	return nil
}

func (l *ledger) now() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clock
}

// see checks the messages of a read or receive that began at that time, and returns their numbers.
func (l *ledger) see(messages *client.Messages, began int) ([]int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	numbers := make([]int, 0, messages.Len())
	for d := range messages.All {
		at := place{d.Partition, d.Offset + d.Seq}
		if len(d.Body) < numberBytes || binary.BigEndian.Uint64(d.Body) >= uint64(len(l.messages)) {
			return nil, fmt.Errorf("nobody published the message at %v", at)
		}
		number := int(binary.BigEndian.Uint64(d.Body))
		if !bytes.Equal(d.Body[numberBytes:], l.filler(number)) {
			return nil, fmt.Errorf("message %d at %v is altered", number, at)
		}
		if err := l.locate(number, at); err != nil {
			return nil, err
		}
		if gone := l.messages[number].goneAt; gone != 0 && gone <= began {
			return nil, fmt.Errorf("message %d at %v was acked and has come back", number, at)
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

// acking comes before an ack is sent. Until acked follows, the messages may or may not be gone.
func (l *ledger) acking(numbers []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, number := range numbers {
		l.messages[number].openAcks++
	}
}

// acked takes the answer to an ack.
func (l *ledger) acked(numbers []int, stale []client.Receipt) {
	isStale := map[int64]bool{}
	for _, receipt := range stale {
		isStale[receipt.Seq] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clock++
	for _, number := range numbers {
		m := &l.messages[number]
		m.openAcks--
		if !isStale[m.at.position] {
			m.goneAt = l.clock
		}
	}
}
