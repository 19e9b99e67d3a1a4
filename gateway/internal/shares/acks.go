package shares

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Acknowledge settles messages that a session holds.
func (c *Coordinator) Acknowledge(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareAckRequest,
) (*protoapi.ShareAckAnswer, error) {
	if err := checkParts(len(request.Acks)); err != nil {
		return nil, err
	}
	s, err := c.findSession(caller, request.Session)
	if err != nil {
		return nil, err
	}
	answer := s.settle(tx, caller, request)
	s.advance(tx, request.Session.Epoch, 0)
	return &answer, nil
}

// holdings is what a session holds of one log, or why it can hold nothing.
type holdings struct {
	queue *followers.Follower
	held  map[int][]brokermode.Held
	err   *core.Error
}

func (s *session) settle(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareAckRequest,
) protoapi.ShareAckAnswer {
	g := s.group
	answer := protoapi.ShareAckAnswer{Errs: make([]*core.Error, len(request.Acks)), Lease: g.configsOf(g.id).lease()}
	byLog := map[uint64]*holdings{}
	for i, acks := range request.Acks {
		h := byLog[acks.Log]
		if h == nil {
			h = s.holdingsIn(tx, caller, acks.Log)
			byLog[acks.Log] = h
		}
		answer.Errs[i] = h.err
		if h.err != nil {
			continue
		}
		if err := h.settle(tx, acks, request.MayRenew); err != nil {
			answer.Errs[i] = core.AsError(err)
		}
	}
	return answer
}

func (s *session) holdingsIn(tx *store.Tx, caller protoapi.Caller, log uint64) *holdings {
	queue, err := s.group.queueOn(caller, log)
	if err != nil {
		return &holdings{err: core.AsError(err)}
	}
	return &holdings{queue: queue, held: queue.HeldBy(tx, s.consumer.Name())}
}

// settle applies the verdicts of one partition, all or none.
func (h *holdings) settle(tx *store.Tx, acks protoapi.ShareAcks, mayRenew bool) error {
	queue := h.queue
	if acks.Partition < 0 || acks.Partition >= queue.Partitions() {
		return errNoPartition(queue.Log.Name, queue.Partitions())
	}
	if err := checkRanges(acks.Ranges, mayRenew); err != nil {
		return err
	}
	held := h.held[acks.Partition]
	delete(h.held, acks.Partition) // so that naming a partition many times is no more work

	earliest, _ := queue.Log.Readable(acks.Partition)
	var receipts [protoapi.Renew + 1][]api.Receipt
	for _, r := range acks.Ranges {
		from, _ := slices.BinarySearchFunc(held, r.First, func(m brokermode.Held, offset int64) int {
			return cmp.Compare(m.Offset, offset)
		})
		held = held[from:]
		// A message that the log has deleted needs no verdict, so it is no error to give it one.
		expected := max(r.First, earliest)
		for len(held) > 0 && held[0].Offset <= r.Last && !needsHolding(r, expected, held[0].Offset-1) {
			verdict := verdictOn(r, held[0].Offset)
			receipts[verdict] = append(receipts[verdict], held[0].Receipt)
			expected = max(expected, held[0].Offset+1)
			held = held[1:]
		}
		if needsHolding(r, expected, r.Last) {
			return reason.InvalidRecordState.Errorf(core.StaleReceipt, "the member does not hold all of offsets %d to "+
				"%d of partition %d of log %q; if its locks run out during the work, renew them or make them longer",
				r.First, r.Last, acks.Partition, queue.Log.Name)
		}
	}

	queue.Ack(tx, receipts[protoapi.Accept])
	queue.Nack(tx, receipts[protoapi.Release], false, "its consumer released it")
	queue.Nack(tx, receipts[protoapi.Reject], true, "its consumer rejected it")
	queue.Nack(tx, receipts[protoapi.Missing], true, "its consumer found no message at this offset")
	queue.Extend(tx, receipts[protoapi.Renew])
	return nil
}

func verdictOn(r protoapi.VerdictRange, offset int64) protoapi.Verdict {
	if len(r.Verdicts) == 1 {
		return r.Verdicts[0]
	}
	return r.Verdicts[offset-r.First]
}

// needsHolding reports whether a range has a verdict other than Missing on any offset from first to last.
func needsHolding(r protoapi.VerdictRange, first, last int64) bool {
	if first > last {
		return false
	}
	verdicts := r.Verdicts
	if len(verdicts) > 1 {
		verdicts = verdicts[first-r.First : last-r.First+1]
	}
	return slices.ContainsFunc(verdicts, func(v protoapi.Verdict) bool { return v != protoapi.Missing })
}

func checkRanges(ranges []protoapi.VerdictRange, mayRenew bool) error {
	highest := protoapi.Reject
	if mayRenew {
		highest = protoapi.Renew
	}
	before := int64(-1)
	for _, r := range ranges {
		count := int64(len(r.Verdicts))
		switch {
		case r.First <= before || r.Last < r.First:
			return core.Errorf(core.Invalid, "the acknowledged offsets %d to %d are out of order; "+
				"send ranges that rise and do not overlap", r.First, r.Last)
		case count != 1 && count-1 != r.Last-r.First:
			return core.Errorf(core.Invalid, "offsets %d to %d have %d acknowledgements; give one for all, or for each",
				r.First, r.Last, count)
		case slices.Max(r.Verdicts) > highest:
			return core.Errorf(core.Invalid, "%d is no type of acknowledgement that this request may have; "+
				"accept, release or reject, and renew only in a request that says so", slices.Max(r.Verdicts))
		}
		before = r.Last
	}
	return nil
}
