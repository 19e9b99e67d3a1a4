package kafka

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

const newestAPIVersions = 4

func connectionHandlers() []handler {
	return []handler{
		inOrder(0, newestAPIVersions, (*session).apiVersions),
		inOrder(0, 1, (*session).saslHandshake),
		inOrder(0, 2, (*session).saslAuthenticate),
	}
}

// handlerFor returns the handler of a request. For one that is not served, that refuses it.
func (s *session) handlerFor(asked *header) (h handler, isServed bool) {
	h, isListed := s.protocol.apis[asked.key]
	if isListed && asked.version >= h.minVersion && asked.version <= h.maxVersion || asked.isOpaque() {
		return h, true
	}
	return handler{start: func(s *session, request kmsg.Request, _ *load.Claim) finisher {
		cause := errUnsupported(asked)
		s.gateway.Counters.CountFailure(monitor.Kafka, cause)
		return refuse(request, kerr.UnsupportedVersion, cause)
	}}, false
}

func errUnsupported(asked *header) error {
	return core.Errorf(core.Invalid,
		"Tandem does not serve %s; use only the requests and versions that ApiVersions lists", asked)
}

// apiVersions lists the requests that are served. It names no finalized features: the only one that clients act on is
// transaction.version, and without it they keep to the transaction protocol that is served.
func (s *session) apiVersions(_ context.Context, request *kmsg.ApiVersionsRequest) (kmsg.Response, error) {
	response := kmsg.NewPtrApiVersionsResponse()
	response.Version = request.Version
	keys := slices.Sorted(maps.Keys(s.protocol.apis))
	if request.Version < 0 || request.Version > newestAPIVersions {
		// Every client can read version 0, and learns from it which version to ask again with.
		response.Version = 0
		response.ErrorCode = kerr.UnsupportedVersion.Code
		keys = []int16{request.Key()}
	}

	for _, key := range keys {
		h := s.protocol.apis[key]
		listed := kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: h.minVersion, MaxVersion: h.maxVersion}
		if kmsg.Key(key) == kmsg.Produce {
			listed.MinVersion = 0 // older releases of librdkafka compress nothing unless this is listed
		}
		response.ApiKeys = append(response.ApiKeys, listed)
	}
	return response, nil
}
