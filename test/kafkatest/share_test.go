package kafkatest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/internal/longtest"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// startShare returns a server with the log "jobs", and its clock.
func startShare(t *testing.T, options ...func(*server.Config)) (*rig, *clocktest.Clock) {
	t.Helper()
	clock := clocktest.New()
	r := start(t, append(options, func(config *server.Config) { config.Clock = clock })...)
	r.shareLog("jobs", 1)
	return r, clock
}

func TestShareConsumersGetEachRecordOnceAndAsItWasSent(t *testing.T) {
	t.Parallel()
	const records = 3000
	r := start(t)
	topics := []string{"jobs", "a..b"}
	r.shareLog("jobs", 3)
	r.shareLog("a.~.b", 1)
	producer := r.kafka()
	r.shareCode(r.shareConfigure(producer, "workers@eu", "share.auto.offset.reset", "earliest"), nil)

	var received sync.Map
	var pending sync.WaitGroup
	pending.Add(records)
	for range 3 {
		cl := r.kafka(kgo.ConsumeTopics(topics...), kgo.ShareGroup("workers@eu"), kgo.FetchMaxWait(50*time.Millisecond))
		go func() {
			for fetches := cl.PollFetches(r.ctx); fetches.Err() == nil; fetches = cl.PollFetches(r.ctx) {
				for record := range fetches.RecordsAll() {
					if _, isRepeat := received.LoadOrStore(string(record.Key), record); !isRepeat {
						pending.Done()
					}
				}
			}
		}()
	}
	var sent []*kgo.Record
	for i := range records {
		key := []byte(strconv.Itoa(i))
		sent = append(sent, &kgo.Record{Topic: topics[i%2], Key: key, Value: key, Timestamp: time.UnixMilli(int64(i))})
	}
	r.must(producer.ProduceSync(r.ctx, sent...).FirstErr())
	pending.Wait()

	describe := func(record *kgo.Record) string {
		return fmt.Sprint(record.Topic, record.Partition, record.Offset, " ", string(record.Value), " ",
			record.Timestamp.UnixMilli())
	}
	for _, want := range sent {
		got, _ := received.Load(string(want.Key))
		r.shareEqual(describe(got.(*kgo.Record)), describe(want))
		r.shareEqual(got.(*kgo.Record).DeliveryCount(), 1)
	}
}

func TestShareLocksRunOutUnlessTheyAreRenewed(t *testing.T) {
	t.Parallel()
	r, clock := startShare(t)
	r.sharePublish(0)
	a, b := r.joinShare("a"), r.joinShare("b")
	r.sharePublish(1, 2, 3)
	a.expect(10, "1-3x1")
	b.expect(10, "")
	r.shareCode(b.ack(1, shareAccept), kerr.InvalidRecordState)

	clock.Advance(20 * time.Second)
	r.shareCode(a.ack(2, shareRenew), nil)
	clock.Advance(20 * time.Second)
	b.expect(10, "1-1x2 3-3x2")
	r.shareCode(a.ack(1, shareAccept, shareAccept), kerr.InvalidRecordState)
	r.shareCode(a.ack(2, shareAccept), nil)
	r.shareCode(a.ack(2, shareAccept), kerr.InvalidRecordState)
	r.shareCode(b.ack(1, 9), kerr.InvalidRequest)
	r.shareEqual(r.shareOffsets(a.cl), [][2]int64{{1, 2}})
}

