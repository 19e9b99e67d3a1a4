package apitest

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// meteredDisk counts what the journal writes, but for the zeros that prepare a file and would flatter a ratio.
type meteredDisk struct {
	store.Disk
	written atomic.Int64
}

type meteredFile struct {
	store.File
	written *atomic.Int64
}

func (d *meteredDisk) Open(path string, create bool) (store.File, error) {
	file, err := d.Disk.Open(path, create)
	return meteredFile{file, &d.written}, err
}

func (f meteredFile) WriteAt(data []byte, offset int64) (int, error) {
	f.written.Add(int64(len(bytes.TrimRight(data, "\x00"))))
	return f.File.WriteAt(data, offset)
}

// BenchmarkFanOutBytes counts the journal's writes and the index's tables, for batches of 100 bodies of 1 KB.
func BenchmarkFanOutBytes(b *testing.B) {
	var one, ten float64
	for b.Loop() {
		one, ten = bytesToFanOut(b, 1), bytesToFanOut(b, 10)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one, "B/message-to-1")
	b.ReportMetric(ten, "B/message-to-10")
	b.ReportMetric(ten/one, "ratio(goal<=1.3)")
}

func bytesToFanOut(b *testing.B, queues int) float64 {
	const batches, each = 200, 100
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	disk := &meteredDisk{}
	s := servertest.Start(b, func(config *server.Config) { config.FS = disk })
	send := func(method, path, body string) {
		request, err := http.NewRequestWithContext(b.Context(), method, s.HTTPURL()+"/v1/"+path,
			strings.NewReader(body))
		must(err)
		response, err := http.DefaultClient.Do(request)
		must(err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode >= 300 ||
			method == http.MethodPost && bytes.Count(answer, []byte(`"seq"`)) != each*queues {
			b.Fatalf("%s: %.500s, %v", path, answer, err)
		}
	}
	send(http.MethodPut, "exchanges/x", "")
	for i := range queues {
		send(http.MethodPut, fmt.Sprint("queues/q", i), "")
		send(http.MethodPut, fmt.Sprint("exchanges/x/bindings/q", i), fmt.Sprintf(`{"to":{"queue":"q%d"}}`, i))
	}
	batch := batchOf(each, func(i int) string { return fmt.Sprintf(`{"text":"%01000d"}`, i) })
	for range batches {
		send(http.MethodPost, "exchanges/x/batch", batch)
	}
	must(s.Close())
	total := disk.written.Load()
	must(filepath.Walk(s.Config.Data, func(path string, file fs.FileInfo, err error) error {
		if err == nil && filepath.Ext(path) == ".sst" {
			total += file.Size()
		}
		return err
	}))
	return float64(total) / (batches * each)
}
