package core

import (
	"math"
	"time"
)

// Limits are the bounds that an operator can change, each with a flag.
type Limits struct {
	MessageBytes    int           // one message's body
	RequestBytes    int           // one request, after decompression
	AnswerBytes     int           // where an answer stops taking more messages
	Messages        int           // messages or receipts in one request or answer
	KeyBytes        int           // a key; also an id, a route and the other text fields
	Headers         int           // headers on one message
	HeaderBytes     int           // their names and values together
	JSONDepth       int           // nesting of a JSON body
	ExpressionBytes int           // the text of a filter, transform or key expression
	Partitions      int           // partitions of one log
	Wait            time.Duration // the longest long poll

	Connections   int           // to each port
	Subscriptions int           // over all WebSockets
	WaitingCalls  int           // long polls, over all protocols
	InFlightBytes int           // requests that have arrived and are not yet answered
	MemoryBytes   int           // all work in progress together; 0 makes it follow the three limits above
	ClientTimeout time.Duration // how long a client may take to send a request, to read an answer, or stay silent
}

// DefaultLimits returns the limits of a server started without flags.
func DefaultLimits() Limits {
	return Limits{
		MessageBytes:    4 << 20,
		RequestBytes:    8 << 20,
		AnswerBytes:     8 << 20,
		Messages:        10_000,
		KeyBytes:        1 << 10,
		Headers:         64,
		HeaderBytes:     32 << 10,
		JSONDepth:       128,
		ExpressionBytes: 4 << 10,
		Partitions:      1024,
		Wait:            time.Minute,
		Connections:     10_000,
		Subscriptions:   20_000,
		WaitingCalls:    8192,
		InFlightBytes:   96 << 20,
		ClientTimeout:   2 * time.Minute,
	}
}

// WidestLimits returns the highest that each limit can be set to.
func WidestLimits() Limits {
	return Limits{
		MessageBytes:    1 << 27,
		RequestBytes:    1 << 28,
		AnswerBytes:     1 << 27,
		Messages:        50_000,
		KeyBytes:        16 << 10,
		Headers:         1024,
		HeaderBytes:     512 << 10,
		JSONDepth:       1000,
		ExpressionBytes: 64 << 10,
		Partitions:      1 << 15,
		Wait:            MaxDuration,
		Connections:     1 << 20,
		Subscriptions:   1 << 24,
		WaitingCalls:    1 << 20,
		InFlightBytes:   math.MaxInt,
		ClientTimeout:   MaxDuration,
	}
}

const minMemoryBytes = 16 << 20

// Check refuses limits that the storage format or the protocols cannot honour.
func (l Limits) Check() error {
	widest := WidestLimits()
	for _, limit := range []struct {
		flag           string
		value, highest int
	}{
		{"max-message", l.MessageBytes, widest.MessageBytes},
		{"max-request", l.RequestBytes, widest.RequestBytes},
		{"max-answer", l.AnswerBytes, widest.AnswerBytes},
		{"max-messages", l.Messages, widest.Messages},
		{"max-key", l.KeyBytes, widest.KeyBytes},
		{"max-headers", l.Headers, widest.Headers},
		{"max-header-bytes", l.HeaderBytes, widest.HeaderBytes},
		{"max-json-depth", l.JSONDepth, widest.JSONDepth},
		{"max-expression", l.ExpressionBytes, widest.ExpressionBytes},
		{"max-partitions", l.Partitions, widest.Partitions},
		{"max-connections", l.Connections, widest.Connections},
		{"max-subscriptions", l.Subscriptions, widest.Subscriptions},
		{"max-waiting", l.WaitingCalls, widest.WaitingCalls},
		{"max-in-flight", l.InFlightBytes, widest.InFlightBytes},
	} {
		if limit.value < 1 || limit.value > limit.highest {
			return Errorf(Invalid, "--%s is %d; it must be from 1 to %d", limit.flag, limit.value, limit.highest)
		}
	}
	if l.MemoryBytes != 0 && l.MemoryBytes < minMemoryBytes {
		return Errorf(Invalid, "--max-memory is %d; it must be at least 16MiB", l.MemoryBytes)
	}
	if l.Wait < 0 {
		return Errorf(Invalid, "--max-wait must not be negative")
	}
	if l.ClientTimeout <= 0 {
		return Errorf(Invalid, "--client-timeout must be longer than 0")
	}
	return nil
}

