package kafkatest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// startScene starts a server with one scene, and without the classic group.
func startScene(t *testing.T) *scene {
	t.Parallel()
	a := newAccessRig(start(t, withSASLAdmin))
	a.classic = &kmsg.JoinGroupResponse{MemberID: "none of a classic group"}
	return a.newScene()
}

func (a *accessRig) nativeAs(caller string) *client.Client {
	cl, err := client.New(a.HTTPURL(), client.WithToken(a.secrets[caller]))
	a.must(err)
	return cl
}

func TestAShareSessionLearnsNoNameFromATopicID(t *testing.T) {
	s := startScene(t)
	w := s.dialAs("stranger")
	w.expect(nil, wireCreate("other.topic"))
	w.expect(nil, shareJoinOf("theirs", "m", "other.topic"))
	for _, request := range []kmsg.Request{s.shareFetch("theirs", "m", 0), s.shareAccept("theirs", "m")} {
		response := w.expect(kerr.TopicAuthorizationFailed, request)
		s.checkNothingRevealed(kmsg.NameForKey(request.Key()), "stranger", request, response)
	}
}

func TestNoMistakeInALoginPutsTheSecretInTheLog(t *testing.T) {
	t.Parallel()
	var log serverLog
	r := start(t, withSASLAdmin, log.attach)
	const secret = "a-mistyped-secret"
	for mechanism, messages := range map[string][]string{
		"PLAIN":       {secret, "\x00user\x00" + secret, "\x00" + secret + "\x00"},
		"OAUTHBEARER": {secret, "n,,\x01auth=Bearer " + secret + "\x01\x01", "n,,\x01auth=" + secret},
	} {
		for _, message := range messages {
			w := r.dialWire()
			w.expect(nil, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism})
			login := &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(message)}
			if bytes.Contains(w.expect(kerr.SaslAuthenticationFailed, login).AppendTo(nil), []byte(secret)) {
				t.Errorf("the response to %q repeats the secret", message)
			}
			w.expectClosed()
		}
	}
	// The oldest clients send their message with no handshake before it.
	w := r.dialWire()
	message := "\x00user\x00" + secret
	w.sendBytes(append([]byte{0, 0, 0, byte(len(message))}, message...))
	w.expectClosed()
	if strings.Contains(log.String(), "mistyped") {
		t.Errorf("the log has the secret:\n%s", &log)
	}
}

func TestATokenThatOnlyViewsCannotRaiseTheFormat(t *testing.T) {
	t.Parallel()
	var log serverLog
	a := newAccessRig(start(t, withSASLAdmin, log.attach))
	a.classic = &kmsg.JoinGroupResponse{}
	a.logsForProducers("own.topic")
	s := &scene{
		accessRig: a, topic: "own.topic", newTopic: "own.new", idle: "g", live: "g", resting: "g", busy: "g",
		member: "m", sharer: "m", transaction: "t", producer: &kmsg.InitProducerIDResponse{},
	}
	for _, row := range s.accessTable() {
		w := a.dialAs("view")
		wireAsk[kmsg.Response](w, row.request)
		a.must(w.Close())
	}
	a.awaitGauge(`connections{door="kafka"}`, 2)
	if strings.Contains(log.String(), "earlier releases can no longer open") {
		t.Error("the format has been raised")
	}
}

func TestANativeGroupOfAnotherLogDoesNotLockAGroupsMembersOut(t *testing.T) {
	s := startScene(t)
	s.logsForProducers("other.log")
	theirs := s.nativeAs("stranger").Log("other.log")
	for _, group := range []string{s.idle, s.live, "own.later"} {
		_, err := theirs.Group(group).Member("m").Poll(s.ctx, client.PollOptions{})
		s.must(err)
	}

	s.owner.expect(nil, commitOf(s.idle, s.topic, 1))
	s.owner.expect(nil, consumerJoinOf(s.live, "newcomer", s.topic))
	s.owner.expect(nil, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.live}})
	s.owner.expect(nil, consumerJoinOf("own.later", "first", s.topic))
	s.owner.expect(nil, setConfigOf(kmsg.ConfigResourceTypeGroupConfig, "own.later"))

	// Neither may delete what is the other's.
	deletion := &kmsg.DeleteGroupsRequest{Groups: []string{s.idle}}
	s.owner.expect(kerr.GroupAuthorizationFailed, deletion)
	s.dialAs("stranger").expect(kerr.GroupAuthorizationFailed, deletion)
}

