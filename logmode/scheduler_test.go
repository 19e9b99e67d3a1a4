package logmode

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// countVisits runs retention and compaction, and counts the logs that they look at.
func (r *rig) countVisits() (count int) {
	e := r.engine
	r.must(e.retention.run(r.store, func(l *Log) int64 {
		count++
		return l.retentionDue()
	}, (*Log).retain))
	r.must(e.compaction.run(r.store, func(l *Log) int64 {
		count++
		return l.compactionDue()
	}, (*Log).compact))
	return count
}

func TestTheBackgroundDoesNotLookAtIdleLogs(t *testing.T) {
	const settings, others = `{"compact":true,"max_age":"1h","max_bytes":100,"tombstone_age":"30m"}`, 600
	r := newRig(t, settings)
	edit := r.edit(settings)
	r.must(r.store.Do(func(tx *store.Tx) (err error) {
		for i := 0; i < others && err == nil; i++ {
			edit.Name, edit.Patch = fmt.Sprint("other", i), false
			_, err = r.engine.Put(tx, edit)
		}
		return err
	}))
	large := strings.Repeat("x", 200)
	r.publish(core.Message{Key: []byte("gone"), Kind: core.Tombstone}, keyed("a", large))
	r.restart()
	if count := r.countVisits(); count != 2*(others+1) {
		t.Fatalf("a start looks %d times", count)
	}
	for range 3 {
		r.countVisits()
	}
	r.clock.Advance(29 * time.Minute)
	if count := r.countVisits(); count != 0 {
		t.Fatalf("it looks at idle logs %d times", count)
	}
	r.wantTexts(api.Earliest, large)
	r.clock.Advance(31 * time.Minute)
	if count := r.countVisits(); count != 2 {
		t.Fatalf("it looks %d times when one log is due for both", count)
	}
	r.wantTexts(api.Earliest)
}