// StallTimeout is how long a client may pause within a request, or before it has authenticated.
func (l Limits) StallTimeout() time.Duration { return min(l.ClientTimeout, 10*time.Second) }

// ErrRequestTooLarge is the error, in every protocol, for a request larger than RequestBytes.
func (l Limits) ErrRequestTooLarge() error {
	return Errorf(TooLarge, "a request takes at most %d bytes, after decompression; split it, or raise --max-request",
		l.RequestBytes)
}

// Fixed bounds of the API.
const (
	MaxNameBytes   = 200          // a name or a pattern
	MaxPriority    = 9            // priorities start at 0
	MaxReasonBytes = 4 << 10      // the reason that a nack gives
	MaxQuotedBytes = 80           // how much of a user's text an error quotes
	Tokens         = 1000         // named tokens of one server
	TokenPatterns  = 256          // patterns of one token
	TokenSlots     = Tokens + 256 // NATS accounts that a cluster has for its tokens, one for each
	SecretBytes    = 1 << 10      // a token's secret
	MaxListItems   = 1000         // items on one page of a list
	PageBytes      = 4 << 20      // where a page of a list stops taking items
	TrialBytes     = 1 << 20      // transformed messages shown by one dry run of an exchange's routing
	HistoryPoints  = 1 << 17      // past values kept for all logs together, and as many for all queues
	// MaxDuration keeps every deadline within a 64-bit count of nanoseconds.
	MaxDuration = 100 * 365 * 24 * time.Hour
	// AnswerOverhead is what each message counts toward an answer's size, beside its own bytes.
	AnswerOverhead = 128
)

// Fixed bounds of what other brokers' protocols bring.
const (
	MaxForeignNameBytes = 255 // a name before it is escaped, which can make it three times as long
	MaxHeaderDepth      = 32  // tables and arrays within each other, in a header or in the properties
)

// Fixed bounds of the store.
const (
	BatchBytes       = 256 << 10 // a stored batch takes no more records past this
	BatchRecords     = 4096      // nor past this many, which keeps its references small
	SegmentBytes     = 32 << 20  // a journal segment takes no more entries past this
	StagedBytes      = 16 << 20  // writers wait while the journal's next entry is this large
	CheckpointBytes  = 4 << 20   // an overlay this large starts a checkpoint
	OverlayBytes     = 8 << 20   // writers wait while the overlay is this large
	ValueBytes       = 1<<20 - 1 // one value in Badger; below its threshold, so that its value log stays empty
	CacheBytes       = 16 << 20  // verified batches kept in memory
	OpenSegments     = 64        // segment files held open for reading
	MinFreeBytes     = 512 << 20 // the default --min-free is a tenth of the disk, up to this
	Backups          = 2         // backups under way at a time
	StoredBatchBytes = 1 << 30   // one batch in a backup, compressed or not
	TurnKeys         = 8192      // keys that divisible work handles before it releases the write lock
	SweepKeys        = 2048      // keys that background work changes before it releases the write lock
)

