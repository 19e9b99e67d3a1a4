package gateway

import (
	"cmp"
	"context"
	"net/http"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/internal/topicconfig"
	"github.com/tandem-mq/tandem/logmode"
)

// This file has the operations on logs as Kafka's topics. Each change is to one log, so that it holds the write lock
// no longer than a native one.

// topicPageBytes is where a page of topics stops taking more. The last may take as much again.
const topicPageBytes = 256 << 10

func (g *Gateway) declareTopics() {
	describe := g.declareRouteless("topics.describe", readsOnly,
		handleFor[protoapi.DescribeTopicsRequest, protoapi.TopicPage](g.describeTopics))
	describe.resultBytes = 2 * topicPageBytes
	offsets := g.declareRouteless("topics.offsets", readsOnly, slowAs(g.listOffsets))
	offsets.resultBytes = topicPageBytes

	g.declareTopicChange("topics.create", http.MethodPut, lockedAs(g, g.createTopic))
	g.declareTopicChange("topics.grow", http.MethodPatch, lockedAs(g, g.growTopic))
	g.declareTopicChange("topics.configure", http.MethodPatch, lockedAs(g, g.configureTopic))
	g.declareTopicChange("topics.delete", http.MethodDelete, lockedAs(g, g.deleteTopic))
	truncate := g.declareTopicChange("topics.truncate", http.MethodPost, slowAs(g.deleteRecords))
	truncate.resultBytes = topicPageBytes
}

// declareTopicChange adds an operation that is safe to resend, and is audited like a native one with that method.
// It is not declared as repeatable, which would raise the data's format even for a request that is refused. The engine
// does that when it stores a setting that needs it.
func (g *Gateway) declareTopicChange(name, method string, h handler) *Operation {
	op := g.declareRouteless(name, readsOnly, h)
	op.Action = access.Manage
	op.Method = method
	op.resultBytes = memory.SmallBytes
	return op
}

// describeTopics only inspects the store, so that clients find their topics when the disk is full too.
func (g *Gateway) describeTopics(caller *access.Caller, request *protoapi.DescribeTopicsRequest) (call Call) {
	page := topicPage{caller: caller, request: request}
	call.answer = &page.TopicPage
	call.ticket, call.err = g.bridge.Store.Inspect(func(*store.Tx) error {
		if request.All {
			page.addAll(g.bridge.Logs)
		} else {
			page.addNamed(g.bridge.Logs)
		}
		return nil
	})
	return call
}

// topicPage is a page of topics while it is being filled.
type topicPage struct {
	protoapi.TopicPage
	caller  *access.Caller
	request *protoapi.DescribeTopicsRequest
	// seen counts the logs that have been looked at, and bytes the size of those that were added.
	seen, bytes int
}

func (p *topicPage) isFull() bool {
	return p.seen >= protoapi.TopicsPerPage || p.bytes >= topicPageBytes
}

func (p *topicPage) addAll(logs *logmode.Engine) {
	last := ""
	logs.Ascend(p.request.After+"\x00", func(name string, l *logmode.Log) bool {
		if p.isFull() {
			p.Next = last
			return false
		}
		p.seen++
		last = name
		if p.caller.May(access.View, name) {
			p.add(name, l, nil)
		}
		return true
	})
}

func (p *topicPage) addNamed(logs *logmode.Engine) {
	for _, ref := range p.request.Logs {
		if p.isFull() {
			return
		}
		p.seen++
		l, err := logs.FindRef(ref, permissions{p.caller}.CheckView)
		if err == nil {
			ref.Name = l.Name
		}
		p.add(ref.Name, l, err)
	}
}

func (p *topicPage) add(name string, l *logmode.Log, err error) {
	info := protoapi.TopicInfo{
		Name:       name,
		MayPublish: p.caller.May(access.Publish, name),
		MayConsume: p.caller.May(access.Consume, name),
		MayManage:  p.caller.May(access.Manage, name),
	}
	if err != nil {
		info.Err = core.AsError(err)
	} else {
		info.ID = uint64(l.ID)
		info.Partitions = *l.Settings.Partitions
	}
	if err == nil && p.request.WithConfigs {
		info.Configs = topicconfig.Of(l.Settings)
	}
	if err == nil && p.request.WithSizes {
		info.Sizes = l.PartitionBytes()
	}
	p.Topics = append(p.Topics, info)
	p.bytes += memory.SizeOf(&info)
}

