package kafkatest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
)

func (a topicAdmin) configsOf(kind kmsg.ConfigResourceType, name string) kmsg.DescribeConfigsResponseResource {
	resource := kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name}
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{resource}}
	return ask[*kmsg.DescribeConfigsResponse](a.rig, a.cl, request).Resources[0]
}

// wantConfigs checks the configs that are set for a topic.
func (a topicAdmin) wantConfigs(topic, want string) {
	a.t.Helper()
	set := client.KafkaConfig{}
	for _, config := range a.configsOf(kmsg.ConfigResourceTypeTopic, topic).Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			set[config.Name] = *config.Value
		}
	}
	if set.String() != want {
		a.t.Errorf("topic %s has the configs %q, want %q", topic, set, want)
	}
}

func (a topicAdmin) alter(topic string, op kmsg.IncrementalAlterConfigOp, configs ...string) int16 {
	resource := kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
	}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: &value}
		resource.Configs = append(resource.Configs, change)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	return ask[*kmsg.IncrementalAlterConfigsResponse](a.rig, a.cl, request).Resources[0].ErrorCode
}

func (a topicAdmin) settings(topic string) client.LogSettings {
	a.t.Helper()
	info, err := a.native().Log(topic).Get(a.ctx)
	a.must(err)
	return info.LogSettings
}

func TestTopicConfigsAndLogSettingsFollowEachOther(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	a.mustCreate("plain", 1)
	a.wantConfigs("plain", "")
	if s := a.settings("plain"); *s.MaxAge != client.Duration(7*24*time.Hour) || !*s.KeysPerPartition {
		t.Errorf("a plain topic has the settings %+v", s)
	}

	a.mustCreate("t", 1, "cleanup.policy=compact", "retention.ms=60000", "segment.bytes=52428800")
	if s := a.settings("t"); s.MaxAge != nil || !*s.Compact {
		t.Errorf("a compacted topic has the settings %+v", s)
	}
	r.Restart()
	a = r.topicAdmin()
	a.wantConfigs("t", "cleanup.policy=compact retention.ms=60000 segment.bytes=52428800")
	a.wantCode("appending", a.alter("t", kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy=delete"), nil)
	if s := a.settings("t"); s.MaxAge == nil || *s.MaxAge != client.Duration(time.Minute) {
		t.Errorf("with delete in its policy, the topic has the settings %+v", s)
	}

	log := r.native().Log("t")
	_, err := log.Patch(r.ctx, client.LogSettings{UseAppendTime: new(true)}, "max_age", "compact_after")
	r.must(err)
	const set = kmsg.IncrementalAlterConfigOpSet
	a.wantCode("a bad pair", a.alter("t", set, "flush.ms=1", "no.such=1"), kerr.InvalidConfig)
	a.wantCode("a repeat", a.alter("t", set, "flush.ms=1", "flush.ms=2"), kerr.InvalidRequest)
	a.wantCode("deleting", a.alter("t", kmsg.IncrementalAlterConfigOpDelete, "segment.bytes"), nil)
	a.wantConfigs("t", "cleanup.policy=compact,delete message.timestamp.type=LogAppendTime retention.ms=-1")

	_, err = log.Patch(r.ctx, client.LogSettings{KafkaConfig: &client.KafkaConfig{"no.such": "1"}})
	if !errors.Is(err, client.Invalid) {
		t.Errorf("an unknown config from a native client gave %v", err)
	}
}

func TestAlterConfigsLeavesANativeLogsRetention(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	_, err := r.native().Log("t").Put(r.ctx, client.LogSettings{})
	r.must(err)
	replace := func(kind kmsg.ConfigResourceType, name, config string, dryRun bool) int16 {
		resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
		resource.Configs = []kmsg.AlterConfigsRequestResourceConfig{{Name: config, Value: new("100")}}
		request := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
		request.ValidateOnly = dryRun
		return ask[*kmsg.AlterConfigsResponse](r, a.cl, request).Resources[0].ErrorCode
	}
	a.wantCode("the first", replace(kmsg.ConfigResourceTypeTopic, "t", "retention.bytes", false), nil)
	a.wantCode("the second", replace(kmsg.ConfigResourceTypeTopic, "t", "segment.ms", false), nil)
	a.wantCode("a dry run", replace(kmsg.ConfigResourceTypeTopic, "t", "flush.ms", true), nil)
	a.wantConfigs("t", "retention.ms=-1 segment.ms=100")

	a.wantCode("no topic", replace(kmsg.ConfigResourceTypeTopic, "u", "flush.ms", false), kerr.UnknownTopicOrPartition)
	a.wantCode("a broker", replace(kmsg.ConfigResourceTypeBroker, "1", "num.partitions", false), kerr.InvalidRequest)
	for _, config := range a.configsOf(kmsg.ConfigResourceTypeBroker, "1").Configs {
		if config.Name == "log.cleanup.policy" && *config.Value == "delete" && config.ReadOnly {
			return
		}
	}
	t.Error("the broker does not report its default policy")
}
