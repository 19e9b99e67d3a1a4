package logmode

import (
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// The model only knows that compressed messages take no more than plain ones.
func TestACompressedLogCountsItsBytesAsStored(t *testing.T) {
	const count = 100
	r, message := newRig(t, `{"compression":"zstd"}`), keyed("a", "the same text again and again")
	r.publish(slices.Repeat([]core.Message{message}, count)...)
	want := r.store.Pack(slices.Repeat(message.AppendRecord(nil), count), count, true).Bytes()
	if got := r.describe().Stats.Bytes; got != int64(want) {
		t.Errorf("the log counts %d bytes, and stores %d", got, want)
	}
}
