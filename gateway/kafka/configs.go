package kafka

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/topicconfig"
)

// topicConfigsBytes is about what the description of all configs of a topic or a broker takes.
const topicConfigsBytes = 8 << 10

// describedOthers is how many groups and brokers one request may describe. A group need not exist to have configs.
const describedOthers = 1000

var errTooManyOthers = core.Errorf(core.Invalid,
	"a request describes the configs of at most %d groups and brokers; split it", describedOthers)

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

// describeConfig makes a config that is its own first synonym.
func describeConfig(name, value string, valueType kmsg.ConfigType, source kmsg.ConfigSource) describedConfig {
	return describedConfig{
		Name: name, Value: &value, ConfigType: valueType, Source: source,
		IsDefault:      source == kmsg.ConfigSourceDefaultConfig,
		ConfigSynonyms: []configSynonym{{Name: name, Value: &value, Source: source}},
	}
}

func (s *session) describeConfigs(ctx context.Context, request *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	resources := mergeResources(request.Resources)
	var logs []protoapi.LogRef
	for _, resource := range resources {
		if resource.ResourceType == kmsg.ConfigResourceTypeTopic {
			logs = append(logs, logByName(resource.ResourceName))
		}
	}
	topics := s.describeTopics(ctx, protoapi.DescribeTopicsRequest{Logs: logs, WithConfigs: true})
	// Tools ask for all topics at once. Those with the same configs share one description.
	shared := map[string][]describedConfig{}
	for i := range topics {
		shared[api.KafkaConfig(topics[i].Configs).String()] = nil
	}
	descriptions := len(shared) + min(len(resources)-len(topics), describedOthers)
	if err := reserveTopicResponse(ctx, descriptions*topicConfigsBytes); err != nil {
		return nil, err
	}

	response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
	others := 0
	for _, resource := range resources {
		if resource.ResourceType != kmsg.ConfigResourceTypeTopic {
			others++
		}
		var configs []describedConfig
		var err *core.Error
		switch kind := resource.ResourceType; {
		case kind == kmsg.ConfigResourceTypeTopic:
			key := api.KafkaConfig(topics[0].Configs).String()
			if shared[key] == nil {
				shared[key] = s.topicConfigs(topics[0].Configs)
			}
			configs, err = shared[key], topics[0].Err
			topics = topics[1:]
		case others > describedOthers:
			err = errTooManyOthers
		case kind == kmsg.ConfigResourceTypeBroker:
			configs, err = s.brokerConfigs(resource.ResourceName)
		case kind == kmsg.ConfigResourceTypeGroupConfig:
			configs, err = s.describeGroupConfigs(ctx, resource.ResourceName)
		default:
			err = errNoConfigs(resource.ResourceType)
		}
		described := kmsg.DescribeConfigsResponseResource{
			ResourceType: resource.ResourceType, ResourceName: resource.ResourceName,
			ErrorCode: configErrorCode(resource.ResourceType, err), ErrorMessage: messageOf(err),
		}
		if err == nil {
			described.Configs = selectConfigs(configs, resource.ConfigNames, request.IncludeSynonyms)
		}
		response.Resources = append(response.Resources, described)
	}
	return response, nil
}

// mergeResources lists each resource once, with all the configs that are asked of it. A description is far larger than
// its entry in the request, so repeating one would let a small request make a huge response.
func mergeResources(asked []kmsg.DescribeConfigsRequestResource) (merged []kmsg.DescribeConfigsRequestResource) {
	places := map[configResource]int{}
	for _, resource := range asked {
		key := configResource{resource.ResourceType, resource.ResourceName}
		place, seen := places[key]
		switch {
		case !seen:
			places[key] = len(merged)
			merged = append(merged, resource)
		case len(resource.ConfigNames) == 0 || len(merged[place].ConfigNames) == 0:
			merged[place].ConfigNames = nil
		default:
			merged[place].ConfigNames = append(merged[place].ConfigNames, resource.ConfigNames...)
		}
	}
	return merged
}

