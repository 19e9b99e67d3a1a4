package producers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

const (
	// maxDescribedIDs is how many transactional ids one request asks about.
	maxDescribedIDs = 10_000
	// maxListedProducers is how many producers without an open transaction one answer lists, over all its partitions.
	maxListedProducers = 20_000
)

// Stats are the figures for the server's metrics.
type Stats struct {
	// IDs counts the transactional ids, and Open their open transactions.
	IDs, Open int
	// Oldest is the age of the oldest open transaction, or 0.
	Oldest time.Duration
}

// Stats counts the transactional ids and their transactions.
func (c *Coordinator) Stats(tx *store.Tx) Stats {
	stats := Stats{IDs: c.producers.Len(), Open: len(c.open)}
	for _, p := range c.open {
		stats.Oldest = max(stats.Oldest, p.age(tx))
	}
	return stats
}

// viewer decides what one caller sees. The admin sees all transactional ids, and a token its own. A token also sees
// an open transaction that has added a log that it may manage, since that can hold the log's readers back.
type viewer struct {
	caller protoapi.Caller
	logs   *logmode.Engine
	// known has the logs that have been looked up, by id.
	known map[uint64]viewedLog
}

// viewedLog has no name if the log has been deleted, or if the caller may not view it.
type viewedLog struct {
	name      string
	mayManage bool
}

func (c *Coordinator) newViewer(caller protoapi.Caller) *viewer {
	return &viewer{caller: caller, logs: c.logs, known: map[uint64]viewedLog{}}
}

func (v *viewer) logOf(added part) viewedLog {
	if added.partition == wholeGroup {
		return viewedLog{}
	}
	viewed, found := v.known[added.id]
	if !found {
		if l, err := v.logs.FindRef(protoapi.LogRef{ID: added.id}, v.caller.CheckView); err == nil {
			viewed = viewedLog{name: l.Name, mayManage: v.caller.CheckManage(l.Name) == nil}
		}
		v.known[added.id] = viewed
	}
	return viewed
}

func (v *viewer) sees(p *producer) bool {
	if v.caller.IsAdmin() || v.caller.Token() == p.Settings.Token {
		return true
	}
	for added := range p.parts {
		if v.logOf(added).mayManage {
			return true
		}
	}
	return false
}

// partitionsOf lists what the caller may view of a transaction's partitions, in order.
func (v *viewer) partitionsOf(p *producer) (logs []protoapi.LogPartitions) {
	byName := map[string][]int32{}
	for added := range p.parts {
		if name := v.logOf(added).name; name != "" {
			byName[name] = append(byName[name], added.partition)
		}
	}
	for name, partitions := range byName {
		slices.Sort(partitions)
		logs = append(logs, protoapi.LogPartitions{Log: name, Partitions: partitions})
	}
	slices.SortFunc(logs, func(a, b protoapi.LogPartitions) int { return cmp.Compare(a.Log, b.Log) })
	return logs
}

func (p *producer) describe() protoapi.TransactionInfo {
	info := protoapi.TransactionInfo{
		TransactionalID: p.Name, Producer: p.current(), State: p.Settings.State, Timeout: p.Settings.Timeout,
	}
	if p.isOpen() {
		info.Started = p.Settings.Since
	}
	return info
}

// List lists the transactional ids that the caller may see, in order.
func (c *Coordinator) List(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ListTransactionsRequest,
) (*protoapi.TransactionList, error) {
	if len(request.ProducerIDs) > maxIDs {
		return nil, reason.TransactionLimit.Errorf(core.TooLarge, "a filter has at most %d ids; split it", maxIDs)
	}
	ids := setOf(request.ProducerIDs)
	states := setOf(request.States)
	v := c.newViewer(caller)
	list := &protoapi.TransactionList{}
	c.producers.Ascend("", func(_ string, p *producer) bool {
		switch {
		case len(ids) > 0 && !ids[p.Settings.ProducerID]:
		case len(states) > 0 && !states[p.Settings.State]:
		case request.OpenFor != nil && (!p.isOpen() || p.age(tx) < *request.OpenFor):
		case v.sees(p):
			list.Transactions = append(list.Transactions, p.describe())
		}
		return true
	})
	return list, nil
}