func TestShareSessionsAreNumberedAndEndTheirLocks(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t)
	a, b := r.joinShare("a"), r.joinShare("b")
	r.sharePublish(0, 1, 2, 3, 4)
	r.shareCode(a.ack(0, shareAccept), kerr.InvalidShareSessionEpoch)
	request := a.fetchRequest(5)
	request.BatchSize = 2
	r.shareEqual(a.acquired(a.send(request)), "0-1x1 2-3x1 4-4x1")
	request.ShareSessionEpoch = 7
	r.shareCode(a.send(request).ErrorCode, kerr.InvalidShareSessionEpoch)

	// The last request of a session may carry acks.
	request.ShareSessionEpoch = -1
	request.Topics[0].Partitions[0].AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
		{FirstOffset: 0, LastOffset: 2, AcknowledgeTypes: []int8{shareAccept}},
	}
	r.shareEqual(a.acquired(a.send(request)), "")
	r.shareCode(a.ack(3, shareAccept), kerr.ShareSessionNotFound)
	b.expect(5, "3-4x2")

	b.cl.Close()
	a.sessionEpoch = 0
	a.expectSoon(5, "3-4x3")
	a.sessionEpoch = 0
	a.expect(5, "3-4x4")
	// Either may be what makes their consumers crash, so each makes its last attempt alone.
	a.sessionEpoch = 0
	a.expect(5, "3-3x5")
	a.expect(5, "4-4x5")

	request = a.fetchRequest(5)
	request.Topics[0].Partitions[0].Partition = 1
	request.Topics = append(request.Topics, request.Topics[0])
	request.Topics[1].TopicID = [16]byte{1}
	topics := a.send(request).Topics
	r.shareCode(topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
	r.shareCode(topics[1].Partitions[0].ErrorCode, kerr.UnknownTopicID)
}

func TestShareDeadLettersAreSearchedAndRedriven(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t)
	r.sharePublish(0)
	a := r.joinShare("a")
	r.shareCode(r.shareConfigure(a.cl, "g", "share.delivery.count.limit", "2"), nil)
	r.sharePublish(1, 2, 3)
	a.expect(10, "1-3x1")
	r.shareCode(a.ack(1, shareAccept, shareReject, shareRelease), nil)
	a.expect(10, "3-3x2")
	r.shareCode(a.ack(3, shareRelease), nil)
	a.expect(10, "")

	queue := r.native().Queue(shareQueue)
	peeked, err := queue.Peek(r.ctx, client.PeekOptions{State: api.Dead})
	r.must(err)
	var dead []string
	for d := range peeked.All {
		dead = append(dead, fmt.Sprintf("%s@%d %s", d.Body, d.Standing.Origin.Offset, d.Standing.Dead.Reason))
	}
	r.shareEqual(dead, []string{"2@2 rejected", "3@3 max_attempts"})
	_, err = queue.Redrive(r.ctx, client.Selection{Filter: `text == "3"`})
	r.must(err)
	a.expect(10, "3-3x1")
}

func TestShareGroupsComeThroughARestart(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t)
	a := r.joinShare("a")
	r.shareCode(r.shareConfigure(a.cl, "g", "share.record.lock.duration.ms", "7000"), nil)
	r.sharePublish(0, 1, 2, 3, 4)
	a.expect(4, "0-3x1")
	r.shareCode(a.ack(0, shareAccept, shareRelease, shareReject), nil)

	r.Restart()
	a.cl = r.kafka()
	r.shareCode(a.heartbeat().ErrorCode, kerr.UnknownMemberID)
	r.shareCode(a.ack(3, shareAccept), kerr.ShareSessionNotFound)
	r.shareEqual(r.shareOffsets(a.cl), [][2]int64{{1, 3}})
	a.sessionEpoch = 0
	response := a.send(a.fetchRequest(10))
	r.shareEqual(a.acquired(response), "1-1x2 3-3x2")
	r.shareEqual(response.AcquisitionLockTimeoutMillis, 7000)
	a.expect(10, "4-4x1")
}

