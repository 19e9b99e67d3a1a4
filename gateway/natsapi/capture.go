package natsapi

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// captures is the door's subscriptions to the plain subjects that exchanges take.
type captures struct {
	// changing admits one recapture at a time, and guards subs.
	changing sync.Mutex
	subs     map[capturedSubject]*nats.Subscription
	closed   bool

	mu    sync.RWMutex
	bySub map[*nats.Subscription]*capture
}

// capture is one exchange's share of the subscriptions.
type capture struct {
	gateway.Capture
	// listened has the subjects that are subscribed to, oldest first.
	listened []string
}

type capturedSubject struct{ exchange, subject string }

// listenTo keeps each old subject that a wanted one still covers, and keeps it
// in front, so that adding or widening subjects loses no message on its way.
func listenTo(old, wanted []string) (subjects []string) {
	for _, subject := range old {
		isCovered := slices.ContainsFunc(wanted, func(wider string) bool { return server.SubjectMatchesFilter(subject, wider) })
		if isCovered && len(subjects) < core.CapturedSubjects {
			subjects = append(subjects, subject)
		}
	}
	for _, subject := range wanted {
		if !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// recapture makes the subscriptions match the exchanges, and returns once the NATS server knows.
func (d *Door) recapture() error {
	c := &d.captures
	c.changing.Lock()
	defer c.changing.Unlock()
	wanted, err := d.gateway.Captures()
	if err != nil || c.closed || len(wanted)+len(c.subs) == 0 {
		return err
	}
	listened := map[string][]string{}
	for _, old := range c.bySub {
		listened[old.Exchange] = old.listened
	}
	subs, bySub := map[capturedSubject]*nats.Subscription{}, map[*nats.Subscription]*capture{}
	// Held from before the first new subscription, whose messages must find it in bySub.
	c.mu.Lock()
	for _, settings := range wanted {
		next := &capture{Capture: settings, listened: listened[settings.Exchange]}
		if !slices.Equal(next.listened, settings.Subjects) {
			next.listened = listenTo(next.listened, settings.Subjects)
		}
		for _, subject := range next.listened {
			key := capturedSubject{next.Exchange, subject}
			sub, fault := c.subs[key], error(nil)
			if sub == nil {
				sub, fault = d.conn.ChanSubscribe(subject, d.arrivals)
			}
			if err = errors.Join(err, fault); fault == nil {
				subs[key], bySub[sub] = sub, next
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
	if !ok || api.IsReservedSubject(message.Subject) {
		return false
	}
	// Subjects that overlap each bring the message; only the first takes it.
	if len(capture.listened) > 1 {
		first := slices.IndexFunc(capture.listened, func(subject string) bool { return server.SubjectMatchesFilter(message.Subject, subject) })
		if first < 0 || capture.listened[first] != message.Sub.Subject {
			return false
		}
	}
	if message.Header == nil {
		message.Header = nats.Header{}
	}
	// A route of the publisher's own, however it is spelled, would be refused as a second one.
	maps.DeleteFunc(message.Header, func(header string, _ []string) bool {
		field, _ := api.FieldOfHeader(header)
		return field == core.FieldRoute.String()
	})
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
