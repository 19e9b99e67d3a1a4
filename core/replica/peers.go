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

// A node counts as down after silentBeats beats without a word. Beats are counted,
// not timed, so that a node that was frozen itself does not blame the others.
const (
	statusSubject = "status"
	beatInterval  = 250 * time.Millisecond
	silentBeats   = 12
)

// Role is what a node is doing.
type Role string

// The roles.
const (
	Leader    Role = "leader"
	Follower  Role = "follower"
	Joining   Role = "joining"
	Restoring Role = "restoring"
	Down      Role = "down"
)

// Status is what a node says of itself.
type Status struct {
	Name    string        `json:"Name"`
	Version string        `json:"Version"`
	Role    Role          `json:"Role"`
	Applied store.Applied `json:"Applied"`
	// Awaited is where the snapshot that it is taking stands at least.
	Awaited uint64 `json:"Awaited"`
	// Unread is where its copy of the stream ends, while it cannot read that yet.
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
}

// peers is the last that each node has said, this one included.
type peers struct {
	conn   *nats.Conn
	logger *slog.Logger
	size   int
	// full is set while a majority has no disk space.
	full atomic.Bool

	mu      sync.Mutex
	self    Status
	others  map[string]*peer
	changed chan struct{}
}

type peer struct {
	Status
	silent int
}

func (p *peers) hear(message *nats.Msg) {
	var heard Status
	if json.Unmarshal(message.Data, &heard) != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.others[heard.Name]
	if heard.Name == p.self.Name || before == nil && !p.makeRoom() {
		return
	}
	if heard.Role == Down && before != nil && before.Role != Down {
		p.logger.Info("a node has stopped", "node", heard.Name)
	}
	if heard.Settings != p.self.Settings && (before == nil || before.Settings != heard.Settings) {
		p.logger.Warn("a node has another token, other limits or another number of peers; give all nodes the same", "node", heard.Name)
	}
	p.others[heard.Name] = (&peer{Status: heard})
	if before == nil || before.Role != heard.Role || before.Applied.Epoch != heard.Applied.Epoch {
		p.announceChange()
	}
	if before == nil || before.Role == Down {
		p.logger.Info("a node is up", "node", heard.Name)
	}
}

func (p *peers) makeRoom() bool {
	for name, other := range p.others {
		if len(p.others) >= core.KnownNodes && other.Role == Down {
			delete(p.others, name)
		}
	}
	return len(p.others) < core.KnownNodes
}

func (p *peers) announceChange() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// awaitChange returns a channel that is closed when any node's role is another.
func (p *peers) awaitChange() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed
}

// update tells the others at once of a new role, and of the rest with the next beat.
func (p *peers) update(change func(*Status)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.self
	change(&p.self)
	if before.Role != p.self.Role {
		p.announceChange()
		p.tell()
	}
}

func (p *peers) tell() {
	text, _ := json.Marshal(p.self)
	_ = p.conn.Publish(statusSubject, text) // the next beat says it again
}

func (p *peers) beat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tell()
	full := 0
	for _, other := range p.others {
		other.silent++
		if other.silent > silentBeats && other.Role != Down {
			p.logger.Warn("a node has gone silent", "node", other.Name)
			other.Role = Down
			p.announceChange()
		}
		if other.DiskFull && other.Role != Down {
			full++
		}
	}
	p.full.Store(full > p.size/2)
}

// expect lists the nodes that should hold a copy though they have not been heard, and drops the dead ones that need not.
func (p *peers) expect(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.others, func(name string, other *peer) bool { return other.Role == Down && !slices.Contains(names, name) })
	for _, name := range names {
		if name != p.self.Name && p.others[name] == nil && p.makeRoom() {
			p.others[name] = &peer{Status: Status{Name: name, Role: Down, Settings: p.self.Settings}}
		}
	}
}

func (p *peers) view() View {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := View{Self: p.self, Size: p.size, Nodes: []Status{p.self}}
	for _, other := range p.others {
		v.Nodes = append(v.Nodes, other.Status)
	}
	slices.SortFunc(v.Nodes, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return v
}
