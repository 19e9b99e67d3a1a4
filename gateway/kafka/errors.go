package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/reason"
)

// errorScope says what a request is about. Kafka has different codes for the same failure in each.
type errorScope struct {
	// forbidden refuses a token, and retry makes the client send the request again.
	forbidden, retry *kerr.Error
}

var (
	aboutTopic       = errorScope{kerr.TopicAuthorizationFailed, kerr.NotLeaderForPartition}
	aboutGroup       = errorScope{kerr.GroupAuthorizationFailed, kerr.CoordinatorNotAvailable}
	aboutTransaction = errorScope{kerr.TransactionalIDAuthorizationFailed, kerr.CoordinatorNotAvailable}
)

// code returns Kafka's code for an error, which is 0 for nil.
func (s errorScope) code(err *core.Error) int16 {
	if err == nil {
		return 0
	}
	if known := codeOfReason[reason.Of(err)]; known != nil {
		return known.Code
	}
	switch err.Kind {
	case core.Forbidden, core.Unauthorized:
		return s.forbidden.Code
	case core.Unavailable, core.Busy, core.OutcomeUnknown:
		return s.retry.Code
	case core.NotFound:
		return kerr.UnknownTopicOrPartition.Code
	case core.OffsetOutOfRange:
		return kerr.OffsetOutOfRange.Code
	case core.TooLarge:
		return kerr.MessageTooLarge.Code
	case core.Invalid, core.Conflict:
		return kerr.InvalidRequest.Code
	case core.DiskFull, core.Damaged:
		return kerr.KafkaStorageError.Code
	}
	return kerr.UnknownServerError.Code
}

// messageOf returns the text for a response's error message, which is null without an error.
func messageOf(err *core.Error) *string {
	if err == nil {
		return nil
	}
	return &err.Description
}

var codeOfReason = map[reason.Reason]*kerr.Error{
	reason.LogNotFound:           kerr.UnknownTopicOrPartition,
	reason.LogIDNotFound:         kerr.UnknownTopicID,
	reason.PartitionNotFound:     kerr.UnknownTopicOrPartition,
	reason.LogExists:             kerr.TopicAlreadyExists,
	reason.InvalidName:           kerr.InvalidTopicException,
	reason.InvalidPartitions:     kerr.InvalidPartitions,
	reason.InvalidSetting:        kerr.InvalidConfig,
	reason.InvalidReplication:    kerr.InvalidReplicationFactor,
	reason.InvalidAssignment:     kerr.InvalidReplicaAssignment,
	reason.LogProtected:          kerr.PolicyViolation,
	reason.BatchTooLarge:         kerr.MessageTooLarge,
	reason.KeyMissing:            kerr.InvalidRecord,
	reason.CorruptBatch:          kerr.CorruptMessage,
	reason.UnknownCompression:    kerr.UnsupportedCompressionType,
	reason.InvalidTimestamp:      kerr.InvalidTimestamp,
	reason.InvalidAcks:           kerr.InvalidRequiredAcks,
	reason.OldVersion:            kerr.UnsupportedVersion,
	reason.OutOfSequence:         kerr.OutOfOrderSequenceNumber,
	reason.DuplicateSequence:     kerr.DuplicateSequenceNumber,
	reason.OldProducerEpoch:      kerr.InvalidProducerEpoch,
	reason.ProducerFenced:        kerr.ProducerFenced,
	reason.UnknownProducer:       kerr.UnknownProducerID,
	reason.WrongProducerID:       kerr.InvalidProducerIDMapping,
	reason.TransactionState:      kerr.InvalidTxnState,
	reason.TransactionBusy:       kerr.ConcurrentTransactions,
	reason.TransactionTimeout:    kerr.InvalidTransactionTimeout,
	reason.ForeignTransaction:    kerr.TransactionalIDAuthorizationFailed,
	reason.TransactionLimit:      kerr.PolicyViolation,
	reason.NoTransactionalID:     kerr.TransactionalIDNotFound,
	reason.InvalidBatch:          kerr.InvalidRecord,
	reason.GroupNotFound:         kerr.GroupIDNotFound,
	reason.GroupNotEmpty:         kerr.NonEmptyGroup,
	reason.GroupFull:             kerr.GroupMaxSizeReached,
	reason.GroupForbidden:        kerr.GroupAuthorizationFailed,
	reason.InvalidGroupID:        kerr.InvalidGroupID,
	reason.UnknownMember:         kerr.UnknownMemberID,
	reason.MemberIDRequired:      kerr.MemberIDRequired,
	reason.OldGeneration:         kerr.IllegalGeneration,
	reason.Rebalancing:           kerr.RebalanceInProgress,
	reason.InconsistentProtocol:  kerr.InconsistentGroupProtocol,
	reason.InvalidSessionTimeout: kerr.InvalidSessionTimeout,
	reason.FencedInstance:        kerr.FencedInstanceID,
	reason.UnreleasedInstance:    kerr.UnreleasedInstanceID,
	reason.FencedMemberEpoch:     kerr.FencedMemberEpoch,
	reason.StaleMemberEpoch:      kerr.StaleMemberEpoch,
	reason.UnknownAssignor:       kerr.UnsupportedAssignor,
	reason.InvalidRegex:          kerr.InvalidRegularExpression,
	reason.MetadataTooLarge:      kerr.OffsetMetadataTooLarge,
	reason.UnstableOffset:        kerr.UnstableOffsetCommit,
	reason.GroupSubscribed:       kerr.GroupSubscribedToTopic,
	reason.SessionNotFound:       kerr.ShareSessionNotFound,
	reason.SessionEpoch:          kerr.InvalidShareSessionEpoch,
	reason.SessionLimit:          kerr.ShareSessionLimitReached,
	reason.InvalidRecordState:    kerr.InvalidRecordState,
}
