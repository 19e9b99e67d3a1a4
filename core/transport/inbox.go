package transport

import (
	"math"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// Inbox is a reply subject for an answer that must not be lost, such as one with leased messages. NATS does not say
// when a requester has gone, so Offer looks for a subscriber first.
type Inbox struct {
	// Subject is the reply subject.
	Subject string
	// Requester is the client that named it, if that is known.
	Requester *Client
	// IsCaptured is set if the link itself has subscribed to something that matches it.
	IsCaptured bool
}

// knownSubscription is a subscription, with no limit on its messages, that a client was seen to have. It is valid for
// as long as Client.unsubscribes equals unsubscribes.
type knownSubscription struct {
	subject      string
	unsubscribes int64
}

// Offer publishes a message to an inbox only if a client will get it, and reports whether it did.
func (l *Link) Offer(inbox Inbox, message *Message) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hasClientSubscriber(inbox) {
		return false
	}
	return l.publish(message) == nil
}

// hasClientSubscriber reports whether a client, as opposed to a link, subscribes to an inbox. It tries the cheap
// tests first. The caller holds l.mu.
func (l *Link) hasClientSubscriber(inbox Inbox) bool {
	// Earlier messages must be delivered first, since a subscription with a limit ends with its last message.
	if err := l.writer.awaitProcessed(); err != nil || !l.account.HasSubscriber(inbox.Subject) {
		return false
	}

	// The subscriber may be a link, here or on the cluster's leader, whose subject starts with a wildcard. Such a
	// subject still matches when the inbox's first word is replaced by a random one. Counting the matches would not
	// do, since the server's count stops at the first wildcard.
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

	search := server.SubszOptions{
		Subscriptions: true, Account: l.account.nats.Name, Test: inbox.Subject, Limit: math.MaxInt32,
	}
	local, err := l.account.server.nats.Subsz(&search)
	return err == nil && slices.ContainsFunc(local.Subs, func(sub server.SubDetail) bool { return sub.Cid != l.id })
}

// subscribesTo reports whether the client subscribes to a subject. It caches the subscription that it finds, since
// most clients have one for all their answers.
func (c *Client) subscribesTo(subject string) bool {
	unsubscribes := c.unsubscribes.Load()
	known := c.known.Load()
	if known != nil && known.unsubscribes == unsubscribes && server.SubjectMatchesFilter(subject, known.subject) {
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
