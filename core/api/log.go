package api

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// The values of a log's Compression.
const (
	NoCompression = "none"
	Zstd          = "zstd"
)

// LogSettings configure a log. In a request nil means the default; in an answer, unset.
type LogSettings struct {
	// Partitions may grow but never shrink.
	Partitions *int `json:"partitions" min:"1" wire:"Partitions"`
	// MaxAge and MaxBytes delete the oldest messages. Without them nothing is deleted unless asked.
	MaxAge   *Duration `json:"max_age" min:"1" wire:"MaxAge"`
	MaxBytes *Size     `json:"max_bytes" min:"1" wire:"MaxBytes"`
	// Compact keeps only each key's newest message.
	Compact *bool `json:"compact" wire:"Compact"`
	// IndexKeys allows lookups and ExpectKeyOffset. A compacted log always has it.
	IndexKeys *bool `json:"index_keys" wire:"IndexKeys"`
	// TombstoneAge is how long a compacted log keeps a tombstone.
	TombstoneAge *Duration `json:"tombstone_age" wire:"TombstoneAge"`
	Compression  *string   `json:"compression" wire:"Compression"`
	DedupWindow  *Duration `json:"dedup_window" wire:"DedupWindow"`
	// IdleTimeout deletes the log after that long without a publish, a reader or a group member.
	IdleTimeout *Duration `json:"idle_timeout" min:"1" wire:"IdleTimeout"`

	// MaxPartitionBytes deletes the oldest messages of each partition that is larger.
	MaxPartitionBytes *Size `json:"max_partition_bytes,omitempty" min:"1" wire:"MaxPartitionBytes"`
	// KeysPerPartition makes a message supersede only those with its key in its own partition.
	KeysPerPartition *bool `json:"keys_per_partition,omitempty" wire:"KeysPerPartition"`
	// CompactAfter is how long compaction leaves a new message alone.
	CompactAfter *Duration `json:"compact_after,omitempty" wire:"CompactAfter"`
	// MaxBatchBytes refuses a larger batch from a Kafka producer. It also lets one of its records be that large, up to
	// the size of a request, where the server's limit for a message is lower.
	MaxBatchBytes *Size `json:"max_batch_bytes,omitempty" min:"1" wire:"MaxBatchBytes"`
	// UseAppendTime gives Kafka's clients the time of the append in place of the producer's.
	UseAppendTime *bool `json:"use_append_time,omitempty" wire:"UseAppendTime"`
	// KafkaConfig remembers the topic's configs as Kafka's clients have set them. It has no effect of its own: where
	// a config has a setting, the setting counts. It is a pointer so that settings stay comparable.
	KafkaConfig *KafkaConfig `json:"kafka_config,omitempty" wire:"KafkaConfig"`
}

// KafkaConfig has the values of a Kafka topic's configs, by name.
type KafkaConfig map[string]string

// String lists the configs by name, as in "cleanup.policy=compact segment.ms=1000".
func (c KafkaConfig) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		pairs = append(pairs, name+"="+c[name])
	}
	return strings.Join(pairs, " ")
}

// KafkaConfigBytes bounds the names and values of a log's KafkaConfig together.
const KafkaConfigBytes = 4 << 10

// WithDefaults fills in what is not given.
func (s LogSettings) WithDefaults() LogSettings {
	orDefault(&s.Partitions, 1)
	orDefault(&s.Compact, false)
	orDefault(&s.IndexKeys, false)
	if *s.Compact {
		s.IndexKeys = s.Compact
	}
	orDefault(&s.TombstoneAge, Duration(24*time.Hour))
	orDefault(&s.Compression, NoCompression)
	orDefault(&s.DedupWindow, DefaultDedupWindow)

	// These are off by default. Unset, they leave the log's stored form as earlier releases know it.
	unsetIfZero(&s.KeysPerPartition)
	unsetIfZero(&s.CompactAfter)
	unsetIfZero(&s.UseAppendTime)
	if s.KafkaConfig != nil && len(*s.KafkaConfig) == 0 {
		s.KafkaConfig = nil
	}
	return s
}

func unsetIfZero[T comparable](setting **T) {
	var zero T
	if *setting != nil && **setting == zero {
		*setting = nil
	}
}

