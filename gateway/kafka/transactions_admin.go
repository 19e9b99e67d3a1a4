package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// transactionStateNames has Kafka's name for each state.
var transactionStateNames = map[protoapi.TransactionState]string{
	protoapi.TransactionNone:      "Empty",
	protoapi.TransactionOpen:      "Ongoing",
	protoapi.TransactionCommitted: "CompleteCommit",
	protoapi.TransactionAborted:   "CompleteAbort",
}

// passingStateNames are Kafka's other states, which no transaction is ever in here.
var passingStateNames = []string{"PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"}

func (s *session) listTransactions(ctx context.Context, request *kmsg.ListTransactionsRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.ListTransactionsResponse)
	asked := &protoapi.ListTransactionsRequest{ProducerIDs: request.ProducerIDFilters}
	known := slices.Clone(passingStateNames)
	for state, name := range transactionStateNames {
		known = append(known, name)
		if slices.Contains(request.StateFilters, name) {
			asked.States = append(asked.States, state)
		}
	}
	for _, name := range request.StateFilters {
		if !slices.Contains(known, name) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, name)
		}
	}
	if len(request.StateFilters) > 0 && len(asked.States) == 0 {
		return response, nil
	}
	if millis := request.DurationFilterMillis; millis >= 0 {
		asked.OpenFor = new(time.Duration(min(millis, core.MaxDuration.Milliseconds())) * time.Millisecond)
	}

	list, err := call[protoapi.TransactionList](ctx, s, "producers.list_transactions", asked)
	if err != nil {
		response.ErrorCode = transactionCode(err, true)
		return response, nil
	}
	for _, info := range list.Transactions {
		listed := kmsg.NewListTransactionsResponseTransactionState()
		listed.TransactionalID = info.TransactionalID
		listed.ProducerID = info.Producer.ID
		listed.TransactionState = transactionStateNames[info.State]
		response.TransactionStates = append(response.TransactionStates, listed)
	}
	return response, nil
}

func (s *session) describeTransactions(
	ctx context.Context, request *kmsg.DescribeTransactionsRequest,
) (kmsg.Response, error) {
	asked := &protoapi.DescribeTransactionsRequest{TransactionalIDs: request.TransactionalIDs}
	list, err := call[protoapi.TransactionList](ctx, s, "producers.describe_transactions", asked)
	response := request.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	if err != nil {
		for _, id := range request.TransactionalIDs {
			failed := describedTransaction(protoapi.TransactionInfo{TransactionalID: id, Err: err})
			response.TransactionStates = append(response.TransactionStates, failed)
		}
		return response, nil
	}
	for _, info := range list.Transactions {
		response.TransactionStates = append(response.TransactionStates, describedTransaction(info))
	}
	return response, nil
}

func describedTransaction(info protoapi.TransactionInfo) kmsg.DescribeTransactionsResponseTransactionState {
	described := kmsg.NewDescribeTransactionsResponseTransactionState()
	described.ErrorCode = transactionCode(info.Err, true)
	described.TransactionalID = info.TransactionalID
	described.State = transactionStateNames[info.State]
	described.TimeoutMillis = int32(info.Timeout.Milliseconds())
	described.ProducerID = info.Producer.ID
	described.ProducerEpoch = info.Producer.Epoch
	described.StartTimestamp = -1
	if info.Started != 0 {
		described.StartTimestamp = info.Started / int64(time.Millisecond)
	}
	for _, added := range info.Logs {
		topic := kmsg.NewDescribeTransactionsResponseTransactionStateTopic()
		topic.Topic = core.UnescapeName(added.Log)
		topic.Partitions = added.Partitions
		described.Topics = append(described.Topics, topic)
	}
	return described
}

func (s *session) describeProducers(
	ctx context.Context, request *kmsg.DescribeProducersRequest,
) (kmsg.Response, error) {
	asked := &protoapi.DescribeProducersRequest{}
	for _, topic := range request.Topics {
		named := protoapi.LogPartitions{Log: core.EscapeName(topic.Topic), Partitions: topic.Partitions}
		asked.Logs = append(asked.Logs, named)
	}
	answer, err := call[protoapi.DescribeProducersAnswer](ctx, s, "producers.describe", asked)

	response := request.ResponseKind().(*kmsg.DescribeProducersResponse)
	n := 0
	for _, topic := range request.Topics {
		answered := kmsg.NewDescribeProducersResponseTopic()
		answered.Topic = topic.Topic
		for _, index := range topic.Partitions {
			found := protoapi.PartitionProducers{Err: err}
			if err == nil {
				found = answer.Partitions[n]
			}
			answered.Partitions = append(answered.Partitions, describedProducers(index, found))
			n++
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

func describedProducers(index int32, found protoapi.PartitionProducers) kmsg.DescribeProducersResponseTopicPartition {
	partition := kmsg.NewDescribeProducersResponseTopicPartition()
	partition.Partition = index
	partition.ErrorCode = aboutTopic.code(found.Err)
	for _, info := range found.Producers {
		active := kmsg.NewDescribeProducersResponseTopicPartitionActiveProducer()
		active.ProducerID = info.Producer.ID
		active.ProducerEpoch = int32(info.Producer.Epoch)
		active.LastSequence = info.LastSequence
		active.LastTimestamp = info.LastAppend / int64(time.Millisecond)
		active.CurrentTxnStartOffset = info.TransactionStart
		partition.ActiveProducers = append(partition.ActiveProducers, active)
	}
	return partition
}
