package kafka

import (
	"context"
	"net"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/internal/memory"
)

// session is one client's connection, as the handlers see it.
type session struct {
	protocol *Protocol
	gateway  *gateway.Gateway
	conn     net.Conn
	// caller is nil until the client has authenticated. Only the handlers of SASL and ApiVersions run before that.
	caller *access.Caller
	// clientID is the name that the client gives itself. Only a finisher may read it.
	clientID string
	cleanups []func()
	// shareConnection is empty until the first ShareFetch. Only a finisher may use it.
	shareConnection string
	// unconfirmed keeps a producer's batches in order when one of them fails.
	unconfirmed unconfirmedBatches
	// fetchTurn is the partition that the last Fetch had no room for. Only a finisher may use it.
	fetchTurn fetchedPartition
	connection
}

// onEnd has cleanup run when the connection has ended. Only a finisher may call it.
func (s *session) onEnd(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// afterAnswer has step run once nothing refers to the response any more. Only a finisher may call it.
func (s *session) afterAnswer(step func()) { s.output.afterAnswer = append(s.output.afterAnswer, step) }

// clientHost is where the client connects from.
func (s *session) clientHost() string {
	host, _, _ := net.SplitHostPort(s.conn.RemoteAddr().String())
	return host
}

// call runs one operation from its start to its answer, which is of type A.
func call[A any](ctx context.Context, s *session, operation string, request any) (*A, *core.Error) {
	started := s.startCall(ctx, operation, request)
	return finish[A](ctx, s, &started)
}

// startCall starts an operation of a request that may hold the answers of earlier ones.
func (s *session) startCall(ctx context.Context, operation string, request any) gateway.Call {
	if hasRoom := memory.HoldOf(ctx).SetAside(); !hasRoom {
		return gateway.Failed(memory.ErrBusy)
	}
	return s.gateway.Find(operation).Start(s.caller, request)
}

// finish returns the outcome of a call that has started. If it has to wait, it first sends the earlier responses.
func finish[A any](ctx context.Context, s *session, started *gateway.Call) (*A, *core.Error) {
	if !started.IsDone() && mayHoldBack(ctx) {
		s.flush()
	}
	answer, err := started.Finish(ctx)
	if err != nil && ctx.Err() == nil {
		s.gateway.Counters.CountFailure(monitor.Kafka, err)
	}
	if err != nil {
		return nil, core.AsError(err)
	}
	return answer.(*A), nil
}
