package kafkatest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core/api"
)

// everyCaller is who sends each request. The first four have just that action on the scene's topic. The stranger has
// all four on other names. The owner has all four on the topic, and has made the scene.
const everyCaller = "view publish consume manage stranger owner admin"

const (
	sceneMessage   = "the message"
	sceneMetadata  = "the offset's metadata"
	sceneRetention = "987654321"
	sceneOffset    = 0x5ec2e7
	classicTopic   = "own.classic"
	classicGroup   = "the-classic-group"
)

// accessRig is a server with a token for each caller.
type accessRig struct {
	*rig
	secrets map[string]string
	// owner's connection keeps the scenes' share sessions alive.
	owner, admin *wire
	// classic is the only member of a classic group, which all scenes share since it takes time to form.
	classic *kmsg.JoinGroupResponse
	scenes  int
}

func newAccessRig(r *rig) *accessRig {
	a := &accessRig{rig: r, secrets: map[string]string{"admin": saslAdminSecret}}
	own, other := []string{"own.#"}, []string{"other.#"}
	for name, allow := range map[string]api.Allow{
		"view": {View: own}, "publish": {Publish: own}, "consume": {Consume: own}, "manage": {Manage: own},
		"stranger": {Publish: other, Consume: other, Manage: other},
		"owner":    {Publish: own, Consume: own, Manage: own},
	} {
		a.secrets[name] = r.tokenForProducer(name, allow)
	}
	a.owner, a.admin = a.dialAs("owner"), a.dialAs("admin")
	return a
}

func (a *accessRig) dialAs(caller string) *wire {
	a.t.Helper()
	w := a.dialWire()
	a.must(kerr.ErrorForCode(w.logIn(a.secrets[caller])))
	return w
}

// expect sends a request, and fails unless the first error in its response is the wanted one.
func (w *wire) expect(want *kerr.Error, request kmsg.Request) kmsg.Response {
	w.r.t.Helper()
	response := wireAsk[kmsg.Response](w, request)
	if got := firstError(response); got != want {
		w.r.t.Fatalf("%s: got %v, want %v", kmsg.NameForKey(request.Key()), got, want)
	}
	return response
}

// eachField visits the fields of a response, at any depth.
func eachField(v reflect.Value, visit func(name string, field reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer:
		eachField(v.Elem(), visit)
	case reflect.Slice:
		for i := range v.Len() {
			eachField(v.Index(i), visit)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			visit(field.Name, value)
			eachField(value, visit)
		}
	}
}

func firstError(response kmsg.Response) (first *kerr.Error) {
	eachField(reflect.ValueOf(response), func(name string, field reflect.Value) {
		if strings.HasSuffix(name, "ErrorCode") {
			first = cmp.Or(first, kerr.TypedErrorForCode(int16(field.Int())))
		}
	})
	return first
}

func (a *accessRig) formClassicGroup() {
	a.owner.expect(nil, wireCreate(classicTopic))
	a.classic = a.owner.expect(nil, classicJoin(3)).(*kmsg.JoinGroupResponse)
	a.owner.expect(nil, a.classicSync())
}

func classicJoin(version int16) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{classicTopic}}
	return &kmsg.JoinGroupRequest{
		Version: version, Group: classicGroup, ProtocolType: "consumer", SessionTimeoutMillis: 600_000,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func (a *accessRig) classicSync() *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Version: 3, Group: classicGroup, MemberID: a.classic.MemberID, Generation: a.classic.Generation,
	}
}

// scene is a topic with two messages, and one of everything that can be attached to a topic.
type scene struct {
	*accessRig
	topic, newTopic string
	id              [16]byte
	// idle has offsets, and live has member. Both are consumer groups.
	idle, live, member string
	// resting has offsets, and busy has sharer, who holds the first message. Both are share groups.
	resting, busy, sharer string
	// transaction is open, with the topic's partition and the idle group.
	transaction string
	producer    *kmsg.InitProducerIDResponse
	// made is the state in which the scene began.
	made []byte
}

