package campaign

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Each client has a share group of one member on its plain log. Each fetch begins a new session, which ends the locks
// of the one before. So a fetch may get whatever has not been accepted or rejected, whichever timers have run.

const (
	// shareMark follows the log's name in that of a share group's queue.
	shareMark = "~~share."
	// shareLock is the default of share.record.lock.duration.ms.
	shareLock = 30 * time.Second
)

// shareStates is a set of the ways in which a log's message may stand with the share group.
type shareStates uint8

const (
	unfetched shareStates = 1 << iota
	unsettled
	rejected
	accepted
)

// Kafka's types of acknowledgement.
const (
	acceptType int8 = 1 + iota
	releaseType
	rejectType
)

// shareSession is what the last fetch has locked.
type shareSession struct {
	topic  [16]byte
	epoch  int32
	lapses time.Duration
	locked []entry
}

// sharedView is the messages of a share group's queue.
type sharedView struct {
	messages   []gjson.Result
	isReadable bool
}

func shareOperations() []operation {
	return []operation{
		{"group_configs.alter", 10, configureShareGroup},
		{"shares.heartbeat", 15, onPlain(joinShareGroup)},
		{"shares.fetch", 18, onPlain(fetchShared)},
		{"shares.acknowledge", 60, onPlain(acknowledge)},
	}
}

func onPlain(draw func(c *client, log *resource) *request) func(*client) *request {
	return func(c *client) *request {
		if log := c.model.resources[keyOf("logs", c.own("plain"), "")]; log != nil && c.model.hasShareConfigs {
			return draw(c, log)
		}
		return nil
	}
}

func (c *client) shareGroup() string { return c.own("sharers") }

func configureShareGroup(c *client) *request {
	if c.model.hasShareConfigs {
		return nil
	}
	return &request{
		send: c.alterConfigs(kmsg.ConfigResourceTypeGroupConfig, c.shareGroup(),
			"share.auto.offset.reset", "earliest", "share.delivery.count.limit", "1000"),
		apply: func(m *model, _ outcome) { m.hasShareConfigs = true },
	}
}

func joinShareGroup(c *client, log *resource) *request {
	if log.isShared && !c.oneIn(10) {
		return nil
	}
	key := log.key()
	sent := &kmsg.ShareGroupHeartbeatRequest{
		Version: 1, GroupID: c.shareGroup(), MemberID: member, SubscribedTopicNames: []string{log.name},
	}
	return &request{
		fields: log.address(),
		send: sending(c, sent, func(r *kmsg.ShareGroupHeartbeatResponse) (int16, fields) {
			return r.ErrorCode, fields{"message": r.ErrorMessage}
		}),
		apply: func(m *model, _ outcome) { m.resources[key].isShared = true },
	}
}

func fetchShared(c *client, log *resource) *request {
	if !log.isShared {
		return nil
	}
	key, most := log.key(), 1+c.random.Int32N(6)
	session := &shareSession{epoch: 1}
	return &request{
		fields: log.address().with(fields{"max": most}), inSteps: true,
		send: func() gjson.Result {
			c.session = nil
			topic := c.metadataOf(log.name)
			if topic.ErrorCode != 0 {
				return c.answerOf(topic.ErrorCode, nil)
			}
			session.topic = topic.TopicID
			return c.answerOf(c.sendShareFetch(topic, most))
		},
		apply: func(m *model, o outcome) {
			log := m.resources[key]
			if !o.Exists() || c.world.isPowerOff() {
				log.shareUnseen()
				return
			}
			session.lapses, session.locked = o.sent.uptime+shareLock, log.share(o.Get("messages").Array())
			c.session = session
		},
	}
}

// sendShareFetch answers with the records that were acquired, each with its delivery count as its attempt.
func (c *client) sendShareFetch(topic kmsg.MetadataResponseTopic, most int32) (int16, fields) {
	wanted := kmsg.ShareFetchRequestTopic{TopicID: topic.TopicID}
	for _, p := range topic.Partitions {
		wanted.Partitions = append(wanted.Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: p.Partition})
	}
	response := overKafka[*kmsg.ShareFetchResponse](c, &kmsg.ShareFetchRequest{
		Version: 1, GroupID: new(c.shareGroup()), MemberID: new(member), MaxRecords: most, MaxBytes: 1 << 20,
		Topics: []kmsg.ShareFetchRequestTopic{wanted},
	})

	code, messages := response.ErrorCode, []fields{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			code = cmp.Or(code, p.ErrorCode)
			for _, shown := range parseBatches(p.Partition, p.Records) {
				offset := shown["offset"].(int64)
				for _, acquired := range p.AcquiredRecords {
					if offset >= acquired.FirstOffset && offset <= acquired.LastOffset {
						messages = append(messages, shown.with(fields{"attempt": acquired.DeliveryCount}))
					}
				}
			}
		}
	}
	return code, fields{"messages": messages, "message": response.ErrorMessage}
}

