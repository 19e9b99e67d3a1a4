package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

const (
	// numberBytes open each body and say which message it is. Each holds four
	// bits as a character from @ to O, so all eight are read as one word.
	numberBytes = 8
	numberMark  = 0x4040404040404040
	numberBits  = 0x0f0f0f0f0f0f0f0f
	// textBytes is longer than any batch, so that no batch compresses by repeating itself.
	textBytes = 4 << 20
)

// ledger makes a workload's bodies and checks those that come back. A body is
// its number, then the stretch of one random text that the number selects, so
// a check is one comparison and one bit.
type ledger struct {
	total, size int
	text        []byte
	seen        []atomic.Uint64

	altered, doubled, disordered atomic.Int64
}

func newLedger(total, size int) *ledger {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 ."
	text := make([]byte, textBytes+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	for i, random := range text {
		text[i] = alphabet[int(random)%len(alphabet)]
	}
	return &ledger{total: total, size: size, text: text, seen: make([]atomic.Uint64, total/64+1)}
}

func (l *ledger) textOf(number int) []byte {
	start := uint64(number) * uint64(l.size+1) % textBytes
	return l.text[start:][:l.size-numberBytes]
}

// fill writes a message into body, which has the ledger's size.
func (l *ledger) fill(body []byte, number int) {
	word := uint64(number) | uint64(number>>4)<<32
	binary.LittleEndian.PutUint64(body, word&numberBits|numberMark)
	copy(body[numberBytes:], l.textOf(number))
}

// check records that a body came back, and returns its number if it is whole and new.
func (l *ledger) check(body []byte) (number int, ok bool) {
	number, ok = l.numberOf(body)
	if !ok || !bytes.Equal(body[numberBytes:], l.textOf(number)) {
		l.altered.Add(1)
		return 0, false
	}
	bit := uint64(1) << (number % 64)
	if l.seen[number/64].Or(bit)&bit != 0 {
		l.doubled.Add(1)
		return 0, false
	}
	return number, true
}

func (l *ledger) numberOf(body []byte) (int, bool) {
	if len(body) != l.size {
		return 0, false
	}
	word := binary.LittleEndian.Uint64(body) ^ numberMark
	number := uint32(word) | uint32(word>>32)<<4
	return int(number), word&^numberBits == 0 && number < uint32(l.total)
}

// verdict is nil if every message came back once, whole and in order.
func (l *ledger) verdict() error {
	missing := l.total
	for i := range l.seen {
		missing -= bits.OnesCount64(l.seen[i].Load())
	}
	doubled, altered, disordered := l.doubled.Load(), l.altered.Load(), l.disordered.Load()
	if missing == 0 && doubled+altered+disordered == 0 {
		return nil
	}
	return fmt.Errorf("of %d messages, %d missing, %d doubled, %d altered, %d out of order", l.total, missing, doubled, altered, disordered)
}
