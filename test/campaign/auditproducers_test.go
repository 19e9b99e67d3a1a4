package campaign

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// describeProducer gives an empty answer for a transactional id that the server does not know, or that a restore has
// left without an epoch. Such an id may expire at once, since a restore runs on the machine's clock.
func (c *client) describeProducer(name string) gjson.Result {
	sent := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{name}}
	found := overKafka[*kmsg.DescribeTransactionsResponse](c, sent).TransactionStates[0]
	if found.ErrorCode == kerr.TransactionalIDNotFound.Code || found.ErrorCode == 0 && found.ProducerEpoch < 0 {
		return gjson.Parse("{}")
	}
	var partitions []string
	for _, topic := range found.Topics {
		for _, partition := range topic.Partitions {
			partitions = append(partitions, fmt.Sprint(topic.Topic, "/", partition))
		}
	}
	return c.answerOf(found.ErrorCode,
		fields{"id": found.ProducerID, "epoch": found.ProducerEpoch, "state": found.State, "partitions": partitions})
}

func describeTransaction(c *client) *request {
	name := oneOf(c.random, c.transactionalIDs()...)
	return &request{
		fields: fields{"producer": name},
		send:   func() gjson.Result { return c.describeProducer(name) },
		apply:  checking(func(m *model, answer gjson.Result) { m.auditProducer(name, answer) }),
	}
}

func (c *client) isOpen(name string) bool {
	return mustAnswer("describing "+name, c.describeProducer(name)).Get("state").Str == stateOpen
}

// lookAtProducers must come first, since it waits until no transaction is about to let readers go on.
func (c *client) lookAtProducers(v *view) {
	v.producers, v.ended = map[string]gjson.Result{}, map[string]bool{}
	models := append(slices.Clone(c.doubts), c.model)
	mustEnd := slices.ContainsFunc(models, (*model).mayHideUnplaced)
	var open []string
	for i, name := range c.transactionalIDs() {
		if c.isOpen(name) {
			// After a start the timer may be yet to run. A request applies the timeout, even one that is refused.
			c.sendEnd(name, identity{}, false)
		}
		shown := mustAnswer("describing "+name, c.describeProducer(name))
		v.producers[name] = shown
		switch {
		case shown.Get("state").Str != stateOpen:
		case mustEnd:
			v.ended[name] = (c.lastID+i)%3 != 0
			as := identity{shown.Get("id").Int(), int16(shown.Get("epoch").Int())}
			mustAnswer("ending "+name, c.sendEnd(name, as, v.ended[name]))
		default:
			open = append(open, name)
		}
	}
	c.awaitAborts(models, open)
}

// followAborts waits for the removal of what the last operation has aborted.
func (c *client) followAborts() {
	isClearing := false
	for _, log := range c.model.all("logs") {
		isClearing = isClearing || log.isClearing
		log.isClearing = false
	}
	if isClearing {
		c.awaitAborts([]*model{c.model}, c.model.openProducers())
	}
}

// awaitAborts returns when only the transactions of those producers hold the client's readers back.
func (c *client) awaitAborts(models []*model, open []string) {
	isOpenAt := func(log string, at place) bool {
		return slices.ContainsFunc(models, func(m *model) bool {
			r := m.resources[keyOf("logs", log, "")]
			return r != nil && r.find(at) != nil && slices.Contains(open, r.find(at).openIn)
		})
	}
	await(func() (obstacle string) {
		for _, log := range c.listed("logs") {
			name := log.Get("name").Str
			for index, p := range c.ask("logs.get", fields{"name": name}).Get("stats.partitions").Array() {
				if stable := p.Get("stable"); stable.Exists() && !isOpenAt(name, place{index, stable.Int()}) {
					return fmt.Sprintf("the readers of %s are held by no open transaction: %s", name, p.Raw)
				}
			}
		}
		return ""
	})
}

// awaitTimeouts sends nothing that would apply a timeout, so only the server's timer can end the wait.
func (c *client) awaitTimeouts() {
	await(func() (obstacle string) {
		if slices.ContainsFunc(c.transactionalIDs(), c.isOpen) {
			return "a transaction outlasts its timeout"
		}
		return ""
	})
}

// await waits for the server's background work, until look finds no obstacle.
func await(look func() (obstacle string)) {
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Microsecond) {
		obstacle := look()
		if obstacle == "" {
			return
		}
		if time.Now().After(deadline) {
			fail("%s", obstacle)
		}
	}
}