// share checks the messages of a share fetch, and returns their entries.
func (r *resource) share(shown []gjson.Result) (locked []entry) {
	for _, one := range shown {
		e, attempt := r.recognize(one), one.Get("attempt").Int()
		if e.shared&(unfetched|unsettled) == 0 || attempt <= e.sharedTimes {
			fail("back: the share group of %v gets %v as delivery %d, after %d and in the states %04b", r, e.message,
				attempt, e.sharedTimes, e.shared)
		}
		e.shared, e.sharedTimes = unsettled, attempt
		locked = append(locked, *e)
	}

	for i := range r.entries {
		e := &r.entries[i]
		isOvertaken := func(got entry) bool { return got.partition == e.partition && got.position > e.position }
		switch {
		case e.states.may(gone) || r.hides(e) || e.shared&(accepted|rejected) != 0:
		case len(shown) == 0, e.shared == unfetched && slices.ContainsFunc(locked, isOvertaken):
			fail("lost: the share group of %v does not get %v at %v", r, e.message, e.place)
		}
	}
	return locked
}

// shareUnseen allows for a fetch whose answer was lost.
func (r *resource) shareUnseen() {
	for i := range r.entries {
		if e := &r.entries[i]; e.shared&unfetched != 0 && !r.hides(e) {
			e.shared |= unsettled
		}
	}
}

func acknowledge(c *client, log *resource) *request {
	session := c.session
	if session == nil || len(session.locked) == 0 {
		return nil
	}
	locked := session.locked[0]
	session.locked = session.locked[1:]
	if e := log.find(locked.place); e == nil || e.uid != locked.uid || e.shared != unsettled {
		return nil // it has been truncated, or its log is another by now
	}

	key, how := log.key(), oneOf(c.random, acceptType, acceptType, acceptType, releaseType, rejectType)
	partition := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: int32(locked.partition)}
	partition.AcknowledgementBatches = []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
		{FirstOffset: locked.position, LastOffset: locked.position, AcknowledgeTypes: []int8{how}},
	}
	sent := &kmsg.ShareAcknowledgeRequest{
		Version: 1, GroupID: new(c.shareGroup()), MemberID: new(member), ShareSessionEpoch: session.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{
			{TopicID: session.topic, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{partition}},
		},
	}
	return &request{
		fields: fields{"partition": locked.partition, "offset": locked.position, "type": how},
		send: sending(c, sent, func(r *kmsg.ShareAcknowledgeResponse) (int16, fields) {
			if r.ErrorCode != 0 {
				c.session = nil
				return r.ErrorCode, nil
			}
			session.epoch++
			return r.Topics[0].Partitions[0].ErrorCode, nil
		}),
		refusable: func(_ *model, kind string) bool {
			isStale := kind == "INVALID_RECORD_STATE" || kind == "SHARE_SESSION_NOT_FOUND"
			return isStale && c.world.clock.now().uptime >= session.lapses
		},
		apply: func(m *model, _ outcome) {
			states := map[int8]shareStates{acceptType: accepted, releaseType: unsettled, rejectType: rejected}
			m.resources[key].find(locked.place).shared = states[how]
		},
	}
}

// auditShared compares the share group's queue, which has the messages that are unsettled or rejected.
func (r *resource) auditShared(v *view) {
	queue, exists := v.shared[r.key()]
	if exists != r.isShared {
		fail("lost or back: %v has a share group: %v, and should have one: %v", r, exists, r.isShared)
	}
	if !queue.isReadable {
		return
	}
	inQueue := map[place]shareStates{}
	for _, shown := range queue.messages {
		at := parsePlace(shown.Get("origin"))
		if e := r.find(at); inQueue[at] != 0 || e != nil && e.message != parseMessage(shown) {
			fail("doubled or altered: the share group of %v has %s", r, shown.Raw)
		}
		inQueue[at] = unsettled
		if shown.Get("state").Str == "dead" {
			inQueue[at] = rejected
		}
	}
	for i := range r.entries {
		e := &r.entries[i]
		found := cmp.Or(inQueue[e.place], unfetched|accepted)
		if e.shared&found == 0 {
			fail("lost or back: the share group of %v has %v at %v in the states %04b, and should have it in %04b", r,
				e.message, e.place, found, e.shared)
		}
		e.shared &= found
	}
}

// allowForShared takes the name of a queue that has lost messages. A check names them by seq, which the model of a
// share group does not have, so any that the queue had may be gone.
func (m *model) allowForShared(queue string) {
	name, _, isShared := strings.Cut(queue, shareMark)
	log := m.resources[keyOf("logs", name, "")]
	if !isShared || log == nil {
		return
	}
	for i := range log.entries {
		if e := &log.entries[i]; e.shared&(unsettled|rejected) != 0 {
			e.shared |= accepted
		}
	}
}