func TestShareGroupsSeeOnlyCommittedRecords(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.shareLog("jobs", 1)
	a := r.joinShare("a")
	producer := r.kafka(kgo.TransactionalID("t"), kgo.DefaultProduceTopic("jobs"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		r.must(producer.BeginTransaction())
		r.must(producer.ProduceSync(r.ctx, kgo.StringRecord("x"), kgo.StringRecord("y")).FirstErr())
		a.expect(10, "")
		r.must(producer.EndTransaction(r.ctx, outcome))
	}
	a.expectSoon(10, "2-3x1")
}

func TestAShareQueueIsChangedOnlyInSafeWays(t *testing.T) {
	t.Parallel()
	r, _ := startShare(t)
	a := r.joinShare("a")
	r.sharePublish(0)
	a.expect(1, "0-0x1")
	r.shareCode(a.ack(0, shareRelease), nil)

	native := r.native()
	queue := native.Queue(shareQueue)
	_, publishErr := queue.Publish(r.ctx, shareText("x"))
	_, receiveErr := queue.Receive(r.ctx, client.ReceiveOptions{})
	_, patchErr := queue.Patch(r.ctx, client.QueueSettings{Ordered: new(true)})
	for _, err := range []error{publishErr, receiveErr, patchErr, queue.Delete(r.ctx)} {
		if !errors.Is(err, client.Conflict) {
			t.Errorf("got %v", err)
		}
	}
	_, queueErr := native.Queue("jobs~~share.other").Put(r.ctx, client.QueueSettings{})
	_, logErr := native.Log("jobs~~share.other").Put(r.ctx, client.LogSettings{})
	if !errors.Is(queueErr, client.Invalid) || !errors.Is(logErr, client.Invalid) {
		t.Errorf("got %v and %v", queueErr, logErr)
	}
	received, err := native.Queue("#").Receive(r.ctx, client.ReceiveOptions{})
	r.must(err)
	r.shareEqual(received.Len(), 0)

	_, err = queue.Patch(r.ctx, client.QueueSettings{Paused: new(true)})
	r.must(err)
	a.expect(1, "")
	_, err = queue.Patch(r.ctx, client.QueueSettings{Paused: new(false)})
	r.must(err)
	a.expect(1, "0-0x2")

	r.must(native.Log("jobs").Delete(r.ctx))
	if _, err := queue.Get(r.ctx); !errors.Is(err, client.NotFound) {
		t.Errorf("got %v", err)
	}
	r.shareCode(a.send(a.fetchRequest(1)).Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicID)
	r.shareEqual(a.heartbeat().Assignment.TopicPartitions, "[]")
}

func TestShareGroupsAreServedByAFollowerAndOutliveTheLeader(t *testing.T) {
	longtest.Only(t) // it waits for two elections
	t.Parallel()
	cluster := servertest.StartCluster(t, withKafka, withSASLAdmin)
	leader := cluster.Leader()
	other := slices.IndexFunc(cluster.Nodes, func(node *servertest.Server) bool { return node != leader })
	r := newRig(t, cluster.Nodes[other])
	r.shareLog("jobs", 1)
	a := r.joinShare("a", kgo.SASL(plain.Auth{User: "anybody", Pass: saslAdminSecret}.AsMechanism()))
	r.shareCode(r.shareConfigure(a.cl, "g", "share.delivery.count.limit", "2"), nil)
	r.sharePublish(0, 1, 2, 3)
	a.expect(3, "0-2x1")
	r.shareCode(a.ack(0, shareAccept, shareReject), nil)
	r.shareCode(a.ack(0, shareAccept), kerr.InvalidRecordState)

	r.must(leader.Close())
	for r.shareDescribe(a.cl).ErrorCode == kerr.CoordinatorNotAvailable.Code {
		time.Sleep(time.Millisecond) // until another node leads
	}
	r.shareCode(a.ack(2, shareAccept), kerr.ShareSessionNotFound)
	a.sessionEpoch = 0
	a.expect(3, "2-2x2")
	r.shareCode(a.ack(2, shareRelease), nil)
	a.expect(3, "3-3x1")
	r.shareEqual(r.shareOffsets(a.cl), [][2]int64{{3, 1}})
}
