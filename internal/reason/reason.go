// Package reason names the causes of errors more exactly than a core.Kind does, so that a protocol can pick its own
// code for each. A reason travels between nodes as the detail "reason" of its error, so its text never changes.
package reason

import "github.com/tandem-mq/tandem/core"

// Reason is the stable cause of an error.
type Reason string

const detail = "reason"

// Errorf makes an error that has this reason.
func (r Reason) Errorf(kind core.Kind, format string, args ...any) *core.Error {
	return r.For(core.Errorf(kind, format, args...))
}

// For returns a copy of err that has this reason, unless it has one already.
func (r Reason) For(err error) *core.Error { return core.AsError(err).With(detail, r) }

// Of returns an error's reason, or "" if it has none.
func Of(err *core.Error) (r Reason) {
	if err != nil {
		err.Detail(detail, &r)
	}
	return r
}

// The reasons that concern logs.
const (
	LogNotFound        Reason = "log_not_found"
	LogIDNotFound      Reason = "log_id_not_found"
	PartitionNotFound  Reason = "partition_not_found"
	LogExists          Reason = "log_exists"
	InvalidName        Reason = "invalid_name"
	InvalidPartitions  Reason = "invalid_partitions"
	InvalidSetting     Reason = "invalid_setting"
	InvalidReplication Reason = "invalid_replication"
	InvalidAssignment  Reason = "invalid_assignment"
	LogProtected       Reason = "log_protected"
	BatchTooLarge      Reason = "batch_too_large"
	KeyMissing         Reason = "key_missing"
)

// The reasons for refusing what a Kafka producer has sent, before any log sees it.
const (
	CorruptBatch       Reason = "corrupt_batch"
	UnknownCompression Reason = "unknown_compression"
	InvalidTimestamp   Reason = "invalid_timestamp"
	InvalidAcks        Reason = "invalid_acks"
	OldVersion         Reason = "old_version"
)

// The reasons that concern producers and their transactions.
const (
	OutOfSequence      Reason = "out_of_sequence"
	DuplicateSequence  Reason = "duplicate_sequence"
	OldProducerEpoch   Reason = "old_producer_epoch"
	ProducerFenced     Reason = "producer_fenced"
	UnknownProducer    Reason = "unknown_producer"
	WrongProducerID    Reason = "wrong_producer_id"
	TransactionState   Reason = "transaction_state"
	TransactionBusy    Reason = "transaction_busy"
	TransactionTimeout Reason = "transaction_timeout"
	ForeignTransaction Reason = "foreign_transaction"
	TransactionLimit   Reason = "transaction_limit"
	NoTransactionalID  Reason = "no_transactional_id"
	InvalidBatch       Reason = "invalid_batch"
)

// The reasons that concern coordinated groups.
const (
	GroupNotFound         Reason = "group_not_found"
	GroupNotEmpty         Reason = "group_not_empty"
	GroupFull             Reason = "group_full"
	GroupForbidden        Reason = "group_forbidden"
	InvalidGroupID        Reason = "invalid_group_id"
	UnknownMember         Reason = "unknown_member"
	MemberIDRequired      Reason = "member_id_required"
	OldGeneration         Reason = "old_generation"
	Rebalancing           Reason = "rebalancing"
	InconsistentProtocol  Reason = "inconsistent_protocol"
	InvalidSessionTimeout Reason = "invalid_session_timeout"
	FencedInstance        Reason = "fenced_instance"
	UnreleasedInstance    Reason = "unreleased_instance"
	FencedMemberEpoch     Reason = "fenced_member_epoch"
	StaleMemberEpoch      Reason = "stale_member_epoch"
	UnknownAssignor       Reason = "unknown_assignor"
	InvalidRegex          Reason = "invalid_regex"
	MetadataTooLarge      Reason = "metadata_too_large"
	UnstableOffset        Reason = "unstable_offset"
	GroupSubscribed       Reason = "group_subscribed"
)

// The reasons that concern a share group's sessions.
const (
	SessionNotFound Reason = "session_not_found"
	SessionEpoch    Reason = "session_epoch"
	SessionLimit    Reason = "session_limit"
)

// Other reasons.
const (
	InvalidRecordState Reason = "invalid_record_state"
	NotUpgraded        Reason = "not_upgraded"
)
