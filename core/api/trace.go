package api

import "github.com/tandem-mq/tandem/core"

// CarryTrace passes the trace context in a request's protocol headers on to the messages that it publishes.
func CarryTrace(request any, header func(name string) string, limits *core.Limits) {
	parent := header(core.TraceParent)
	if parent == "" {
		return
	}
	state := header(core.TraceState)
	switch request := request.(type) {
	case *PublishRequest:
		request.Message.WithTrace(parent, state, limits)
	case *BatchRequest:
		request.Messages.WithTrace(parent, state, limits)
	case *TransactionRequest:
		messages := 0
		for i := range request.Ops {
			// The transaction is refused anyway once it has too many.
			messages += request.Ops[i].Messages.Len()
			if messages <= limits.Messages {
				request.Ops[i].Messages.WithTrace(parent, state, limits)
			}
		}
	}
}
