package natsapi

import (
	"errors"
	"slices"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
)

// captures is the door's subscriptions to the plain subjects that exchanges take.
type captures struct {
	// changing admits one recapture at a time, and guards subs.
	changing sync.Mutex
	subs     map[capturedSubject]*nats.Subscription
	closed   bool

	mu    sync.RWMutex
	bySub map[*nats.Subscription]gateway.Capture
}

type capturedSubject struct{ exchange, subject string }

// recapture makes the subscriptions match the exchanges, and returns once the NATS server knows.
func (d *Door) recapture() error {
	c := &d.captures
	c.changing.Lock()
	defer c.changing.Unlock()
	wanted, err := d.gateway.Captures()
	if err != nil || c.closed || len(wanted)+len(c.subs) == 0 {
		return err
	}
	subs, bySub := map[capturedSubject]*nats.Subscription{}, map[*nats.Subscription]gateway.Capture{}
	// Held from before the first new subscription, whose messages must find it in bySub.
	c.mu.Lock()
	for _, capture := range wanted {
		for _, subject := range capture.Subjects {
			key := capturedSubject{capture.Exchange, subject}
			sub, fault := subs[key], error(nil)
			if sub == nil {
				sub = c.subs[key]
			}
			if sub == nil {
				sub, fault = d.conn.ChanSubscribe(subject, d.arrivals)
			}
			if err = errors.Join(err, fault); fault == nil {
				subs[key], bySub[sub] = sub, capture
			}
		}
	}
	c.bySub = bySub
	c.mu.Unlock()
	for key, sub := range c.subs {
		if subs[key] == nil {
			err = errors.Join(err, sub.Unsubscribe())
		}
	}
	c.subs = subs
	return errors.Join(err, d.conn.Flush())
}

// close ends recapturing and returns the subscriptions.
func (c *captures) close() (subs []*nats.Subscription) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.closed = true
	for _, sub := range c.subs {
		subs = append(subs, sub)
	}
	return subs
}

// asPublish turns a captured message into a publish to its exchange, and reports whether it is one to take.
func (c *captures) asPublish(message *nats.Msg) bool {
	c.mu.RLock()
	capture, ok := c.bySub[message.Sub]
	c.mu.RUnlock()
	if !ok || brokermode.IsReservedSubject(message.Subject) {
		return false
	}
	// Subjects that overlap each bring the message; only the first takes it.
	if len(capture.Subjects) > 1 {
		first := slices.IndexFunc(capture.Subjects, func(subject string) bool { return server.SubjectMatchesFilter(message.Subject, subject) })
		if first < 0 || capture.Subjects[first] != message.Sub.Subject {
			return false
		}
	}
	if message.Header == nil {
		message.Header = nats.Header{}
	}
	message.Header.Set(headerOfField(core.FieldRoute), message.Subject)
	if replyTo := headerOfField(core.FieldReplyTo); !capture.Ack {
		if message.Reply != "" && message.Header.Get(replyTo) == "" {
			message.Header.Set(replyTo, message.Reply)
		}
		message.Reply = ""
	}
	message.Subject = subjectPrefix + "exchanges.publish." + capture.Exchange
	return true
}

// sendToSubject passes on what a binding routed. The connection has NoEcho, so no exchange captures it again.
func (d *Door) sendToSubject(subject string, record core.Record) {
	d.send(&nats.Msg{Subject: subject, Header: headersOf(record), Data: record.Body})
}
