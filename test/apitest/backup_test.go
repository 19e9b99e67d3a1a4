package apitest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/server"
)

func smallSegments(config *server.Config) { config.SegmentBytes = 16 << 10 }

func (w *world) goClient() *client.Client {
	c, err := client.New(w.server.HTTPURL())
	w.must(err)
	w.Cleanup(c.Close)
	return c
}

func (w *world) backup() []byte {
	w.Helper()
	var out bytes.Buffer
	_, err := w.goClient().Backup(w.Context(), &out)
	w.must(err)
	return out.Bytes()
}

// restored starts another server from a backup, a little later.
func (w *world) restored(backup []byte) *caller {
	w.Helper()
	dir := w.TempDir()
	reader, err := store.ReadBackup(bytes.NewReader(backup))
	w.must(err)
	w.must(bridge.Restore(w.Context(), reader, dir))
	w.expectSound(dir)
	return start(w.T, func(config *server.Config) { config.Data = dir }).dial(overREST)
}

func (w *world) expectSound(dir string) {
	w.Helper()
	found, err := bridge.Inspect(w.Context(), dir, nil)
	w.must(err)
	w.must(found.Close())
	if !found.Sound {
		w.Fatalf("the folder fails its check: %+v", found.Findings)
	}
}

func TestABackupUnderLoadHasEveryTransactionWhole(t *testing.T) {
	const jobs, workers = 450, 3
	c := onlyProtocol(t, overREST, smallSegments)
	c.queue("", jobs)
	c.do("logs.put", "debits", "")
	c.do("logs.put", "credits", "")
	var done atomic.Int64
	var load sync.WaitGroup
	defer load.Wait()
	for range workers {
		load.Go(func() {
			for {
				job := c.try("queues.receive", "q", `{"max":1}`)
				value := job.at("messages.0.value").Raw
				if value == "" {
					return
				}
				publish := `{"op":"publish","log":%q,"messages":[{"value":` + value + `}]}`
				ack := with(with(job.receipts(), "op", `"ack"`), "queue", `"q"`)
				ops := fmt.Sprintf(`{"ops":[`+publish+`,%s,`+publish+`]}`, "debits", ack, "credits")
				if c.try("transactions.run", "", ops).failed() {
					return
				}
				done.Add(1)
			}
		})
	}
	backups := map[int64][]byte{}
	for _, after := range []int64{50, 250} {
		c.eventually("the work goes on", func() bool { return done.Load() >= after })
		// Checkpoints and moves run beside the backup too.
		load.Go(func() { _ = c.server.Tidy() })
		backups[after] = c.backup()
	}
	for confirmed, backup := range backups {
		r := c.restored(backup)
		debits := r.contents("logs", "debits").at("messages.#.value")
		r.contents("logs", "credits").values(debits.Raw)
		seen := map[int64]int{}
		queued := r.do("queues.peek", "q", `{"state":"all","max":1000}`).at("messages.#.value").Array()
		for _, value := range append(debits.Array(), queued...) {
			seen[value.Int()]++
		}
		for job := int64(1); job <= jobs; job++ {
			if seen[job] != 1 || int64(len(debits.Array())) < confirmed {
				t.Fatalf("job %d is there %d times, and %d of %d confirmed transactions are", job, seen[job],
					len(debits.Array()), confirmed)
			}
		}
	}
}

