package kafka

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// changesPerResource is far more than any resource has configs.
const changesPerResource = 256

// configResource is something that has configs.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// configEdit is what either request to alter configs asks of one resource.
type configEdit struct {
	configResource
	changes []protoapi.ConfigChange
	// replace resets the configs that changes does not name.
	replace, dryRun bool

	// err is why the edit has failed.
	err *core.Error
}

// add notes a change, or the error that it is.
func (e *configEdit) add(name string, op protoapi.ConfigOp, value *string) {
	change := protoapi.ConfigChange{Name: name, Op: op}
	switch {
	case op < protoapi.SetConfig || op > protoapi.SubtractConfig:
		e.err = core.Errorf(core.Invalid,
			"%s: operation %d is unknown; set, delete, append or subtract", core.Quote(name), op)
	case value != nil:
		change.Value = *value
	case op != protoapi.DeleteConfig:
		e.err = errNullConfig(name)
	}
	e.changes = append(e.changes, change)
}

func errNullConfig(name string) *core.Error {
	return core.Errorf(core.Invalid, "%s has no value; give one, or leave the config out", core.Quote(name))
}

// checkConfigChanges refuses changes that cannot be meant, whatever the resource is.
func checkConfigChanges(changes []protoapi.ConfigChange) *core.Error {
	if len(changes) > changesPerResource {
		return core.Errorf(core.Invalid, "nothing has %d configs; give each only once", len(changes))
	}
	seen := map[string]bool{}
	for _, change := range changes {
		if seen[change.Name] {
			return core.Errorf(core.Invalid, "%s is given twice; keep one", core.Quote(change.Name))
		}
		seen[change.Name] = true
	}
	return nil
}

func (s *session) alterConfigs(ctx context.Context, request *kmsg.AlterConfigsRequest) (kmsg.Response, error) {
	edits := make([]configEdit, len(request.Resources))
	for i, resource := range request.Resources {
		edits[i].configResource = configResource{resource.ResourceType, resource.ResourceName}
		edits[i].replace, edits[i].dryRun = true, request.ValidateOnly
		for _, config := range resource.Configs {
			edits[i].add(config.Name, protoapi.SetConfig, config.Value)
		}
	}
	response := request.ResponseKind().(*kmsg.AlterConfigsResponse)
	for _, edit := range s.editConfigs(ctx, edits) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: edit.kind, ResourceName: edit.name,
			ErrorCode: configErrorCode(edit.kind, edit.err), ErrorMessage: messageOf(edit.err),
		})
	}
	return response, nil
}

func (s *session) incrementalAlterConfigs(
	ctx context.Context, request *kmsg.IncrementalAlterConfigsRequest,
) (kmsg.Response, error) {
	edits := make([]configEdit, len(request.Resources))
	for i, resource := range request.Resources {
		edits[i].configResource = configResource{resource.ResourceType, resource.ResourceName}
		edits[i].dryRun = request.ValidateOnly
		for _, config := range resource.Configs {
			edits[i].add(config.Name, protoapi.ConfigOp(config.Op), config.Value)
		}
	}
	response := request.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for _, edit := range s.editConfigs(ctx, edits) {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: edit.kind, ResourceName: edit.name,
			ErrorCode: configErrorCode(edit.kind, edit.err), ErrorMessage: messageOf(edit.err),
		})
	}
	return response, nil
}

// editConfigs makes the edits, and returns one for each resource, with its outcome.
func (s *session) editConfigs(ctx context.Context, all []configEdit) []configEdit {
	edits, errs := distinctEntries(all, func(e configEdit) configResource { return e.configResource })
	var topics []*configEdit
	for i := range edits {
		edit := &edits[i]
		edit.err = cmp.Or(errs[i], edit.err, checkConfigChanges(edit.changes))
		if edit.err != nil {
			continue
		}
		switch edit.kind {
		case kmsg.ConfigResourceTypeTopic:
			topics = append(topics, edit)
		case kmsg.ConfigResourceTypeBroker:
			edit.err = core.Errorf(core.Invalid,
				"a broker's configs are read-only; set the config on each topic, or change the server's flags")
		case kmsg.ConfigResourceTypeGroupConfig:
			edit.err = s.editGroupConfigs(ctx, edit)
		default:
			edit.err = errNoConfigs(edit.kind)
		}
	}
	s.editTopicConfigs(ctx, topics)
	return edits
}

func (s *session) editTopicConfigs(ctx context.Context, edits []*configEdit) {
	changes := make([]topicChange, len(edits))
	for i, edit := range edits {
		changes[i].request = &protoapi.ConfigureTopicRequest{
			TopicChange: protoapi.TopicChange{Name: core.EscapeName(edit.name), DryRun: edit.dryRun},
			Changes:     edit.changes,
			Replace:     edit.replace,
		}
	}
	s.changeTopics(ctx, "topics.configure", changes, time.Now().Add(longestResend))
	for i, edit := range edits {
		edit.err = changes[i].err
	}
}