func configErrorCode(resourceType kmsg.ConfigResourceType, err *core.Error) int16 {
	scope := aboutAdmin
	if resourceType == kmsg.ConfigResourceTypeGroupConfig {
		scope.forbidden = aboutGroup.forbidden
	}
	return scope.code(err)
}

func errNoConfigs(resourceType kmsg.ConfigResourceType) *core.Error {
	return core.Errorf(core.Invalid, "Tandem has no configs for resources of type %d; leave them out", resourceType)
}

// selectConfigs returns the named configs, or all if there are no names. Without withSynonyms, it removes those from
// the configs that it is given.
func selectConfigs(configs []describedConfig, names []string, withSynonyms bool) (selected []describedConfig) {
	for i := range configs {
		if !withSynonyms {
			configs[i].ConfigSynonyms = nil
		}
		if slices.Contains(names, configs[i].Name) {
			selected = append(selected, configs[i])
		}
	}
	if len(names) == 0 {
		return configs
	}
	return selected
}

// topicConfigs describes every config of a topic, given those that are set for it.
func (s *session) topicConfigs(set map[string]string) (configs []describedConfig) {
	for name, definition := range topicconfig.All {
		valueType := kmsg.ConfigType(definition.Type)
		fallback := definition.Default(s.gateway.Limits())
		config := describeConfig(name, fallback, valueType, kmsg.ConfigSourceDefaultConfig)
		config.ConfigSynonyms = nil
		if value, isSet := set[name]; isSet {
			config = describeConfig(name, value, valueType, kmsg.ConfigSourceDynamicTopicConfig)
		}
		if definition.Synonym != "" {
			config.ConfigSynonyms = append(config.ConfigSynonyms, configSynonym{
				Name: definition.Synonym, Value: &fallback, Source: kmsg.ConfigSourceDefaultConfig,
			})
		}
		configs = append(configs, config)
	}
	return configs
}

// brokerConfigs describes the defaults of topics, and what else clients and tools ask a broker. The empty name asks
// for the defaults that have been changed while the cluster runs, of which there are none.
func (s *session) brokerConfigs(name string) (configs []describedConfig, _ *core.Error) {
	if name == "" {
		return nil, nil
	}
	brokers, _ := s.brokers()
	if !slices.ContainsFunc(brokers, func(b broker) bool { return strconv.Itoa(int(b.id)) == name }) {
		return nil, core.Errorf(core.Invalid, "there is no broker %s; give an id from the metadata", core.Quote(name))
	}

	limits := s.gateway.Limits()
	for _, definition := range topicconfig.All {
		if definition.Synonym != "" {
			configs = append(configs, describeConfig(definition.Synonym, definition.Default(limits),
				kmsg.ConfigType(definition.Type), kmsg.ConfigSourceDefaultConfig))
		}
	}
	add := func(name, value string, valueType kmsg.ConfigType) {
		configs = append(configs, describeConfig(name, value, valueType, kmsg.ConfigSourceStaticBrokerConfig))
	}
	nodes := strconv.Itoa(len(brokers))
	add("auto.create.topics.enable", strconv.FormatBool(s.protocol.options.AutoCreate), kmsg.ConfigTypeBoolean)
	add("broker.id", name, kmsg.ConfigTypeInt)
	add("default.replication.factor", nodes, kmsg.ConfigTypeInt)
	add("delete.topic.enable", "true", kmsg.ConfigTypeBoolean)
	add("log.cleaner.enable", "true", kmsg.ConfigTypeBoolean)
	add("log.retention.hours", "168", kmsg.ConfigTypeInt)
	add("node.id", name, kmsg.ConfigTypeInt)
	add("num.partitions", strconv.Itoa(defaultPartitions), kmsg.ConfigTypeInt)
	add("offsets.topic.replication.factor", nodes, kmsg.ConfigTypeShort)
	add("socket.request.max.bytes", strconv.Itoa(limits.RequestBytes), kmsg.ConfigTypeInt)
	add("transaction.state.log.replication.factor", nodes, kmsg.ConfigTypeShort)
	for i := range configs {
		configs[i].ReadOnly = true
	}
	return configs, nil
}
