package transport

import (
	"math"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// Inbox is a reply subject, for answers that must not be sent to nobody. NATS does not say when a requester has gone.
type Inbox struct {
	Subject string
	// Requester is the client that named it, if that is known.
	Requester *Client
	// IsCaptured is set if the link itself has subscribed to something that matches it.
	IsCaptured bool
}

// knownSubscription is one that a client had, with no limit on its messages, after that many unsubscribes.
type knownSubscription struct {
	subject      string
	unsubscribes int64
}

// Offer publishes a message to an inbox only if a client will get it.
func (l *Link) Offer(inbox Inbox, message *Message) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isHeard(inbox) && l.publish(message) == nil
}

func (l *Link) isHeard(inbox Inbox) bool {
	// A subscription that takes only so many messages ends with the delivery of the last.
	if l.writer.settle() != nil || !l.account.HasSubscriber(inbox.Subject) {
		return false
	}
	// The subscriber may be a link, here or on the cluster's leader, whose subject starts with a wildcard.
	// Then it also matches once the first word is replaced. (The server's count of matches stops at the first wildcard.)
	probe := l.group
	if dot := strings.IndexByte(inbox.Subject, '.'); dot >= 0 {
		probe += inbox.Subject[dot:]
	}
	if !inbox.IsCaptured && !strings.HasPrefix(inbox.Subject, l.options.Prefix) && !l.account.HasSubscriber(probe) {
		return true
	}
	if inbox.Requester != nil && inbox.Requester.subscribesTo(inbox.Subject) {
		return true
	}
	search := server.SubszOptions{Subscriptions: true, Account: l.account.inner.Name, Test: inbox.Subject, Limit: math.MaxInt32}
	local, err := l.account.server.nats.Subsz(&search)
	return err == nil && slices.ContainsFunc(local.Subs, func(sub server.SubDetail) bool { return sub.Cid != l.id })
}

// subscribesTo remembers what it finds, since most clients have one subscription for all their answers.
func (c *Client) subscribesTo(subject string) bool {
	unsubscribes := c.unsubscribes.Load()
	if known := c.known.Load(); known != nil && known.unsubscribes == unsubscribes && server.SubjectMatchesFilter(subject, known.subject) {
		return true
	}
	listed, err := c.server.nats.Connz(&server.ConnzOptions{CID: c.id, SubscriptionsDetail: true})
	if err != nil || len(listed.Conns) == 0 {
		return false
	}
	for _, sub := range listed.Conns[0].SubsDetail {
		if server.SubjectMatchesFilter(subject, sub.Subject) {
			if sub.Max == 0 {
				c.known.Store(&knownSubscription{sub.Subject, unsubscribes})
			}
			return true
		}
	}
	return false
}
