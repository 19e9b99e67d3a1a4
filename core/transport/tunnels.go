package transport

import (
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
)

const (
	// A tunnel breaks if nothing arrives for maxSilentHeartbeats heartbeats. They are counted and not timed, so that
	// a node that was frozen itself does not blame the others.
	heartbeatInterval   = 250 * time.Millisecond
	maxSilentHeartbeats = 12
)

// Tunnels opens and accepts one node's tunnels.
type Tunnels struct {
	conn    *nats.Conn
	node    string
	closing chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	services map[string]func(*Tunnel)
	open     map[string]*Tunnel
	closed   bool
}

// OpenTunnels has a cluster's node listen for tunnels.
func (s *Server) OpenTunnels() (*Tunnels, error) {
	conn, err := s.internal.Connect(nats.Name("tandem-tunnels"),
		nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ReconnectBufSize(-1))
	if err != nil {
		return nil, err
	}

	ts := &Tunnels{
		conn: conn, node: s.cluster.Node, closing: make(chan struct{}),
		services: map[string]func(*Tunnel){}, open: map[string]*Tunnel{},
	}
	sub, err := conn.Subscribe(tunnelSubject(ts.node, "*"), ts.receive)
	if err == nil {
		err = sub.SetPendingLimits(-1, core.Tunnels*core.TunnelBytes)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	ts.running.Go(ts.heartbeatLoop)
	return ts, nil
}

func tunnelSubject(node, id string) string { return "tunnel." + node + "." + id }

// Handle runs serve for each tunnel that asks for the service. When serve returns, the tunnel is closed with its
// error.
func (ts *Tunnels) Handle(service string, serve func(*Tunnel) error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.services[service] = func(t *Tunnel) { t.CloseWith(serve(t)) }
}

// Dial opens a tunnel to a node's service. If that fails, the error comes from the tunnel's Read.
func (ts *Tunnels) Dial(node, service string) *Tunnel {
	// The two ends have ids of their own, so that a node can dial itself.
	id := rand.Text()
	t := ts.newTunnel(id, tunnelSubject(node, id+"-far"))
	t.sending.Lock() // no heartbeat may be sent before frameOpen
	defer t.sending.Unlock()
	ts.mu.Lock()
	err := ts.admit(t)
	ts.mu.Unlock()
	if err != nil {
		t.end(err)
	} else {
		t.send(frameOpen, 0, 0, []byte(service))
	}
	return t
}

// admit lists a new tunnel, if there is room. The caller holds ts.mu.
func (ts *Tunnels) admit(t *Tunnel) error {
	if ts.closed {
		return ErrBroken
	}
	if len(ts.open) >= core.Tunnels {
		return core.Errorf(core.Busy,
			"node %s has %d transfers under way, which is the limit; try again shortly", ts.node, core.Tunnels)
	}
	ts.open[t.id] = t
	return nil
}

// receive passes a frame to its tunnel. It never blocks, since NATS drops the messages of a subscriber that falls
// behind.
func (ts *Tunnels) receive(message *nats.Msg) {
	id := message.Subject[strings.LastIndexByte(message.Subject, '.')+1:]
	ts.mu.Lock()
	t := ts.open[id]
	ts.mu.Unlock()
	f, ok := decodeFrame(message.Data)
	switch {
	case t != nil && ok:
		t.receive(f)
	case t != nil:
		t.end(ErrBroken) // NATS says that nobody listens at the other end
	case ok && f.kind == frameOpen:
		ts.accept(ts.newTunnel(id, message.Reply), string(f.data))
	case ok && f.kind != frameClose:
		ts.newTunnel(id, message.Reply).CloseWith(ErrBroken)
	}
}

func (ts *Tunnels) accept(t *Tunnel, service string) {
	ts.mu.Lock()
	serve := ts.services[service]
	var err error = core.Errorf(core.Unavailable,
		"node %s does not offer %s yet; try again shortly", ts.node, core.Quote(service))
	if serve != nil {
		err = ts.admit(t)
		if err == nil {
			ts.running.Go(func() { serve(t) })
		}
	}
	ts.mu.Unlock()
	if err != nil {
		t.CloseWith(err)
	}
}

func (ts *Tunnels) all() (all []*Tunnel) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.open {
		all = append(all, t)
	}
	return all
}

func (ts *Tunnels) forget(t *Tunnel) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.open[t.id] == t {
		delete(ts.open, t.id)
	}
}

func (ts *Tunnels) heartbeatLoop() {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ts.closing:
			return
		case <-ticker.C:
		}
		for _, t := range ts.all() {
			t.heartbeat()
		}
	}
}

// Close breaks the tunnels that are left, and waits for their services.
func (ts *Tunnels) Close() {
	ts.mu.Lock()
	ts.closed = true
	ts.mu.Unlock()
	close(ts.closing)
	for _, t := range ts.all() {
		t.CloseWith(ErrBroken)
	}
	ts.running.Wait()
	ts.conn.Close()
}
