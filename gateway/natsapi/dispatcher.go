package natsapi

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/load"
)

const (
	// messageOverhead is about what a waiting message costs beside its bytes.
	messageOverhead = 256
	// smallBacklog is what a dispatcher may always hold, however busy the others are, so that acks get through a
	// flood.
	smallBacklog = 64 << 10
	// idleTimeout is how long an empty dispatcher keeps its goroutines.
	idleTimeout = time.Second
	// A pipeline's memory grows with its depth. So a dispatcher starts with a shallow one, and gets a deep one only
	// if it fills that. At most deepPipelines are deep at a time.
	shallowPipeline = 256
	deepPipelines   = 8
	deepPipeline    = core.IntakeReplies / 2
)

// errOverShare refuses a message that would give a connection or token more than its share of the bytes in flight.
var errOverShare = core.Errorf(core.Busy, //nolint:gochecknoglobals // a constant
	"this connection's requests arrive faster than they can be stored; "+
		"slow down and send this one again, or raise --max-in-flight")

// inbound is an item in a dispatcher's queue. It is usually a message. Otherwise it only orders the messages around
// it, and has either barrier or after set and nothing else.
type inbound struct {
	transport.Message
	// exchange is set on a captured message, to the exchange that captured it. acks is set if that exchange answers
	// publishers that give a reply subject.
	exchange string
	acks     bool
	// claim is the message's part of the server's bytes in flight.
	claim   load.Claim
	arrived time.Time
	barrier *barrier
	// after, if set, holds back the answers behind it until it is closed.
	after <-chan struct{}
}

// inbox is where the answer goes, if there is to be one.
func (r *inbound) inbox() string {
	if r.exchange != "" && !r.acks {
		return ""
	}
	return r.Reply
}

func (r *inbound) cost() int64 { return int64(r.Size() + messageOverhead) }

// barrier is a position in a dispatcher. started is closed when all messages before it have started, and stored when
// they are on disk.
type barrier struct{ started, stored chan struct{} }

// dispatcher queues messages and starts their operations in the order of arrival. Each client connection has one for
// its requests, and each token has one for its captured messages. Dispatchers run side by side, and those of one
// token take turns, so none waits behind the backlog of another. Only a dispatcher with recent work has goroutines.
type dispatcher struct {
	conn *accountConn
	// ctx tells the memory budget whose answers it holds.
	ctx context.Context
	// client is nil on a token's dispatcher.
	client *transport.Client
	// bytes is the cost of the messages that have yet to start.
	bytes atomic.Int64
	// unanswered counts the calls that have started, and slowCalls the reads and receives among them.
	unanswered, slowCalls atomic.Int64
	wake                  chan struct{}

	mu      sync.Mutex
	waiting []inbound
	running bool

	// The rest belongs to the goroutine in run.
	pipeline *gateway.Pipeline
	isDeep   bool
	// earlier is closed when the previous pipeline has answered all but its slow calls.
	earlier chan struct{}
}

func newDispatcher(conn *accountConn, client *transport.Client) *dispatcher {
	dp := &dispatcher{conn: conn, client: client, wake: make(chan struct{}, 1)}
	budget := conn.protocol.gateway.Load.Memory
	if client == nil {
		dp.ctx, _ = budget.Connect(conn.protocol.ctx, core.UnreadBytes, nil)
		return dp
	}
	ctx, watcher := budget.Connect(conn.protocol.ctx, core.UnreadBytes, func() { go client.CutOffStalled() })
	dp.ctx = ctx
	client.Watch(watcher)
	return dp
}

// submit queues a message, or refuses it if there is no room. It reports false only if the protocol has been closed.
func (dp *dispatcher) submit(r inbound) bool {
	p := dp.conn.protocol
	cost := r.cost()
	if len(r.inbox()) > longestReply {
		err := core.Errorf(core.TooLarge, "a reply subject has at most %d bytes; use a shorter inbox", longestReply)
		dp.conn.refuse("", err)
		return true
	}
	if !dp.isWithinShare(cost) {
		dp.conn.refuse(r.inbox(), errOverShare)
		return true
	}

	token := p.gateway.Token(dp.conn.caller)
	r.claim = p.gateway.Load.Requests.ClaimFor(token)
	r.arrived = time.Now()
	if err := r.claim.Grow(int(cost)); err != nil {
		dp.conn.refuse(r.inbox(), err)
		return true
	}

	dp.count(cost)
	queued := dp.enqueue(r)
	if !queued {
		dp.count(-cost)
		r.claim.Release()
		return false
	}
	return true
}