// Fixed bounds of the engines.
const (
	MergedPartitions     = 128       // partitions that one read interleaves
	RememberedRuns       = 1 << 17   // index entries in the index cache that all logs share
	ScanWork             = 16 << 20  // about the bytes that one filtered call scans before it answers
	ScanOverhead         = 256       // what each message counts toward ScanWork, beside its own bytes
	CompactedPlaces      = 1 << 17   // superseded messages that one round of compaction collects
	GroupMembers         = 4096      // members of one group
	Groups               = 10_000    // groups of one log
	Handovers            = 4         // former owners that a group remembers for each partition
	ParcelMessages       = 512       // messages in one parcel: those that a queue stores under one key
	WindowMessages       = 1024      // ready messages of one priority held in memory
	WindowParcels        = 64        // or this many parcels of them
	LeasedMessages       = 1_000_000 // leases that one queue gives out at a time
	DrawnQueues          = 8         // queues with messages that one receive by pattern takes from
	NamedConsumers       = 10_000    // consumer names that one queue tracks
	PendingRanges        = 32        // ranges of seqs that a filtered consumer has yet to scan, for one priority
	Bindings             = 100_000   // bindings of one exchange
	CapturedSubjects     = 256       // subjects that one exchange captures
	Deliveries           = 1_000_000 // messages times destinations in one publish
	IndexEntries         = 210_000   // keys that one publish or transaction adds to all its logs and queues
	CascadedBindings     = 250_000   // bindings that one request deletes with their destination
	DerivedBytes         = 64 << 20  // records that one publish's transforms and key expressions make
	PackedBytes          = 32 << 20  // copies that one publish makes to compress its messages for several logs
	TransactionOps       = 1000      // ops of one transaction
	PreparedTransactions = 10_000    // transactions that wait for a commit or a rollback
	TransactionOffsets   = 100_000   // partitions that one transaction commits
	PreparedOffsets      = 20_000    // partitions that one prepared transaction commits
	Feeds                = 10_000    // feeds of one server
	Followers            = 10_000    // queues of one server that follow a log
	LogFollowers         = 1000      // those that follow one log
	FollowedPartitions   = 500_000   // partitions that all of them follow, when one is added
	FollowerMessages     = 100_000   // live messages in one of them
	FollowerLeases       = 20_000    // those that one consumer holds
	TimerParcels         = 256       // parcels that expire or become due before the write lock is released
)

// Fixed bounds of the protocols.
const (
	SocketRequests      = 1024      // unanswered requests on one WebSocket before it stops reading
	SocketBytes         = 16 << 20  // or this many bytes of them
	UnreadBytes         = 4 << 20   // no more messages are loaded for a WebSocket that has this much unread
	SocketCalls         = 256       // reads and receives under way on one WebSocket
	SocketSubscriptions = 1024      // subscriptions on one WebSocket
	DeliveryBytes       = 1 << 20   // where a subscription's frame stops taking messages
	NATSSubscriptions   = 100_000   // subscriptions on one NATS connection
	GreetingBytes       = 4 << 10   // a WebSocket frame before the client has authenticated
	SpareConnections    = 256       // connections past the limit, accepted only to tell them that they are refused
	IntakeArrivals      = 1 << 18   // not used; kept for programs that name it
	NATSPendingBytes    = 256 << 20 // what a cluster's NATS server buffers for a connection or route before closing it
	IntakeReplies       = 1 << 16   // NATS requests whose answers wait for the disk's sync
	IntakeCalls         = 4096      // NATS reads and receives under way
	TapBytes            = 16 << 20  // how far a live subscriber of an exchange may fall behind
	PooledBufferBytes   = 4 << 20   // larger buffers are not kept for reuse
)

// Fixed bounds of the cluster.
const (
	PartBytes      = 1_000_000 // how much of a journal entry goes into one message of the replicated stream
	FetchBytes     = 4 << 20   // how much of that stream a follower reads at a time
	StreamBytes    = 256 << 20 // how much of it is kept for a node that is down or slow
	RestoringBytes = 4 << 30   // how much of it is kept for a node that is receiving a snapshot
	TunnelBytes    = 4 << 20   // bytes in flight in each direction of a tunnel, which is a byte stream between nodes
	Tunnels        = 64        // tunnels open on one node
	KnownNodes     = 32        // nodes that one node remembers having heard from
)
