package e2e

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tandem-mq/tandem/client"
)

const historyLog = "history"

// prefix stands for a log's values from its start: how many, and a digest of them in order.
type prefix struct {
	length int64
	digest uint64
}

func (p prefix) plus(values ...int64) prefix {
	for _, value := range values {
		p = prefix{p.length + 1, (p.digest ^ uint64(value)) * 0x9e3779b97f4a7c15}
	}
	return p
}

// call is an append of a value that no other has, or with value 0 a read to the log's end.
type call struct {
	node         string
	began, ended int64
	value        int64
	// offset is an append's answer, and seen a read's.
	offset int64
	seen   prefix
	err    error
}

// history is the calls on one log, with their answers.
type history struct {
	ticks atomic.Int64
	mu    sync.Mutex
	calls []call
}

func (h *history) record(c call) error {
	c.ended = h.ticks.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, c)
	return c.err
}

func (h *history) append(ctx context.Context, n *node) error {
	tick := h.ticks.Add(1)
	result, err := n.tandem.Log(historyLog).
		Publish(ctx, &client.Message{Kind: client.JSON, Body: fmt.Append(nil, tick)})
	return h.record(call{node: n.name, began: tick, value: tick, offset: result.Offset, err: err})
}

// read goes on from what its caller has seen, and adds to that.
func (h *history) read(ctx context.Context, n *node, seen *prefix) error {
	began := h.ticks.Add(1)
	values, err := valuesFrom(ctx, n.tandem, seen.length)
	if err != nil {
		return err
	}
	*seen = seen.plus(values...)
	return h.record(call{node: n.name, began: began, seen: *seen})
}

func valuesFrom(ctx context.Context, tandem *client.Client, offset int64) (values []int64, err error) {
	for message, err := range tandem.Log(historyLog).Scan(ctx, client.ReadOptions{From: client.AtOffset(offset)}) {
		if err != nil {
			return nil, err
		}
		value, err := strconv.ParseInt(string(message.Body), 10, 64)
		if due := offset + int64(len(values)); err != nil || message.Offset != due {
			return nil, fmt.Errorf("read %q at offset %d, where a number at %d was due", message.Body, message.Offset,
				due)
		}
		values = append(values, value)
	}
	return values, nil
}

// checkLinearizable takes the values that the log has after all calls. They settle each append whose outcome
// was unknown: it took effect at some time after its start, or never. One that was refused must not be there.
func checkLinearizable(calls []call, final []int64) error {
	const never = math.MaxInt64
	operations := []porcupine.Operation{{Input: call{seen: prefix{}.plus(final...)}, Call: never - 1, Return: never}}
	for _, c := range calls {
		if errors.Is(c.err, client.OutcomeUnknown) {
			if at := slices.Index(final, c.value); at >= 0 {
				c.offset, c.ended, c.err = int64(at), never-2, nil
			}
		}
		if c.err == nil {
			operations = append(operations, porcupine.Operation{Input: c, Call: c.began, Return: c.ended})
		}
	}
	model := porcupine.Model{
		Init: func() any { return prefix{} },
		Step: func(state, input, _ any) (bool, any) {
			log, c := state.(prefix), input.(call)
			if c.value == 0 {
				return c.seen == log, log
			}
			return c.offset == log.length, log.plus(c.value)
		},
	}
	verdict, info := porcupine.CheckOperationsVerbose(model, operations, maxWait)
	if verdict == porcupine.Ok {
		return nil
	}
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	return fmt.Errorf("Porcupine's verdict is %s: one order explains %d of %d calls, but not %+v",
		verdict, len(longest), len(operations), firstLeftOut(operations, longest))
}

// firstLeftOut returns the call that ended first of those that are not in order.
func firstLeftOut(operations []porcupine.Operation, order []int) any {
	first := porcupine.Operation{Return: math.MaxInt64}
	slices.Sort(order)
	for i, op := range operations {
		if _, placed := slices.BinarySearch(order, i); !placed && op.Return <= first.Return {
			first = op
		}
	}
	return first.Input
}

// longestCall is how long a caller waits for an answer, such as a frozen node's.
const longestCall = 5 * time.Second

// repeatCall repeats a call until ctx ends. Only the loss of a node or of a leader may fail it.
func repeatCall(ctx context.Context, t *testing.T, pause func(), attempt func(context.Context) error) {
	for ; ctx.Err() == nil; pause() {
		// A call under way is left to end, so that its outcome is known.
		bounded, cancel := context.WithTimeout(t.Context(), longestCall)
		err := attempt(bounded)
		cancel()
		if err != nil && !errors.Is(err, client.Unavailable) && !errors.Is(err, client.OutcomeUnknown) {
			t.Errorf("a call on the log: %v", err)
			return
		}
	}
}

func TestTheClusterHistoryCheckerRejectsWrongHistories(t *testing.T) {
	unknown, refused := error(client.OutcomeUnknown), error(client.Unavailable)
	wrote := func(began, ended, value, offset int64, err error) call {
		return call{began: began, ended: ended, value: value, offset: offset, err: err}
	}
	saw := func(began, ended int64, values ...int64) call {
		return call{began: began, ended: ended, seen: prefix{}.plus(values...)}
	}
	right := []call{
		wrote(1, 2, 7, 0, unknown),
		wrote(3, 4, 8, 0, nil),
		saw(5, 6, 8),
		wrote(7, 8, 9, 0, unknown),
		wrote(9, 10, 6, 0, refused),
		saw(11, 12, 8, 7),
	}
	check(t, checkLinearizable(right, []int64{8, 7}))
	for name, wrong := range map[string]struct {
		calls []call
		final []int64
	}{
		"a stale read":                  {[]call{wrote(1, 2, 7, 0, nil), saw(3, 4)}, []int64{7}},
		"a read that goes back":         {[]call{wrote(1, 2, 7, 0, unknown), saw(3, 4, 7), saw(5, 6)}, []int64{7}},
		"a confirmed append is lost":    {[]call{wrote(1, 2, 7, 0, nil)}, nil},
		"a confirmed one is replaced":   {[]call{wrote(1, 2, 7, 0, nil), wrote(3, 4, 8, 0, unknown)}, []int64{8}},
		"what was read is lost":         {[]call{wrote(1, 2, 7, 0, unknown), saw(3, 4, 7)}, nil},
		"an append is doubled":          {[]call{wrote(1, 2, 7, 0, unknown)}, []int64{7, 7}},
		"a refused append is stored":    {[]call{wrote(1, 2, 7, 0, refused)}, []int64{7}},
		"two leaders give out one spot": {[]call{wrote(1, 4, 7, 0, nil), wrote(2, 3, 8, 0, nil)}, []int64{7, 8}},
	} {
		if checkLinearizable(wrong.calls, wrong.final) == nil {
			t.Errorf("accepted: %s", name)
		}
	}
}
