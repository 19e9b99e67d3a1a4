package runlist

import (
	"bytes"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestAListKeepsBatchesAliveOnlyIfItUsesThem(t *testing.T) {
	const batches = 200
	for _, used := range []int{100, core.BatchBytes} {
		var list List
		var sources []*core.Batch
		for i := range batches {
			batch := &core.Batch{Data: bytes.Repeat([]byte{byte(i)}, core.BatchBytes)}
			sources = append(sources, batch)
			list.Add(batch, api.Run{Records: batch.Data[:used]})
			if most := BytesFor(i+2, 2*(i+1)*used) + slackBytes + core.BatchBytes; list.Bytes() > most {
				t.Fatalf("%d runs of %d bytes keep %d alive", i+1, used, list.Bytes())
			}
		}
		for i, run := range list.Finish() {
			shares := &run.Records[0] == &sources[i].Data[0]
			if shares != (used == core.BatchBytes) || !bytes.Equal(run.Records, sources[i].Data[:used]) {
				t.Fatalf("run %d of %d bytes: shares its batch: %v, starts with %d", i, used, shares, run.Records[0])
			}
		}
		if list.Bytes() < batches*used || list.Bytes() > BytesFor(batches, batches*used) {
			t.Errorf("runs of %d bytes count for %d", used, list.Bytes())
		}
	}
}
