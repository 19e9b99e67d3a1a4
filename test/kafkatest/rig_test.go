package kafkatest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// rig is a server that serves Kafka's clients.
type rig struct {
	*servertest.Server
	t *testing.T
	// ctx ends long after any test should have, so that one that hangs says where.
	ctx context.Context
}

func withKafka(config *server.Config) { config.Kafka = "127.0.0.1:0" }

func start(t *testing.T, options ...func(*server.Config)) *rig {
	t.Helper()
	return newRig(t, servertest.Start(t, append([]func(*server.Config){withKafka}, options...)...))
}

func newRig(t *testing.T, s *servertest.Server) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return &rig{Server: s, t: t, ctx: ctx}
}

// kafka returns a client that is closed when the test ends.
func (r *rig) kafka(options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	cl, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(r.KafkaAddress())}, options...)...)
	r.must(err)
	r.t.Cleanup(cl.Close)
	return cl
}

// native returns the admin's client of Tandem's own API.
func (r *rig) native() *client.Client {
	r.t.Helper()
	cl, err := client.New(r.HTTPURL(), client.WithToken(r.Config.Token))
	r.must(err)
	return cl
}

// ask sends one request to the server just as it is, with no retry, and returns the response as an A.
func ask[A kmsg.Response](r *rig, cl *kgo.Client, request kmsg.Request) A {
	r.t.Helper()
	response, err := cl.SeedBrokers()[0].Request(r.ctx, request)
	r.must(err)
	return response.(A)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