// count adds to the waiting bytes of the dispatcher and of its token.
func (dp *dispatcher) count(bytes int64) {
	dp.bytes.Add(bytes)
	dp.conn.bytes.Add(bytes)
}

// isWithinShare reports whether the dispatcher may queue another message. A connection may hold three times the room
// that is still free, and a token seven times, so that neither can take all of it.
func (dp *dispatcher) isWithinShare(cost int64) bool {
	held := dp.bytes.Load()
	if held == 0 || held+cost <= smallBacklog {
		return true
	}
	p := dp.conn.protocol
	left := int64(p.limits.InFlightBytes)/8*7 - p.gateway.Load.Requests.Used()
	return (dp.client == nil || held/3 <= left) && dp.conn.bytes.Load()/7 <= left
}

// enqueue appends an item, and starts the goroutine if none runs. It reports false if the protocol has been closed.
func (dp *dispatcher) enqueue(r inbound) bool {
	p := dp.conn.protocol
	dp.mu.Lock()
	defer dp.mu.Unlock()
	if p.isClosed() {
		return false
	}
	if !dp.running {
		dp.running = p.launch(dp.run)
		if !dp.running {
			return false
		}
	}
	dp.waiting = append(dp.waiting, r)
	if len(dp.waiting) == 1 {
		select {
		case dp.wake <- struct{}{}:
		default:
		}
	}
	return true
}

// addBarrier puts a barrier behind all that is queued. If the protocol has been closed, the barrier counts as
// reached.
func (dp *dispatcher) addBarrier() *barrier {
	b := &barrier{started: make(chan struct{}), stored: make(chan struct{})}
	queued := dp.enqueue(inbound{barrier: b})
	if !queued {
		close(b.started)
		close(b.stored)
	}
	return b
}

// run starts the queued messages, until there have been none for a while or the protocol is closed.
func (dp *dispatcher) run() {
	dp.openPipeline(shallowPipeline)
	idle := time.NewTimer(idleTimeout)
	defer idle.Stop()
	for {
		mayStop := false
		select {
		case <-dp.wake:
		case <-idle.C:
			mayStop = true
		case <-dp.conn.protocol.closed:
			mayStop = true
		}
		if mayStop {
			stopped := dp.stopIfEmpty()
			if stopped {
				return
			}
		}

		dp.mu.Lock()
		taken := dp.waiting
		dp.waiting = nil
		dp.mu.Unlock()
		for i := range taken {
			dp.start(&taken[i])
			taken[i] = inbound{}
		}
		idle.Reset(idleTimeout)
	}
}

// start begins one queued item. It blocks while the pipeline is full.
func (dp *dispatcher) start(r *inbound) {
	if after := r.after; after != nil {
		dp.pipeline.Add(gateway.Call{}, func(any, error) { <-after })
		return
	}
	if b := r.barrier; b != nil {
		dp.pipeline.Add(gateway.Call{}, func(any, error) { close(b.stored) })
		close(b.started)
		return
	}

	if !dp.isDeep && dp.unanswered.Load()-dp.slowCalls.Load() >= shallowPipeline {
		select {
		case dp.conn.protocol.deepInUse <- struct{}{}:
			dp.closePipeline()
			dp.openPipeline(deepPipeline)
		default:
		}
	}

	dp.handle(r)
	// The call has started, so from here on the store's own bounds cover its memory.
	dp.count(-r.cost())
	r.claim.Release()
}

// stopIfEmpty marks the dispatcher as stopped unless something has arrived, and reports whether it did.
func (dp *dispatcher) stopIfEmpty() bool {
	dp.mu.Lock()
	defer dp.mu.Unlock()
	if len(dp.waiting) > 0 {
		return false
	}
	dp.closePipeline()
	dp.running = false
	return true
}

// openPipeline makes a new pipeline, whose answers wait for those of the previous one.
func (dp *dispatcher) openPipeline(depth int) {
	dp.pipeline = gateway.NewPipeline(dp.ctx, depth, 2*core.IntakeCalls)
	dp.isDeep = depth == deepPipeline
	if earlier := dp.earlier; earlier != nil {
		dp.pipeline.Add(gateway.Call{}, func(any, error) { <-earlier })
	}
}

// closePipeline lets the pipeline answer what it has in the background, since that may take as long as a long poll.
func (dp *dispatcher) closePipeline() {
	p := dp.conn.protocol
	pipeline := dp.pipeline
	isDeep := dp.isDeep
	answered := make(chan struct{})
	dp.pipeline = nil
	dp.earlier = answered
	p.dispatchers.Go(func() {
		pipeline.Add(gateway.Call{}, func(any, error) {
			close(answered)
			if isDeep {
				<-p.deepInUse
			}
		})
		pipeline.Close()
	})
}
