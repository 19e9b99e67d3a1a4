package kafkatest

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestATopicsLimitRaisesThatOfARecordUpToTheSizeOfARequest(t *testing.T) {
	r := startData(t, 1, withWireLimits(func(limits *core.Limits) {
		limits.MessageBytes = 10_000
		limits.RequestBytes = 40_000
	}))
	r.putLog("low", client.LogSettings{MaxBatchBytes: new(api.Size(1000))})
	r.putLog("raised", client.LogSettings{MaxBatchBytes: new(api.Size(20_000))})
	r.putLog("generous", client.LogSettings{MaxBatchBytes: new(api.Size(1 << 30))})
	for topic, limit := range map[string]int{"t": 10_000, "low": 10_000, "raised": 20_000, "generous": 40_000} {
		codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.NoCompression()}
		if topic == "low" {
			codecs = codecs[:1]
		}
		for _, codec := range codecs {
			fits, tooLarge := dataBatch(codec, make([]byte, limit-100)), dataBatch(codec, nil, make([]byte, limit+1))
			r.wantCode(topic, r.produce(topic, fits)[0].ErrorCode, nil)
			r.wantCode(topic, r.produce(topic, tooLarge)[0].ErrorCode, kerr.MessageTooLarge)
		}
		if end := r.fetch(dataFetch(topic, 0))[0].HighWatermark; end != int64(len(codecs)) {
			t.Errorf("%s has %d records", topic, end)
		}
	}
}

func TestARecordPastMaxMessageIsRelayedReadFedAndShared(t *testing.T) {
	t.Parallel()
	cluster := servertest.StartCluster(t, withKafka)
	r := &dataRig{rig: newRig(t, cluster.Follower())}
	r.connect(11, 12)
	create := wireCreate("jobs")
	create.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{
		{Name: "max.message.bytes", Value: new("10485760")},
	}
	r.wantCode("creating", ask[*kmsg.CreateTopicsResponse](r.rig, r.client, create).Topics[0].ErrorCode, nil)
	value := bytes.Repeat([]byte{0xff}, 5<<20)
	r.wantCode("producing", r.produce("jobs", dataBatch(kgo.NoCompression(), value))[0].ErrorCode, nil)
	if t.Failed() {
		return
	}
	if records, _ := r.recordsOf(r.fetch(dataFetch("jobs", 0))[0]); !bytes.Equal(records[0].Value, value) {
		t.Error("the fetched record differs")
	}

	native := r.native()
	page, err := native.Log("jobs").Read(r.ctx, client.ReadOptions{})
	r.must(err)
	_, err = native.Queue("q").Put(r.ctx, client.QueueSettings{})
	r.must(err)
	_, err = native.Feed("f").Put(r.ctx, client.FeedSettings{Log: "jobs", To: client.Destination{Queue: "q"}})
	r.must(err)
	received, err := native.Queue("q").Receive(r.ctx, client.ReceiveOptions{Wait: time.Minute})
	r.must(err)
	intact := 0
	for m := range page.All {
		intact += bytes.Count(m.Body, value)
	}
	for d := range received.All {
		intact += bytes.Count(d.Body, value)
	}
	if intact != 2 {
		t.Errorf("%d of a read and a receive have the record", intact)
	}

	leader := newRig(t, cluster.Leader())
	leader.shareCode(leader.shareConfigure(r.client, "g", "share.auto.offset.reset", "earliest"), nil)
	leader.joinShare("m").expectSoon(1, "0-0x1")
}
