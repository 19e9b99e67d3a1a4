package replica

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/internal/porttest"
)

// testTimeout only ends a test that hangs.
const testTimeout = time.Minute

// TestMain runs more tests at a time than there are cores, since they mostly wait for JetStream's timers.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// cluster is three real nodes with no engines: a test writes to the leader's store itself.
type cluster struct {
	*testing.T
	nodes   []*testNode
	peers   []string
	options func(*Options)
	written int
}

type testNode struct {
	*Node
	name, dir, address string
	log                lockedBuffer
	leading            atomic.Pointer[store.Store]
	// halt is nil while the node is down.
	halt func()
	// ending is an error that the node may stop with.
	ending error
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func startCluster(t *testing.T, options func(*Options)) *cluster {
	c := newCluster(t, options)
	c.start(c.nodes...)
	return c
}

func newCluster(t *testing.T, options func(*Options)) *cluster {
	t.Parallel()
	c := &cluster{T: t, options: options}
	for len(c.peers) < 3 {
		address := porttest.Reserve(t)
		c.peers = append(c.peers, address)
		c.nodes = append(c.nodes, &testNode{name: fmt.Sprint("n", len(c.peers)), dir: t.TempDir(), address: address})
	}
	t.Cleanup(func() {
		c.stop(c.nodes...)
		for _, m := range c.nodes {
			if t.Failed() {
				t.Logf("%s:\n%s", m.name, &m.log)
			}
		}
	})
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *cluster) start(nodes ...*testNode) {
	c.Helper()
	for _, m := range nodes {
		c.open(m)
		m.Start()
	}
}

func (c *cluster) open(nodes ...*testNode) {
	c.Helper()
	for _, m := range nodes {
		logger := slog.New(slog.NewTextHandler(&m.log, nil))
		home, err := store.EnterHome(m.dir, m.name)
		c.must(err)
		server, err := transport.Start(transport.Options{
			Address:        "127.0.0.1:0",
			MaxPayload:     1 << 20,
			MaxConnections: 10,
			Logger:         logger,
			Cluster: &transport.Cluster{
				Node:    m.name,
				Address: m.address,
				Peers:   c.peers,
				Secret:  c.peers[0],
				Dir:     home.Dir(),
			},
		})
		c.must(err)
		tunnels, err := server.OpenTunnels()
		c.must(err)
		opts := Options{
			Name:    m.name,
			Size:    3,
			Home:    home,
			Store:   store.Options{Dir: m.dir, Logger: logger, SegmentBytes: 1 << 20},
			Server:  server,
			Tunnels: tunnels,
			Logger:  logger,
			Lead: func(s *store.Store) (func(), error) {
				m.leading.Store(s)
				return func() {
					m.leading.Store(nil)
					s.Resign()
				}, nil
			},
		}
		if c.options != nil {
			c.options(&opts)
		}
		m.Node, err = Open(opts)
		c.must(err)
		m.halt = func() {
			err := m.Close()
			if errors.Is(err, m.ending) {
				err = nil
			}
			tunnels.Close()
			server.Close()
			c.must(errors.Join(err, home.Close()))
		}
	}
}

func (c *cluster) stop(nodes ...*testNode) {
	for _, m := range nodes {
		if halt := m.halt; halt != nil {
			m.halt = nil
			halt()
		}
	}
}

func (c *cluster) leader() (leader *testNode) {
	c.Helper()
	c.eventually("a node leads", func() bool {
		for _, leader = range c.nodes {
			if leader.halt != nil && leader.leading.Load() != nil {
				return true
			}
		}
		return false
	})
	return leader
}

func (c *cluster) followers() (followers []*testNode) {
	leader := c.leader()
	for _, m := range c.nodes {
		if m != leader {
			followers = append(followers, m)
		}
	}
	return followers
}

func keyOf(number int) string { return store.Key(100, 0, store.HoldsBatch, uint64(number)) }

// stage stores a batch of about that size under a key, and releases the one of two keys before.
func stage(tx *store.Tx, number, size int) {
	var batch core.Batch
	batch.Append(core.Record{Body: bytes.Repeat([]byte{byte(number)}, size)})
	id := new(store.Packer).Add(tx, &batch, 0).Batch
	tx.Retain(id)
	tx.Put(keyOf(number), core.AppendUvarints(nil, uint64(id)))
	if old := tx.Get(keyOf(number - 2)); number%3 == 0 && old != nil {
		d := core.Decode(old)
		tx.Release(store.BatchID(d.Uint()))
		tx.Delete(keyOf(number - 2))
	}
}

// write commits that many entries, through whoever leads.
func (c *cluster) write(entries, size int) {
	c.Helper()
	for range entries {
		c.written++
		c.eventually("an entry is committed", func() bool {
			s := c.leader().leading.Load()
			return s != nil && s.Do(func(tx *store.Tx) error {
				stage(tx, c.written, size)
				return nil
			}) == nil
		})
	}
}

// contents lists each key with the checksum of its batch.
func (m *testNode) contents() (string, error) {
	var list strings.Builder
	err := m.Use(func(_ context.Context, s *store.Store) error {
		snapshot := s.Snapshot()
		defer snapshot.Close()
		var fault error
		return errors.Join(snapshot.Scan(store.Key(100, 0, store.HoldsBatch), "", func(key string, value []byte) bool {
			d := core.Decode(value)
			var batch *core.Batch
			batch, fault = snapshot.Batch(store.BatchID(d.Uint()))
			if fault == nil {
				fmt.Fprintf(&list, "%d:%x ", store.KeyNumber(key, 0), crc32.ChecksumIEEE(batch.Data))
			}
			return fault == nil
		}), fault)
	})
	return list.String(), err
}

// expectAlike waits until every node that is up holds the same, and that has every write that was confirmed and not
// released.
func (c *cluster) expectAlike() (all string) {
	c.Helper()
	c.eventually("all stores are alike", func() bool {
		var err error
		all, err = c.leader().contents()
		for _, m := range c.nodes {
			if m.halt != nil {
				if own, fault := m.contents(); err != nil || fault != nil || own != all || !m.HasCaughtUp() {
					return false
				}
			}
		}
		return true
	})
	for number := 1; number <= c.written; number++ {
		if released := number%3 == 1 &&
			number+2 <= c.written; strings.Contains(
			" "+all,
			fmt.Sprintf(" %d:", number),
		) == released {
			c.Fatalf("write %d of %d: released is %v, but the stores have %s", number, c.written, released, all)
		}
	}
	return all
}

func (c *cluster) expectLogged(m *testNode, words string) {
	c.Helper()
	c.eventually(m.name+" logs "+words, func() bool { return strings.Contains(m.log.String(), words) })
}
