package client

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

type (
	// Message is what is published.
	Message = core.Message
	// BodyKind says whether a body is bytes, text or JSON.
	BodyKind = core.BodyKind
	// Delivery is a message as a consumer gets it.
	Delivery = api.Delivery
	// Messages are the messages of one answer. Range over All to get each.
	Messages = api.Messages
	// Result says where one message was stored.
	Result = api.Result
	// Results say where a batch's messages were stored. Range over All to get each.
	Results = api.Results

	// Duration is a setting's length of time.
	Duration = api.Duration
	// LogSettings configure a log; nil is the default.
	LogSettings = api.LogSettings
	// LogInfo is a log's settings and counts.
	LogInfo = api.Log
	// Position is a place in a log.
	Position = api.Position
	// Page is one read's messages, and where to read on.
	Page = api.ReadAnswer
	// Truncated says how many messages a truncate deleted, and what is left.
	Truncated = api.Truncated

	// GroupInfo is a consumer group's members, offsets and lag.
	GroupInfo = api.Group
	// Polled is one poll's messages, and the cursor that commits them.
	Polled = api.PollAnswer
	// Membership lists a member's partitions.
	Membership = api.Membership

	// QueueSettings configure a queue; nil is the default.
	QueueSettings = api.QueueSettings
	// Backoff is a queue's pause after a nack.
	Backoff = api.Backoff
	// QueueInfo is a queue's settings and counts.
	QueueInfo = api.Queue
	// Receipt stands for one delivery of a queue's message.
	Receipt = api.Receipt
	// Received is one receive's messages, and those of its acks that were stale.
	Received = api.ReceiveAnswer
	// Settled says how many receipts held, and which were stale.
	Settled = api.Settled

	// Error is a failure with a kind, a description and details.
	Error = core.Error
	// ErrorKind is the class of an Error, and a target for errors.Is.
	ErrorKind = core.Kind
)

// The kinds of body.
const (
	Bytes     = core.Bytes
	Text      = core.Text
	JSON      = core.JSON
	Tombstone = core.Tombstone
)

// The two ends of a log.
const (
	Earliest = api.Earliest
	Latest   = api.Latest
)

// The kinds of error. All but OutcomeUnknown, Damaged and Internal mean that nothing happened.
const (
	Invalid          = core.Invalid
	Unauthorized     = core.Unauthorized
	Forbidden        = core.Forbidden
	NotFound         = core.NotFound
	Conflict         = core.Conflict
	StaleReceipt     = core.StaleReceipt
	StaleCommit      = core.StaleCommit
	TooLarge         = core.TooLarge
	OffsetOutOfRange = core.OffsetOutOfRange
	QueueFull        = core.QueueFull
	Busy             = core.Busy
	Internal         = core.Internal
	Damaged          = core.Damaged
	Unavailable      = core.Unavailable
	OutcomeUnknown   = core.OutcomeUnknown
	DiskFull         = core.DiskFull
)

// AtOffset is the position of an offset.
func AtOffset(offset int64) Position { return api.AtOffset(offset) }

// AtTime is the position of the first message stored at or after t.
func AtTime(t time.Time) Position { return api.AtTime(t) }
