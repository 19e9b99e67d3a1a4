package client

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// These are the types of the server's API under the client's own names, so that a program needs only this import.
// Follow an alias's link for its fields and methods.
type (
	// Message is what you publish: a body, with an optional key, headers, ID and options for delivery.
	Message = core.Message
	// BodyKind says how to interpret a message's body: as [Bytes], [Text], [JSON] or a [Tombstone].
	BodyKind = core.BodyKind
	// Delivery is a message as a consumer gets it. From a log it has a partition and an offset. From a queue it has
	// a sequence number (Seq), an attempt count and a [Receipt].
	Delivery = api.Delivery
	// Messages holds the messages of one read, poll, receive or peek. Range over All to get each [Delivery].
	Messages = api.Messages
	// Result says where one message was stored: at a partition and an offset in a log, at a Seq in a queue, or at
	// the places in Routed if it went through an exchange.
	Result = api.Result
	// Results holds a [Result] for each message of a batch, in order. Range over All to get them.
	Results = api.Results

	// Duration is a [time.Duration] in a setting. In JSON it is a string such as "30s".
	Duration = api.Duration
	// LogSettings configure a log. A nil field stands for its default.
	LogSettings = api.LogSettings
	// KafkaConfig has the configs that Kafka's clients have set for a log.
	KafkaConfig = api.KafkaConfig
	// LogInfo is a log's settings and statistics.
	LogInfo = api.Log
	// Position is a place in a log: [Earliest], [Latest], [AtOffset], [AtTime], or a cursor. A cursor is the Next of
	// an earlier answer, and holds a place in each partition.
	Position = api.Position
	// Page holds the messages of one [Log.Read]. Its Next is the position from which to continue.
	Page = api.ReadAnswer
	// Truncated says how many messages [Log.Truncate] deleted, and what is left.
	Truncated = api.Truncated

	// GroupInfo is a consumer group's members, offsets and lag.
	GroupInfo = api.Group
	// Polled holds the messages of one [Member.Poll]. Commit its Next once they are handled.
	Polled = api.PollAnswer
	// Membership lists the partitions that are assigned to a member of a consumer group.
	Membership = api.Membership

	// QueueSettings configure a queue. A nil field stands for its default.
	QueueSettings = api.QueueSettings
	// Backoff sets how long a nacked message waits before it is delivered again. The wait doubles with each attempt.
	Backoff = api.Backoff
	// QueueInfo is a queue's settings and statistics.
	QueueInfo = api.Queue
	// Receipt identifies one delivery of a queue's message, like a delivery tag in AMQP. Pass it to ack, nack or
	// extend. It is stale once the server has taken that delivery back.
	Receipt = api.Receipt
	// Received holds the messages of one [Queue.Receive]. Its Stale lists the receipts that the call could not ack.
	Received = api.ReceiveAnswer
	// Settled is the result of an ack, a nack or an extend: how many receipts were valid, and which were stale.
	Settled = api.Settled
	// State is the state of a queue's message: [Ready], [Leased], [Delayed] or [Dead].
	State = api.State
	// Peeked is one page of a [Queue.Peek].
	Peeked = api.PeekAnswer
	// Done counts the messages that [Queue.Purge] or [Queue.Redrive] changed.
	Done = api.Done

	// ExchangeSettings configure an exchange. A nil field stands for its default.
	ExchangeSettings = api.ExchangeSettings
	// ExchangeInfo is an exchange's settings and statistics.
	ExchangeInfo = api.Exchange
	// BindingSettings say which of an exchange's messages go where.
	BindingSettings = api.BindingSettings
	// BindingInfo is a binding's settings and statistics.
	BindingInfo = api.Binding
	// Destination names one queue, log, exchange or NATS subject.
	Destination = api.Destination

	// TransactionInfo is a transaction's state, and once it is committed, each op's result.
	TransactionInfo = api.Transaction
	// FeedSettings say which of a log's messages go where.
	FeedSettings = api.FeedSettings
	// FeedInfo is a feed's settings and progress.
	FeedInfo = api.Feed

	// TokenSettings say what a named token allows.
	TokenSettings = api.TokenSettings
	// Allow lists, for each action, the patterns of the names on which a token may take it.
	Allow = api.Allow
	// TokenInfo describes a named token.
	TokenInfo = api.Token
	// Self is the name and the permissions of the token that a client uses.
	Self = api.Self
	// Node is the server's version, health, disk and connections.
	Node = api.Node
	// Cluster lists a cluster's nodes, as one of them sees them.
	Cluster = api.Cluster
	// ClusterNode is one node of a [Cluster].
	ClusterNode = api.ClusterNode

	// Error is a failure with a kind, a description and details. Get it with errors.As.
	Error = core.Error
	// ErrorKind is the class of an [Error]. Test for one with errors.Is(err, client.NotFound).
	ErrorKind = core.Kind
)

// The values of [BodyKind]. A Tombstone has no body, and marks its key as deleted in a compacted log.
const (
	Bytes     = core.Bytes
	Text      = core.Text
	JSON      = core.JSON
	Tombstone = core.Tombstone
)

// The two ends of a log: its oldest message, and the place after its newest.
const (
	Earliest = api.Earliest
	Latest   = api.Latest
)

// The values of [State]. A Ready message can be received, a Leased one is with a consumer, a Delayed one is not yet
// due, and a Dead one has been dead-lettered. AllStates selects every state in a peek or a purge.
const (
	Ready     = api.Ready
	Leased    = api.Leased
	Delayed   = api.Delayed
	Dead      = api.Dead
	AllStates = api.AllStates
)

// The states of a transaction.
const (
	Prepared   = api.Prepared
	Committed  = api.Committed
	RolledBack = api.RolledBack
)

// The roles of a [ClusterNode].
const (
	RoleLeader    = api.RoleLeader
	RoleFollower  = api.RoleFollower
	RoleJoining   = api.RoleJoining
	RoleRestoring = api.RoleRestoring
	RoleDown      = api.RoleDown
)

// The states of a feed.
const (
	FeedRunning = api.FeedRunning
	FeedDone    = api.FeedDone
	FeedFailed  = api.FeedFailed
)

// The values of [ErrorKind]. After OutcomeUnknown, Damaged or Internal, a request may or may not have taken effect.
// Every other kind means that nothing happened. Busy and Unavailable are temporary, so try again later.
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
	Unroutable       = core.Unroutable
	TransformFailed  = core.TransformFailed
	QueueFull        = core.QueueFull
	Busy             = core.Busy
	Internal         = core.Internal
	Damaged          = core.Damaged
	Unavailable      = core.Unavailable
	OutcomeUnknown   = core.OutcomeUnknown
	DiskFull         = core.DiskFull
)

// AtOffset returns the position of an offset.
func AtOffset(offset int64) Position { return api.AtOffset(offset) }

// AtTime returns the position of the first message stored at or after t.
func AtTime(t time.Time) Position { return api.AtTime(t) }