func setOf[T comparable](items []T) map[T]bool {
	set := map[T]bool{}
	for _, item := range items {
		set[item] = true
	}
	return set
}

// Describe describes each of the named transactional ids once.
func (c *Coordinator) Describe(
	_ *store.Tx, caller protoapi.Caller, request *protoapi.DescribeTransactionsRequest,
) (*protoapi.TransactionList, error) {
	if len(request.TransactionalIDs) > maxDescribedIDs {
		return nil, reason.TransactionLimit.Errorf(core.TooLarge,
			"a request names at most %d transactional ids; split it", maxDescribedIDs)
	}
	v := c.newViewer(caller)
	list := &protoapi.TransactionList{}
	isDone := map[string]bool{}
	for _, id := range request.TransactionalIDs {
		if !isDone[id] {
			isDone[id] = true
			list.Transactions = append(list.Transactions, c.describe(v, id))
		}
	}
	return list, nil
}

func (c *Coordinator) describe(v *viewer, transactionalID string) protoapi.TransactionInfo {
	p, _ := c.producers.Get(transactionalID)
	err := checkID(transactionalID)
	switch {
	case err != nil:
	case p == nil:
		err = reason.NoTransactionalID.Errorf(core.NotFound,
			"there is no transactional id %s; list those that there are", core.Quote(transactionalID))
	case !v.sees(p):
		err = errForeign(p)
	default:
		info := p.describe()
		info.Logs = v.partitionsOf(p)
		return info
	}
	return protoapi.TransactionInfo{TransactionalID: transactionalID, Err: core.AsError(err)}
}

// askedPartition is one partition of a request to describe producers. It has either a log or an error.
type askedPartition struct {
	log   *logmode.Log
	index int32
	err   *core.Error
}

// DescribeProducers returns the function that lists the producers of partitions whose logs the caller may view.
func (c *Coordinator) DescribeProducers(
	caller protoapi.Caller, request *protoapi.DescribeProducersRequest,
) (func(context.Context) (*protoapi.DescribeProducersAnswer, error), error) {
	_, err := countPartitions(request.Logs)
	return func(context.Context) (*protoapi.DescribeProducersAnswer, error) {
		return c.describeProducers(caller, request)
	}, err
}

func (c *Coordinator) describeProducers(
	caller protoapi.Caller, request *protoapi.DescribeProducersRequest,
) (*protoapi.DescribeProducersAnswer, error) {
	var asked []askedPartition
	var open map[part][]protoapi.OpenTransaction
	var now int64
	ticket, err := c.store.Inspect(func(tx *store.Tx) error {
		now = tx.Now()
		c.eachPartition(request.Logs, caller.CheckView, func(l *logmode.Log, index int32, err *core.Error) {
			asked = append(asked, askedPartition{l, index, err})
		})
		open = c.transactionsIn(asked)
		return nil
	})
	if err := cmp.Or(ticket.Wait(), err); err != nil {
		return nil, err
	}

	snapshot := c.store.Snapshot()
	defer snapshot.Close()
	answer := &protoapi.DescribeProducersAnswer{Partitions: make([]protoapi.PartitionProducers, len(asked))}
	room := maxListedProducers
	for i, each := range asked {
		answer.Partitions[i].Err = each.err
		if each.err != nil {
			continue
		}
		added := part{uint64(each.log.ID), each.index}
		listed, err := each.log.Producers(snapshot, now, int(each.index), open[added], room)
		if err != nil {
			return nil, err
		}
		answer.Partitions[i].Producers = listed
		room -= len(listed)
		delete(open, added) // naming a partition many times must not multiply the answer
	}
	return answer, nil
}

// transactionsIn finds the open transactions that have added each of the partitions.
func (c *Coordinator) transactionsIn(asked []askedPartition) map[part][]protoapi.OpenTransaction {
	open := map[part][]protoapi.OpenTransaction{}
	for _, each := range asked {
		if each.err == nil {
			open[part{uint64(each.log.ID), each.index}] = nil
		}
	}
	for id, p := range c.open {
		found := protoapi.OpenTransaction{ID: uint64(id), ProducerID: p.Settings.ProducerID, Token: p.Settings.Token}
		for added := range p.parts {
			if others, isAsked := open[added]; isAsked {
				open[added] = append(others, found)
			}
		}
	}
	return open
}
