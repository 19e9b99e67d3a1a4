package apitest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
)

// twoLogs is the values in the logs "0" and "1".
type twoLogs [2][]int64

// logWrite appends one value. expect is negative for an append without a condition.
type logWrite struct {
	log           int
	value, expect int64
}

// logCall is a read of one log, an append, or a transaction of several.
type logCall struct {
	read   int
	writes []logWrite
}

// logAnswer has the values read or the offsets written, unless it is a conflict.
type logAnswer struct {
	numbers  []int64
	conflict bool
}

func (logs twoLogs) after(call logCall) (twoLogs, logAnswer) {
	if call.writes == nil {
		return logs, logAnswer{numbers: logs[call.read]}
	}
	next, answer := logs, logAnswer{}
	for _, w := range call.writes {
		offset := int64(len(next[w.log]))
		if w.expect >= 0 && w.expect != offset {
			return logs, logAnswer{conflict: true}
		}
		next[w.log], answer.numbers = append(slices.Clip(next[w.log]), w.value), append(answer.numbers, offset)
	}
	return next, answer
}

func isLinearizable(history []porcupine.Operation) bool {
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return twoLogs{} },
		Step: func(state, call, answer any) (bool, any) {
			next, want := state.(twoLogs).after(call.(logCall))
			got := answer.(logAnswer)
			return got.conflict == want.conflict && slices.Equal(got.numbers, want.numbers), next
		},
		Equal: func(a, b any) bool {
			x, y := a.(twoLogs), b.(twoLogs)
			return slices.Equal(x[0], y[0]) && slices.Equal(x[1], y[1])
		},
	}, history)
}

func (w logWrite) message() string {
	if w.expect < 0 {
		return fmt.Sprintf(`{"value":%d}`, w.value)
	}
	return fmt.Sprintf(`{"value":%d,"expect_offset":%d}`, w.value, w.expect)
}

func (c *caller) perform(call logCall) (answer logAnswer) {
	var r reply
	var path string
	switch len(call.writes) {
	case 0:
		r, path = c.try("logs.read", fmt.Sprint(call.read), `{"max":10000}`), "messages.#.value"
	case 1:
		r, path = c.try("logs.batch", fmt.Sprint(call.writes[0].log),
			`{"messages":[`+call.writes[0].message()+`]}`), "results.#.offset"
	default:
		var ops []string
		for _, w := range call.writes {
			ops = append(ops, publishOp(fmt.Sprint("log ", w.log), w.message()))
		}
		r, path = c.transact(ops...), "results.#.results.0.offset"
	}
	answer.conflict = r.at("error.kind").Str == "conflict"
	if r.failed() && !answer.conflict {
		c.Errorf("%+v: %s", call, r.json)
	}
	for _, number := range r.at(path).Array() {
		answer.numbers = append(answer.numbers, number.Int())
	}
	return answer
}

// recordHistory has two callers at each protocol make seeded calls at the same time.
func recordHistory(w *world, callsEach int) []porcupine.Operation {
	var ticks atomic.Int64
	// latest is what the callers have last heard, so that some expectations hold and some do not.
	var latest [2]atomic.Int64
	var callers sync.WaitGroup
	histories := make([][]porcupine.Operation, 2*len(allProtocols()))
	for id := range histories {
		c, random := w.dial(allProtocols()[id/2]), rand.New(rand.NewPCG(1, uint64(id)))
		callers.Go(func() {
			for range callsEach {
				call := logCall{read: random.IntN(2)}
				for range random.IntN(4) {
					write := logWrite{log: random.IntN(2), value: ticks.Add(1), expect: -1}
					if random.IntN(3) == 0 {
						write.expect = latest[write.log].Load() + random.Int64N(2)
					}
					call.writes = append(call.writes, write)
				}
				began := ticks.Add(1)
				answer := c.perform(call)
				histories[id] = append(histories[id],
					porcupine.Operation{ClientId: id, Input: call, Call: began, Output: answer, Return: ticks.Add(1)})
				for i := 0; i < len(call.writes) && i < len(answer.numbers); i++ {
					latest[call.writes[i].log].Store(answer.numbers[i] + 1)
				}
			}
		})
	}
	callers.Wait()
	return slices.Concat(histories...)
}

func TestAppendsReadsAndTransactionsAreLinearizable(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "0", "")
	c.do("logs.put", "1", "")
	history := recordHistory(c.world, 100)
	if !isLinearizable(history) {
		t.Fatalf("no order of the calls explains this history:\n%+v", history)
	}
	outcomes := map[bool]int{}
	for _, op := range history {
		if slices.ContainsFunc(op.Input.(logCall).writes, func(w logWrite) bool { return w.expect >= 0 }) {
			outcomes[op.Output.(logAnswer).conflict]++
		}
	}
	if len(outcomes) < 2 {
		t.Errorf("%d conditional calls failed and %d held; want some of each", outcomes[true], outcomes[false])
	}
}

func TestTheHistoryCheckerRejectsWrongHistories(t *testing.T) {
	op := func(began, ended int64, call logCall, numbers ...int64) porcupine.Operation {
		return porcupine.Operation{Call: began, Return: ended, Input: call, Output: logAnswer{numbers: numbers}}
	}
	both := logCall{writes: []logWrite{{log: 0, value: 7, expect: 0}, {log: 1, value: 8, expect: 0}}}
	refused := porcupine.Operation{
		Call:   1,
		Return: 2,
		Input:  logCall{writes: []logWrite{{0, 7, -1}, {1, 8, 5}}},
		Output: logAnswer{conflict: true},
	}
	if !isLinearizable(
		[]porcupine.Operation{op(1, 6, both, 0, 0), op(2, 3, logCall{read: 0}), op(4, 5, logCall{read: 1}, 8)},
	) {
		t.Error("a right history was rejected")
	}
	for name, history := range map[string][]porcupine.Operation{
		"half a transaction is seen": {
			op(1, 6, both, 0, 0), op(2, 3, logCall{read: 0}, 7), op(4, 5, logCall{read: 1}),
		},
		"a read misses an answered one": {op(1, 2, both, 0, 0), op(3, 4, logCall{read: 0})},
		"two meet the same condition":   {op(1, 4, both, 0, 0), op(2, 3, both, 1, 1)},
		"a refused one leaves a trace":  {refused, op(3, 4, logCall{read: 0}, 7)},
	} {
		if isLinearizable(history) {
			t.Errorf("accepted: %s", name)
		}
	}
}
