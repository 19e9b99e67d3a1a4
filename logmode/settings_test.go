package logmode

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestOnlyANewSettingThatIsOnRaisesTheFormat(t *testing.T) {
	r := newRig(t, `{"keys_per_partition":false,"use_append_time":false,"compact_after":"0s","kafka_config":{}}`)
	shown, err := json.Marshal(r.describe().LogSettings)
	r.must(err)
	if r.store.Format() != store.FormatVersion || !strings.HasSuffix(string(shown), `"idle_timeout":null}`) {
		t.Fatalf("the format is %d, and the settings are %s", r.store.Format(), shown)
	}
	for _, settings := range []string{
		`{"max_partition_bytes":1}`, `{"keys_per_partition":true}`, `{"compact_after":"1s"}`, `{"max_batch_bytes":1}`,
		`{"use_append_time":true}`, `{"kafka_config":{"segment.ms":"1"}}`,
	} {
		if newRig(t, settings).store.Format() != store.WideFormat {
			t.Errorf("%s leaves the format as it is", settings)
		}
	}
}

func TestACreationKnowsItsOwnLogAfterARestart(t *testing.T) {
	r := newRig(t, `{}`)
	create := func(name, nonce string) (id store.ResourceID, err error) {
		err = r.store.Do(func(tx *store.Tx) error {
			l, err := r.engine.Create(tx, name, api.LogSettings{}, nonce, false)
			if err == nil {
				id = l.ID
			}
			return err
		})
		return id, err
	}
	first, err := create("t", "mine")
	r.must(err)
	r.restart()
	again, err := create("t", "mine")
	if err != nil || again != first {
		t.Fatalf("the repeat gave log %d and the error %v; the first gave %d", again, err, first)
	}
	_, err = create("t", "another's")
	r.wantKind(err, core.Conflict, true)
	_, err = create(logName, "")
	r.wantKind(err, core.Conflict, true)
}

func TestMaxPartitionBytesLimitsEachPartitionOnItsOwn(t *testing.T) {
	r := newRig(t, `{"partitions":2}`)
	publish := func(partition int, text string) {
		r.publish(core.Message{Partition: &partition, Kind: core.Text, Body: []byte(text)})
	}
	publish(0, "a")
	size := r.describe().Stats.Bytes
	for _, text := range []string{"b", "c", "d"} {
		publish(1, text)
	}
	r.configure(fmt.Sprintf(`{"max_partition_bytes":%d}`, 2*size))
	r.must(r.engine.Retain())
	r.wantTexts(api.Earliest, "a", "c", "d")

	r.restart()
	r.must(r.engine.Retain())
	large := strings.Repeat("e", 100)
	publish(1, large)
	r.must(r.engine.Retain())
	r.wantTexts(api.Earliest, "a", large)
}