// LogEdit creates a log or changes its settings.
type LogEdit struct {
	Edit        `wire:"Edit"`
	LogSettings `wire:"LogSettings"`
}

// Log describes a log.
type Log struct {
	Identity    `wire:"Identity"`
	LogSettings `wire:"LogSettings"`
	Stats       LogStats `json:"stats" wire:"Stats"`
}

// LogStats count what a log holds now.
type LogStats struct {
	Messages   int64            `json:"messages" wire:"Messages"`
	Bytes      int64            `json:"bytes" wire:"Bytes"`
	Partitions []PartitionStats `json:"partitions" wire:"Partitions"`
}

// PartitionStats give a partition's range of offsets. Latest is the next one to be used.
type PartitionStats struct {
	Partition int   `json:"partition" wire:"Partition"`
	Earliest  int64 `json:"earliest" wire:"Earliest"`
	Latest    int64 `json:"latest" wire:"Latest"`
	// Stable is where readers stop while a Kafka producer's transaction is not over. It is nil if that is Latest.
	Stable *int64 `json:"stable,omitempty" wire:"Stable"`
}

// ReadRequest reads a log without changing anything.
type ReadRequest struct {
	Target `wire:"Target"`
	// From is Earliest unless given.
	From Position `json:"from,omitempty" wire:"From"`
	// Partition is nil for all of them.
	Partition *int `json:"partition,omitempty" wire:"Partition"`
	// Max is 100 unless given.
	Max int `json:"max,omitempty" min:"1" wire:"Max"`
	// MaxBytes ends the answer earlier than the server's limit would.
	MaxBytes Size     `json:"max_bytes,omitempty" wire:"MaxBytes"`
	Wait     Duration `json:"wait,omitempty" wire:"Wait"`
	// Filter and Key keep only the messages that match.
	Filter string  `json:"filter,omitempty" wire:"Filter"`
	Key    *string `json:"key,omitempty" wire:"Key"`
	// KeyBase64 gives Key in base64. Binding the request moves it there.
	KeyBase64 *string `json:"key_base64,omitempty" wire:"KeyBase64"`
}

// DefaultReadMax is a read's Max unless it is given.
const DefaultReadMax = 100

// LimitBytes implements [Sized].
func (r *ReadRequest) LimitBytes(maxBytes int) { r.MaxBytes.limit(maxBytes) }

// MayWait implements [Sized].
func (r *ReadRequest) MayWait() bool { return r.Wait > 0 }

// ReadAnswer is one page of a log.
type ReadAnswer struct {
	Messages `json:"-" wire:"Messages"`
	// Next is where to read on.
	Next Position `json:"next" wire:"Next"`
	// More reports that a read from Next has something to look at without waiting.
	More bool `json:"more" wire:"More"`
}

// LookupRequest asks for a key's newest message.
type LookupRequest struct {
	Target `wire:"Target"`
	Key    *string `json:"key" wire:"Key"`
	// KeyBase64 gives Key in base64. Binding the request moves it there.
	KeyBase64 *string `json:"key_base64,omitempty" wire:"KeyBase64"`
}

// Found is the one message of a lookup. In JSON it is that message itself.
type Found struct {
	Messages `json:"-" wire:"Messages"`
}

func (f *Found) appendJSON(dst []byte) []byte {
	dst = f.Runs[0].AppendMessages(dst, ' ')
	return dst[:len(dst)-1]
}

// TruncateRequest deletes the messages before a position.
type TruncateRequest struct {
	Target `wire:"Target"`
	Before Position `json:"before" wire:"Before"`
	// Partition is nil for all of them.
	Partition *int `json:"partition,omitempty" wire:"Partition"`
	// DryRun only counts.
	DryRun bool `json:"dry_run,omitempty" wire:"DryRun"`
}

// IsDryRun reports that the request changes nothing.
func (r *TruncateRequest) IsDryRun() bool { return r.DryRun }

// Truncated says how many messages went, and what is left.
type Truncated struct {
	Done       int64            `json:"done" wire:"Done"`
	Partitions []PartitionStats `json:"partitions" wire:"Partitions"`
}
