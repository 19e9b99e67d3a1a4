package shares

import (
	"maps"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// configsNoun is the kind of resource under which a group's configs are stored, by the group's id.
const configsNoun = "group config"

// configuredGroups bounds the ids that have configs.
const configuredGroups = 10_000

// loadConfigs leaves configs that it does not know as they are, since a newer node may have set them.
func loadConfigs(stored store.Definition[configValues]) (store.Definition[configValues], error) {
	for _, rule := range configRules {
		if value, isSet := stored.Settings[rule.name]; isSet && rule.checkValue(value) != nil {
			return stored, store.Damagef("its %s is damaged", rule.name)
		}
	}
	return stored, nil
}

func (c *Coordinator) configsOf(id string) configValues {
	stored, _ := c.configs.Get(id)
	return stored.Settings
}

// Config returns one of a group's configs, or "" if it is not set.
func (c *Coordinator) Config(id, name string) string { return c.configsOf(id)[name] }

// checkConfigs refuses a caller that is not allowed an action on all the logs of a group, of whatever kind. The configs
// of a group without logs will apply to whoever takes its id, so the id then stands in for them as a name.
func (c *Coordinator) checkConfigs(id, action string, allowed func(name string) error) error {
	if err := core.CheckName(id); err != nil {
		return reason.InvalidGroupID.For(err)
	}
	if g := c.groups[id]; g != nil && len(g.queues)+len(g.subscribers) > 0 {
		return g.check(action, allowed)
	}
	logs := c.others.LogsOf(id)
	for _, log := range logs {
		if allowed(log) != nil {
			return errForbidden(id, action)
		}
	}
	if err := allowed(id); err != nil && len(logs) == 0 {
		return reason.GroupForbidden.For(core.AsError(err).In("group %q has no logs yet, so its id counts as one", id))
	}
	return nil
}

// Configs returns every config of a group, which need not exist.
func (c *Coordinator) Configs(
	_ *store.Tx, caller protoapi.Caller, request *protoapi.GroupRequest,
) (*protoapi.GroupConfigs, error) {
	if err := c.checkConfigs(request.Group, "view", caller.CheckView); err != nil {
		return nil, err
	}
	values := c.configsOf(request.Group)
	answer := &protoapi.GroupConfigs{}
	for _, rule := range configRules {
		answer.Configs = append(answer.Configs, protoapi.GroupConfig{
			Name: rule.name, Value: values.text(rule.name),
			IsSet: values[rule.name] != "", IsNumber: rule.check == nil,
		})
	}
	return answer, nil
}

// AlterConfigs changes a group's configs. A share group's queues follow at once.
func (c *Coordinator) AlterConfigs(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.AlterGroupConfigsRequest,
) (*api.Nothing, error) {
	id := strings.Clone(request.Group)
	if err := c.checkConfigs(id, "manage", caller.CheckManage); err != nil {
		return nil, err
	}
	// Anybody can make a group with any free id. Its configs outlast it, and would apply to another token's group.
	if err := caller.CheckManage(id); err != nil {
		return nil, reason.GroupForbidden.For(core.AsError(err).In("a group's configs belong to its id"))
	}
	stored, exists := c.configs.Get(id)
	values, err := stored.Settings.with(request)
	if err != nil {
		return nil, reason.InvalidSetting.For(err)
	}
	if !exists && len(values) > 0 && c.configs.Len() >= configuredGroups {
		return nil, core.Errorf(core.Conflict, "%d groups have configs, which is the limit; "+
			"delete the configs of those that are no longer used", configuredGroups)
	}
	storable, err := c.configs.Check(values)
	if err != nil || request.DryRun {
		return &api.Nothing{}, err
	}

	if len(values) > 0 {
		if !exists {
			stored = c.configs.Define(tx, id, values)
		}
		stored.Settings = values
		c.configs.Put(tx, stored, storable, stored)
	} else if exists {
		c.configs.RemoveKeyless(tx, stored)
	}
	if g := c.groups[id]; g != nil {
		for _, f := range g.queues {
			f.Configure(tx, values.lease(), values.number(deliveryLimit))
		}
	}
	return &api.Nothing{}, nil
}

// with returns the values as a request changes them, if they are valid.
func (values configValues) with(request *protoapi.AlterGroupConfigsRequest) (configValues, error) {
	changed := configValues{}
	if !request.Replace {
		maps.Copy(changed, values)
	}
	for name, value := range request.Changes {
		rule, err := ruleFor(name)
		if err != nil {
			return nil, err
		}
		if value == nil {
			delete(changed, name)
		} else {
			changed[rule.name] = strings.Clone(strings.TrimSpace(*value))
		}
	}
	return changed, changed.check()
}
