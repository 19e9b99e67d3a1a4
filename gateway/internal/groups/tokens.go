package groups

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// One named token may use half of the server's limits, so that it cannot lock the others out. A group counts for the
// token that last joined it.
const (
	maxTokenGroups = maxGroups / 2
	maxTokenBytes  = maxServerBytes / 2
)

// usage is what one token holds.
type usage struct{ groups, bytes int }

// countForToken adds an established group to its token's usage if sign is 1, and takes it out if sign is -1.
func (g *group) countForToken(sign int) {
	all := g.coordinator.byToken
	if all[g.token] == nil {
		all[g.token] = &usage{}
	}
	used := all[g.token]
	used.groups += sign
	used.bytes += sign * g.bytes
	if used.groups == 0 {
		delete(all, g.token)
	}
}

func (g *group) setToken(token string) {
	if token == g.token {
		return
	}
	g.countForToken(-1)
	g.token = token
	g.countForToken(1)
}

func (g *group) checkTokensRoom(caller protoapi.Caller, newBytes int) error {
	used := g.coordinator.byToken[caller.Token()]
	switch {
	case used == nil || caller.IsAdmin():
	case g.ID == 0 && used.groups >= maxTokenGroups:
		return reason.GroupFull.Errorf(core.Conflict, "token %q has %d of Kafka's groups, which is the limit for one "+
			"token; delete those that are not used", caller.Token(), maxTokenGroups)
	case newBytes > 0 && used.bytes+newBytes > maxTokenBytes:
		return reason.GroupFull.Errorf(core.Busy, "the groups of token %q would take over %d bytes, with their "+
			"subscriptions and assignments; stop some consumers", caller.Token(), maxTokenBytes)
	}
	return nil
}
