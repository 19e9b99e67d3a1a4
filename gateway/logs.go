package gateway

import (
	"context"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
)

func (g *Gateway) declareLogs() {
	logs := g.bridge.Logs
	g.declarePublishing("logs", api.LogMode)
	g.declare("logs.read", "GET /v1/logs/{name}/messages", access.Consume,
		"Read from an offset, a time or a cursor", slow(g.readLog))
	g.declare("logs.lookup", "GET /v1/logs/{name}/keys/{key:.*}", access.Consume,
		"Get a key's newest message", async(logs.Lookup))
	g.declare("logs.truncate", "POST /v1/logs/{name}/truncate", access.Manage,
		"Delete the messages before a position", async(ignoringContext(logs.Truncate)))

	put := locked(g, g.putLog)
	g.declare("logs.put", "PUT /v1/logs/{name}", access.Manage, "Create a log or replace its settings", put)
	g.declare("logs.patch", "PATCH /v1/logs/{name}", access.Manage, "Change some of a log's settings", patching(put))
	g.declare("logs.get", "GET /v1/logs/{name}", access.View, "Show a log's settings and counts",
		locked(g, func(_ *store.Tx, request *api.Target) (*api.Log, error) {
			l, err := logs.Find(request.Name)
			if err != nil {
				return nil, err
			}
			return new(l.Describe()), nil
		}))
	g.declare("logs.delete", "DELETE /v1/logs/{name}", access.Manage, "Delete a log and its messages",
		locked(g, g.bridge.DeleteLog))
	g.declare("logs.list", "GET /v1/logs", access.View, "List the logs",
		locked(g, func(_ *store.Tx, request *api.ListRequest) (*api.List[api.Log], error) {
			return logs.List(request), nil
		}))
}

func (g *Gateway) readLog(request *api.ReadRequest) (func(context.Context) (*api.ReadAnswer, error), error) {
	reader, err := g.bridge.Logs.NewReader(request)
	if err == nil && request.From == api.Latest {
		// Resolve "latest" during Start, so that the read sees a publish that is pipelined behind it.
		_, err = reader.Locate()
	}
	return func(ctx context.Context) (*api.ReadAnswer, error) {
		return reader.Read(ctx, time.Duration(request.Wait))
	}, err
}
