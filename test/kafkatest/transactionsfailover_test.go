package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tandem-mq/tandem/server/servertest"
)

func TestATransactionAndItsSequencesOutliveTheLeader(t *testing.T) {
	t.Parallel()
	cluster := servertest.StartCluster(t, withKafka)
	leader := cluster.Leader()
	r := newRig(t, cluster.Follower())
	r.logsForProducers("out")
	old := r.handProducer("", new("worker")).started()
	p := r.handProducer("", new("worker")).started()
	p.wantCode(p.add(3, "out", "missing")[1], kerr.UnknownTopicOrPartition)
	p.wantCode(p.add(3, "out")[0], nil)
	p.store("out", 0, "a", 0)

	r.must(leader.Close())
	p.store("out", 0, "a", 0)
	p.store("out", 1, "b", 1)
	old.wantCode(old.end(3, false), kerr.ProducerFenced)
	r.wantCommitted("out")
	p.wantCode(p.end(3, true), nil)
	r.wantCommitted("out", "a", "b")
}
