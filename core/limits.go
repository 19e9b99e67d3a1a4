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

	Connections   int           // to each of the HTTP and NATS ports
	Subscriptions int           // over all WebSockets
	WaitingCalls  int           // long polls at all doors
	InFlightBytes int           // requests that have arrived and are not yet answered
	MemoryBytes   int           // all work in progress together; 0 makes it follow the three limits above
	ClientTimeout time.Duration // how long a client may take over a request, leave an answer unread or stay silent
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
		MessageBytes: 1 << 27, RequestBytes: 1 << 28, AnswerBytes: 1 << 27, Messages: 50_000, KeyBytes: 16 << 10, Headers: 1024,
		HeaderBytes: 512 << 10, JSONDepth: 1000, ExpressionBytes: 64 << 10, Partitions: 1 << 15, Wait: MaxDuration,
		Connections: 1 << 20, Subscriptions: 1 << 24, WaitingCalls: 1 << 20, InFlightBytes: math.MaxInt, ClientTimeout: MaxDuration,
	}
}

const leastMemoryBytes = 16 << 20

// Check refuses limits that the storage format or the doors cannot honour.
func (l Limits) Check() error {
	widest := WidestLimits()
	for _, limit := range []struct {
		flag        string
		value, most int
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
		if limit.value < 1 || limit.value > limit.most {
			return Errorf(Invalid, "--%s is %d; it must be from 1 to %d", limit.flag, limit.value, limit.most)
		}
	}
	if l.MemoryBytes != 0 && l.MemoryBytes < leastMemoryBytes {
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

// StallTimeout is how long a client may pause within a request, or before it has said who it is.
func (l Limits) StallTimeout() time.Duration { return min(l.ClientTimeout, 10*time.Second) }

// ErrRequestTooLarge is what every door says of a request past RequestBytes.
func (l Limits) ErrRequestTooLarge() error {
	return Errorf(TooLarge, "a request takes at most %d bytes, after decompression; split it, or raise --max-request", l.RequestBytes)
}

// Fixed bounds of the API.
const (
	MaxNameBytes   = 200
	MaxPriority    = 9
	MaxReasonBytes = 4 << 10
	MaxQuotedBytes = 80
	Tokens         = 1000
	TokenPatterns  = 256          // patterns of one token
	TokenSlots     = Tokens + 256 // NATS accounts that a cluster gives its tokens in turn
	SecretBytes    = 1 << 10
	MaxListItems   = 1000
	PageBytes      = 4 << 20 // where a page of a list stops taking items
	TrialBytes     = 1 << 20 // changed messages that one try shows
	HistoryPoints  = 1 << 17 // past values kept for all logs together, and as many for all queues
	// MaxDuration keeps every deadline within a 64-bit count of nanoseconds.
	MaxDuration = 100 * 365 * 24 * time.Hour
	// AnswerOverhead is charged to an answer for each message beside its own bytes.
	AnswerOverhead = 128
)

// Fixed bounds of the store.
const (
	BatchBytes       = 256 << 10 // a stored batch takes no more records past this
	BatchRecords     = 4096      // nor past this, which keeps its references small
	SegmentBytes     = 32 << 20  // a journal segment takes no more entries past this
	StagedBytes      = 16 << 20  // writers wait while the next entry is this large
	CheckpointBytes  = 4 << 20   // an overlay this large starts a checkpoint
	OverlayBytes     = 8 << 20   // writers wait while the overlay is this large
	ValueBytes       = 1<<20 - 1 // below Badger's threshold, so its value log stays empty
	CacheBytes       = 16 << 20  // verified batches kept in memory
	OpenSegments     = 64        // segment files held open for reading
	MinFreeBytes     = 512 << 20 // the most free disk space that is kept, unless --min-free says more
	Backups          = 2         // backups under way at a time
	StoredBatchBytes = 1 << 30   // no batch that a backup holds is larger, packed or not
	TurnKeys         = 8192      // keys that one turn spends on work that a later turn could do
	SweepKeys        = 2048      // keys that background work changes in one turn
)

// Fixed bounds of the engines.
const (
	MergedPartitions     = 128       // partitions that one read interleaves
	RememberedRuns       = 1 << 17   // of all logs' indexes, kept from one read for the next
	ScanWork             = 16 << 20  // about the bytes that one filtered call looks at before it answers
	ScanOverhead         = 256       // charged to that for each message beside its own bytes
	CompactedPlaces      = 1 << 17   // superseded messages that one round of compaction sorts
	GroupMembers         = 4096      // members of one group
	Groups               = 10_000    // groups of one log
	Handovers            = 4         // former owners that a partition remembers
	ParcelMessages       = 512       // messages that one queue key describes
	WindowMessages       = 1024      // ready messages of one priority held in memory
	WindowParcels        = 64        // or this many keys' worth
	LeasedMessages       = 1_000_000 // leases that one queue gives out at a time
	DrawnQueues          = 8         // full queues that one receive by a pattern takes from, since each costs index entries
	NamedConsumers       = 10_000    // consumers that one queue tells apart
	PendingRanges        = 32        // stretches of seqs that a filtered receive has yet to scan, for one priority
	Bindings             = 100_000   // bindings of one exchange
	CapturedSubjects     = 256       // subjects that one exchange captures
	Deliveries           = 1_000_000 // messages times destinations in one publish
	IndexEntries         = 210_000   // keys that one publish or transaction adds to all its logs and queues
	CascadedBindings     = 250_000   // bindings that one request deletes with their destination
	DerivedBytes         = 64 << 20  // records that one publish's transforms and keys make
	PackedBytes          = 32 << 20  // copies of one publish that are made to compress them for several logs
	TransactionOps       = 1000
	PreparedTransactions = 10_000
	TransactionOffsets   = 100_000 // partitions that one transaction commits
	PreparedOffsets      = 20_000  // partitions that one prepared transaction commits
	Feeds                = 10_000
	TimerParcels         = 256 // expiries and due times handled in one turn
)

// Fixed bounds of the doors.
const (
	SocketRequests      = 1024      // unanswered requests on one WebSocket before it stops reading
	SocketBytes         = 16 << 20  // or this many bytes of them
	UnreadBytes         = 4 << 20   // no more messages are loaded for a WebSocket that has this much unread
	SocketCalls         = 256       // reads and receives under way on one WebSocket
	SocketSubscriptions = 1024      // subscriptions on one WebSocket
	DeliveryBytes       = 1 << 20   // where a subscription's frame stops taking messages
	NATSSubscriptions   = 100_000   // subscriptions on one NATS connection
	GreetingBytes       = 4 << 10   // a WebSocket frame before the socket has shown a token
	SpareConnections    = 256       // connections past the limit that are kept just long enough to be told so
	IntakeArrivals      = 1 << 18   // not used; kept for programs that name it
	NATSPendingBytes    = 256 << 20 // in a cluster, what the NATS server itself holds for one connection or route before it cuts it off
	IntakeReplies       = 1 << 16   // NATS requests waiting for their sync
	IntakeCalls         = 4096      // NATS reads and receives under way
	TapBytes            = 16 << 20  // what an exchange's subscription may fall behind by
	PooledBufferBytes   = 4 << 20   // larger buffers are not kept for reuse
)

// Fixed bounds of the cluster.
const (
	PartBytes      = 1_000_000 // of an entry in one message of the replicated stream
	FetchBytes     = 4 << 20   // of the stream that a follower reads at a time
	StreamBytes    = 256 << 20 // of the stream that are kept for a node that is down or slow
	RestoringBytes = 4 << 30   // and for one that is taking a snapshot
	TunnelBytes    = 4 << 20   // on their way through one tunnel, in each direction
	Tunnels        = 64        // open on one node
	KnownNodes     = 32        // that a node remembers having heard
)
