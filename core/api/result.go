package api

import (
	"slices"
	"strconv"

	"github.com/tandem-mq/tandem/core"
)

// Result says where one message was stored.
type Result struct {
	Partition int   `json:"partition"`
	Offset    int64 `json:"offset"`
	Seq       int64 `json:"seq"`
	// Duplicate reports that an earlier publish with the same id stored it.
	Duplicate bool `json:"duplicate"`
	// Routed is where an exchange sent it.
	Routed []Routed `json:"-"`
}

// Routed is one place that an exchange sent a message to.
type Routed struct {
	Mode      Mode   `wire:"Mode"`
	Name      string `wire:"Name"`
	Partition int    `wire:"Partition"`
	// Position is the offset or seq; a subject has none.
	Position int64 `wire:"Position"`
}

// advance returns the place of the message that was stored that many messages later.
func (r Routed) advance(messages int) Routed {
	if r.Mode != SubjectMode {
		r.Position += int64(messages)
	}
	return r
}

// ResultRun is the result of Count messages that follow each other in the request and in their targets.
type ResultRun struct {
	Partition int `wire:"Partition"`
	// First is the first offset or seq.
	First     int64 `wire:"First"`
	Count     int   `wire:"Count"`
	Duplicate bool  `wire:"Duplicate"`
	// Routed is set in place of Partition and First for a publish to an exchange. It has the first message's places.
	Routed []Routed `wire:"Routed"`
}

// Results answer a batch, in the order of its messages.
type Results struct {
	Mode Mode        `wire:"Mode"`
	Runs []ResultRun `wire:"Runs"`
}

// OneResult answers a single publish.
type OneResult struct {
	Results `wire:"Results"`
}

// Add appends the results of further messages, and extends the last run if they continue it.
func (r *Results) Add(run ResultRun) {
	if n := len(r.Runs); n > 0 && r.Runs[n-1].Duplicate == run.Duplicate {
		last := &r.Runs[n-1]
		follows := last.Partition == run.Partition && last.First+int64(last.Count) == run.First
		if r.Mode == ExchangeMode {
			continues := func(a, b Routed) bool { return a.advance(last.Count) == b }
			follows = slices.EqualFunc(last.Routed, run.Routed, continues)
		}
		if follows {
			last.Count += run.Count
			return
		}
	}
	r.Runs = append(r.Runs, run)
}

// Len is the number of messages.
func (r *Results) Len() int {
	total := 0
	for _, run := range r.Runs {
		total += run.Count
	}
	return total
}

// Each yields a run of one for each message.
func (r *Results) Each(yield func(ResultRun) bool) {
	for _, run := range r.Runs {
		for i := range run.Count {
			one := ResultRun{Partition: run.Partition, Count: 1, Duplicate: run.Duplicate}
			one.Routed = slices.Clone(run.Routed)
			if r.Mode != ExchangeMode {
				one.First = run.First + int64(i)
			}
			for j := range one.Routed {
				one.Routed[j] = one.Routed[j].advance(i)
			}
			if !yield(one) {
				return
			}
		}
	}
}

// All yields each message's result.
func (r *Results) All(yield func(Result) bool) {
	for one := range r.Each {
		result := Result{Seq: one.First, Duplicate: one.Duplicate, Routed: one.Routed}
		if r.Mode == LogMode {
			result = Result{Partition: one.Partition, Offset: one.First, Duplicate: one.Duplicate}
		}
		if !yield(result) {
			return
		}
	}
}

func (r *Results) appendJSON(dst []byte) []byte {
	dst = append(dst, `{"results":[`...)
	for one := range r.Each {
		dst = append(r.appendOne(dst, one), ',')
	}
	return append(closeList(dst, ']'), '}')
}

func (r *OneResult) appendJSON(dst []byte) []byte { return r.appendOne(dst, r.Runs[0]) }

func (r *Results) appendOne(dst []byte, one ResultRun) []byte {
	dst = append(dst, '{')
	if r.Mode == ExchangeMode {
		dst = append(dst, `"routed":[`...)
		for _, to := range one.Routed {
			dst = append(dst, `{"`...)
			dst = append(dst, to.Mode.String()...)
			dst = append(dst, `":`...)
			dst = core.AppendJSONString(dst, []byte(to.Name))
			if to.Mode != SubjectMode {
				dst = appendPosition(append(dst, ','), to.Mode, to.Partition, to.Position)
			}
			dst = append(dst, '}', ',')
		}
		dst = closeList(dst, ']')
	} else {
		dst = appendPosition(dst, r.Mode, one.Partition, one.First)
	}
	if one.Duplicate {
		dst = append(dst, `,"duplicate":true`...)
	}
	return append(dst, '}')
}

func appendPosition(dst []byte, mode Mode, partition int, position int64) []byte {
	if mode == QueueMode {
		return strconv.AppendInt(append(dst, `"seq":`...), position, 10)
	}
	dst = strconv.AppendInt(append(dst, `"partition":`...), int64(partition), 10)
	return strconv.AppendInt(append(dst, `,"offset":`...), position, 10)
}

// PublishAck is a single result with the two fields that a JetStream client looks for.
type PublishAck struct {
	*OneResult
	Stream string
}

func (a *PublishAck) appendJSON(dst []byte) []byte {
	dst = a.OneResult.appendJSON(dst)
	dst = dst[:len(dst)-1] // reopens the object
	dst = core.AppendJSONString(append(dst, `,"stream":`...), []byte(a.Stream))
	switch a.Mode {
	case LogMode:
		dst = strconv.AppendInt(append(dst, `,"seq":`...), a.Runs[0].First+1, 10)
	case ExchangeMode:
		dst = append(dst, `,"seq":0`...)
	}
	return append(dst, '}')
}
