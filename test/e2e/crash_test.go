package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/internal/longtest"
)

func TestKillUnderLoad(t *testing.T) {
	const (
		mostKills = 200
		// A checkpoint starts every second, so kills fall before, during and after one.
		longestRun = 1600 * time.Millisecond
	)
	// A slow machine gets more kills, until its journal has been through enough segments.
	leastKills, leastSegments := longtest.Choose(8, 20), longtest.Choose(2, 4)
	s := startServer(t)
	w := newWorkload(s)
	kills, made, kept := 0, 0, 0
	for ; kills < leastKills || made < leastSegments; kills++ {
		if kills == mostKills {
			t.Fatalf("the load reached only segment %d in %d runs", made, kills)
		}
		w.restLog = kills%10 >= 7
		w.runUntil(w.moment(longestRun), s.kill)
		if kills%3 == 0 {
			s.launch()
			time.Sleep(w.moment(100 * time.Millisecond))
			s.kill() // during recovery, with luck
		}
		made, kept = segments(s)
		s.start()
		w.audit()
	}
	t.Logf("%d kills under load; %d segments made, %d unlinked", kills, made, made-kept)
	w.report()
}

func TestTerminateUnderLoad(t *testing.T) {
	s := startServer(t)
	w := newWorkload(s)
	for range 3 {
		w.runUntil(w.moment(500*time.Millisecond), s.terminate)
		s.start()
		w.audit()
	}
	w.report()
}

// report also fails a test whose load did nothing.
func (w *workload) report() {
	t := w.server.t
	t.Helper()
	appended, _ := w.log.totals()
	queued, acked := w.queue.totals()
	t.Logf("%d appended, %d queued, %d acked; %d publishes had no answer, and %d of those were stored",
		appended, queued, acked, w.unanswered, w.unansweredButStored)
	if appended == 0 || acked == 0 {
		t.Error("the load did not reach both the log and the queue")
	}
}

// segments returns the number of the journal's newest segment, and how many there are.
func segments(s *server) (newest, count int) {
	s.t.Helper()
	files, err := os.ReadDir(filepath.Join(s.data, "shard-0", "journal"))
	check(s.t, err)
	for _, file := range files {
		if _, err := fmt.Sscanf(file.Name(), "%d.seg", &newest); err == nil {
			count++
		}
	}
	return newest, count
}
