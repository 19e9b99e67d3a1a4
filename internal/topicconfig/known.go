package topicconfig

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// Type is the type of a config's value. The numbers are Kafka's.
type Type int8

// The types that configs have.
const (
	Boolean Type = 1
	String  Type = 2
	Int     Type = 3
	Long    Type = 5
	Double  Type = 6
	List    Type = 7
)

// The configs that stand for a log's settings.
const (
	cleanupPolicy   = "cleanup.policy"
	retentionMs     = "retention.ms"
	retentionBytes  = "retention.bytes"
	tombstoneMs     = "delete.retention.ms"
	minCompactionMs = "min.compaction.lag.ms"
	maxCompactionMs = "max.compaction.lag.ms"
	maxMessageBytes = "max.message.bytes"
	timestampType   = "message.timestamp.type"
	compressionType = "compression.type"
)

const (
	week    = "604800000"
	forever = "9223372036854775807"
)

// Definition describes one of Kafka's topic configs.
type Definition struct {
	Type Type
	// Synonym is the broker's config that gives the default, if there is one.
	Synonym      string
	defaultValue string
	// normalize returns a value in its usual form, or an error that says which values there are.
	normalize func(string) (string, error)
}

var known = map[string]Definition{
	cleanupPolicy:   {List, "log.cleanup.policy", "delete", listOf(oneOf("compact", "delete"))},
	retentionMs:     {Long, "log.retention.ms", week, longFrom(-1)},
	retentionBytes:  {Long, "log.retention.bytes", "-1", longFrom(math.MinInt64)},
	tombstoneMs:     {Long, "log.cleaner.delete.retention.ms", "86400000", longFrom(0)},
	minCompactionMs: {Long, "log.cleaner.min.compaction.lag.ms", "0", longFrom(0)},
	maxCompactionMs: {Long, "log.cleaner.max.compaction.lag.ms", forever, longFrom(1)},
	maxMessageBytes: {Int, "message.max.bytes", "", intFrom(0)},
	timestampType:   {String, "log.message.timestamp.type", "CreateTime", oneOf("CreateTime", "LogAppendTime")},
	compressionType: {
		String, "compression.type", "producer", oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
	},

	"message.timestamp.after.max.ms":      {Long, "log.message.timestamp.after.max.ms", forever, anyTimestamp},
	"message.timestamp.before.max.ms":     {Long, "log.message.timestamp.before.max.ms", forever, anyTimestamp},
	"message.timestamp.difference.max.ms": {Long, "log.message.timestamp.difference.max.ms", forever, anyTimestamp},
	"remote.storage.enable":               {Boolean, "", "false", noRemoteStorage},

	"compression.gzip.level":                  {Int, "compression.gzip.level", "-1", between(-1, 9)},
	"compression.lz4.level":                   {Int, "compression.lz4.level", "9", between(1, 17)},
	"compression.zstd.level":                  {Int, "compression.zstd.level", "3", between(-131072, 22)},
	"file.delete.delay.ms":                    {Long, "log.segment.delete.delay.ms", "60000", longFrom(0)},
	"flush.messages":                          {Long, "log.flush.interval.messages", forever, longFrom(1)},
	"flush.ms":                                {Long, "log.flush.interval.ms", forever, longFrom(0)},
	"follower.replication.throttled.replicas": {List, "", "", listOf(replica)},
	"index.interval.bytes":                    {Int, "log.index.interval.bytes", "4096", intFrom(0)},
	"leader.replication.throttled.replicas":   {List, "", "", listOf(replica)},
	"local.retention.bytes":                   {Long, "log.local.retention.bytes", "-2", longFrom(-2)},
	"local.retention.ms":                      {Long, "log.local.retention.ms", "-2", longFrom(-2)},
	"message.downconversion.enable":           {Boolean, "log.message.downconversion.enable", "true", boolean},
	"message.format.version":                  {String, "log.message.format.version", "3.0-IV1", release},
	"min.cleanable.dirty.ratio":               {Double, "log.cleaner.min.cleanable.ratio", "0.5", ratio},
	"min.insync.replicas":                     {Int, "min.insync.replicas", "1", intFrom(1)},
	"preallocate":                             {Boolean, "log.preallocate", "false", boolean},
	"remote.log.copy.disable":                 {Boolean, "", "false", boolean},
	"remote.log.delete.on.disable":            {Boolean, "", "false", boolean},
	"segment.bytes":                           {Int, "log.segment.bytes", "1073741824", intFrom(14)},
	"segment.index.bytes":                     {Int, "log.index.size.max.bytes", "10485760", intFrom(4)},
	"segment.jitter.ms":                       {Long, "log.roll.jitter.ms", "0", longFrom(0)},
	"segment.ms":                              {Long, "log.roll.ms", week, longFrom(1)},
	"unclean.leader.election.enable":          {Boolean, "unclean.leader.election.enable", "false", boolean},
}

