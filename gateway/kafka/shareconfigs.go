package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// This file has the configs of groups, which consumer groups have as well as share groups.

// describeGroupConfigs holds the answer's memory only during the call, since the response has its own reservation.
func (s *session) describeGroupConfigs(ctx context.Context, group string) (configs []describedConfig, _ *core.Error) {
	ctx, hold := s.gateway.Load.Memory.NewHold(ctx)
	defer hold.Release()
	request := &protoapi.GroupRequest{Group: core.EscapeName(group)}
	answer, err := call[protoapi.GroupConfigs](ctx, s, "group_configs.get", request)
	if err != nil {
		return nil, err
	}
	for _, config := range answer.Configs {
		valueType := kmsg.ConfigTypeString
		if config.IsNumber {
			valueType = kmsg.ConfigTypeInt
		}
		source := kmsg.ConfigSourceDefaultConfig
		if config.IsSet {
			source = kmsg.ConfigSourceGroupConfig
		}
		configs = append(configs, describeConfig(config.Name, config.Value, valueType, source))
	}
	return configs, nil
}

func (s *session) editGroupConfigs(ctx context.Context, edit *configEdit) *core.Error {
	request := &protoapi.AlterGroupConfigsRequest{
		Group: core.EscapeName(edit.name), Changes: map[string]*string{}, Replace: edit.replace, DryRun: edit.dryRun,
	}
	for _, change := range edit.changes {
		switch change.Op {
		case protoapi.SetConfig:
			request.Changes[change.Name] = &change.Value
		case protoapi.DeleteConfig:
			request.Changes[change.Name] = nil
		default:
			return reason.InvalidSetting.Errorf(core.Invalid,
				"%s: no config of a group is a list; set or delete it", core.Quote(change.Name))
		}
	}
	_, err := call[api.Nothing](ctx, s, "group_configs.alter", request)
	return err
}
