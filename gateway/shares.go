package gateway

import (
	"context"

	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

func (g *Gateway) declareShareGroups() {
	shares := g.bridge.Shares
	// A session lives only in its leader's memory, so another leader refuses a request that is sent again.
	g.declareRouteless("shares.fetch", repeatable, slowAs(shares.Fetch)).permit = permitConsumers
	// These are frequent, and their answers are about as large as what their requests or members have paid for.
	for name, h := range map[string]handler{
		"shares.heartbeat":   lockedAs(g, shares.Heartbeat),
		"shares.acknowledge": lockedAs(g, shares.Acknowledge),
	} {
		h.reserves = true
		g.declareRouteless(name, repeatable, h).permit = permitConsumers
	}
	// This must not raise the data's format. It stores something only if there is a session, which has done that.
	g.declareRouteless("shares.disconnect", readsOnly, reservingItself(locked(g, shares.Disconnect)))

	g.declareRouteless("shares.describe", readsOnly, lockedAs(g, shares.Describe))
	g.declareRouteless("shares.offsets", readsOnly, slowAs(g.shareOffsets))
	g.declareRouteless("shares.list", readsOnly, lockedAs(g, shares.List))
	g.declareRouteless("group_configs.get", readsOnly, lockedAs(g, shares.Configs))
	for _, op := range []*Operation{
		g.declareRouteless("shares.seek", atMostOnce, lockedAs(g, shares.Seek)),
		g.declareRouteless("shares.delete_offsets", atMostOnce, lockedAs(g, shares.DeleteOffsets)),
		g.declareRouteless("shares.delete", atMostOnce, lockedAs(g, shares.Delete)),
		g.declareRouteless("group_configs.alter", repeatable, lockedAs(g, shares.AlterConfigs)),
	} {
		op.Action = access.Manage // so that each call is logged as a change
	}
}

func (g *Gateway) shareOffsets(
	caller protoapi.Caller, request *protoapi.ShareOffsetsRequest,
) (func(context.Context) (*protoapi.ShareOffsets, error), error) {
	return func(ctx context.Context) (*protoapi.ShareOffsets, error) {
		return g.bridge.Shares.Offsets(ctx, caller, request)
	}, nil
}
