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
	// smallBacklog is what a lane may hold whatever the others do, so that acks get through a flood.
	smallBacklog = 64 << 10
	// laneLinger is how long an empty lane keeps its goroutines.
	laneLinger = time.Second
	// A pipeline's memory goes by its depth. So a lane starts with a shallow one, and only a few that fill theirs get a deep one.
	shallowPipeline = 256
	deepPipelines   = 8
	deepPipeline    = core.IntakeReplies / 2
)

var errShare = core.Errorf(core.Busy, //nolint:gochecknoglobals // a constant
	"this connection's requests arrive faster than they can be stored; slow down and send this one again, or raise --max-in-flight")

// arrival is a message in a lane, with its part of the server's bytes in flight; or else only a mark or an after.
type arrival struct {
	transport.Message
	// exchange is set on a plain message that it has captured, and acks if that exchange answers requests.
	exchange string
	acks     bool
	claim    load.Claim
	at       time.Time
	mark     *mark
	// after, if set, holds back the answers behind it until it is closed.
	after <-chan struct{}
}

// inbox is where the answer goes, if there is to be one.
func (r *arrival) inbox() string {
	if r.exchange != "" && !r.acks {
		return ""
	}
	return r.Reply
}

func (r *arrival) cost() int64 { return int64(r.Size() + messageOverhead) }

// mark is a place in a lane. started is closed when all before it has had its turn, and stored when that is on disk.
type mark struct{ started, stored chan struct{} }

// lane starts messages in the order of their arrival. Each connection has one for its requests, and each token one for what is
// captured. Lanes run side by side, and those of one token take turns, so none waits behind the backlog of another.
type lane struct {
	line *line
	// ctx tells the memory budget whose answers it holds.
	ctx context.Context
	// client is nil on a token's lane.
	client *transport.Client
	// bytes have yet to start, unanswered have started, and slowCalls are those of them that read or wait.
	bytes, unanswered, slowCalls atomic.Int64
	wake                         chan struct{}

	mu      sync.Mutex
	waiting []arrival
	running bool

	// The rest belongs to the goroutine that runs the lane.
	pipeline *gateway.Pipeline
	isDeep   bool
	// earlier is closed when the lane's last pipeline has answered all but its slow calls.
	earlier chan struct{}
}

func newLane(l *line, client *transport.Client) *lane {
	ln, budget := &lane{line: l, client: client, wake: make(chan struct{}, 1)}, l.door.gateway.Load.Memory
	if client == nil {
		ln.ctx, _ = budget.Connect(l.door.ctx, core.UnreadBytes, nil)
		return ln
	}
	ctx, watcher := budget.Connect(l.door.ctx, core.UnreadBytes, func() { go client.CutOffStalled() })
	ln.ctx = ctx
	client.Watch(watcher)
	return ln
}

// take queues a message or refuses it. It reports false if the door has closed.
func (ln *lane) take(r arrival) bool {
	d, cost := ln.line.door, r.cost()
	if len(r.inbox()) > longestReply {
		ln.line.refuse("", core.Errorf(core.TooLarge, "a reply subject has at most %d bytes; use a shorter inbox", longestReply))
		return true
	}
	if !ln.isWithinShare(cost) {
		ln.line.refuse(r.inbox(), errShare)
		return true
	}
	r.claim, r.at = d.gateway.Load.Requests.ClaimFor(d.gateway.Token(ln.line.caller)), time.Now()
	if err := r.claim.Grow(int(cost)); err != nil {
		ln.line.refuse(r.inbox(), err)
		return true
	}
	ln.count(cost)
	if !ln.add(r) {
		ln.count(-cost)
		r.claim.Release()
		return false
	}
	return true
}

func (ln *lane) count(bytes int64) {
	ln.bytes.Add(bytes)
	ln.line.bytes.Add(bytes)
}

// isWithinShare lets a connection hold three times the room that is left, and a token seven times, so that some is always left.
func (ln *lane) isWithinShare(cost int64) bool {
	held := ln.bytes.Load()
	if held == 0 || held+cost <= smallBacklog {
		return true
	}
	d := ln.line.door
	left := int64(d.limits.InFlightBytes)/8*7 - d.gateway.Load.Requests.Used()
	return (ln.client == nil || held/3 <= left) && ln.line.bytes.Load()/7 <= left
}

func (ln *lane) add(r arrival) bool {
	d := ln.line.door
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if d.isClosed() || !ln.running && !d.launch(ln.run) {
		return false
	}
	ln.running = true
	ln.waiting = append(ln.waiting, r)
	if len(ln.waiting) == 1 {
		select {
		case ln.wake <- struct{}{}:
		default:
		}
	}
	return true
}

// addMark returns one that has been passed if the door has closed.
func (ln *lane) addMark() *mark {
	m := &mark{started: make(chan struct{}), stored: make(chan struct{})}
	if !ln.add(arrival{mark: m}) {
		close(m.started)
		close(m.stored)
	}
	return m
}

// run works the lane off, until it has been empty for a while or the door closes.
func (ln *lane) run() {
	ln.open(shallowPipeline)
	linger := time.NewTimer(laneLinger)
	defer linger.Stop()
	for {
		select {
		case <-ln.wake:
		case <-linger.C:
			if ln.end() {
				return
			}
		case <-ln.line.door.closed:
			if ln.end() {
				return
			}
		}
		ln.mu.Lock()
		taken := ln.waiting
		ln.waiting = nil
		ln.mu.Unlock()
		for i := range taken {
			ln.start(&taken[i])
			taken[i] = arrival{}
		}
		linger.Reset(laneLinger)
	}
}

func (ln *lane) start(r *arrival) {
	if after := r.after; after != nil {
		ln.pipeline.Add(gateway.Call{}, func(any, error) { <-after })
		return
	}
	if m := r.mark; m != nil {
		ln.pipeline.Add(gateway.Call{}, func(any, error) { close(m.stored) })
		close(m.started)
		return
	}
	if !ln.isDeep && ln.unanswered.Load()-ln.slowCalls.Load() >= shallowPipeline {
		select {
		case ln.line.door.deep <- struct{}{}:
			ln.retire()
			ln.open(deepPipeline)
		default:
		}
	}
	ln.handle(r)
	// The store's own bounds have taken over.
	ln.count(-r.cost())
	r.claim.Release()
}

// end stops the lane, unless something has arrived.
func (ln *lane) end() bool {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if len(ln.waiting) > 0 {
		return false
	}
	ln.retire()
	ln.running = false
	return true
}

func (ln *lane) open(depth int) {
	ln.pipeline, ln.isDeep = gateway.NewPipeline(ln.ctx, depth, 2*core.IntakeCalls), depth == deepPipeline
	if earlier := ln.earlier; earlier != nil {
		ln.pipeline.Add(gateway.Call{}, func(any, error) { <-earlier })
	}
}

// retire leaves the pipeline to answer what it has, which may take as long as a long poll.
func (ln *lane) retire() {
	d, pipeline, isDeep, answered := ln.line.door, ln.pipeline, ln.isDeep, make(chan struct{})
	ln.pipeline, ln.earlier = nil, answered
	d.lanes.Go(func() {
		pipeline.Add(gateway.Call{}, func(any, error) {
			close(answered)
			if isDeep {
				<-d.deep
			}
		})
		pipeline.Close()
	})
}
