package logmode

import (
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestTimesDoNotFallBehindAGapAfterTheClockIsSetBack(t *testing.T) {
	r := newRig(t, `{"compact":true,"tombstone_age":"1s"}`)
	var newest time.Time
	for _, key := range []string{"a", "b", "c"} {
		r.clock.Advance(time.Hour)
		newest = r.clock.Wall()
		r.publish(keyed(key, key))
	}
	for range 5 {
		r.publish(core.Message{Key: []byte("gone"), Kind: core.Tombstone})
	}
	r.clock.Advance(time.Second)
	r.must(r.engine.Compact())
	r.clock.Jump(-24 * time.Hour)
	r.restart()
	r.publish(keyed("d", "d"))
	r.wantTexts(api.Earliest, "a", "b", "c", "d")
	r.wantTexts(api.AtTime(newest), "c", "d")
}
