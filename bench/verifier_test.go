package bench

import "testing"

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	const number, size = 0xabc, 100
	l, body := newVerifier(1<<16, size), make([]byte, size)
	l.fill(body, number)
	for bit := range size * 8 {
		body[bit/8] ^= 1 << (bit % 8)
		if _, ok := l.check(body); ok {
			t.Fatalf("bit %d went unnoticed", bit)
		}
		body[bit/8] ^= 1 << (bit % 8)
	}
	if got, ok := l.check(body); !ok || got != number {
		t.Fatalf("the whole body gave %d, %v", got, ok)
	}
}

func BenchmarkCheck(b *testing.B) {
	const size, count = 100, 10_000
	l, bodies := newVerifier(count, size), make([]byte, count*size)
	for i := range count {
		l.fill(bodies[i*size:][:size], i)
	}
	for i := 0; b.Loop(); i = (i + 1) % count {
		if i == 0 {
			clear(l.seen)
		}
		l.check(bodies[i*size:][:size])
	}
}
