package kafkatest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/internal/porttest"
	"github.com/tandem-mq/tandem/server"
)

// topicAdmin sends requests about topics, one at a time and without retries.
type topicAdmin struct {
	*rig
	cl *kgo.Client
}

func (r *rig) topicAdmin(options ...kgo.Opt) topicAdmin { return topicAdmin{r, r.kafka(options...)} }

// wantCode takes nil for success.
func (a topicAdmin) wantCode(what string, got int16, want *kerr.Error) {
	a.t.Helper()
	if want == nil && got != 0 || want != nil && got != want.Code {
		a.t.Errorf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

// topicToCreate takes configs such as "retention.ms=1000".
func topicToCreate(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 3}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return topic
}

func (a topicAdmin) create(topics ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	return ask[*kmsg.CreateTopicsResponse](a.rig, a.cl, &kmsg.CreateTopicsRequest{Topics: topics}).Topics
}

func (a topicAdmin) mustCreate(name string, partitions int32, configs ...string) [16]byte {
	a.t.Helper()
	created := a.create(topicToCreate(name, partitions, configs...))[0]
	a.must(kerr.ErrorForCode(created.ErrorCode))
	return created.TopicID
}

func (a topicAdmin) lookUp(topic kmsg.MetadataRequestTopic, create bool) kmsg.MetadataResponseTopic {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{topic}, AllowAutoTopicCreation: create}
	request.IncludeTopicAuthorizedOperations = true
	return ask[*kmsg.MetadataResponse](a.rig, a.cl, request).Topics[0]
}

func (a topicAdmin) metadata(name string, create bool) kmsg.MetadataResponseTopic {
	return a.lookUp(kmsg.MetadataRequestTopic{Topic: &name}, create)
}

func (a topicAdmin) names() (names []string) {
	for _, topic := range ask[*kmsg.MetadataResponse](a.rig, a.cl, &kmsg.MetadataRequest{}).Topics {
		names = append(names, *topic.Topic)
	}
	return names
}

func (a topicAdmin) delete(name string) kmsg.DeleteTopicsResponseTopic {
	request := &kmsg.DeleteTopicsRequest{
		TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
	}
	return ask[*kmsg.DeleteTopicsResponse](a.rig, a.cl, request).Topics[0]
}

func (a topicAdmin) grow(name string, count int32, dryRun bool) int16 {
	request := &kmsg.CreatePartitionsRequest{
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}, ValidateOnly: dryRun,
	}
	return ask[*kmsg.CreatePartitionsResponse](a.rig, a.cl, request).Topics[0].ErrorCode
}

func TestATopicKeepsItsIDUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	id := a.mustCreate("orders", 3)
	a.wantCode("a second creation", a.create(topicToCreate("orders", 3))[0].ErrorCode, kerr.TopicAlreadyExists)
	a.wantCode("a dry growth", a.grow("orders", 9, true), nil)
	a.wantCode("growth", a.grow("orders", 5, false), nil)
	a.wantCode("growth to the same count", a.grow("orders", 5, false), kerr.InvalidPartitions)
	a.wantCode("growth beyond the limit", a.grow("orders", 5000, false), kerr.InvalidPartitions)

	r.Restart()
	a = r.topicAdmin()
	byID := kmsg.MetadataRequestTopic{TopicID: id}
	if topic := a.lookUp(byID, false); topic.ErrorCode != 0 || *topic.Topic != "orders" || len(topic.Partitions) != 5 {
		t.Fatalf("after a restart the topic is %+v", topic)
	}
	deletion := &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}}
	a.wantCode("deletion", ask[*kmsg.DeleteTopicsResponse](r, a.cl, deletion).Topics[0].ErrorCode, nil)
	a.wantCode("a second deletion", a.delete("orders").ErrorCode, kerr.UnknownTopicOrPartition)
	if a.mustCreate("orders", 1) == id {
		t.Error("the new topic has the id of the old")
	}
	a.wantCode("the old id", a.lookUp(byID, true).ErrorCode, kerr.UnknownTopicID)
}

func TestCreateTopicsAnswersEachTopicOnItsOwn(t *testing.T) {
	t.Parallel()
	a := start(t).topicAdmin()
	assigned := func(name string, partitions ...int32) kmsg.CreateTopicsRequestTopic {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
		for _, partition := range partitions {
			assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: []int32{7, 8}}
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
		}
		return topic
	}
	longest := strings.Repeat("n", 249)
	want := map[string]*kerr.Error{
		"twice": kerr.InvalidRequest, "a b": kerr.InvalidTopicException, "..": kerr.InvalidTopicException,
		longest + "n": kerr.InvalidTopicException, "none": kerr.InvalidPartitions, "odd": kerr.InvalidConfig,
		"gap": kerr.InvalidReplicaAssignment, "unreplicated": kerr.InvalidReplicationFactor,
	}
	for _, topic := range a.create(
		topicToCreate("twice", 1), topicToCreate("twice", 1), topicToCreate("a b", 1), topicToCreate("..", 1),
		topicToCreate(longest, 1), topicToCreate(longest+"n", 1), topicToCreate(".a..b", 1), topicToCreate("none", 0),
		topicToCreate("odd", 1, "no.such=1"), assigned("assigned", 1, 0), assigned("gap", 0, 2), assigned("default"),
		kmsg.CreateTopicsRequestTopic{Topic: "unreplicated", NumPartitions: 1},
	) {
		a.wantCode(topic.Topic, topic.ErrorCode, want[topic.Topic])
	}
	dry := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topicToCreate("dry", 1)}}
	dry.ValidateOnly = true
	a.wantCode("a dry run", ask[*kmsg.CreateTopicsResponse](a.rig, a.cl, dry).Topics[0].ErrorCode, nil)

	got := slices.Sorted(slices.Values(a.names()))
	if !slices.Equal(got, []string{".a..b", "assigned", "default", longest}) {
		t.Errorf("the topics are %q", got)
	}
	if count := len(a.metadata("assigned", false).Partitions); count != 2 {
		t.Errorf("two partitions were assigned, and there are %d", count)
	}
}

