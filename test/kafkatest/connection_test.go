package kafkatest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

func TestApiVersionsIsSortedAndATooNewOneIsAnsweredInTheFirstLayout(t *testing.T) {
	t.Parallel()
	w := start(t).dialWire()
	tooNew := append(wireFrame(&kmsg.ApiVersionsRequest{Version: 99}, 0), "fields of the future"...)
	binary.BigEndian.PutUint32(tooNew, uint32(len(tooNew)-4))
	w.sendBytes(tooNew)
	w.sent = append(w.sent, &kmsg.ApiVersionsRequest{Version: 0})
	refused := wireResponse[*kmsg.ApiVersionsResponse](w)
	if refused.ErrorCode != kerr.UnsupportedVersion.Code || refused.ApiKeys[0].MaxVersion != 4 {
		t.Fatalf("got %+v", refused)
	}

	for version := range int16(5) {
		listed := wireAsk[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: version})
		byKey := func(a, b kmsg.ApiVersionsResponseApiKey) int { return cmp.Compare(a.ApiKey, b.ApiKey) }
		produce := listed.ApiKeys[0]
		if listed.ErrorCode != 0 || !slices.IsSortedFunc(listed.ApiKeys, byKey) || produce.MinVersion != 0 {
			t.Errorf("version %d: got %+v", version, listed)
		}
	}
}

func TestWhatIsNotServedGetsKafkasErrorIfTheResponseHasAPlaceForIt(t *testing.T) {
	t.Parallel()
	var log serverLog
	r := start(t, log.attach)
	w := r.dialWire()
	unsupported := kerr.UnsupportedVersion.Code

	oldFetch := wireFetch("orders", 0)
	oldFetch.Version = 3
	fetched := wireAsk[*kmsg.FetchResponse](w, oldFetch).Topics[0]
	if fetched.Topic != "orders" || fetched.Partitions[0].ErrorCode != unsupported {
		t.Errorf("an old Fetch: %+v", fetched)
	}
	acls := &kmsg.CreateACLsRequest{Version: 2, Creations: make([]kmsg.CreateACLsRequestCreation, 2)}
	results := wireAsk[*kmsg.CreateACLsResponse](w, acls).Results
	if len(results) != 2 || results[1].ErrorCode != unsupported || results[1].ErrorMessage == nil {
		t.Errorf("CreateAcls: %+v", results)
	}
	tokens := wireAsk[*kmsg.DescribeDelegationTokenResponse](w, kmsg.NewPtrDescribeDelegationTokenRequest())
	if tokens.ErrorCode != unsupported {
		t.Errorf("DescribeDelegationToken: %+v", tokens)
	}

	w.send(&kmsg.CreateACLsRequest{Version: 2})
	w.expectClosed()
	log.expect(r, "does not serve CreateACLs version 2")
}

func TestResponsesKeepTheirOrderBehindAWaitingFetchWhileProducesGoAhead(t *testing.T) {
	t.Parallel()
	w := start(t).dialWire()
	// The first Produce fails if it overtakes the CreateTopics, and the Fetch waits unless the last ones overtake it.
	const produces = 600
	requests := []kmsg.Request{wireCreate("orders"), wireProduce("orders", nil), wireFetch("orders", 1)}
	for range produces {
		requests = append(requests, wireProduce("orders", []byte("more")))
	}
	w.send(append(requests, &kmsg.ApiVersionsRequest{})...)

	wireResponse[*kmsg.CreateTopicsResponse](w)
	for offset := range int64(1 + produces) {
		if got := wireResponse[*kmsg.ProduceResponse](w).Topics[0].Partitions[0]; got.BaseOffset != offset {
			t.Fatalf("got %+v, want offset %d", got, offset)
		}
		if offset == 0 && len(wireResponse[*kmsg.FetchResponse](w).Topics[0].Partitions[0].RecordBatches) == 0 {
			t.Fatal("the Fetch has not seen the records that were sent after it")
		}
	}
	wireResponse[*kmsg.ApiVersionsResponse](w)
}

func TestAClientThatHangsUpEndsItsFetchButWhatItSentIsStored(t *testing.T) {
	t.Parallel()
	r := start(t)
	w := r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("quiet"))
	w.send(wireFetch("quiet", 0))
	r.awaitGauge("waiting_calls", 1)
	const records = 100
	unanswered := wireProduce("orders", []byte("fire and forget"))
	unanswered.Acks = 0
	w.send(slices.Repeat([]kmsg.Request{unanswered}, records)...)
	r.must(w.Close())
	r.awaitNothingHeld()

	r.Restart()
	next := wireAsk[*kmsg.ProduceResponse](r.dialWire(), wireProduce("orders", nil)).Topics[0].Partitions[0]
	if next.BaseOffset != records {
		t.Errorf("got %+v, want offset %d", next, records)
	}
}

