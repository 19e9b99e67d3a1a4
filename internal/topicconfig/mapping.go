package topicconfig

import (
	"math"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// mapping ties a config to a setting. Writing what was read leaves what is read as it is.
type mapping struct {
	name  string
	read  func(*api.LogSettings) string
	write func(s *api.LogSettings, value string)
}

// unlimited is Kafka's value for a retention that deletes nothing.
const unlimited = "-1"

var mappings = []mapping{
	{retentionMs, func(s *api.LogSettings) string { return formatMillis(s.MaxAge, unlimited) }, writeMaxAge},
	{
		retentionBytes,
		func(s *api.LogSettings) string { return formatSize(s.MaxPartitionBytes, math.MaxInt64, unlimited) },
		writeMaxPartitionBytes,
	},
	{
		tombstoneMs,
		func(s *api.LogSettings) string { return formatMillis(s.TombstoneAge, "") },
		func(s *api.LogSettings, value string) { s.TombstoneAge = parseMillis(value) },
	},
	{
		minCompactionMs,
		func(s *api.LogSettings) string { return formatMillis(s.CompactAfter, "0") },
		func(s *api.LogSettings, value string) { s.CompactAfter = onlyIf(value != "0", parseMillis(value)) },
	},
	{
		maxMessageBytes,
		func(s *api.LogSettings) string { return formatSize(s.MaxBatchBytes, math.MaxInt32, "") },
		func(s *api.LogSettings, value string) { s.MaxBatchBytes = onlyIf(value != "", parseSize(value)) },
	},
	{
		timestampType, readTimestampType,
		func(s *api.LogSettings, value string) { s.UseAppendTime = onlyIf(value == "LogAppendTime", new(true)) },
	},
	{compressionType, readCompression, writeCompression},
}

// settings returns those of a log that has only ever been configured through Kafka.
func (c configs) settings() api.LogSettings {
	s := api.LogSettings{Compact: new(c.policyHas("compact"))}
	for _, m := range mappings {
		m.write(&s, c.value(m.name))
	}
	if !c.policyHas("delete") {
		s.MaxAge, s.MaxPartitionBytes = nil, nil
	}
	return s
}

// applyRetention sets the retention whatever the policy is.
func (c configs) applyRetention(s *api.LogSettings) {
	writeMaxAge(s, c.value(retentionMs))
	writeMaxPartitionBytes(s, c.value(retentionBytes))
}

// writeMaxAge takes a retention that is longer than any setting, such as the largest number, to mean for ever.
func writeMaxAge(s *api.LogSettings, value string) {
	millis := number(value)
	s.MaxAge = nil
	if millis >= 0 && millis <= core.MaxDuration.Milliseconds() {
		s.MaxAge = new(api.Duration(time.Duration(max(millis, 1)) * time.Millisecond))
	}
}

// writeMaxPartitionBytes takes a size that is larger than any disk to mean no limit.
func writeMaxPartitionBytes(s *api.LogSettings, value string) {
	const largest = 1 << 53 // JSON keeps numbers up to this exact
	bytes := number(value)
	s.MaxPartitionBytes = onlyIf(bytes >= 0 && bytes <= largest, parseSize(value))
}

func readTimestampType(s *api.LogSettings) string {
	if s.UseAppendTime != nil && *s.UseAppendTime {
		return "LogAppendTime"
	}
	return "CreateTime"
}

func readCompression(s *api.LogSettings) string {
	if *s.Compression == api.Zstd {
		return "zstd"
	}
	return "producer"
}

// writeCompression answers the wish for any codec with the one in which logs are stored.
func writeCompression(s *api.LogSettings, value string) {
	s.Compression = new(api.Zstd)
	if value == "producer" || value == "uncompressed" {
		s.Compression = new(api.NoCompression)
	}
}

func onlyIf[T any](condition bool, setting *T) *T {
	if !condition {
		return nil
	}
	return setting
}

// number reads a value that has been checked.
func number(value string) int64 {
	parsed, _ := strconv.ParseInt(value, 10, 64)
	return parsed
}

func parseMillis(value string) *api.Duration {
	millis := min(number(value), core.MaxDuration.Milliseconds())
	return new(api.Duration(time.Duration(millis) * time.Millisecond))
}

// formatMillis rounds up, so that a short duration does not read as none.
func formatMillis(setting *api.Duration, unset string) string {
	if setting == nil {
		return unset
	}
	return strconv.FormatInt((time.Duration(*setting) + time.Millisecond - 1).Milliseconds(), 10)
}

// parseSize turns 0, which no setting takes, into the 1 that has the same effect.
func parseSize(value string) *api.Size { return new(api.Size(max(number(value), 1))) }

func formatSize(setting *api.Size, largest int64, unset string) string {
	if setting == nil {
		return unset
	}
	return strconv.FormatInt(min(int64(*setting), largest), 10)
}