func TestConfigsCannotBePlantedForAnotherTokensGroup(t *testing.T) {
	s := startScene(t)
	w := s.dialAs("stranger")
	w.expect(nil, wireCreate("other.topic"))
	// It could delete either group again, and the configs would stay for the next one with that id.
	w.expect(nil, shareSeekOf("own.shared", "other.topic", 0))
	w.expect(nil, commitOf("own.consumers", "other.topic", 0))
	for _, group := range []string{"own.shared", "own.consumers"} {
		w.expect(kerr.GroupAuthorizationFailed, setConfigOf(kmsg.ConfigResourceTypeGroupConfig, group))
	}
}

func TestAShareGroupWithoutTopicsIsNotOpenToAll(t *testing.T) {
	s := startScene(t)
	joined := s.owner.expect(nil, shareJoinOf("own.g", "m", "own.missing")).(*kmsg.ShareGroupHeartbeatResponse)
	unsubscribe := shareJoinOf("own.g", "m", []string{}...)
	unsubscribe.MemberEpoch = joined.MemberEpoch
	s.owner.expect(nil, unsubscribe)

	describe := &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{"own.g"}}
	s.dialAs("stranger").expect(kerr.GroupAuthorizationFailed, describe)
	s.dialAs("view").expect(nil, describe)
	s.dialAs("view").expect(kerr.GroupAuthorizationFailed, s.shareFetch("own.g", "idler", 0))
}

func TestRevokingATokenEndsItsWaitsAndItsLocks(t *testing.T) {
	s := startScene(t)
	s.formClassicGroup()
	sharer, fetcher, joiner := s.dialAs("consume"), s.dialAs("consume"), s.dialAs("consume")
	sharer.expect(nil, s.shareFetch(s.resting, "doomed", 0))
	sharer.expect(nil, s.shareFetch(s.resting, "doomed", 1))
	waiting := s.shareFetch(s.resting, "doomed", 2)
	waiting.MaxWaitMillis = 60_000
	sharer.send(waiting)
	fetcher.send(wireFetch(s.topic, 2))
	joiner.send(classicJoin(3))
	s.awaitGauge("waiting_calls", 3)

	s.must(s.native().Token("consume").Delete(s.ctx))
	s.awaitGauge(`connections{door="kafka"}`, 2)
	s.awaitGauge("waiting_calls", 0)
	fetched := s.owner.expect(nil, s.shareFetch(s.resting, "heir", 0)).(*kmsg.ShareFetchResponse)
	if len(fetched.Topics[0].Partitions[0].AcquiredRecords) == 0 {
		t.Error("the revoked token still holds its messages")
	}
}

func TestNarrowingATokenNarrowsWhatItsMembersGet(t *testing.T) {
	s := startScene(t)
	s.logsForProducers("own.kept")
	byRegex := consumerJoinOf("matching", "m")
	byRegex.SubscribedTopicRegex = new(".*")
	joined := s.owner.expect(nil, byRegex).(*kmsg.ConsumerGroupHeartbeatResponse)
	if len(joined.Assignment.Topics) != 2 {
		t.Fatalf("got %+v", joined.Assignment)
	}

	s.tokenForProducer("owner", api.Allow{Consume: []string{"own.kept"}})
	s.owner.expectClosed()
	w := s.dialAs("owner")
	heartbeat := func(group, member string, epoch int32) kmsg.Request {
		return &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: group, MemberID: member, MemberEpoch: epoch, RebalanceTimeoutMillis: -1,
		}
	}
	narrowed := w.expect(nil, heartbeat("matching", "m", joined.MemberEpoch)).(*kmsg.ConsumerGroupHeartbeatResponse)
	if topics := narrowed.Assignment.Topics; len(topics) != 1 || topics[0].TopicID == s.id {
		t.Errorf("got %+v", topics)
	}
	w.expect(kerr.TopicAuthorizationFailed, heartbeat(s.live, s.member, 1))
	w.expect(kerr.TopicAuthorizationFailed, shareJoinOf(s.busy, s.sharer, s.topic))
	w.expect(kerr.TopicAuthorizationFailed, s.produceInTransaction())
	w.expect(kerr.GroupAuthorizationFailed, s.stageOffset(s.topic))
	w.expect(kerr.TopicAuthorizationFailed, s.shareFetch(s.busy, s.sharer, 0))
}

