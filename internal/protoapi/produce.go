package protoapi

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// RecordLimit is the size of the largest record that a producer may send to a log, with its key and its headers.
// The log's max_batch_bytes can raise it, as a topic's limit does in Kafka, up to the size of a request. A higher
// setting is no error, since many are generous and never reached.
func RecordLimit(settings *api.LogSettings, limits *core.Limits) int {
	if settings.MaxBatchBytes == nil {
		return limits.MessageBytes
	}
	return max(limits.MessageBytes, int(min(*settings.MaxBatchBytes, api.Size(limits.RequestBytes))))
}

// ProduceRequest appends batches to the partitions that they name. Each batch is stored whole or not at all,
// whatever happens to the others.
type ProduceRequest struct {
	// TransactionalID is empty unless some batch is part of a transaction.
	TransactionalID string         `wire:"TransactionalID"`
	Batches         []ProduceBatch `wire:"Batches"`
}

// Producer is one run of an idempotent producer. A higher epoch fences the lower ones.
type Producer struct {
	// ID is negative for a producer that is not idempotent.
	ID    int64 `wire:"ID"`
	Epoch int16 `wire:"Epoch"`
}

// ProduceBatch is the records that one producer sends to one partition.
type ProduceBatch struct {
	Log       LogRef   `wire:"Log"`
	Partition int      `wire:"Partition"`
	Producer  Producer `wire:"Producer"`
	// Sequence is the producer's number for the first record.
	Sequence      int32 `wire:"Sequence"`
	Transactional bool  `wire:"Transactional"`
	// Follows is set if the producer has sent an earlier batch to this partition that is not known to be stored. The
	// batch is then refused unless the partition knows the producer, and so can tell whether it is the next one.
	Follows bool `wire:"Follows"`
	// SentBytes is the batch's size as the client sent it.
	SentBytes int `wire:"SentBytes"`
	// LargestRecord is the size of its largest record, as [RecordLimit] counts it.
	LargestRecord int `wire:"LargestRecord"`
	// Records has at least one record, and its Uses is filled in.
	Records core.Batch `wire:"Records"`
	// HighestTime, if set, says that every record has a timestamp, and is the highest of them.
	HighestTime *int64 `wire:"HighestTime"`
}

// ProduceAnswer has a result for each batch of the request, in the same order.
type ProduceAnswer struct {
	Results []ProduceResult `wire:"Results"`
}

// ProduceResult says where a batch is stored, or why it is not.
type ProduceResult struct {
	// Offset is that of the first record. A batch that is repeated gets the offset that it got at first.
	Offset int64 `wire:"Offset"`
	// AppendTime is in Unix nanoseconds. It is 0 unless the log has use_append_time.
	AppendTime int64       `wire:"AppendTime"`
	Earliest   int64       `wire:"Earliest"`
	Err        *core.Error `wire:"Err"`
}