func (g *Gateway) createTopic(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.CreateTopicRequest,
) (*protoapi.TopicInfo, error) {
	if err := core.CheckName(request.Name); err != nil {
		return nil, reason.InvalidName.For(err)
	}
	if err := caller.CheckManage(request.Name); err != nil {
		return nil, err
	}
	settings, err := topicconfig.New(request.Partitions, request.Configs)
	if err != nil {
		return nil, err
	}
	l, err := g.bridge.Logs.Create(tx, request.Name, settings, request.Nonce, request.DryRun)
	if err != nil {
		return nil, err
	}
	return &protoapi.TopicInfo{
		Name: request.Name, ID: uint64(l.ID), Partitions: request.Partitions, Configs: topicconfig.Of(settings),
	}, nil
}

func (g *Gateway) growTopic(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.GrowTopicRequest,
) (*protoapi.TopicInfo, error) {
	l, err := g.bridge.Logs.FindRef(protoapi.LogRef{ID: request.ID}, caller.CheckManage)
	if err != nil {
		return nil, err
	}
	settings := l.Settings
	settings.Partitions = new(max(*settings.Partitions, request.Partitions))
	return &protoapi.TopicInfo{Name: l.Name}, l.Configure(tx, settings, request.DryRun)
}

func (g *Gateway) configureTopic(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ConfigureTopicRequest,
) (*protoapi.TopicInfo, error) {
	l, err := g.bridge.Logs.FindRef(protoapi.LogRef{Name: request.Name}, caller.CheckManage)
	if err != nil {
		return nil, err
	}
	settings, err := topicconfig.Alter(l.Settings, request.Changes, request.Replace)
	if err != nil {
		return nil, err
	}
	return &protoapi.TopicInfo{Name: l.Name}, l.Configure(tx, settings, request.DryRun)
}

// deleteTopic never cascades, since Kafka's clients can neither see bindings and feeds nor agree to lose them.
func (g *Gateway) deleteTopic(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.DeleteTopicRequest,
) (*protoapi.TopicInfo, error) {
	l, err := g.bridge.Logs.FindRef(protoapi.LogRef{ID: request.ID}, caller.CheckManage)
	if err != nil {
		return nil, err
	}
	_, err = g.bridge.DeleteLog(tx, &api.DeleteRequest{Target: api.Target{Name: l.Name}})
	if err != nil && core.AsError(err).Kind == core.Conflict {
		err = reason.LogProtected.For(core.AsError(err).In(
			"it would break what Kafka's clients cannot see, so use Tandem's own API"))
	}
	return &protoapi.TopicInfo{Name: l.Name}, err
}

func (g *Gateway) deleteRecords(
	caller protoapi.Caller, request *protoapi.DeleteRecordsRequest,
) (func(context.Context) (*protoapi.FoundOffsets, error), error) {
	var l *logmode.Log
	ticket, err := g.bridge.Store.Inspect(func(*store.Tx) (err error) {
		l, err = g.bridge.Logs.FindRef(protoapi.LogRef{Name: request.Name}, caller.CheckManage)
		if err == nil && topicconfig.KeepsRecords(l.Settings) {
			err = reason.LogProtected.Errorf(core.Conflict,
				`log %q is only compacted; add "delete" to its cleanup.policy first`, l.Name)
		}
		return err
	})
	return func(context.Context) (*protoapi.FoundOffsets, error) {
		if err != nil {
			return nil, cmp.Or(ticket.Wait(), err)
		}
		return l.Cut(request.Cuts)
	}, nil
}

func (g *Gateway) listOffsets(
	caller protoapi.Caller, request *protoapi.ListOffsetsRequest,
) (func(context.Context) (*protoapi.FoundOffsets, error), error) {
	return func(ctx context.Context) (*protoapi.FoundOffsets, error) {
		return g.bridge.Logs.ListOffsets(ctx, caller, request)
	}, nil
}

// putLog is the native put, which takes no kafka_config that Kafka's clients could not be told.
func (g *Gateway) putLog(tx *store.Tx, edit *api.LogEdit) (*api.Log, error) {
	if err := topicconfig.Check(edit.KafkaConfig); err != nil {
		return nil, err
	}
	return g.bridge.Logs.Put(tx, edit)
}
