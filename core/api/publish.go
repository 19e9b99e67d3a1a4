package api

import (
	"strconv"

	"github.com/tandem-mq/tandem/core"
)

// Mode says whether messages lie in a log or in a queue. The numbers are part of the binary form.
type Mode uint8

// The two modes.
const (
	LogMode Mode = iota + 1
	QueueMode
)

// OneMessage is a batch of exactly one message, which is an object in JSON.
type OneMessage struct{ core.Batch }

// PublishRequest stores one message.
type PublishRequest struct {
	Target
	Message OneMessage `json:"message"`
}

// BatchRequest stores many messages, all or none.
type BatchRequest struct {
	Target
	// ID makes the whole batch safe to repeat, at the cost of one remembered id.
	ID       string     `json:"id,omitempty"`
	Messages core.Batch `json:"messages"`
}

// Result says where one message was stored.
type Result struct {
	Partition int   `json:"partition"`
	Offset    int64 `json:"offset"`
	Seq       int64 `json:"seq"`
	// Duplicate reports that an earlier publish with the same id stored it.
	Duplicate bool `json:"duplicate"`
}

// ResultRun is the result of Count messages that follow each other in the request and in their target.
type ResultRun struct {
	Partition int
	// First is the first offset or seq.
	First     int64
	Count     int
	Duplicate bool
}

// Results answer a batch, in the order of its messages.
type Results struct {
	Mode Mode
	Runs []ResultRun
}

// OneResult answers a single publish.
type OneResult struct{ Results }

// Add appends the results of further messages.
func (r *Results) Add(run ResultRun) {
	if n := len(r.Runs); n > 0 {
		last := &r.Runs[n-1]
		if last.Partition == run.Partition && last.Duplicate == run.Duplicate && last.First+int64(last.Count) == run.First {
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
		for i := range int64(run.Count) {
			if !yield(ResultRun{Partition: run.Partition, First: run.First + i, Count: 1, Duplicate: run.Duplicate}) {
				return
			}
		}
	}
}

// All yields each message's result.
func (r *Results) All(yield func(Result) bool) {
	for one := range r.Each {
		result := Result{Seq: one.First, Duplicate: one.Duplicate}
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
	if r.Mode == LogMode {
		dst = strconv.AppendInt(append(dst, `{"partition":`...), int64(one.Partition), 10)
		dst = append(dst, `,"offset":`...)
	} else {
		dst = append(dst, `{"seq":`...)
	}
	dst = strconv.AppendInt(dst, one.First, 10)
	if one.Duplicate {
		dst = append(dst, `,"duplicate":true`...)
	}
	return append(dst, '}')
}
