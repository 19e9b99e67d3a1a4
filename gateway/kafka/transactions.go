package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

func transactionHandlers() []handler {
	return []handler{
		inOrder(0, 4, (*session).initProducerID),
		inOrder(0, 3, (*session).addPartitionsToTxn),
		inOrder(0, 3, (*session).addOffsetsToTxn),
		inOrder(0, 3, (*session).txnOffsetCommit),
		inOrder(0, 3, (*session).endTxn),
		inOrder(0, 1, (*session).listTransactions),
		inOrder(0, 0, (*session).describeTransactions),
		inOrder(0, 0, (*session).describeProducers),
	}
}

// The versions from which a client knows PRODUCER_FENCED.
const (
	initKnowsFenced = 4
	txnKnowsFenced  = 2
)

// transactionCode returns the code for an error of the coordinator.
func transactionCode(err *core.Error, knowsFenced bool) int16 {
	code := aboutTransaction.code(err)
	switch {
	case code == kerr.ProducerFenced.Code && !knowsFenced:
		return kerr.InvalidProducerEpoch.Code
	case code == kerr.KafkaStorageError.Code:
		// Clients expect that only of a partition, and would give up.
		return kerr.CoordinatorNotAvailable.Code
	}
	return code
}

func transactionalProducer(transactionalID string, id int64, epoch int16) protoapi.TransactionalProducer {
	producer := protoapi.Producer{ID: id, Epoch: epoch}
	return protoapi.TransactionalProducer{TransactionalID: transactionalID, Producer: producer}
}

func (s *session) initProducerID(ctx context.Context, request *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	const none = -1
	response := request.ResponseKind().(*kmsg.InitProducerIDResponse)
	response.ProducerID = none
	response.ProducerEpoch = none

	asked := &protoapi.InitProducerRequest{Timeout: time.Duration(request.TransactionTimeoutMillis) * time.Millisecond}
	if request.TransactionalID != nil {
		asked.TransactionalID = *request.TransactionalID
	}
	if request.ProducerID != none {
		asked.Current = &protoapi.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
	}
	hasEmptyID := request.TransactionalID != nil && asked.TransactionalID == ""
	if hasEmptyID || (request.ProducerID == none) != (request.ProducerEpoch == none) {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response, nil
	}

	producer, err := call[protoapi.Producer](ctx, s, "producers.init", asked)
	response.ErrorCode = transactionCode(err, request.Version >= initKnowsFenced)
	if err == nil {
		response.ProducerID = producer.ID
		response.ProducerEpoch = producer.Epoch
	} else if request.TransactionalID == nil && response.ErrorCode == aboutTransaction.forbidden.Code {
		response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
	}
	return response, nil
}

func (s *session) addPartitionsToTxn(
	ctx context.Context, request *kmsg.AddPartitionsToTxnRequest,
) (kmsg.Response, error) {
	asked := &protoapi.AddPartitionsRequest{
		From: transactionalProducer(request.TransactionalID, request.ProducerID, request.ProducerEpoch),
	}
	for _, topic := range request.Topics {
		named := protoapi.LogPartitions{Log: core.EscapeName(topic.Topic), Partitions: topic.Partitions}
		asked.Logs = append(asked.Logs, named)
	}
	outcomes, err := call[protoapi.Outcomes](ctx, s, "producers.add_partitions", asked)

	// shared is the code of each partition that has no error of its own.
	shared := transactionCode(err, request.Version >= txnKnowsFenced)
	if err == nil && slices.ContainsFunc(outcomes.Errs, func(err *core.Error) bool { return err != nil }) {
		shared = kerr.OperationNotAttempted.Code
	}
	response := request.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	n := 0
	for _, topic := range request.Topics {
		answered := kmsg.NewAddPartitionsToTxnResponseTopic()
		answered.Topic = topic.Topic
		for _, index := range topic.Partitions {
			partition := kmsg.NewAddPartitionsToTxnResponseTopicPartition()
			partition.Partition = index
			partition.ErrorCode = shared
			if err == nil && outcomes.Errs[n] != nil {
				partition.ErrorCode = aboutTopic.code(outcomes.Errs[n])
			}
			answered.Partitions = append(answered.Partitions, partition)
			n++
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

func (s *session) addOffsetsToTxn(ctx context.Context, request *kmsg.AddOffsetsToTxnRequest) (kmsg.Response, error) {
	_, err := call[api.Done](ctx, s, "producers.add_group", &protoapi.AddGroupRequest{
		From:  transactionalProducer(request.TransactionalID, request.ProducerID, request.ProducerEpoch),
		Group: core.EscapeName(request.Group),
	})
	response := request.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	response.ErrorCode = transactionCode(err, request.Version >= txnKnowsFenced)
	return response, nil
}

func (s *session) txnOffsetCommit(ctx context.Context, request *kmsg.TxnOffsetCommitRequest) (kmsg.Response, error) {
	outcomes, err := call[protoapi.Outcomes](ctx, s, "producers.stage_offsets", &protoapi.StageOffsetsRequest{
		From:   transactionalProducer(request.TransactionalID, request.ProducerID, request.ProducerEpoch),
		Commit: transactionalOffsets(request),
	})

	shared := aboutGroup.code(err)
	if shared == kerr.KafkaStorageError.Code {
		shared = aboutGroup.retry.Code
	}
	response := request.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	n := 0
	for _, topic := range request.Topics {
		answered := kmsg.NewTxnOffsetCommitResponseTopic()
		answered.Topic = topic.Topic
		for _, asked := range topic.Partitions {
			partition := kmsg.NewTxnOffsetCommitResponseTopicPartition()
			partition.Partition = asked.Partition
			partition.ErrorCode = shared
			if err == nil {
				partition.ErrorCode = aboutTopic.code(outcomes.Errs[n])
			}
			answered.Partitions = append(answered.Partitions, partition)
			n++
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, nil
}

// transactionalOffsets relies on kmsg, which gives the fields that an old version lacks the values that mean "none".
func transactionalOffsets(request *kmsg.TxnOffsetCommitRequest) (commit protoapi.CommitOffsetsRequest) {
	commit.Member = protoapi.GroupMember{
		Group: core.EscapeName(request.Group), ID: request.MemberID, Generation: request.Generation,
	}
	if request.InstanceID != nil {
		commit.Member.InstanceID = *request.InstanceID
	}
	for _, topic := range request.Topics {
		log := core.EscapeName(topic.Topic)
		for _, partition := range topic.Partitions {
			offset := protoapi.GroupOffset{
				Log: log, Partition: int(partition.Partition), Offset: partition.Offset,
				LeaderEpoch: partition.LeaderEpoch,
			}
			if partition.Metadata != nil {
				offset.Metadata = *partition.Metadata
			}
			commit.Offsets = append(commit.Offsets, offset)
		}
	}
	return commit
}

func (s *session) endTxn(ctx context.Context, request *kmsg.EndTxnRequest) (kmsg.Response, error) {
	_, err := call[api.Done](ctx, s, "producers.end", &protoapi.EndTransactionRequest{
		From:   transactionalProducer(request.TransactionalID, request.ProducerID, request.ProducerEpoch),
		Commit: request.Commit,
	})
	response := request.ResponseKind().(*kmsg.EndTxnResponse)
	response.ErrorCode = transactionCode(err, request.Version >= txnKnowsFenced)
	return response, nil
}
