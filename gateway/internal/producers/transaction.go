package producers

import (
	"hash/fnv"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

// AddPartitions lets the producer's transaction append to more partitions: to all that the request names, or to none.
func (c *Coordinator) AddPartitions(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.AddPartitionsRequest,
) (*protoapi.Outcomes, error) {
	count, err := countPartitions(request.Logs)
	if err != nil {
		return nil, err
	}
	p, err := c.identify(tx, caller.Token(), request.From, reason.ProducerFenced)
	if err != nil {
		return nil, err
	}

	outcomes := &protoapi.Outcomes{Errs: make([]*core.Error, 0, count)}
	parts := make([]part, 0, count)
	c.eachPartition(request.Logs, caller.CheckPublish, func(l *logmode.Log, index int32, err *core.Error) {
		outcomes.Errs = append(outcomes.Errs, err)
		if err == nil {
			parts = append(parts, part{uint64(l.ID), index})
		}
	})
	if len(parts) < count {
		return outcomes, nil
	}
	return outcomes, c.extend(tx, caller, p, parts)
}

// countPartitions refuses a request that names more than can be looked up under the write lock.
func countPartitions(logs []protoapi.LogPartitions) (count int, err error) {
	for _, named := range logs {
		count += len(named.Partitions)
	}
	if max(count, len(logs)) > maxParts {
		return 0, reason.TransactionLimit.Errorf(core.TooLarge,
			"a request names at most %d partitions; split it", maxParts)
	}
	return count, nil
}

// eachPartition visits the named partitions in order, each with its log or with the reason why it cannot be used.
func (c *Coordinator) eachPartition(
	logs []protoapi.LogPartitions, allowed func(name string) error, visit func(*logmode.Log, int32, *core.Error),
) {
	for _, named := range logs {
		l, err := c.logs.FindRef(protoapi.LogRef{Name: named.Log}, allowed)
		var missing *core.Error
		for _, index := range named.Partitions {
			switch {
			case err != nil:
				visit(nil, index, core.AsError(err))
			case index >= 0 && int(index) < *l.Settings.Partitions:
				visit(l, index, nil)
			default:
				if missing == nil {
					missing = reason.PartitionNotFound.Errorf(core.Invalid,
						"log %q has no such partition; use one from 0 to %d", l.Name, *l.Settings.Partitions-1)
				}
				visit(nil, index, missing)
			}
		}
	}
}

// AddGroup lets the producer's transaction commit a group's offsets. Permission is checked when they are staged.
func (c *Coordinator) AddGroup(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.AddGroupRequest,
) (*api.Done, error) {
	p, err := c.identify(tx, caller.Token(), request.From, reason.ProducerFenced)
	if err != nil {
		return nil, err
	}
	return &api.Done{}, c.extend(tx, caller, p, []part{groupPart(request.Group)})
}

// groupPart has a fixed size, however long the name is. A collision would only let a producer skip AddGroup.
func groupPart(name string) part {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // it cannot fail
	return part{hash.Sum64(), wholeGroup}
}

// extend adds parts to the producer's transaction, which it begins if none is open.
func (c *Coordinator) extend(tx *store.Tx, caller protoapi.Caller, p *producer, parts []part) error {
	var fresh []part
	for _, each := range parts {
		if !p.has(each) {
			fresh = append(fresh, each)
		}
	}
	switch {
	case len(p.parts)+len(fresh) > maxParts:
		return reason.TransactionLimit.Errorf(core.TooLarge,
			"a transaction has at most %d partitions and groups; commit more often", maxParts)
	case c.openParts+len(fresh) > maxOpenParts,
		c.byToken[p.Settings.Token].parts+len(fresh) > maxTokenParts && !caller.IsAdmin():
		return core.Errorf(core.Busy, "the open transactions have too many partitions; try again when some have ended")
	}
	if err := c.account.Check(len(fresh) * partBytes); err != nil {
		return err
	}

	if !p.isOpen() {
		p.Settings.State = protoapi.TransactionOpen
		p.Settings.Transaction = tx.NewID()
		c.open[p.Settings.Transaction] = p
		c.save(tx, p)
	}
	if len(fresh) > 0 {
		c.addParts(tx, p, fresh)
	}
	return nil
}

// TransactionOf implements [logmode.Transactions].
func (c *Coordinator) TransactionOf(
	tx *store.Tx, token, transactionalID string, log store.ResourceID, batch *protoapi.ProduceBatch,
) (logmode.TransactionID, error) {
	if !batch.Transactional {
		// A transactional producer does not escape its fence or its transaction by leaving out the flag.
		p := c.byProducerID[batch.Producer.ID]
		if p == nil || p.Settings.Token != token {
			return 0, nil
		}
		transactionalID = p.Name
	}
	if transactionalID == "" {
		return 0, reason.ForeignTransaction.Errorf(core.Forbidden,
			"the batch is part of a transaction, and the request has no transactional id; send it too")
	}
	from := protoapi.TransactionalProducer{TransactionalID: transactionalID, Producer: batch.Producer}
	p, err := c.identify(tx, token, from, reason.OldProducerEpoch)
	if err != nil {
		return 0, err
	}

	isAdded := p.has(part{uint64(log), int32(batch.Partition)})
	switch {
	case batch.Transactional && isAdded:
		return p.Settings.Transaction, nil
	case batch.Transactional:
		return 0, errNotAdded(p, "partition")
	case isAdded:
		return 0, reason.TransactionState.Errorf(core.Conflict,
			"%s has an open transaction in this partition, and the batch is not part of it; end the transaction first",
			core.Quote(p.Name))
	}
	return 0, nil
}

func errNotAdded(p *producer, what string) error {
	return reason.TransactionState.Errorf(core.Conflict,
		"%s has no open transaction with this %s; add it to a transaction first", core.Quote(p.Name), what)
}

// StageOffsets makes a group's offsets part of the producer's transaction.
func (c *Coordinator) StageOffsets(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.StageOffsetsRequest,
) (*protoapi.Outcomes, error) {
	p, err := c.identify(tx, caller.Token(), request.From, reason.OldProducerEpoch)
	if err != nil {
		return nil, err
	}
	if !p.has(groupPart(request.Commit.Member.Group)) {
		return nil, errNotAdded(p, "group")
	}
	return c.groups.StageOffsets(tx, caller, p.Settings.Transaction, &request.Commit)
}

// End commits or aborts the producer's transaction. It may be repeated until the next one begins.
func (c *Coordinator) End(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.EndTransactionRequest,
) (*api.Done, error) {
	p, err := c.identify(tx, caller.Token(), request.From, reason.ProducerFenced)
	if err != nil {
		return nil, err
	}
	if p.isOpen() {
		c.end(tx, p, request.Commit)
		c.save(tx, p)
	}
	if p.Settings.State != outcome(request.Commit) {
		return nil, reason.TransactionState.Errorf(core.Conflict,
			"%s has no open transaction, and the state of its last is %q; begin another",
			core.Quote(p.Name), p.Settings.State)
	}
	return &api.Done{}, nil
}

func outcome(commit bool) protoapi.TransactionState {
	if commit {
		return protoapi.TransactionCommitted
	}
	return protoapi.TransactionAborted
}

// end commits or aborts the open transaction everywhere. The caller must then save or remove the producer.
func (c *Coordinator) end(tx *store.Tx, p *producer, commit bool) {
	id := p.Settings.Transaction
	tx.Spend(1 + len(p.parts))
	c.logs.EndTransaction(tx, id, commit)
	c.groups.EndTransaction(tx, id, commit)
	c.dropParts(tx, p)
	delete(c.open, id)
	p.Settings.Transaction = 0
	p.Settings.State = outcome(commit)
}