var names = slices.Sorted(maps.Keys(known))

// All yields every config, by name.
func All(yield func(string, Definition) bool) {
	for _, name := range names {
		if !yield(name, known[name]) {
			return
		}
	}
}

// Default is the value of a topic that has none of its own.
func (d Definition) Default(limits *core.Limits) string {
	if d.Synonym == known[maxMessageBytes].Synonym {
		return strconv.Itoa(limits.MessageBytes)
	}
	return d.defaultValue
}

func between(lowest, highest int64) func(string) (string, error) {
	return func(value string) (string, error) {
		number, err := strconv.ParseInt(value, 10, 64)
		if err != nil || number < lowest || number > highest {
			return "", core.Errorf(core.Invalid,
				"%s is not allowed; give a whole number from %d to %d", core.Quote(value), lowest, highest)
		}
		return strconv.FormatInt(number, 10), nil
	}
}

func intFrom(lowest int64) func(string) (string, error)  { return between(lowest, math.MaxInt32) }
func longFrom(lowest int64) func(string) (string, error) { return between(lowest, math.MaxInt64) }

func oneOf(choices ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if !slices.Contains(choices, value) {
			return "", core.Unknown("value", value, choices)
		}
		return value, nil
	}
}

func boolean(value string) (string, error) { return oneOf("true", "false")(strings.ToLower(value)) }

func ratio(value string) (string, error) {
	number, err := strconv.ParseFloat(value, 64)
	if inRange := number >= 0 && number <= 1; err != nil || !inRange {
		return "", core.Errorf(core.Invalid, "%s is not allowed; give a number from 0 to 1", core.Quote(value))
	}
	return value, nil
}

func matching(pattern, advice string) func(string) (string, error) {
	rule := regexp.MustCompile(pattern)
	return func(value string) (string, error) {
		if !rule.MatchString(value) {
			return "", core.Errorf(core.Invalid, "%s is not allowed; give %s", core.Quote(value), advice)
		}
		return value, nil
	}
}

var (
	replica = matching(`^(\*|\d+:\d+)$`, "* or pairs such as 0:1, of a partition and a broker")
	release = matching(`^\d+(\.\d+){1,3}(-IV\d+)?$`, "a version of Kafka, such as 3.0")
)

func listOf(item func(string) (string, error)) func(string) (string, error) {
	return func(value string) (string, error) {
		items := splitList(value)
		for _, each := range items {
			if _, err := item(each); err != nil {
				return "", err
			}
		}
		return strings.Join(items, ","), nil
	}
}

// splitList returns a list's items, each only once.
func splitList(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

func anyTimestamp(value string) (string, error) {
	if value != forever {
		return "", core.Errorf(core.Invalid, "Tandem refuses no record for its timestamp; leave this config out, "+
			"or set %s to LogAppendTime if producers' clocks cannot be trusted", timestampType)
	}
	return value, nil
}

func noRemoteStorage(value string) (string, error) {
	if !strings.EqualFold(value, "false") {
		return "", core.Errorf(core.Invalid, "Tandem has no tiered storage; leave this config out")
	}
	return "false", nil
}
