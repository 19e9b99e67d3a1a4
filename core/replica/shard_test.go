package replica

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
)

// failingDisk cannot list a folder the next few times.
type failingDisk struct {
	store.Disk
	fault error
	times int
}

func (d *failingDisk) Sizes(dir string) (map[string]int64, error) {
	d.times--
	if d.times >= 0 {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: d.fault}
	}
	return d.Disk.Sizes(dir)
}

func TestAFaultOfTheMachineCostsNoStore(t *testing.T) {
	for name, disk := range map[string]*failingDisk{
		"once out of files": {fault: syscall.EMFILE, times: 1},
		"once out of space": {fault: syscall.ENOSPC, times: 1},
		"any that lasts":    {fault: syscall.EIO, times: 4},
	} {
		t.Run(name, func(t *testing.T) {
			c, dir, applied := &cluster{T: t}, t.TempDir(), store.Applied{Cluster: 1, Seq: 7}
			home, err := store.EnterHome(dir, "a")
			c.must(err)
			defer home.Close()
			n := &Node{
				opts:   Options{Home: home, Store: store.Options{Dir: dir, Member: true}},
				logger: slog.New(slog.DiscardHandler),
				peers:  &peers{},
			}
			c.must(n.openStore())
			c.must(n.shard.store.Join(applied))
			c.must(n.shard.close())
			n.opts.Store.FS = disk
			c.eventually("the store opens", func() bool { return n.openStore() == nil })
			if got := n.shard.store.Applied(); got != applied {
				t.Errorf("the store is at %+v", got)
			}
			c.must(n.shard.close())
		})
	}
}

// fullDisk is a real disk that can claim to have no room at all.
type fullDisk struct {
	store.Disk
	full atomic.Bool
}

func (d *fullDisk) Space(dir string) (total, free int64, err error) {
	total, free, err = d.Disk.Space(dir)
	if d.full.Load() {
		free = 0
	}
	return total, free, err
}

// openOnFullDisk opens one node that has no peers. fill leaves its store no room to close.
func openOnFullDisk(t *testing.T) (c *cluster, m *testNode, disk *fullDisk, fill func() error) {
	disk = &fullDisk{}
	c = newCluster(t, func(opts *Options) { opts.Store.FS = disk })
	m = c.nodes[0]
	c.open(m)
	c.must(m.shard.store.Join(store.Applied{Cluster: 1, Seq: 7}))
	return c, m, disk, func() error {
		disk.full.Store(true)
		return os.RemoveAll(filepath.Join(m.dir, "BALLAST"))
	}
}

func TestANodeWhoseStoreWasLeftOpenWaitsForRoomAndThenStops(t *testing.T) {
	c, m, disk, fill := openOnFullDisk(t)
	m.ending = errLeftOpen
	c.must(fill())
	if err := m.shard.close(); !errors.Is(err, core.DiskFull) {
		t.Fatalf("closing gave %v", err)
	}
	if err := m.openStore(); !errors.Is(err, core.DiskFull) {
		t.Fatalf("without room, opening gave %v", err)
	}
	disk.full.Store(false)
	m.Start()
	c.eventually("the node has failed", func() bool {
		select {
		case <-m.Failed():
			return true
		default:
			return false
		}
	})
	if err := m.Close(); !errors.Is(err, errLeftOpen) || strings.Contains(m.log.String(), "set aside") {
		t.Errorf("it stopped with %v", err)
	}
}

func TestAStoreThatIsLeftOpenIsNotReplaced(t *testing.T) {
	c, m, _, fill := openOnFullDisk(t)
	var snapshot bytes.Buffer
	c.must(m.Use(func(ctx context.Context, s *store.Store) error { return s.Send(ctx, &snapshot) }))
	m.opts.Tunnels.Handle(snapshotService, func(tunnel *transport.Tunnel) error {
		_, err := snapshot.WriteTo(tunnel)
		return err
	})
	c.must(fill())
	if err := m.restore(Status{Name: m.name}, errDamaged); !errors.Is(err, core.DiskFull) {
		t.Errorf("the copy ended with %v", err)
	}
	if _, err := os.Stat(m.opts.Home.Aside()); err == nil {
		t.Error("its files were moved while it was open")
	}
}
