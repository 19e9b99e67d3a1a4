package replica

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A node counts as down when it has been silent for missedHeartbeats of this node's own heartbeats. They are counted
// and not timed, so that a node that was frozen itself does not take the others for down.
const (
	statusSubject     = "status"
	heartbeatInterval = 250 * time.Millisecond
	missedHeartbeats  = 12
)

// Role is what a node is doing.
type Role string

// A node is Joining until it has caught up with a leader, and Restoring while it copies a peer's store. It is Down once
// it has stopped or gone silent.
const (
	Leader    Role = "leader"
	Follower  Role = "follower"
	Joining   Role = "joining"
	Restoring Role = "restoring"
	Down      Role = "down"
)

// Status is what a node broadcasts about itself. Nodes of other releases read it, so its JSON names never change.
type Status struct {
	Name    string        `json:"Name"`
	Version string        `json:"Version"`
	Role    Role          `json:"Role"`
	Applied store.Applied `json:"Applied"`
	// Awaited is set while it copies a snapshot: that snapshot reaches at least this sequence.
	Awaited uint64 `json:"Awaited"`
	// Unread is the last sequence in its copy of the stream, while it has that copy but cannot read it yet.
	Unread uint64 `json:"Unread"`
	// Claimed is set from its claim to the end of its term.
	Claimed bool `json:"Claimed"`
	// HasStream is set if it has a copy of the stream, and HasData if its store holds anything.
	HasStream   bool   `json:"HasStream"`
	HasData     bool   `json:"HasData"`
	DiskFull    bool   `json:"DiskFull"`
	Damaged     bool   `json:"Damaged"`
	StreamBytes uint64 `json:"StreamBytes"`
	// Settings is a digest of what must be the same on all nodes.
	Settings string `json:"Settings"`
	// Kafka is where Kafka's clients reach it. It is empty if they cannot, or if it does not know.
	Kafka string `json:"Kafka,omitempty"`
	// Format is the newest data format that it can read. The first release does not say.
	Format int `json:"Format,omitempty"`
}

// peers holds the latest status of each node, this one included.
type peers struct {
	conn   *nats.Conn
	logger *slog.Logger
	size   int
	// full is set while a majority has no disk space.
	full atomic.Bool
	// latest is the view as of the last news of a peer, for a caller that holds the write lock and so cannot take mu.
	latest atomic.Pointer[View]

	mu      sync.Mutex
	self    Status
	others  map[string]*peer
	changed chan struct{}
}

type peer struct {
	Status
	// missed counts this node's heartbeats since the peer was last heard.
	missed int
}

func (p *peers) receive(message *nats.Msg) {
	var heard Status
	if json.Unmarshal(message.Data, &heard) != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.others[heard.Name]
	if heard.Name == p.self.Name {
		return
	}
	if before == nil {
		p.makeRoom()
	}
	if before == nil && !p.hasRoom() {
		return
	}
	if heard.Role == Down && before != nil && before.Role != Down {
		p.logger.Info("a node has stopped", "node", heard.Name)
	}
	if heard.Settings != p.self.Settings && (before == nil || before.Settings != heard.Settings) {
		p.logger.Warn("a node has another token, other limits or another number of peers; give all nodes the same",
			"node", heard.Name)
	}
	p.others[heard.Name] = &peer{Status: heard}
	p.latest.Store(new(p.viewLocked()))
	if before == nil || before.Role != heard.Role || before.Applied.Epoch != heard.Applied.Epoch {
		p.announceChange()
	}
	if before == nil || before.Role == Down {
		p.logger.Info("a node is up", "node", heard.Name)
	}
}

// makeRoom forgets nodes that are down, for as long as the table is full. The caller holds mu.
func (p *peers) makeRoom() {
	for name, other := range p.others {
		if !p.hasRoom() && other.Role == Down {
			delete(p.others, name)
		}
	}
}

func (p *peers) hasRoom() bool { return len(p.others) < core.KnownNodes }

func (p *peers) announceChange() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// awaitChange returns a channel that is closed when a node appears or changes its role, or a peer its epoch.
func (p *peers) awaitChange() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed
}

// update changes this node's status. A new role is broadcast at once, and anything else with the next heartbeat.
func (p *peers) update(change func(*Status)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.self
	change(&p.self)
	if before.Role != p.self.Role {
		p.announceChange()
		p.publish()
	}
}

// publish broadcasts this node's status. The caller holds mu.
func (p *peers) publish() {
	text, _ := json.Marshal(p.self)
	_ = p.conn.Publish(statusSubject, text) // the next heartbeat repeats it
}

// heartbeat broadcasts this node's status, and marks the peers that have been silent for too long as down.
func (p *peers) heartbeat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publish()
	full := 0
	for _, other := range p.others {
		other.missed++
		if other.missed > missedHeartbeats && other.Role != Down {
			p.logger.Warn("a node has gone silent", "node", other.Name)
			other.Role = Down
			p.announceChange()
		}
		if other.DiskFull && other.Role != Down {
			full++
		}
	}
	p.full.Store(full > p.size/2)
	p.latest.Store(new(p.viewLocked()))
}

// expect takes the names of the nodes that should hold a copy of the stream. It lists those that have not been heard
// as down, and forgets the nodes that are down and not among them.
func (p *peers) expect(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.others, func(name string, other *peer) bool {
		return other.Role == Down && !slices.Contains(names, name)
	})
	for _, name := range names {
		if name == p.self.Name || p.others[name] != nil {
			continue
		}
		p.makeRoom()
		if p.hasRoom() {
			p.others[name] = &peer{Status: Status{Name: name, Role: Down, Settings: p.self.Settings}}
		}
	}
}

func (p *peers) view() View {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.viewLocked()
}

func (p *peers) viewLocked() View {
	v := View{Self: p.self, Size: p.size, Nodes: []Status{p.self}}
	for _, other := range p.others {
		v.Nodes = append(v.Nodes, other.Status)
	}
	slices.SortFunc(v.Nodes, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return v
}
