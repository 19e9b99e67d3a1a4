package monitor

import (
	"math"
	"slices"

	"github.com/tandem-mq/tandem/core/api"
)

// The columns of a history.
const (
	columnIn = iota
	columnOut
	columnBacklog
	columnBytes
	columnReady
	columnLeased
	columnDelayed
	columnDead
	columns
)

// values is one row of a history.
type values [columns]float32

func valuesOf(counts api.Counts, in, out float64) values {
	return values{
		columnIn:      float32(in),
		columnOut:     float32(out),
		columnBacklog: float32(counts.Backlog),
		columnBytes:   float32(counts.Bytes),
		columnReady:   float32(counts.Ready),
		columnLeased:  float32(counts.Leased),
		columnDelayed: float32(counts.Delayed),
		columnDead:    float32(counts.Dead),
	}
}

func (v *values) add(other values, weight float32) {
	for i := range v {
		v[i] += weight * other[i]
	}
}

// point has the values from its step until the next point's, so a resource that does not change needs only one.
type point struct {
	step int32
	values
}

// series is one resource's recent history.
type series struct {
	points []point
	// flow and counts are as of the last reading.
	flow   api.Flow
	counts api.Counts
}

// record sets the values from a step on, and forgets what ended before oldest.
func (s *series) record(step int32, v values, oldest int32) {
	if n := len(s.points); n == 0 || s.points[n-1].values != v {
		s.points = append(s.points, point{step, v})
	}
	expired := 0
	for expired+1 < len(s.points) && s.points[expired+1].step <= oldest {
		expired++
	}
	s.points = slices.Delete(s.points, 0, expired)
	if cap(s.points) > 2*len(s.points)+8 {
		s.points = slices.Clone(s.points)
	}
}

// downsample merges the shortest neighbours into their average, so that a series loses detail but keeps its length.
// The newest points, which the current rates come from, stay as they are.
func (s *series) downsample(keep int) {
	for len(s.points) > max(keep, rateSteps+2) {
		at := 0
		shortest := int32(math.MaxInt32)
		for i := range len(s.points) - rateSteps - 1 {
			if span := s.points[i+2].step - s.points[i].step; span < shortest {
				at = i
				shortest = span
			}
		}
		first, second := s.points[at], s.points[at+1]
		share := float32(second.step-first.step) / float32(shortest)
		s.points[at].values = values{}
		s.points[at].add(first.values, share)
		s.points[at].add(second.values, 1-share)
		s.points = slices.Delete(s.points, at+1, at+2)
	}
}

// addTo adds the series into rows, one for each step, the final one for the step last. A nil series adds nothing.
func (s *series) addTo(rows []values, last int32) {
	if s == nil {
		return
	}
	at := len(s.points) - 1
	for i := len(rows) - 1; i >= 0; i-- {
		step := last - int32(len(rows)-1-i)
		for at >= 0 && s.points[at].step > step {
			at--
		}
		if at < 0 {
			return
		}
		rows[i].add(s.points[at].values, 1)
	}
}

func columnOf(rows []values, column int) []float32 {
	out := make([]float32, len(rows))
	for i := range rows {
		out[i] = rows[i][column]
	}
	return out
}