func TestAClientThatHangsUpEndsItsJoin(t *testing.T) {
	t.Parallel()
	r := start(t)
	join := &kmsg.JoinGroupRequest{
		Version: 3, Group: "billing", SessionTimeoutMillis: 300_000, RebalanceTimeoutMillis: 300_000,
		ProtocolType: "connect", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
	}
	first, second := r.dialWire(), r.dialWire()
	if got := wireAsk[*kmsg.JoinGroupResponse](first, join); got.ErrorCode != 0 {
		t.Fatalf("got %+v", got)
	}
	// It waits for the first member, which never joins again.
	second.send(join)
	r.awaitGauge(`kafka_requests_total{api="JoinGroup"}`, 2)
	r.must(first.Close())
	r.must(second.Close())
	r.awaitNothingHeld()
}

func TestAShutdownAnswersWhatWasAccepted(t *testing.T) {
	t.Parallel()
	r := start(t)
	w, idle := r.dialWire(), r.dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("quiet"))
	w.send(wireFetch("quiet", 0), wireProduce("orders", []byte("accepted")))
	r.awaitGauge(`kafka_requests_total{api="Produce"}`, 1)
	r.must(r.Close())

	code := wireResponse[*kmsg.FetchResponse](w).Topics[0].Partitions[0].ErrorCode
	if code != 0 && !kerr.IsRetriable(kerr.ErrorForCode(code)) {
		t.Errorf("the Fetch got %v", kerr.ErrorForCode(code))
	}
	if got := wireResponse[*kmsg.ProduceResponse](w).Topics[0].Partitions[0]; got.ErrorCode != 0 {
		t.Errorf("the Produce got %+v", got)
	}
	w.expectClosed()
	idle.expectClosed()
}

func TestConnectionsAreCountedAndLimited(t *testing.T) {
	t.Parallel()
	var log serverLog
	r := start(t, log.attach, withWireLimits(func(limits *core.Limits) { limits.Connections = 3 }))
	var open []*wire
	for range 3 {
		open = append(open, r.dialWire())
	}
	r.dialWire().expectClosed()
	log.expect(r, "raise --max-connections")
	r.awaitGauge(`errors_total{door="kafka",kind="busy"}`, 1)
	node, err := r.native().Node(r.ctx)
	r.must(err)
	if node.Connections.Kafka != 3 {
		t.Errorf("the node has %+v", node.Connections)
	}

	r.must(open[0].Close())
	r.awaitGauge(`connections{door="kafka"}`, 2)
	wireAsk[*kmsg.ApiVersionsResponse](r.dialWire(), &kmsg.ApiVersionsRequest{})
}

func TestAProduceOverTheRequestLimitIsAnswered(t *testing.T) {
	t.Parallel()
	w := start(t, withWireLimits(func(limits *core.Limits) {
		limits.RequestBytes = 64 << 10
		limits.MessageBytes = 32 << 10
	})).dialWire()
	wireAsk[*kmsg.CreateTopicsResponse](w, wireCreate("orders"))
	large := wireProduce("orders", bytes.Repeat([]byte("x"), 1<<20))
	got := wireAsk[*kmsg.ProduceResponse](w, large).Topics[0].Partitions[0]
	if got.ErrorCode != kerr.MessageTooLarge.Code {
		t.Errorf("got %+v", got)
	}
	got = wireAsk[*kmsg.ProduceResponse](w, wireProduce("orders", nil)).Topics[0].Partitions[0]
	if got.BaseOffset != 0 {
		t.Errorf("the next got %+v", got)
	}
}

func TestProducersAreSlowedDownAndNotRefusedWhenMemoryIsShort(t *testing.T) {
	t.Parallel()
	r := start(t, withWireLimits(func(limits *core.Limits) { limits.InFlightBytes = 1 << 20 }))
	large := wireProduce("orders", bytes.Repeat([]byte("x"), 100<<10))
	wires := []*wire{r.dialWire(), r.dialWire(), r.dialWire()}
	wireAsk[*kmsg.CreateTopicsResponse](wires[0], wireCreate("orders"))
	for range 10 {
		for _, w := range wires {
			w.send(large)
		}
	}
	for _, w := range wires {
		for len(w.sent) > 0 {
			if got := wireResponse[*kmsg.ProduceResponse](w).Topics[0].Partitions[0]; got.ErrorCode != 0 {
				t.Fatalf("got %+v", got)
			}
		}
		r.must(w.Close())
	}
	r.awaitNothingHeld()
}

func TestMetadataNamesTheAdvertisedAddressOrElseTheOneThatWasReached(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ listen, advertise, host string }{
		{"127.0.0.1:0", "", "127.0.0.1"},
		{"localhost:0", "", "localhost"},
		{"127.0.0.1:0", "broker.example:19092", "broker.example"},
	} {
		r := start(t, func(config *server.Config) { config.Kafka, config.KafkaAdvertise = test.listen, test.advertise })
		got := wireAsk[*kmsg.MetadataResponse](r.dialWire(), &kmsg.MetadataRequest{Version: 12})
		if len(got.Brokers) != 1 || got.Brokers[0].Host != test.host || got.ControllerID != got.Brokers[0].NodeID {
			t.Errorf("%+v: got %+v", test, got)
		}
		if len(*got.ClusterID) != 22 {
			t.Errorf("the cluster's id is %q", *got.ClusterID)
		}
	}
}
