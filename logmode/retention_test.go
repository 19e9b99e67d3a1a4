package logmode

import (
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

func TestMaxAgeLeavesYoungGapsInsideTheLog(t *testing.T) {
	r := newRig(t, `{"compact":true,"max_age":"1h"}`)
	r.publish(keyed("a", "old"), keyed("a", "new"))
	r.must(r.engine.Compact())
	r.must(r.engine.Retain())
	r.wantTexts(api.AtOffset(0), "new")

	r.clock.Advance(time.Hour)
	r.publish(keyed("b", "old"), keyed("b", "new"))
	r.must(r.engine.Compact())
	r.must(r.engine.Retain())
	r.wantTexts(api.AtOffset(2), "new")
}

func TestMaxBytesTakesTheOldestOfWhatCompactionHasMerged(t *testing.T) {
	r := newRig(t, `{"compact":true,"partitions":2}`)
	publish := func(partition int, key, text string) {
		kept, filler := keyed(key, text), keyed("filler", "a text that is longer than the one that is kept")
		kept.Partition, filler.Partition = &partition, &partition
		r.publish(kept, filler)
		r.clock.Advance(time.Second)
	}
	publish(0, "a", "1")
	publish(1, "b", "2")
	publish(0, "c", "3")
	publish(1, "filler", "4")
	r.must(r.engine.Compact())
	const oneMessageAndABit = 12
	r.configure(fmt.Sprintf(`{"max_bytes":%d}`, r.describe().Stats.Bytes-oneMessageAndABit))
	r.must(r.engine.Retain())
	r.wantTexts(api.Earliest, "3", "a text that is longer than the one that is kept")
}
