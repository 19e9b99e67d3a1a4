package kafkatest

import (
	"bytes"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/server"
)

func (p *handProducer) wantGroupOffset(group, topic string, offset int64, want *kerr.Error) {
	p.t.Helper()
	got := p.exchange(&kmsg.OffsetFetchRequest{
		Version: 7, Group: group, RequireStable: true,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}).(*kmsg.OffsetFetchResponse).Topics[0].Partitions[0]
	p.wantCode(got.ErrorCode, want)
	if got.Offset != offset {
		p.t.Fatalf("the group is at offset %d, want %d", got.Offset, offset)
	}
}

func TestATransactionCommitsItsRecordsAndOffsetsTogether(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.logsForProducers("in", "out")
	p := r.handProducer("", new("worker/1")).started()
	p.wantCode(p.end(3, true), kerr.InvalidTxnState)
	codes := p.add(3, "out", "missing")
	p.wantCode(codes[0], kerr.OperationNotAttempted)
	p.wantCode(codes[1], kerr.UnknownTopicOrPartition)
	p.failToStore("out", 0, kerr.InvalidTxnState)

	p.wantCode(p.add(3, "out")[0], nil)
	p.store("out", 0, "kept", 0)
	p.wantCode(p.stageOffset(3, "my group", "in", 5), kerr.InvalidTxnState)
	p.wantCode(p.addGroup(3, "my group"), nil)
	p.wantCode(p.stageOffset(0, "my group", "in", 5), nil)
	plain := *p
	plain.transactionalID = nil
	plain.failToStore("out", 1, kerr.InvalidTxnState)

	r.Restart()
	p.connect()
	r.wantCommitted("out")
	p.wantGroupOffset("my group", "in", -1, kerr.UnstableOffsetCommit)
	p.wantCode(p.end(3, true), nil)
	p.wantCode(p.end(3, true), nil)
	p.wantCode(p.end(3, false), kerr.InvalidTxnState)
	p.failToStore("out", 1, kerr.InvalidTxnState)
	p.wantGroupOffset("my group", "in", 5, nil)

	p.wantCode(p.add(3, "out")[0], nil)
	p.store("out", 1, "dropped", 1)
	p.wantCode(p.addGroup(3, "my group"), nil)
	p.wantCode(p.stageOffset(3, "my group", "in", 9), nil)
	p.wantCode(p.end(3, false), nil)
	p.wantGroupOffset("my group", "in", 5, nil)
	r.handProducer("", nil).started().store("out", 0, "after", 2)
	r.wantCommitted("out", "kept", "after")
}

func TestAFencedProducerGetsTheErrorThatItsVersionKnows(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.logsForProducers("out")
	old := r.handProducer("", new("worker")).started()
	old.wantCode(old.add(3, "out")[0], nil)
	old.store("out", 0, "dropped", 0)
	p := r.handProducer("", new("worker")).started()

	for version, want := range map[int16]*kerr.Error{1: kerr.InvalidProducerEpoch, 2: kerr.ProducerFenced} {
		old.wantCode(old.add(version, "out")[0], want)
		old.wantCode(old.addGroup(version, "g"), want)
		old.wantCode(old.end(version, true), want)
		old.wantCode(old.init(version+2, handTimeout), want)
	}
	old.wantCode(old.stageOffset(3, "g", "out", 1), kerr.InvalidProducerEpoch)
	old.failToStore("out", 1, kerr.InvalidProducerEpoch)
	old.id++
	old.wantCode(old.end(3, true), kerr.InvalidProducerIDMapping)
	old.epoch = -1
	old.wantCode(old.init(4, handTimeout), kerr.InvalidRequest)
	old.wantCode(r.handProducer("", new("")).init(4, handTimeout), kerr.InvalidRequest)
	p.wantCode(p.init(4, 0), kerr.InvalidTransactionTimeout)
	p.wantCode(p.init(4, 15*time.Minute+time.Millisecond), kerr.InvalidTransactionTimeout)

	p.wantCode(p.add(0, "out")[0], nil)
	p.store("out", 0, "kept", 1)
	p.wantCode(p.end(0, true), nil)
	r.wantCommitted("out", "kept")
}

func (r *rig) wantTransactionGauges(want ...string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, r.HTTPURL()+"/metrics", nil)
	r.must(err)
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.must(err)
	for _, line := range want {
		if !strings.Contains(string(text), "\ntandem_"+line+"\n") {
			r.t.Errorf("the metrics lack %q", line)
		}
	}
}

func TestARestartDoesNotPutOffATransactionsTimeout(t *testing.T) {
	t.Parallel()
	clock := clocktest.New()
	r := start(t, func(config *server.Config) { config.Clock = clock })
	r.logsForProducers("out")
	p := r.handProducer("", new("worker")).started()
	p.wantCode(p.add(3, "out")[0], nil)
	p.store("out", 0, "dropped", 0)
	r.handProducer("", nil).started().store("out", 0, "held back", 1)

	clock.Advance(handTimeout - time.Second)
	r.Restart()
	r.wantCommitted("out")
	r.wantTransactionGauges("open_transactions 1", "open_transactions_oldest_seconds 59", "transactional_ids 1")
	clock.Advance(time.Second)
	r.wantCommitted("out", "held back")
	r.wantTransactionGauges("open_transactions 0", "open_transactions_oldest_seconds 0")
	p.connect()
	p.wantCode(p.end(3, true), kerr.ProducerFenced)
}

