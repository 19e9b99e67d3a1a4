package topicconfig

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// changesOf reads changes such as "a=1 b+=2 c-=3 d", of which the last deletes.
func changesOf(text string) (changes []protoapi.ConfigChange) {
	for word := range strings.FieldsSeq(text) {
		name, value, hasValue := strings.Cut(word, "=")
		change := protoapi.ConfigChange{Name: strings.TrimRight(name, "+-"), Value: value}
		switch {
		case !hasValue:
			change.Op = protoapi.DeleteConfig
		case strings.HasSuffix(name, "+"):
			change.Op = protoapi.AppendConfig
		case strings.HasSuffix(name, "-"):
			change.Op = protoapi.SubtractConfig
		}
		changes = append(changes, change)
	}
	return changes
}

func settingsOf(t *testing.T, text string) (s api.LogSettings) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		t.Fatal(err)
	}
	return s.WithDefaults()
}

func TestANativeLogReportsItsTrueSettings(t *testing.T) {
	for settings, want := range map[string]string{
		`{}`:                                "retention.ms=-1",
		`{"max_age":"7d"}`:                  "",
		`{"compact":true}`:                  "cleanup.policy=compact retention.ms=-1",
		`{"compact":true,"max_age":"1s"}`:   "cleanup.policy=compact,delete retention.ms=1000",
		`{"compact":true,"max_bytes":1000}`: "cleanup.policy=compact,delete retention.ms=-1",

		`{"max_age":"7d","compression":"zstd","use_append_time":true}`: "compression.type=zstd " +
			"message.timestamp.type=LogAppendTime",
		`{"max_age":"2s","kafka_config":{"retention.ms":"1000","segment.ms":"5"}}`: "retention.ms=2000 segment.ms=5",
		`{"kafka_config":{"cleanup.policy":"compact","retention.ms":"1000"}}`: "cleanup.policy=delete " +
			"retention.ms=-1",
	} {
		if got := api.KafkaConfig(Of(settingsOf(t, settings))).String(); got != want {
			t.Errorf("%s has the configs %q, want %q", settings, got, want)
		}
	}
}

func TestAlteringANativeLogLeavesItsOtherSettings(t *testing.T) {
	for _, test := range []struct{ before, steps, after string }{
		{`{}`, "segment.ms=5", `{}`},
		{`{"max_age":"1500us","index_keys":true}`, "retention.bytes=9",
			`{"max_age":"1500us","index_keys":true,"max_partition_bytes":9}`},
		{`{"compact":true}`, "cleanup.policy+=delete", `{"compact":true}`},
		{`{}`, "cleanup.policy=compact; cleanup.policy=delete", `{"index_keys":true,"keys_per_partition":true}`},
		{`{"compact":true,"max_age":"1s"}`, "cleanup.policy-=delete", `{"compact":true}`},
		{`{"compact":true,"max_age":"1s"}`, "cleanup.policy-=delete; cleanup.policy+=delete",
			`{"compact":true,"max_age":"1s"}`},
		{`{"compact":true}`, "retention.ms=1000", `{"compact":true}`},
		{`{"compact":true}`, "retention.ms=1000; cleanup.policy+=delete", `{"compact":true,"max_age":"1s"}`},
		{`{}`, "retention.ms", `{"max_age":"7d"}`},
		{`{"max_age":"1s"}`, "retention.ms=" + forever, `{}`},
	} {
		s := settingsOf(t, test.before)
		for step := range strings.SplitSeq(test.steps, ";") {
			altered, err := Alter(s, changesOf(step), false)
			if err != nil {
				t.Fatal(err)
			}
			s = altered.WithDefaults()
		}
		s.KafkaConfig = nil
		if !reflect.DeepEqual(s, settingsOf(t, test.after)) {
			got, _ := json.Marshal(s)
			t.Errorf("%s after %q is %s, want %s", test.before, test.steps, got, test.after)
		}
	}
}

func TestReplacingResetsOnlyWhatKafkaHasSet(t *testing.T) {
	s := settingsOf(t, `{"compact_after":"1s","kafka_config":{"min.compaction.lag.ms":"1000","segment.ms":"5"}}`)
	s, err := Alter(s, changesOf("flush.ms=1"), true)
	if got := api.KafkaConfig(Of(s)).String(); err != nil || got != "flush.ms=1 retention.ms=-1" {
		t.Fatalf("the configs are %q, with the error %v", got, err)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	for _, changes := range []string{
		"retention.hours=1", "retention.hours", "retention.ms=-2", "retention.ms=soon", "retention.ms+=1",
		"segment.bytes=2147483648", "cleanup.policy=shred", "cleanup.policy=compact", "preallocate=maybe",
		"min.cleanable.dirty.ratio=NaN", "message.timestamp.after.max.ms=1000", "remote.storage.enable=true",
		"min.compaction.lag.ms=2 max.compaction.lag.ms=1",
		"leader.replication.throttled.replicas=0:" + strings.Repeat("1", api.KafkaConfigBytes-3),
	} {
		_, err := Alter(settingsOf(t, `{"max_bytes":1000}`), changesOf(changes), false)
		if err == nil || reason.Of(core.AsError(err)) != reason.InvalidSetting {
			t.Errorf("%.60q gave the error %v", changes, err)
		}
	}
}

func TestEveryDefaultIsAllowed(t *testing.T) {
	defaults := api.KafkaConfig{}
	for name, definition := range All {
		defaults[name] = definition.Default(new(core.DefaultLimits()))
	}
	if err := Check(&defaults); err != nil {
		t.Fatal(err)
	}
}

// A topic that only Kafka's clients configure behaves like a plain map of configs.
func TestATopicReportsExactlyWhatWasSet(t *testing.T) {
	choices := map[string][]string{
		cleanupPolicy:   {"delete", "compact", "compact,delete", "delete,compact", ""},
		retentionMs:     {"-1", "0", "1000", week, forever},
		retentionBytes:  {"-5", "-1", "0", "1000", forever},
		tombstoneMs:     {"0", "86400000", forever},
		minCompactionMs: {"0", "5"},
		maxMessageBytes: {"0", "1000"},
		timestampType:   {"CreateTime", "LogAppendTime"},
		compressionType: {"producer", "uncompressed", "lz4", "zstd"},
		"segment.ms":    {"1", week},
	}
	rapid.Check(t, func(t *rapid.T) {
		model := configs{}
		s, err := New(1, nil)
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			replace := rapid.IntRange(0, 9).Draw(t, "replace") == 9
			if replace {
				clear(model)
			}
			change := protoapi.ConfigChange{Name: rapid.SampledFrom(slices.Sorted(maps.Keys(choices))).Draw(t, "name")}
			change.Value = rapid.SampledFrom(choices[change.Name]).Draw(t, "value")
			model[change.Name] = change.Value
			if rapid.IntRange(0, 3).Draw(t, "delete") == 3 {
				change.Op = protoapi.DeleteConfig
				delete(model, change.Name)
			}
			s, err = Alter(s.WithDefaults(), []protoapi.ConfigChange{change}, replace)
			if got := Of(s); err != nil || !maps.Equal(got, model) {
				t.Fatalf("the configs are %v, with the error %v; want %v", got, err, model)
			}
			if !model.policyHas("delete") && (s.MaxAge != nil || s.MaxPartitionBytes != nil) {
				t.Fatalf("retention applies under %v", model)
			}
		}
	})
}
