package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/gateway/load"
)

// handler serves one kind of request, in the versions that ApiVersions lists for it.
type handler struct {
	key                    int16
	minVersion, maxVersion int16
	// start runs as soon as the request has been read, in the order of the connection's requests. The claim covers the
	// request's memory until it is answered, and may be grown for what the request unpacks to.
	start func(s *session, request kmsg.Request, claim *load.Claim) finisher
	// startsAtOnce is set if start does the request's work. The request's byte slices are then reused after its answer.
	startsAtOnce bool
}

// finisher runs once all earlier requests of the connection have been answered. A nil response is not sent, and an
// error closes the connection. ctx ends with the connection, and carries the memory.Hold of the response.
type finisher func(ctx context.Context) (kmsg.Response, error)

// handlers returns every handler by the key of its request.
func handlers() map[int16]handler {
	all := slices.Concat(
		connectionHandlers(),
		topicHandlers(),
		recordHandlers(),
		transactionHandlers(),
		groupHandlers(),
		shareHandlers(),
	)
	byKey := map[int16]handler{}
	for _, h := range all {
		byKey[h.key] = h
	}
	return byKey
}

// pipelined makes a handler that begins its work while earlier requests are still unanswered.
func pipelined[R kmsg.Request](minVersion, maxVersion int16, start func(*session, R, *load.Claim) finisher) handler {
	var none R
	return handler{
		key: none.Key(), minVersion: minVersion, maxVersion: maxVersion, startsAtOnce: true,
		start: func(s *session, request kmsg.Request, claim *load.Claim) finisher {
			return start(s, request.(R), claim)
		},
	}
}

// inOrder makes a handler that does all its work once the earlier requests have been answered.
func inOrder[R kmsg.Request](
	minVersion, maxVersion int16, serve func(*session, context.Context, R) (kmsg.Response, error),
) handler {
	h := pipelined(minVersion, maxVersion, func(s *session, request R, _ *load.Claim) finisher {
		return func(ctx context.Context) (kmsg.Response, error) { return serve(s, ctx, request) }
	})
	h.startsAtOnce = false
	return h
}
