package api

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// Run is consecutive messages of one partition or queue in an answer. It holds their records as they are stored,
// and a single copy of the fields that they share. Their offsets or seqs count up from First.
type Run struct {
	Mode Mode `wire:"Mode"`
	// Source is the name of the log or queue.
	Source    string `wire:"Source"`
	Partition int    `wire:"Partition"`
	First     int64  `wire:"First"`
	Count     int    `wire:"Count"`
	// Time is in Unix nanoseconds.
	Time    int64 `wire:"Time"`
	Attempt int   `wire:"Attempt"`
	// Queue, the queue's id, and Delivery go into each [Receipt]. Delivery is 0 for messages that are not leased.
	Queue    uint64 `wire:"Queue"`
	Delivery uint32 `wire:"Delivery"`
	// Notes is a JSON object of further fields that each message has, such as its [Standing], or empty.
	Notes   []byte `wire:"Notes"`
	Records []byte `wire:"Records"`
}

// AppendRun is append, but doubles the list when it is full. A Run is large, and append's smaller steps
// would copy a list of thousands about five times over.
func AppendRun(runs []Run, run Run) []Run {
	if len(runs) == cap(runs) {
		runs = slices.Grow(runs, len(runs))
	}
	return append(runs, run)
}

// Receipt returns the receipt of the run's message with that seq.
func (r *Run) Receipt(seq int64) Receipt {
	return Receipt{Queue: r.Queue, Seq: seq, Delivery: r.Delivery}
}

// All yields each record with its offset or seq.
func (r *Run) All(yield func(int64, core.Record) bool) {
	rest := r.Records
	for i := range int64(r.Count) {
		record, after, ok := core.NextRecord(rest)
		if !ok || !yield(r.First+i, record) {
			return
		}
		rest = after
	}
}

// Messages is the "messages" of an answer, kept as runs so that nothing is decoded until it must be.
type Messages struct {
	Runs []Run `wire:"Runs"`
}

// Carrier is an answer that embeds [Messages].
type Carrier interface{ Carried() *Messages }

// Carried implements [Carrier].
func (m *Messages) Carried() *Messages { return m }

// Len is the number of messages.
func (m *Messages) Len() int {
	total := 0
	for i := range m.Runs {
		total += m.Runs[i].Count
	}
	return total
}

// Bytes is what the messages count toward an answer's size.
func (m *Messages) Bytes() int {
	total := 0
	for i := range m.Runs {
		total += len(m.Runs[i].Records) + m.Runs[i].Count*core.AnswerOverhead
	}
	return total
}

// Receipts returns the receipt of each leased message.
func (m *Messages) Receipts() []Receipt {
	receipts := make([]Receipt, 0, m.Len())
	for i := range m.Runs {
		run := &m.Runs[i]
		for j := 0; j < run.Count && run.Delivery != 0; j++ {
			receipts = append(receipts, run.Receipt(run.First+int64(j)))
		}
	}
	return receipts
}

// Delivery is a message as a consumer gets it.
type Delivery struct {
	core.Message
	Time time.Time

	Log       string
	Partition int
	Offset    int64

	Queue   string
	Seq     int64
	Attempt int
	Receipt Receipt
	// Standing is the message's state in its queue. Only a peek sets it.
	Standing Standing
}

// All yields each message. The Delivery is reused between calls: copy it to keep it.
func (m *Messages) All(yield func(*Delivery) bool) {
	var d Delivery
	for i := range m.Runs {
		run := &m.Runs[i]
		d = Delivery{Time: core.Time(run.Time), Partition: run.Partition, Attempt: run.Attempt}
		if len(run.Notes) > 0 {
			_ = json.Unmarshal(run.Notes, &d.Standing) // notes that cannot be read leave it empty
		}
		rest := run.Records
		for position := run.First; position < run.First+int64(run.Count); position++ {
			var ok bool
			rest, ok = d.DecodeNext(rest)
			if !ok {
				break
			}
			if run.Mode == LogMode {
				d.Log, d.Offset = run.Source, position
			} else {
				d.Queue, d.Seq = run.Source, position
			}
			if run.Delivery != 0 {
				d.Receipt = run.Receipt(position)
			}
			if !yield(&d) {
				return
			}
		}
	}
}

// Budget counts down the room in an answer. The first message always fits.
type Budget struct {
	Messages int
	Bytes    int
	started  bool
}

// Take spends the room for a record of that size and reports whether there was any.
func (b *Budget) Take(size int) bool {
	size += core.AnswerOverhead
	if b.Spent() || b.started && size > b.Bytes {
		b.Messages = 0
		return false
	}
	b.Messages--
	b.Bytes -= size
	b.started = true
	return true
}

// Spent reports that nothing more fits.
func (b *Budget) Spent() bool { return b.Messages <= 0 }

// NewBudget checks what a read or receive asks for against the limits. maxMessages and
// maxBytes are upper bounds, so ones past the limits are lowered, not refused.
func NewBudget(maxMessages int, maxBytes Size, wait Duration, limits *core.Limits) (Budget, error) {
	if time.Duration(wait) > limits.Wait {
		return Budget{}, core.Errorf(core.Invalid,
			"wait: %s is longer than the limit of %s; wait less and call again, or raise --max-wait",
			wait, Duration(limits.Wait))
	}
	bytes := min(cmp.Or(int(maxBytes), limits.AnswerBytes), limits.AnswerBytes)
	return Budget{Messages: min(maxMessages, limits.Messages), Bytes: bytes}, nil
}

// Sized is a request for messages. A protocol may have to keep its answer smaller than the server's limit.
type Sized interface {
	// LimitBytes lowers the request's max_bytes to maxBytes.
	LimitBytes(maxBytes int)
	// MayWait reports that it is a long poll.
	MayWait() bool
}

func (s *Size) limit(maxBytes int) { *s = min(cmp.Or(*s, Size(maxBytes)), Size(maxBytes)) }