func TestATransactionalIDBelongsToItsTokenUntilThatIsDeleted(t *testing.T) {
	t.Parallel()
	r := start(t, withProducersAdmin)
	r.logsForProducers("out", "secrets")
	mayPublish := api.Allow{Publish: []string{"out"}}
	p := r.handProducer(r.tokenForProducer("shop", mayPublish), new("worker")).started()
	p.wantCode(p.add(3, "secrets")[0], kerr.TopicAuthorizationFailed)
	p.wantCode(p.add(3, "out")[0], nil)
	p.store("out", 0, "dropped", 0)

	otherSecret := r.tokenForProducer("other", mayPublish)
	for _, secret := range []string{otherSecret, r.Config.Token} {
		other := r.handProducer(secret, new("worker"))
		other.wantCode(other.init(4, handTimeout), kerr.TransactionalIDAuthorizationFailed)
		other.id, other.epoch = p.id, p.epoch
		other.wantCode(other.add(3, "out")[0], kerr.TransactionalIDAuthorizationFailed)
		other.wantCode(other.addGroup(3, "g"), kerr.TransactionalIDAuthorizationFailed)
		other.wantCode(other.stageOffset(3, "g", "out", 1), kerr.TransactionalIDAuthorizationFailed)
		other.wantCode(other.end(3, true), kerr.TransactionalIDAuthorizationFailed)
		other.failToStore("out", 1, kerr.TransactionalIDAuthorizationFailed)
	}

	r.must(r.native().Token("shop").Delete(r.ctx))
	heir := r.handProducer(otherSecret, new("worker")).started()
	heir.wantCode(heir.add(3, "out")[0], nil)
	heir.store("out", 0, "kept", 1)
	heir.wantCode(heir.end(3, true), nil)
	r.wantCommitted("out", "kept")
}

func TestAnOperatorSeesWhatHoldsALogsReadersBack(t *testing.T) {
	t.Parallel()
	r := start(t, withProducersAdmin)
	r.logsForProducers("out", "secrets")
	admin := r.handProducer(r.Config.Token, nil).started()
	admin.store("out", 0, "before", 0)
	shop := r.tokenForProducer("shop", api.Allow{Publish: []string{"#"}})
	r.handProducer(shop, new("idle")).started()
	p := r.handProducer(shop, new("worker")).started()
	p.wantCode(p.add(3, "out", "secrets")[0], nil)
	p.store("out", 0, "a", 1)
	p.store("out", 1, "b", 2)
	manager := r.handProducer(r.tokenForProducer("manager", api.Allow{Manage: []string{"out"}}), nil)
	reader := r.handProducer(r.tokenForProducer("reader", api.Allow{Consume: []string{"out"}}), nil)

	for _, each := range []struct {
		asker *handProducer
		state []string
		want  string
	}{
		{admin, nil, "idle Empty;worker Ongoing;"},
		{p, []string{"Empty", "Odd"}, "idle Empty;"},
		{admin, []string{"PrepareCommit"}, ""},
		{manager, nil, "worker Ongoing;"},
		{reader, nil, ""},
	} {
		got := ""
		list := each.asker.exchange(&kmsg.ListTransactionsRequest{StateFilters: each.state})
		for _, listed := range list.(*kmsg.ListTransactionsResponse).TransactionStates {
			got += listed.TransactionalID + " " + listed.TransactionState + ";"
		}
		if got != each.want {
			t.Errorf("with the filter %q the list is %q, want %q", each.state, got, each.want)
		}
	}

	describe := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"worker", "idle", "missing"}}
	states := manager.exchange(describe).(*kmsg.DescribeTransactionsResponse).TransactionStates
	if got := states[0]; got.ProducerID != p.id || got.StartTimestamp <= 0 || len(got.Topics) != 1 {
		t.Errorf("the transaction is described as %+v", got)
	}
	manager.wantCode(states[1].ErrorCode, kerr.TransactionalIDAuthorizationFailed)
	manager.wantCode(states[2].ErrorCode, kerr.TransactionalIDNotFound)

	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{
		{Topic: "out", Partitions: []int32{0, 1}}, {Topic: "secrets", Partitions: []int32{0}},
	}}
	topics := reader.exchange(request).(*kmsg.DescribeProducersResponse).Topics
	active := topics[0].Partitions[0].ActiveProducers
	if len(active) != 2 || active[0].ProducerID != p.id || active[0].CurrentTxnStartOffset != 1 ||
		active[0].LastSequence != 1 || active[1].ProducerID != admin.id || active[1].CurrentTxnStartOffset != -1 {
		t.Errorf("the producers are described as %+v", active)
	}
	reader.wantCode(topics[0].Partitions[1].ErrorCode, kerr.UnknownTopicOrPartition)
	reader.wantCode(topics[1].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
}

func TestARestoreAbortsTheTransactionsThatItsBackupHadPartOf(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.logsForProducers("out")
	p := r.handProducer("", new("worker")).started()
	p.wantCode(p.add(3, "out")[0], nil)
	p.store("out", 0, "dropped", 0)
	plain := r.handProducer("", nil).started()
	plain.store("out", 0, "kept", 1)
	var backup bytes.Buffer
	_, err := r.native().Backup(r.ctx, &backup)
	r.must(err)

	reader, err := store.ReadBackup(&backup)
	r.must(err)
	original := r.Config.Data
	r.Config.Data = filepath.Join(original, "..", "restored")
	r.must(bridge.Restore(r.ctx, reader, r.Config.Data))
	r.Restart()
	p.connect()
	p.wantCode(p.end(3, true), kerr.InvalidProducerIDMapping)
	p.started()
	plain.connect()
	plain.store("out", 0, "kept", 1)
	r.wantCommitted("out", "kept")

	found, err := bridge.Inspect(r.ctx, original, nil)
	r.must(err)
	r.must(found.Close())
	if !found.Sound {
		t.Errorf("a check of the folder with the open transaction finds %+v", found.Findings)
	}
}