func TestATopicIsCreatedOnFirstUseOnlyIfAllAgree(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	a.wantCode("not asked for", a.metadata("t", false).ErrorCode, kerr.UnknownTopicOrPartition)
	a.wantCode("a bad name", a.metadata("t t", true).ErrorCode, kerr.InvalidTopicException)
	a.wantCode("Kafka's own", a.metadata("__transaction_state", true).ErrorCode, kerr.UnknownTopicOrPartition)
	if topic := a.metadata("t", true); topic.ErrorCode != 0 || len(topic.Partitions) != 1 {
		t.Errorf("the new topic is %+v", topic)
	}

	r.Config.KafkaNoAutoCreate = true
	r.Restart()
	a = r.topicAdmin()
	a.wantCode("turned off", a.metadata("u", true).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestMetadataListsManyTopicsInEveryVersion(t *testing.T) {
	t.Parallel()
	r := start(t)
	var topics []kmsg.CreateTopicsRequestTopic
	named := &kmsg.MetadataRequest{}
	for i := range 1100 {
		topics = append(topics, topicToCreate(fmt.Sprint("t", i), 1))
		named.Topics = append(named.Topics, kmsg.MetadataRequestTopic{Topic: &topics[i].Topic})
	}
	r.topicAdmin().create(topics...)
	for version := range int16(13) {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), version)
		a := r.topicAdmin(kgo.MaxVersions(versions))
		all := slices.Compact(a.names())
		asked := ask[*kmsg.MetadataResponse](r, a.cl, named).Topics
		if len(all) != len(topics) || len(asked) != len(topics) || *asked[1099].Topic != "t1099" {
			t.Errorf("version %d lists %d topics, and answers %d", version, len(all), len(asked))
		}
	}
}

func TestATopicThatAFeedUsesIsNotDeleted(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	a.mustCreate("from", 1)
	a.mustCreate("to", 1)
	_, err := r.native().Feed("copy").Put(r.ctx, client.FeedSettings{Log: "from", To: client.Destination{Log: "to"}})
	r.must(err)
	refused := a.delete("from")
	a.wantCode("deletion", refused.ErrorCode, kerr.PolicyViolation)
	if !strings.Contains(*refused.ErrorMessage, `feed "copy"`) {
		t.Errorf("the error is %q", *refused.ErrorMessage)
	}
}

func TestAdminToolsCanDescribeTheCluster(t *testing.T) {
	t.Parallel()
	r := start(t)
	a := r.topicAdmin()
	a.mustCreate("t", 2)
	r.must(a.cl.ProduceSync(r.ctx, &kgo.Record{Topic: "t", Value: []byte("m")}).FirstErr())

	cluster := ask[*kmsg.DescribeClusterResponse](r, a.cl, kmsg.NewPtrDescribeClusterRequest())
	if len(cluster.Brokers) != 1 || cluster.ControllerID != cluster.Brokers[0].NodeID || cluster.ClusterID == "" {
		t.Errorf("the cluster is %+v", cluster)
	}
	admin := kadm.NewClient(a.cl)
	if found := admin.FindGroupCoordinators(r.ctx, "g", "h"); !found.Ok() || found["h"].NodeID != cluster.ControllerID {
		t.Errorf("the coordinators are %+v", found)
	}
	dirs, err := admin.DescribeBrokerLogDirs(r.ctx, cluster.ControllerID, nil)
	if err != nil || dirs.Size() == 0 {
		t.Errorf("the folders are %+v, with the error %v", dirs, err)
	}
	_, aclErr := admin.DescribeACLs(r.ctx, kadm.NewACLs().AnyResource().Allow().AllowHosts().Deny().DenyHosts().
		Operations(kadm.OpAny).ResourcePatternType(kadm.ACLPatternAny))
	_, err = admin.ListPartitionReassignments(r.ctx, kadm.TopicsSet{"t": {0: {}}})
	r.must(errors.Join(aclErr, err))
}

func TestANodeWithoutALeaderDeniesNoTopic(t *testing.T) {
	t.Parallel()
	r := start(t, func(config *server.Config) {
		config.Cluster = &server.Cluster{
			Node: "alone", Address: porttest.Reserve(t), Peers: []string{porttest.Reserve(t), porttest.Reserve(t)},
			Secret: strings.Repeat("s", 32),
		}
	})
	all := make(chan error)
	lister := r.kafka()
	go func() {
		_, err := lister.SeedBrokers()[0].Request(r.ctx, &kmsg.MetadataRequest{})
		all <- err
	}()
	a := r.topicAdmin()
	noTopics := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	brokers := ask[*kmsg.MetadataResponse](r, a.cl, noTopics).Brokers
	a.wantCode("a topic", a.metadata("t", true).ErrorCode, kerr.LeaderNotAvailable)
	if err := <-all; err == nil || len(brokers) == 0 {
		t.Errorf("the list of all topics gave the error %v, and the brokers are %v", err, brokers)
	}
}