func TestWildcardsAndEscapesInKafkasNamesWidenNoPattern(t *testing.T) {
	s := startScene(t)
	w := s.dialAs("stranger")
	queue := core.FollowerName(s.topic, "share", s.busy)
	for _, name := range []string{"#", "*.*", ">", "own.#", "other~2Ex", "other~~share.g", queue} {
		w.expect(kerr.TopicAuthorizationFailed, wireFetch(name, 0))
		w.expect(kerr.TopicAuthorizationFailed, wireProduce(name, []byte("x")))
		w.expect(kerr.TopicAuthorizationFailed, shareJoinOf("g", "m", name))
		w.expect(kerr.GroupAuthorizationFailed, setConfigOf(kmsg.ConfigResourceTypeGroupConfig, name))
	}
	// Within its own names, they are only names.
	w.expect(kerr.UnknownTopicOrPartition, wireFetch("other.#", 0))
}

func TestAGroupIDCannotLendItsQueueToAnotherName(t *testing.T) {
	s := startScene(t)
	const group = "x~~share.other.y"
	s.owner.expect(nil, shareSeekOf(group, s.topic, 0))
	s.owner.expect(nil, s.shareFetch(group, "m", 0))
	queue := core.FollowerName(s.topic, "share", core.EscapeName(group))
	for caller := range strings.FieldsSeq(everyCaller) {
		_, err := s.nativeAs(caller).Queue(queue).Peek(s.ctx, client.PeekOptions{})
		if isAmong(caller, consumers) != (err == nil) || err != nil && !errors.Is(err, client.Forbidden) {
			t.Errorf("%s peeks: %v", caller, err)
		}
	}

	native := s.nativeAs("owner")
	_, err := native.Exchange("own.exchange").Put(s.ctx, client.ExchangeSettings{})
	s.must(err)
	to := client.Destination{Queue: queue}
	_, bindErr := native.Exchange("own.exchange").Binding("b").Put(s.ctx, client.BindingSettings{To: to})
	_, feedErr := native.Feed("own.feed").Put(s.ctx, client.FeedSettings{Log: s.topic, To: to})
	transaction := native.NewTransaction()
	transaction.Publish(native.Queue(queue), shareText("x"))
	_, runErr := transaction.Run(s.ctx)
	if bindErr == nil || feedErr == nil || runErr == nil {
		t.Errorf("a binding, a feed and a transaction into the queue: %v, %v, %v", bindErr, feedErr, runErr)
	}
}

func TestOneTokenCannotFillTheMemoryOfShareGroups(t *testing.T) {
	s := startScene(t)
	// Each of these members counts for about 300 KiB.
	subscription := func(prefix string) (topics []string) {
		for i := range 1000 {
			topics = append(topics, fmt.Sprintf("%s.%0190d", prefix, i))
		}
		return topics
	}
	w := s.dialAs("stranger")
	for i, theirs := 0, subscription("other"); ; i++ {
		if firstError(wireAsk[kmsg.Response](w, shareJoinOf(fmt.Sprint("g", i), "m", theirs...))) != nil {
			break
		}
	}
	s.owner.expect(nil, shareJoinOf("ours", "m", subscription("own")...))
}

func TestOneWideTopicCannotTakeEverySharedPartition(t *testing.T) {
	s := startScene(t)
	s.shareLog("other.wide", 1024)
	s.shareLog("own.wide", 1024)
	w := s.dialAs("stranger")
	var err *kerr.Error
	for i := 0; err == nil; i++ {
		err = firstError(wireAsk[kmsg.Response](w, shareJoinOf(fmt.Sprint("g", i), "m", "other.wide")))
	}
	s.owner.expect(nil, shareJoinOf("ours", "m", "own.wide"))
}
