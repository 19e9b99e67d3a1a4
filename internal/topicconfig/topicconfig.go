// Package topicconfig translates between the configs of a Kafka topic and the settings of a log.
//
// The settings are the truth, since the engine acts on them and native clients may change them at any time. Beside
// them, kafka_config remembers every config that a Kafka client has set, as it was set. That is the only record of a
// config that has no setting, and of a retention that does not apply because the policy lacks "delete".
//
// [Of] reports a remembered or default value for as long as it explains the log's settings, and otherwise the value
// that the setting has. [Alter] changes a setting only if the configs call for another value than they did before, so
// that what Kafka cannot express, such as a max_age of half a millisecond, outlasts changes to other configs.
package topicconfig

import (
	"maps"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// configs has the values that are set for a topic, by name.
type configs map[string]string

func (c configs) value(name string) string {
	if value, isSet := c[name]; isSet {
		return value
	}
	return known[name].defaultValue
}

func (c configs) policyHas(action string) bool {
	return slices.Contains(splitList(c.value(cleanupPolicy)), action)
}

// remembered returns a copy of a log's kafka_config.
func remembered(s api.LogSettings) configs {
	c := configs{}
	if s.KafkaConfig != nil {
		maps.Copy(c, *s.KafkaConfig)
	}
	return c
}

// Of returns the configs that are set for a log. All others have their defaults.
func Of(s api.LogSettings) map[string]string {
	c := remembered(s)
	deletes := s.MaxAge != nil || s.MaxBytes != nil || s.MaxPartitionBytes != nil
	policyHolds := c.policyHas("compact") == *s.Compact && (c.policyHas("delete") || !deletes)
	if !policyHolds {
		c[cleanupPolicy] = policyOf(*s.Compact, deletes)
	}
	expected := c.settings()
	if !policyHolds {
		// The log was configured natively, so no retention is waiting for "delete" to join the policy.
		c.applyRetention(&expected)
	}
	for _, m := range mappings {
		if actual := m.read(&s); actual != m.read(&expected) {
			c[m.name] = actual
		}
	}
	return c
}

func policyOf(compacts, deletes bool) string {
	switch {
	case compacts && deletes:
		return "compact,delete"
	case compacts:
		return "compact"
	}
	return "delete"
}

// KeepsRecords reports whether a log's policy forbids deleting records by their offsets.
func KeepsRecords(s api.LogSettings) bool { return !configs(Of(s)).policyHas("delete") }

// New returns the settings of a new topic.
func New(partitions int, changes []protoapi.ConfigChange) (api.LogSettings, error) {
	s := configs{}.settings()
	s.Partitions = &partitions
	s.KeysPerPartition = new(true)
	return Alter(s, changes, false)
}

// Alter returns a log's settings after some changes. With replace, the configs that Kafka's clients have set before
// go back to their defaults. What was set natively stays, or a client that sets one config would begin to expire a
// log that was meant to keep everything.
func Alter(s api.LogSettings, changes []protoapi.ConfigChange, replace bool) (api.LogSettings, error) {
	before := configs(Of(s))
	after := maps.Clone(before)
	kept := remembered(s)
	maps.DeleteFunc(kept, func(name, value string) bool { return before[name] != value })
	if replace {
		maps.DeleteFunc(after, func(name, _ string) bool { return kept.has(name) })
	}
	for _, change := range changes {
		if err := after.change(change); err != nil {
			return s, reason.InvalidSetting.For(err)
		}
		kept[change.Name] = after[change.Name]
	}
	maps.DeleteFunc(kept, func(name, _ string) bool { return !after.has(name) })
	if err := after.checkFor(s); err != nil {
		return s, reason.InvalidSetting.For(err)
	}

	old, wanted := before.settings(), after.settings()
	for _, m := range mappings {
		if m.read(&old) != m.read(&wanted) {
			m.write(&s, m.read(&wanted))
		}
	}
	if *wanted.Compact && !*s.Compact {
		s.KeysPerPartition = new(true)
	}
	s.Compact = wanted.Compact
	s = remember(s, kept, after)
	if err := s.Check(); err != nil {
		return s, reason.InvalidSetting.For(err)
	}
	return s, nil
}

func (c configs) has(name string) bool {
	_, isSet := c[name]
	return isSet
}

// remember stores the kept configs, and those of all that the settings would no longer tell.
func remember(s api.LogSettings, kept, all configs) api.LogSettings {
	s.KafkaConfig = new(api.KafkaConfig(kept))
	if !maps.Equal(Of(s), all) {
		// A retention that does not apply is only reported beside a remembered policy.
		for _, name := range []string{cleanupPolicy, retentionMs, retentionBytes} {
			if all.has(name) {
				kept[name] = all[name]
			}
		}
	}
	if len(kept) == 0 {
		s.KafkaConfig = nil
	}
	return s
}

func (c configs) change(change protoapi.ConfigChange) error {
	definition, isKnown := known[change.Name]
	if !isKnown {
		return core.Unknown("topic config", change.Name, names)
	}
	if len(change.Value) > api.KafkaConfigBytes {
		return core.Errorf(core.Invalid,
			"%s: it is longer than %d bytes; shorten it", change.Name, api.KafkaConfigBytes)
	}
	if change.Op == protoapi.DeleteConfig {
		delete(c, change.Name)
		return nil
	}
	if change.Op != protoapi.SetConfig && definition.Type != List {
		return core.Errorf(core.Invalid, "%s is not a list; set it, instead of appending or subtracting", change.Name)
	}

	value := strings.TrimSpace(change.Value)
	switch change.Op {
	case protoapi.AppendConfig:
		value = c.value(change.Name) + "," + value
	case protoapi.SubtractConfig:
		unwanted := splitList(value)
		items := splitList(c.value(change.Name))
		items = slices.DeleteFunc(items, func(item string) bool { return slices.Contains(unwanted, item) })
		value = strings.Join(items, ",")
	}
	value, err := definition.normalize(value)
	if err != nil {
		return core.AsError(err).In("%s", change.Name)
	}
	c[change.Name] = value
	return nil
}

// checkFor refuses configs that contradict each other, or a setting of the log that no config stands for.
func (c configs) checkFor(s api.LogSettings) error {
	if number(c.value(minCompactionMs)) > number(c.value(maxCompactionMs)) {
		return core.Errorf(core.Invalid, "%s is more than %s; lower it", minCompactionMs, maxCompactionMs)
	}
	if s.MaxBytes != nil && !c.policyHas("delete") {
		return core.Errorf(core.Invalid, `%s: the log has the setting max_bytes, which would go on deleting; `+
			`keep "delete" in the policy, or remove that setting through Tandem's own API`, cleanupPolicy)
	}
	return nil
}

// Check refuses a kafka_config from a native client that no Kafka client could have set.
func Check(given *api.KafkaConfig) error {
	if given == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(*given)) {
		c := configs{}
		if err := c.change(protoapi.ConfigChange{Name: name, Value: (*given)[name]}); err != nil {
			return core.AsError(err).In("kafka_config")
		}
		if c[name] != (*given)[name] {
			return core.Errorf(core.Invalid, "kafka_config: %s: write it as %s", name, core.Quote(c[name]))
		}
	}
	return nil
}
