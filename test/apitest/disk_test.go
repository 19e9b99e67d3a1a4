package apitest

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/server"
)

// disk is the real one, with syncs that a test can hold up or fail.
type disk struct {
	store.Disk
	gate    sync.RWMutex
	syncing atomic.Int32
	broken  atomic.Bool
}

type diskFile struct {
	store.File
	disk *disk
}

func (d *disk) install(config *server.Config) { config.FS = d }

func (d *disk) Open(path string, create bool) (store.File, error) {
	file, err := d.Disk.Open(path, create)
	return diskFile{file, d}, err
}

func (f diskFile) Sync() error {
	f.disk.syncing.Add(1)
	defer f.disk.syncing.Add(-1)
	f.disk.gate.RLock()
	defer f.disk.gate.RUnlock()
	if f.disk.broken.Load() {
		return errors.New("the test broke the disk")
	}
	return f.File.Sync()
}

// stall holds up every sync until resume is called or the test ends.
func (d *disk) stall(w *world) (resume func()) {
	d.gate.Lock()
	resume = sync.OnceFunc(d.gate.Unlock)
	w.Cleanup(resume)
	return resume
}

func (d *disk) awaitSync(w *world) {
	w.Helper()
	w.eventually("a sync is held up", func() bool { return d.syncing.Load() > 0 })
}

// eachProtocolOnDisk is eachProtocol with a disk for each server.
func eachProtocolOnDisk(t *testing.T, scenario func(*caller, *disk)) {
	eachProtocol(t, func(c *caller) { scenario(c, c.server.Config.FS.(*disk)) },
		func(config *server.Config) { new(disk).install(config) })
}

func TestNoReaderSeesAMessageBeforeItIsSynced(t *testing.T) {
	eachProtocolOnDisk(t, func(c *caller, d *disk) {
		c.do("logs.put", "a", "")
		resume := d.stall(c.world)
		publish := c.begin("logs.publish", "a", `{"value":1}`)
		d.awaitSync(c.world)
		c.dial(overREST).contents("logs", "a").values(`[]`)
		resume()
		publish().shows("offset", "0")
		c.contents("logs", "a").values(`[1]`)
	})
}

func TestAFailedSyncIsNeverASuccessAndARetryIsSafe(t *testing.T) {
	const message = `{"id":"x","value":2}`
	eachProtocolOnDisk(t, func(c *caller, d *disk) {
		c.queue("", 1)
		d.broken.Store(true)
		c.try("queues.publish", "q", message).fails("outcome_unknown")
		c.try("queues.publish", "q", message).fails("unavailable")
		c.try("queues.receive", "q", "").fails("unavailable")
		c.curl("GET /readyz", "").fails("unavailable")
		d.broken.Store(false)
		c.restart()
		c.do("queues.publish", "q", message).shows("seq", "2")
		c.contents("queues", "q").values(`[1,2]`)
	})
}

// journalBytes is the size of the files that hold bodies, once the server has tidied.
func (w *world) journalBytes() (total int64) {
	w.Helper()
	w.must(w.server.Tidy())
	sizes, err := store.Disk{}.Sizes(filepath.Join(w.server.Config.Data, "shard-0", "journal"))
	w.must(err)
	for _, size := range sizes {
		total += size
	}
	return total
}

func TestDiskSpaceComesBack(t *testing.T) {
	t.Parallel()
	const count, size = 24, 1 << 20
	for way, empty := range map[string]func(c *caller){
		"ack": func(c *caller) {
			for c.do("queues.get", "q", "").at("stats.ready").Int() > 0 {
				c.do("queues.ack", "q", c.contents("queues", "q").receipts())
			}
		},
		"delete": func(c *caller) { c.do("queues.delete", "q", "") },
	} {
		t.Run(way, func(t *testing.T) {
			c := onlyProtocol(t, overREST)
			c.queue("", 0)
			c.do("logs.put", "kept", "")
			for i := range count {
				c.curl("POST /v1/queues/q/messages", strings.Repeat("x", size)).ok()
				c.fill("logs", "kept", i, 1)
			}
			full := c.journalBytes()
			empty(c)
			if left := c.journalBytes(); full < count*size || left > full/4 {
				t.Errorf("the journal went from %d to %d bytes", full, left)
			}
			c.restart()
			c.contents("logs", "kept").values(counting(0, count))
		})
	}
}