func TestARestoredServerRefusesWhatItsLostFutureGaveOut(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 2)
	c.do("logs.put", "a", "")
	c.do("logs.batch", "a", `{"id":"once","messages":[{"value":1},{"value":2}]}`)
	leasedBefore, readBefore := c.do("queues.receive", "q", `{"max":1}`), c.do("logs.read", "a", "")
	held := with(with(c.do("queues.receive", "q", `{"max":1}`).receipts(), "op", `"ack"`), "queue", `"q"`)
	c.do("transactions.run", "", `{"id":"t","prepare":true,"ops":[`+held+`]}`)
	backup := c.backup()
	c.fill("logs", "a", 3, 1)
	c.fill("queues", "q", 3, 1)
	leasedAfter, readAfter := c.do("queues.receive", "q", "").values(`[3]`), c.do("logs.read", "a", "")

	r := c.restored(backup)
	for range 2 { // a restore of a restore is no different
		r.fill("logs", "a", 30, 2)
		r.fill("queues", "q", 30, 1)
		r.do("queues.receive", "q", "").values(`[30]`)
		r.try("queues.ack", "q", leasedAfter.receipts()).fails("stale_receipt")
		r.try("logs.read", "a", readAfter.nextRead()).
			fails("offset_out_of_range", "restored").
			shows("error.restored_at", "2")
		page := r.do("logs.read", "a", readBefore.nextRead()).shows("messages.0.value", "30")
		r = r.restored(r.backup())
		r.do("logs.read", "a", page.nextRead()).values(`[]`)
	}
	r.do("queues.ack", "q", leasedBefore.receipts())
	r.do("transactions.commit", "t", "").shows("results.0.done", "1")
	r.do("logs.batch", "a", `{"id":"once","messages":[{"value":1},{"value":2}]}`).shows("results.0.duplicate", "true")
}

func TestARestoredGroupGoesOnFromWhatTheBackupHasCommitted(t *testing.T) {
	const member = `{"group":"g","member":"m"}`
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 1, 2)
	c.do("groups.commit", "a",
		with(member, "cursor", c.do("groups.poll", "a", with(member, "max", "1")).at("next").Raw))
	backup := c.backup()
	c.fill("logs", "a", 3, 2)
	ahead := c.do("groups.poll", "a", member).values(`[2,3,4]`).at("next").Raw

	r := c.restored(backup)
	r.try("groups.commit", "a", with(member, "cursor", ahead)).fails("stale_commit")
	r.do("groups.poll", "a", with(member, "after", ahead)).values(`[2]`)
}

// publishLargeData gives the server more than the sockets' buffers hold.
func (c *caller) publishLargeData() {
	c.do("logs.put", "a", "")
	for range 12 {
		c.curl("POST /v1/logs/a/messages", strings.Repeat("x", 2*mebibyte)).ok()
	}
}

func (w *world) stalledDownload() *http.Response {
	w.Helper()
	response, err := w.httpClient().Do(w.newRequest(w.Context(), http.MethodGet, "/v1/backup", ""))
	w.must(err)
	w.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func TestAStalledDownloadHoldsUpNeitherSpaceNorShutdown(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.publishLargeData()
	first, _ := c.stalledDownload(), c.stalledDownload() //nolint:bodyclose // at the test's end
	c.curl("GET /v1/backup", "").fails("busy")
	c.must(c.server.Close())
	if _, err := io.Copy(io.Discard, first.Body); err == nil {
		t.Error("a download that was cut off looks whole")
	}

	c.server.Config.Limits = core.DefaultLimits()
	c.server.Config.Limits.ClientTimeout = time.Second
	c.restart()
	c.stalledDownload() //nolint:bodyclose // at the test's end
	c.eventually("the download is cut off",
		func() bool { return strings.Count(c.log.String(), "a backup failed") == 4 })
}

func TestDamageBreaksOffABackupVisibly(t *testing.T) {
	needsOwnDisk(t)
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	for range 3 {
		c.curl("POST /v1/logs/a/messages", strings.Repeat("x", mebibyte)).ok()
	}
	segment, err := os.OpenFile(filepath.Join(c.server.Config.Data, "shard-0", "journal", "000000000001.seg"),
		os.O_WRONLY, 0)
	c.must(err)
	_, err = segment.WriteAt([]byte("y"), 5*mebibyte/2)
	c.must(errors.Join(err, segment.Close()))
	written, err := c.goClient().Backup(t.Context(), io.Discard)
	_, broken := errors.AsType[*client.ConnectionError](err)
	if !broken || written == 0 || !c.log.contains("tandem check") {
		t.Errorf("got %v after %d bytes", err, written)
	}
}
