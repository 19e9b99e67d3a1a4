package kafkatest

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server"
)

func withProducersAdmin(config *server.Config) { config.Token = "the-admin-of-the-producers" }

func TestARepeatedBatchGetsItsFirstOffsetAfterARestart(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.logsForProducers("orders")
	p := r.handProducer("", nil).started()
	p.store("orders", math.MaxInt32, "a", 0)
	p.store("orders", 0, "b", 1)

	r.Restart()
	p.connect()
	p.store("orders", math.MaxInt32, "a", 0)
	p.store("orders", 0, "b", 1)
	p.failToStore("orders", 2, kerr.OutOfOrderSequenceNumber)
	p.epoch++
	p.failToStore("orders", 1, kerr.OutOfOrderSequenceNumber)
	p.store("orders", 0, "c", 2)
	p.epoch--
	p.failToStore("orders", 1, kerr.InvalidProducerEpoch)
	r.wantCommitted("orders", "a", "b", "c")
	if next := r.handProducer("", nil).started(); next.id <= p.id {
		t.Fatalf("after producer %d comes %d", p.id, next.id)
	}
}

func TestABatchIsNotStoredAheadOfAFirstOneThatHasFailed(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.logsForProducers("orders")
	p := r.handProducer("", nil).started()

	// This one never reaches the log.
	damaged := p.batch("orders", 0, "a")
	records := damaged.Topics[0].Partitions[0].Records
	records[len(records)-2]++
	responses := p.pipeline(damaged, p.batch("orders", 1, "b"))
	p.wantProduced(responses[0], -1, kerr.CorruptMessage)
	p.wantProduced(responses[1], -1, kerr.OutOfOrderSequenceNumber)
	responses = p.pipeline(p.batch("orders", 0, "a"), p.batch("orders", 1, "b"))
	p.wantProduced(responses[0], 0, nil)
	p.wantProduced(responses[1], 1, nil)

	p.failToStore("later", 0, kerr.UnknownTopicOrPartition)
	r.logsForProducers("later")
	p.failToStore("later", 1, kerr.OutOfOrderSequenceNumber)
	p.store("later", 0, "a", 0)

	// A log that is made anew does not know the producer, which goes on counting.
	r.must(r.native().Log("orders").Delete(r.ctx))
	r.logsForProducers("orders")
	p.store("orders", 2, "c", 0)
}

func TestATokenCannotDisturbAnothersProducer(t *testing.T) {
	t.Parallel()
	r := start(t, withProducersAdmin)
	r.logsForProducers("orders", "secrets")
	mayPublish := api.Allow{Publish: []string{"orders"}}
	p := r.handProducer(r.tokenForProducer("shop", mayPublish), nil).started()
	other := r.handProducer(r.tokenForProducer("other", mayPublish), nil)
	other.id, other.epoch = p.id, p.epoch+1

	other.store("orders", 0, "theirs", 0)
	p.store("orders", 0, "ours", 1)
	p.failToStore("secrets", 0, kerr.TopicAuthorizationFailed)

	viewer := r.handProducer(r.tokenForProducer("viewer", api.Allow{View: []string{"#"}}), nil)
	viewer.wantCode(viewer.init(4, handTimeout), kerr.ClusterAuthorizationFailed)
	viewer.transactionalID = new("t")
	viewer.wantCode(viewer.init(4, handTimeout), kerr.TransactionalIDAuthorizationFailed)
}
