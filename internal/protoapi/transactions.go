package protoapi

import (
	"time"

	"github.com/tandem-mq/tandem/core"
)

// InitProducerRequest asks for a producer id and an epoch. It is answered with a [Producer].
type InitProducerRequest struct {
	// TransactionalID is empty for a producer that is only idempotent.
	TransactionalID string `wire:"TransactionalID"`
	// Timeout is how long each of its transactions may stay open.
	Timeout time.Duration `wire:"Timeout"`
	// Current is set by a running producer that wants its next epoch, and nil for one that has just started.
	Current *Producer `wire:"Current"`
}

// TransactionalProducer says which producer a request about a transaction comes from.
type TransactionalProducer struct {
	TransactionalID string   `wire:"TransactionalID"`
	Producer        Producer `wire:"Producer"`
}

// LogPartitions is some partitions of one log.
type LogPartitions struct {
	Log        string  `wire:"Log"`
	Partitions []int32 `wire:"Partitions"`
}

// AddPartitionsRequest lets a transaction append to partitions, and begins it if need be. It is answered with
// [Outcomes] for the partitions of all its logs, in order. If any of them has an error, none is added.
type AddPartitionsRequest struct {
	From TransactionalProducer `wire:"From"`
	Logs []LogPartitions       `wire:"Logs"`
}

// AddGroupRequest lets a transaction commit a group's offsets, and begins it if need be.
type AddGroupRequest struct {
	From  TransactionalProducer `wire:"From"`
	Group string                `wire:"Group"`
}

// StageOffsetsRequest makes a group's offsets part of a transaction. It is answered with [Outcomes].
type StageOffsetsRequest struct {
	From   TransactionalProducer `wire:"From"`
	Commit CommitOffsetsRequest  `wire:"Commit"`
}

// EndTransactionRequest commits or aborts a producer's transaction.
type EndTransactionRequest struct {
	From   TransactionalProducer `wire:"From"`
	Commit bool                  `wire:"Commit"`
}

// TransactionState is how far a producer's last transaction has got. The texts are stored.
type TransactionState string

// The states. A transaction ends in one step, so there is none in between.
const (
	TransactionNone      TransactionState = "none"
	TransactionOpen      TransactionState = "open"
	TransactionCommitted TransactionState = "committed"
	TransactionAborted   TransactionState = "aborted"
)

// ListTransactionsRequest asks for the transactional ids that the caller may see, without their Logs. An empty filter
// lets all pass.
type ListTransactionsRequest struct {
	States      []TransactionState `wire:"States"`
	ProducerIDs []int64            `wire:"ProducerIDs"`
	// OpenFor, if set, keeps only the transactions that are open and at least that old.
	OpenFor *time.Duration `wire:"OpenFor"`
}

// DescribeTransactionsRequest asks about transactional ids. Each is answered once, however often it is named.
type DescribeTransactionsRequest struct {
	TransactionalIDs []string `wire:"TransactionalIDs"`
}

// TransactionList answers a request to list or to describe transactions.
type TransactionList struct {
	Transactions []TransactionInfo `wire:"Transactions"`
}

// TransactionInfo describes a transactional id and its last transaction.
type TransactionInfo struct {
	TransactionalID string           `wire:"TransactionalID"`
	Producer        Producer         `wire:"Producer"`
	State           TransactionState `wire:"State"`
	Timeout         time.Duration    `wire:"Timeout"`
	// Started is in Unix nanoseconds, and is 0 unless the transaction is open.
	Started int64 `wire:"Started"`
	// Logs has the partitions that have been added, of the logs that the caller may view.
	Logs []LogPartitions `wire:"Logs"`
	Err  *core.Error     `wire:"Err"`
}

// DescribeProducersRequest asks which idempotent producers some partitions remember.
type DescribeProducersRequest struct {
	Logs []LogPartitions `wire:"Logs"`
}

// DescribeProducersAnswer has an item for each partition of all the request's logs, in order.
type DescribeProducersAnswer struct {
	Partitions []PartitionProducers `wire:"Partitions"`
}

// OpenTransaction tells a log whose transaction is open. It stays within the leader.
type OpenTransaction struct {
	ID         uint64
	ProducerID int64
	Token      string
}

// PartitionProducers lists the producers of one partition.
type PartitionProducers struct {
	Producers []ProducerInfo `wire:"Producers"`
	Err       *core.Error    `wire:"Err"`
}

// ProducerInfo is what a partition remembers of one producer.
type ProducerInfo struct {
	Producer     Producer `wire:"Producer"`
	LastSequence int32    `wire:"LastSequence"`
	// LastAppend is in Unix nanoseconds.
	LastAppend int64 `wire:"LastAppend"`
	// TransactionStart is the first offset that its open transaction has in the partition, or -1.
	TransactionStart int64 `wire:"TransactionStart"`
}
