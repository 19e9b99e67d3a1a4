package apitest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/server"
)

// smallDisk mounts a file system of its own, or skips the test.
func smallDisk(t *testing.T, bytes int) string {
	dir := t.TempDir()
	if err := syscall.Mount("tandem-test", dir, "tmpfs", 0, fmt.Sprint("size=", bytes)); err != nil {
		t.Skipf("this test needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// takeAll is another program, which writes until the disk is full to the last block.
func (w *world) takeAll(path string) {
	w.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.must(err)
	for block := make([]byte, mebibyte); err == nil; {
		_, err = file.Write(block)
	}
	w.must(file.Close())
	if !errors.Is(err, syscall.ENOSPC) {
		w.Fatal(err)
	}
}

func TestARealDiskIsFilledFreedAndRestarted(t *testing.T) {
	disk := smallDisk(t, 128*mebibyte)
	data, foreign := filepath.Join(disk, "data"), filepath.Join(disk, "foreign")
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.Data = data })
	c.queue("", 200)
	c.do("logs.put", "a", "")
	c.do("logs.put", "bulk", "")
	body := strings.Repeat("x", mebibyte/2)
	confirmed := 0
	// Each segment gets a few messages that stay, so its space comes back only by copying them.
	fill := func() {
		for !c.curl("POST /v1/logs/bulk/messages", body).failed() &&
			!c.try("logs.publish", "a", fmt.Sprintf(`{"value":%d}`, confirmed)).failed() {
			confirmed++
		}
		c.try("logs.publish", "a", `{"value":-1}`).fails("disk_full")
	}
	await := func(what string, holds func() bool) {
		c.eventually(what, func() bool { c.clock.Advance(100 * time.Millisecond); return holds() })
	}
	resumes := func() bool {
		if c.try("logs.publish", "a", fmt.Sprintf(`{"value":%d}`, confirmed)).failed() {
			return false
		}
		confirmed++
		return true
	}
	ackTen := func() {
		for range 10 {
			c.do("queues.ack", "q", c.do("queues.receive", "q", `{"max":1}`).shows("messages.#", "1").receipts())
		}
	}

	fill()
	if confirmed < 128 {
		t.Fatalf("the disk took only %d times 512 KiB", confirmed)
	}
	await("the ballast is there", func() bool {
		info, err := os.Stat(filepath.Join(data, "BALLAST"))
		return err == nil && info.Size() > 24*mebibyte
	})
	c.takeAll(foreign)
	ackTen()
	c.must(c.server.Close())
	c.takeAll(foreign)
	c.restart()
	c.takeAll(foreign)
	c.try("logs.publish", "a", `{"value":-1}`).fails("disk_full")
	ackTen()
	c.do("logs.delete", "bulk", "")
	await("publishing resumes after a delete", resumes)

	// Now the other program comes first, between two publishes.
	c.takeAll(foreign)
	c.try("logs.publish", "a", `{"value":-1}`).fails("disk_full")
	ackTen()
	c.must(os.Remove(foreign))
	await("publishing resumes once the other file has gone", resumes)
	c.restart()
	c.do("logs.read", "a", `{"max":10000}`).values(counting(0, confirmed))
	c.do("queues.receive", "q", `{"max":1000}`).values(counting(31, 170))
}

// greedyDisk is a disk on which another program takes all space as soon as it comes free.
type greedyDisk struct {
	store.Disk
	takeAll func()
}

func (g greedyDisk) Space(dir string) (total, free int64, err error) {
	g.takeAll()
	return g.Disk.Space(dir)
}

func TestAStartIsRefusedWhileAnotherProgramTakesAllSpace(t *testing.T) {
	disk := smallDisk(t, 32*mebibyte)
	data := filepath.Join(disk, "data")
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.Data = data })
	c.queue("", 3)
	c.eventually("the ballast is there", func() bool {
		c.clock.Advance(time.Second)
		info, err := os.Stat(filepath.Join(data, "BALLAST"))
		return err == nil && info.Size() > 0
	})
	c.must(c.server.Close())
	contested := greedyDisk{takeAll: func() { c.takeAll(filepath.Join(disk, "foreign")) }}
	_, err := store.Open(store.Options{Dir: data, FS: contested})
	if err == nil || !strings.Contains(err.Error(), "another program takes all space") {
		t.Fatalf("a start gives %v", err)
	}
	c.restart()
	c.contents("queues", "q").values(`[1,2,3]`)
}

func TestASpentBallastStopsChangesButNotReads(t *testing.T) {
	disk := smallDisk(t, 32*mebibyte)
	foreign := filepath.Join(disk, "foreign")
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.Data = filepath.Join(disk, "data") })
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, 5)
	// The clock stands still, so there is no ballast yet.
	c.takeAll(foreign)
	c.try("logs.publish", "a", `{"value":-1}`).fails("disk_full")
	c.eventually("every change is refused",
		func() bool { c.clock.Advance(time.Second); return c.log.contains("ballast is spent") })
	c.try("logs.put", "b", "").fails("disk_full", "reserve is spent")
	c.contents("logs", "a").values(counting(0, 5))
	c.must(os.Remove(foreign))
	c.do("logs.publish", "a", `{"value":5}`)
	c.restart()
	c.contents("logs", "a").values(counting(0, 6))
}

func TestASmallDiskThatKeysHaveFilledTakesMessagesAgain(t *testing.T) {
	disk := smallDisk(t, 64*mebibyte)
	c := onlyProtocol(t, overREST, func(config *server.Config) { config.Data = filepath.Join(disk, "data") })
	c.queue("", 0)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, 5)
	for round, full := 0, false; !full; round++ {
		batch := batchOf(5000, func(i int) string { return fmt.Sprintf(`{"id":"%060d-%d","value":1}`, round, i) })
		full = c.try("queues.batch", "q", batch).failed()
	}
	c.eventually("the queue is deleted",
		func() bool { c.clock.Advance(time.Second); return !c.try("queues.delete", "q", "").failed() })
	c.eventually("its keys are swept", func() bool { c.clock.Advance(time.Second); return c.server.Tidy() == nil })
	// The other program makes the disk low but spares its last bytes: losing those to it while writing a table is a
	// crash that Badger has no guard for.
	c.eventually("no memtable waits to be written", func() bool {
		logs, _ := filepath.Glob(filepath.Join(disk, "data", "shard-0", "state", "*.mem"))
		return len(logs) == 1
	})
	total, free, err := store.Disk{}.Space(disk)
	c.must(err)
	ballast, err := os.Stat(filepath.Join(disk, "data", "BALLAST"))
	c.must(err)
	// Nor does it take what Badger needs to tidy, past which only freeing space from outside helps.
	reserve := 2*(total-free-ballast.Size()) + 4*mebibyte
	taken := max(0, min(26*mebibyte, free-4*mebibyte, free+ballast.Size()-reserve))
	c.must(os.WriteFile(filepath.Join(disk, "foreign"), make([]byte, taken), 0o600))
	c.eventually("publishing resumes",
		func() bool { c.clock.Advance(time.Second); return !c.try("logs.publish", "a", `{"value":5}`).failed() })
	c.contents("logs", "a").values(counting(0, 6))
	c.restart()
	c.contents("logs", "a").values(counting(0, 6))
}