func (a *accessRig) newScene() *scene {
	a.t.Helper()
	a.scenes++
	name := func(what string) string { return fmt.Sprintf("%s-%03d", what, a.scenes) }
	s := &scene{
		accessRig: a, topic: name("own.topic"), newTopic: name("own.new"),
		idle: name("idle"), live: name("live"), member: name("member"),
		resting: name("resting"), busy: name("own.busy"), sharer: name("sharer"), transaction: name("transaction"),
	}
	create := wireCreate(s.topic)
	create.Version = 7
	create.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new(sceneRetention)}}
	s.id = a.owner.expect(nil, create).(*kmsg.CreateTopicsResponse).Topics[0].TopicID
	s.producer = a.owner.expect(nil, initOf(&s.transaction)).(*kmsg.InitProducerIDResponse)
	requests := []kmsg.Request{
		wireProduce(s.topic, []byte(sceneMessage)), wireProduce(s.topic, []byte(sceneMessage)),
		commitOf(s.idle, s.topic, sceneOffset), consumerJoinOf(s.live, s.member, s.topic),
		shareSeekOf(s.resting, s.topic, 0), shareSeekOf(s.busy, s.topic, 0),
		shareJoinOf(s.busy, s.sharer, s.topic), s.shareFetch(s.busy, s.sharer, 0),
		s.addPartition(s.topic), s.addGroup(s.idle),
	}
	a.owner.send(requests...)
	for range requests {
		if err := firstError(wireResponse[kmsg.Response](a.owner)); err != nil {
			a.t.Fatal(err)
		}
	}
	s.made = s.state()
	return s
}

func (s *scene) hasChanged() bool { return !bytes.Equal(s.state(), s.made) }

// state is all that the admin can learn of the scene.
func (s *scene) state() (encoded []byte) {
	s.t.Helper()
	requests := []kmsg.Request{
		metadataOf(s.topic, false), metadataOf(s.newTopic, false), s.listOffsets(-1), s.listOffsets(-2),
		describeConfigsOf(kmsg.ConfigResourceTypeTopic, s.topic),
		describeConfigsOf(kmsg.ConfigResourceTypeGroupConfig, s.busy),
		&kmsg.OffsetFetchRequest{Version: 7, Group: s.idle, RequireStable: true},
		&kmsg.DescribeGroupsRequest{Groups: []string{classicGroup}},
		&kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.live}},
		&kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{s.busy}},
		shareOffsetsOf(s.resting), shareOffsetsOf(s.busy),
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.transaction, s.newTopic}},
	}
	s.admin.send(requests...)
	for range requests {
		encoded = wireResponse[kmsg.Response](s.admin).AppendTo(encoded)
	}
	return encoded
}

// hiddenFrom lists what no response may tell a caller, unless its request has said it.
func (s *scene) hiddenFrom(caller string) (hidden []string) {
	for _, secret := range s.secrets {
		hidden = append(hidden, secret)
	}
	if !isAmong(caller, "consume owner admin") {
		hidden = append(hidden, sceneMessage)
	}
	if !isAmong(caller, "manage owner admin") {
		hidden = append(hidden, s.transaction)
	}
	if caller == "stranger" {
		hidden = append(hidden, s.topic, string(s.id[:]), classicTopic, sceneRetention,
			s.idle, s.live, s.resting, s.busy, classicGroup, s.member, s.sharer, s.classic.MemberID,
			sceneMetadata, string(binary.BigEndian.AppendUint64(nil, sceneOffset)))
	}
	return hidden
}

func isAmong(caller, callers string) bool { return slices.Contains(strings.Fields(callers), caller) }

func (s *scene) checkNothingRevealed(what, caller string, request kmsg.Request, response kmsg.Response) {
	s.t.Helper()
	asked, answered := request.AppendTo(nil), response.AppendTo(nil)
	for _, hidden := range s.hiddenFrom(caller) {
		if bytes.Contains(answered, []byte(hidden)) && !bytes.Contains(asked, []byte(hidden)) {
			s.t.Errorf("%s: the response reveals %q", what, hidden)
		}
	}
	eachField(reflect.ValueOf(response), func(name string, field reflect.Value) {
		isFigure := strings.HasSuffix(name, "Offset") || isAmong(name, "HighWatermark LowWatermark Lag Size")
		if caller == "stranger" && isFigure && field.Int() > 0 {
			s.t.Errorf("%s: the response reveals a %s of %d", what, name, field.Int())
		}
	})
}
