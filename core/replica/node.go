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
	// A follower applies the journal every followInterval, which costs it few syncs. Without a leader it looks more often.
	followInterval = 100 * time.Millisecond
	eagerInterval  = 15 * time.Millisecond
	// handoverTimeout is how long a leader that stops waits for the next one.
	handoverTimeout = 3 * time.Second
)

// Options configure a node.
type Options struct {
	Name string
	// Size is how many nodes the cluster has.
	Size int
	// Settings is a digest of what must be the same on all of them.
	Settings string
	Home     *store.Home
	Store    store.Options
	Server   *transport.Server
	Tunnels  *transport.Tunnels
	Logger   *slog.Logger
	// Lead opens the engines for one term. end has them stop, and calls Resign on the store.
	Lead func(*store.Store) (end func(), err error)
	// StuckAfter and StreamBytes replace the usual bounds, so that small tests cross them.
	StuckAfter  time.Duration
	StreamBytes uint64
}

// Node is one member of a cluster. One goroutine does all that changes its store.
type Node struct {
	opts   Options
	logger *slog.Logger
	stream stream
	peers  *peers
	shard  shard
	// retiring ends a term and keeps the next from beginning. stopping ends all.
	retiring, stopping context.Context
	retire, stop       context.CancelFunc
	running            sync.WaitGroup
	// unfit is set while the node cannot lead, and so must not sit on the stream's leadership.
	unfit, damaged, caughtUp atomic.Bool
	failed                   chan struct{}
	failure                  error

	// The rest belongs to the goroutine of run.
	copy     *transport.Stream
	copyRead time.Time
	progress progress
	setbacks setbacks
	// claiming is since when this node has led the stream without leading the cluster.
	claiming time.Time
	// formingTold is when the log last said that a new stream waits for a node.
	formingTold time.Time
	// failedTerms paces the claims of a node whose terms end in a fault.
	failedTerms backoff
}

// Open opens the store, but does nothing with it before Start.
func Open(opts Options) (*Node, error) {
	opts.StuckAfter, opts.StreamBytes = cmp.Or(opts.StuckAfter, stuckAfter), cmp.Or(opts.StreamBytes, core.StreamBytes)
	conn, err := opts.Server.Inner().Connect(nats.Name("tandem-journal"), nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ReconnectBufSize(-1))
	if err != nil {
		return nil, err
	}
	n := &Node{opts: opts, logger: opts.Logger, stream: stream{conn}, failed: make(chan struct{})}
	n.opts.Store.Member, n.opts.Store.OnDamage = true, func() { n.damaged.Store(true) }
	n.peers = &peers{
		conn: conn, logger: opts.Logger, size: opts.Size, others: map[string]*peer{}, changed: make(chan struct{}),
		self: Status{Name: opts.Name, Version: core.Version(), Role: Joining, Settings: opts.Settings},
	}
	n.stopping, n.stop = context.WithCancel(context.Background())
	n.retiring, n.retire = context.WithCancel(n.stopping)
	if _, err = conn.Subscribe(statusSubject, n.peers.hear); err == nil {
		err = n.openStore()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return n, nil
}

// Start has the node find its place. That goes on in the background.
func (n *Node) Start() {
	n.opts.Tunnels.Handle(snapshotService, n.sendSnapshot)
	n.opts.Tunnels.Handle(backupService, n.sendBackup)
	n.readCopy(true)
	n.running.Go(n.run)
	n.running.Go(func() {
		for n.sleep(beatInterval, nil) {
			n.peers.beat()
			if n.unfit.Load() || n.retiring.Err() != nil {
				n.opts.Server.StepDown(streamName)
			}
		}
	})
}

// sleep reports whether the node goes on.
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

func (n *Node) run() {
	for n.stopping.Err() == nil {
		changed, pause := n.peers.awaitChange(), followInterval
		more, err := n.step()
		switch view := n.View(); {
		case errors.Is(err, ErrMisplaced), errors.Is(err, errLeftOpen):
			n.failure = err
			n.unfit.Store(true)
			close(n.failed)
			return
		case err != nil && n.stopping.Err() == nil:
			n.sleep(n.setbacks.note(n.logger, err), nil)
			continue
		case more:
			pause = 0
		case view.Leader().Name == "" && view.hearsMajority():
			pause = eagerInterval
		}
		n.setbacks.pause = 0
		n.sleep(pause, changed)
	}
}

// View is the cluster as this node knows it now.
func (n *Node) View() View { return n.peers.view() }

// Leader names the node that leads, if one is heard. changed is closed when that may be another.
func (n *Node) Leader() (name string, changed <-chan struct{}) {
	changed = n.peers.awaitChange()
	return n.View().Leader().Name, changed
}

// HasCaughtUp reports that the node has been level with a leader since it started, lacked a copy of the stream or began to copy a store, so that another may now be stopped.
func (n *Node) HasCaughtUp() bool { return n.caughtUp.Load() }

// Failed is closed if the node's folder does not belong in this cluster, or only a restart can open its store. Close says why.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Retire ends this node's term, if it leads, and returns when another leads or none will soon. The node follows on.
func (n *Node) Retire() {
	led := n.View().Self.Role == Leader || n.opts.Server.LeadsStream(streamName)
	n.retire()
	for deadline := time.Now().Add(handoverTimeout); led && time.Now().Before(deadline); n.sleep(eagerInterval, nil) {
		view := n.View()
		heirs := view.where(func(s Status) bool { return s.Name != n.opts.Name && (s.Role == Follower || s.Role == Joining) })
		if leader := view.Leader().Name; leader != n.opts.Name && (leader != "" || len(heirs) < n.opts.Size/2) {
			return
		}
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
