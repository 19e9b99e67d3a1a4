package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

var errSilent = errors.New("it has been silent for " + silenceTimeout.String())

// watch returns a context for one call, which ends if the node freezes or is cut off. A timeout would not do, because
// a call may rightly wait for a long time. So while the call is unanswered, the node is probed.
func (n *nodes) watch(ctx context.Context, at *node) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	overdue := time.AfterFunc(probeAfter, func() {
		for ctx.Err() == nil {
			alive, err := n.probe(at).wait(ctx)
			if err == nil && !alive {
				cancel(errSilent)
			}
			select {
			case <-time.After(probeAfter):
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		overdue.Stop()
		cancel(nil)
	}
}

// probe finds out whether a node is alive, and marks it as failed if not. A recent answer to any call is proof enough.
func (n *nodes) probe(at *node) *singleflightCall[bool] {
	return at.probe.start(func() (bool, error) {
		if n.heardWithin(at, probeAfter) {
			return true, nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), silenceTimeout)
		defer cancel()
		err := n.client.ping(ctx, at.server)
		if err == nil {
			n.markAlive(at)
			return true, nil
		}

		// A node that is shutting down refuses new connections, but still answers the calls that it has accepted.
		// Give those the rest of the timeout.
		<-ctx.Done()
		alive := n.heardWithin(at, silenceTimeout)
		if !alive {
			n.markFailed(at)
		}
		return alive, nil
	})
}

func (c *Client) ping(ctx context.Context, server string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := c.send(server, request)
	if err != nil {
		return err
	}
	// net/http reuses a connection only if its response was read to the end.
	_, _ = io.CopyN(io.Discard, response.Body, maxHealthBytes)
	return response.Body.Close()
}
