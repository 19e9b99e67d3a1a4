package replica

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
)

const (
	// A follower applies the journal every followInterval, so that many entries share one sync. While a majority is up
	// without a leader, it steps every eagerInterval.
	followInterval = 100 * time.Millisecond
	eagerInterval  = 15 * time.Millisecond
	// handoverTimeout is how long a leader that stops waits for the next one.
	handoverTimeout = 3 * time.Second
)

// Options configure a node.
type Options struct {
	// Name is unique within the cluster.
	Name string
	// Size is how many nodes the cluster has.
	Size int
	// Settings is a digest of what must be the same on all of them.
	Settings string
	// Kafka is announced as [Status.Kafka].
	Kafka   string
	Home    *store.Home
	Store   store.Options
	Server  *transport.Server
	Tunnels *transport.Tunnels
	Logger  *slog.Logger
	// Lead opens the engines for one term. The function that it returns stops them, and calls Resign on the store.
	Lead func(*store.Store) (end func(), err error)
	// StuckAfter and StreamBytes replace the default bounds, so that small tests can reach them.
	StuckAfter  time.Duration
	StreamBytes uint64
}

// Node is one node of a cluster. Outside a term, only the goroutine of run changes its store.
type Node struct {
	opts   Options
	logger *slog.Logger
	stream stream
	peers  *peers
	shard  shard
	// When retiring ends, the current term ends and no other begins. When stopping ends, all work does.
	retiring, stopping context.Context
	retire, stop       context.CancelFunc
	running            sync.WaitGroup
	// cannotLead makes the node give up the stream's leadership, which would otherwise keep the others from claiming.
	cannotLead atomic.Bool
	// damaged is set from when damage is found in the store until the store is replaced.
	damaged  atomic.Bool
	caughtUp atomic.Bool
	// failure is set before failed is closed.
	failed  chan struct{}
	failure error

	// The remaining fields belong to the goroutine of run.

	// localStream describes this node's copy of the stream as of localStreamRead. It is nil if there is no copy.
	localStream     *transport.Stream
	localStreamRead time.Time
	watchdog        watchdog
	retries         retryPacer
	// claiming is the time since which this node has led the stream without leading the cluster.
	claiming time.Time
	// formingLogged is when the node last logged that a new stream waits for other nodes.
	formingLogged time.Time
	failedTerms   backoff
}

// Open opens the node's store and begins to listen to its peers. The node does nothing else until Start.
func Open(opts Options) (*Node, error) {
	opts.StuckAfter = cmp.Or(opts.StuckAfter, stuckAfter)
	opts.StreamBytes = cmp.Or(opts.StreamBytes, core.StreamBytes)
	conn, err := opts.Server.Inner().Connect(
		nats.Name("tandem-journal"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(time.Millisecond),
		nats.ReconnectBufSize(-1),
	)
	if err != nil {
		return nil, err
	}

	n := &Node{opts: opts, logger: opts.Logger, stream: stream{conn}, failed: make(chan struct{})}
	n.opts.Store.Member = true
	n.opts.Store.OnDamage = func() { n.damaged.Store(true) }
	n.peers = &peers{
		conn:    conn,
		logger:  opts.Logger,
		size:    opts.Size,
		others:  map[string]*peer{},
		changed: make(chan struct{}),
		self:    Status{Name: opts.Name, Version: core.Version(), Role: Joining, Settings: opts.Settings},
	}
	n.peers.self.Format = store.NewestFormat
	n.peers.latest.Store(new(n.peers.view()))
	n.peers.self.Kafka = opts.Kafka
	n.stopping, n.stop = context.WithCancel(context.Background())
	n.retiring, n.retire = context.WithCancel(n.stopping)

	_, err = conn.Subscribe(statusSubject, n.peers.receive)
	if err == nil {
		err = n.openStore()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return n, nil
}

// Start makes the node join its cluster, in the background.
func (n *Node) Start() {
	n.opts.Tunnels.Handle(snapshotService, n.sendSnapshot)
	n.opts.Tunnels.Handle(backupService, n.sendBackup)
	n.refreshLocalStream(true)
	n.running.Go(n.run)
	n.running.Go(func() {
		for n.sleep(heartbeatInterval, nil) {
			n.peers.heartbeat()
			if n.cannotLead.Load() || n.retiring.Err() != nil {
				n.opts.Server.StepDown(streamName)
			}
		}
	})
}

// sleep waits for the pause or for wake. It reports false if the node is stopping.
func (n *Node) sleep(pause time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-n.stopping.Done():
	}
	return n.stopping.Err() == nil
}

// run calls step until the node stops or fails for good.
func (n *Node) run() {
	for n.stopping.Err() == nil {
		changed := n.peers.awaitChange()
		pause := followInterval
		more, err := n.step()
		switch view := n.View(); {
		case errors.Is(err, ErrMisplaced), errors.Is(err, errLeftOpen):
			n.failure = err
			n.cannotLead.Store(true)
			close(n.failed)
			return
		case err != nil && n.stopping.Err() == nil:
			pause = n.retries.onError(n.logger, err)
			n.sleep(pause, nil)
			continue
		case more:
			pause = 0
		case view.Leader().Name == "" && view.hearsMajority():
			pause = eagerInterval
		}
		n.retries.pause = 0
		n.sleep(pause, changed)
	}
}

// View is the cluster as this node knows it now.
func (n *Node) View() View { return n.peers.view() }

// Leader returns the name of the leader, or "" if none is heard. changed is closed when the answer may be different.
func (n *Node) Leader() (name string, changed <-chan struct{}) {
	changed = n.peers.awaitChange()
	return n.View().Leader().Name, changed
}

// HasCaughtUp reports whether the node has caught up with a leader, so that another node may be stopped. It is false
// after a start, and again after the node has lacked a copy of the stream or has begun to copy a peer's store.
func (n *Node) HasCaughtUp() bool { return n.caughtUp.Load() }

// Failed is closed if the node's folder does not belong in this cluster, or if only a restart can open its store.
// Close returns the reason.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Retire ends this node's term, if it leads, and keeps it from leading again. It returns when another node leads, or
// when none will soon. The node goes on following.
func (n *Node) Retire() {
	led := n.View().Self.Role == Leader || n.opts.Server.LeadsStream(streamName)
	n.retire()
	if !led {
		return
	}

	deadline := time.Now().Add(handoverTimeout)
	for time.Now().Before(deadline) {
		view := n.View()
		successors := view.where(func(s Status) bool {
			return s.Name != n.opts.Name && (s.Role == Follower || s.Role == Joining)
		})
		leader := view.Leader().Name
		if leader != n.opts.Name && (leader != "" || len(successors) < n.opts.Size/2) {
			return
		}
		n.sleep(eagerInterval, nil)
	}
}

// Close stops the node and closes its store.
func (n *Node) Close() error {
	n.stop()
	n.running.Wait()
	n.peers.update(func(s *Status) { s.Role = Down })
	_ = n.stream.conn.FlushTimeout(requestTimeout) // else the others notice the silence
	n.stream.conn.Close()
	return errors.Join(n.failure, n.shard.close())
}
