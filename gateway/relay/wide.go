package relay

import (
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// wideSuffix follows the name of an operation whose messages need the wide format. A leader of an earlier release
// trusts that the sending node has checked them, and would store them. It does not know the longer name, and so
// refuses the call with an error that quotes this. It also follows the operations of other brokers' protocols, which
// that leader would refuse without naming the cure.
const wideSuffix = " (upgrade all nodes first)"

// wireName is the name under which the request's operation is sent, or empty if it has none.
func (req *request) wireName() string {
	switch {
	case req.op == nil:
		return ""
	case hasWideMessages(req.payload), isForeign(req.op):
		return req.op.Name + wideSuffix
	}
	return req.op.Name
}

// isForeign relies on the scrape of the metrics being the only other operation without a route.
func isForeign(op *gateway.Operation) bool { return op.Path == "" && op.Name != "metrics.scrape" }

func hasWideMessages(payload any) bool {
	switch r := payload.(type) {
	case *api.PublishRequest:
		return r.Message.Uses.IsWide()
	case *api.BatchRequest:
		return r.Messages.Uses.IsWide()
	case *api.TransactionRequest:
		return slices.ContainsFunc(r.Ops, func(op api.Op) bool { return op.Messages.Uses.IsWide() })
	}
	return false
}
