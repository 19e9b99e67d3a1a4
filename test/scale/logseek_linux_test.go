package scale

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// seekSide is one log in a server of its own, so that the small one has a small index too.
type seekSide struct {
	*process
	messages         int
	byOffset, byTime []time.Duration
}

func BenchmarkLogSeek(b *testing.B) {
	const seeks = 5000
	small, large := &seekSide{messages: 500_000}, &seekSide{messages: 50_000_000}
	for _, side := range []*seekSide{small, large} {
		side.process = startProcess(b)
		log := side.createLog("events", client.LogSettings{})
		load{count: side.messages, bodyBytes: 100, perBatch: 500}.publish(b, log.Target)
		read := replay(b, log, func(d *client.Delivery) {
			if numberOf(d) != int(d.Offset) {
				b.Fatalf("offset %d holds message %d", d.Offset, numberOf(d))
			}
		})
		if read != side.messages {
			b.Fatalf("read %d of %d messages", read, side.messages)
		}
		side.restart()
	}

	// The sides take turns, so that other load on the machine falls on both.
	random := rand.New(rand.NewPCG(1, 2))
	seen := map[*seekSide][]time.Time{}
	for range seeks {
		for _, side := range []*seekSide{small, large} {
			offset := random.IntN(side.messages)
			found := side.seek(client.AtOffset(int64(offset)), &side.byOffset)
			if numberOf(&found) != offset {
				b.Fatalf("a seek of offset %d found message %d", offset, numberOf(&found))
			}
			seen[side] = append(seen[side], found.Time)
		}
	}
	for i := range seeks {
		for _, side := range []*seekSide{small, large} {
			if found := side.seek(client.AtTime(seen[side][i]), &side.byTime); !found.Time.Equal(seen[side][i]) {
				b.Fatalf("a seek of %v found a message of %v", seen[side][i], found.Time)
			}
		}
	}

	note("median seek by offset", "%v in 500,000, %v in 50 million", median(small.byOffset), median(large.byOffset))
	note("median seek by time", "%v in 500,000, %v in 50 million", median(small.byTime), median(large.byTime))
	goal(b, "seek by offset, 50 million over 500,000",
		median(large.byOffset).Seconds()/median(small.byOffset).Seconds(), 2, "times")
	goal(b, "seek by time, 50 million over 500,000", median(large.byTime).Seconds()/median(small.byTime).Seconds(), 2,
		"times")
	goal(b, "memory to write, replay, restart and seek 50 million", float64(large.peakMemory())/megabyte, memoryGoal,
		"MB")
}

// seek reads the one message at a position, and notes how long that took.
func (s *seekSide) seek(from client.Position, samples *[]time.Duration) (found client.Delivery) {
	began := time.Now()
	page, err := s.Log("events").Read(s.b.Context(), client.ReadOptions{From: from, Max: 1})
	*samples = append(*samples, time.Since(began))
	if err != nil || page.Len() != 1 {
		s.b.Fatalf("a seek of %s found no message: %v", from, err)
	}
	for delivery := range page.All {
		found = *delivery
	}
	return found
}
