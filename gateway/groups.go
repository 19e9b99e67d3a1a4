package gateway

import (
	"context"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareGroups() {
	const group = " /v1/logs/{name}/groups/{group}"
	logs := g.bridge.Logs
	poll := g.declare("groups.poll", "POST"+group+"/poll", access.Consume,
		"Join a group and read this member's partitions", slow(g.poll))
	resendIf(poll, func(request *api.PollRequest) bool { return request.Commit == "" })
	g.declare("groups.commit", "POST"+group+"/commit", access.Consume,
		"Record how far a member has got", locked(g, logs.Commit))
	g.declare("groups.heartbeat", "POST"+group+"/heartbeat", access.Consume,
		"Keep a member's session alive", locked(g, logs.Heartbeat))
	g.declare("groups.leave", "POST"+group+"/leave", access.Consume,
		"Hand a member's partitions on at once", locked(g, logs.Leave))
	g.declare("groups.seek", "POST"+group+"/seek", access.Manage,
		"Move a group to another place in its log", serial(logs.Seek))
	g.declare("groups.get", "GET"+group, access.View,
		"Show a group's members and lag", locked(g, logs.GetGroup))
	g.declare("groups.delete", "DELETE"+group, access.Manage,
		"Forget a group's offsets and members", locked(g, logs.DeleteGroup))
	g.declare("groups.list", "GET /v1/logs/{name}/groups", access.View,
		"List a log's groups", locked(g, logs.ListGroups))
}

func (g *Gateway) poll(request *api.PollRequest) (func(context.Context) (*api.PollAnswer, error), error) {
	poller, err := g.bridge.Logs.Join(request, false)
	return func(ctx context.Context) (*api.PollAnswer, error) {
		defer poller.Close()
		return poller.Read(ctx, time.Duration(request.Wait))
	}, err
}
