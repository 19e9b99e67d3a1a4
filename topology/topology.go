// Package topology makes a server's logs, queues, exchanges, bindings and feeds
// match a YAML or JSON file, and writes such a file from a server.
package topology

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

// Kind is a kind of resource.
type Kind string

// The values of [Kind]. A binding's name has the form EXCHANGE/BINDING.
const (
	Log      Kind = "log"
	Queue    Kind = "queue"
	Exchange Kind = "exchange"
	Binding  Kind = "binding"
	Feed     Kind = "feed"
)

// kinds returns the kinds in dependency order: each comes after those that it can refer to.
func kinds() []Kind { return []Kind{Log, Queue, Exchange, Binding, Feed} }

// ID names a resource.
type ID struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// String returns a text such as "queue billing".
func (id ID) String() string { return string(id.Kind) + " " + id.Name }

func idOf(to client.Destination) (id ID, ok bool) {
	switch {
	case to.Log != "":
		return ID{Log, to.Log}, true
	case to.Queue != "":
		return ID{Queue, to.Queue}, true
	}
	return ID{Exchange, to.Exchange}, to.Exchange != ""
}

// resource is a log, queue, exchange, binding or feed, in a file or on a server.
type resource struct {
	ID
	// settings is the client's settings type for the kind.
	settings any
	// lines maps each setting in the file to its line number. The key "" has the line of the resource's name.
	lines map[string]int
	// messages is how many it holds on a server.
	messages int64
}

// Topology is what a file declares, or what a server has.
type Topology struct{ byID map[ID]*resource }

// all returns the resources in the order in which they can be created.
func (t *Topology) all() []*resource {
	order := kinds()
	return slices.SortedFunc(maps.Values(t.byID), func(a, b *resource) int {
		byKind := cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind))
		return cmp.Or(byKind, cmp.Compare(a.Name, b.Name))
	})
}

// link returns the source and the destination of a binding or a feed. For a NATS subject, to is the zero ID.
func (r *resource) link() (from, to ID, ok bool) {
	var destination client.Destination
	switch s := r.settings.(type) {
	case client.BindingSettings:
		exchange, _, _ := strings.Cut(r.Name, "/")
		from, destination = ID{Exchange, exchange}, s.To
	case client.FeedSettings:
		from, destination = ID{Log, s.Log}, s.To
	default:
		return from, to, false
	}
	if id, isResource := idOf(destination); isResource {
		to = id
	}
	return from, to, true
}

// isTemporary reports whether r is a queue with an idle timeout, or a binding or a feed into one.
func (t *Topology) isTemporary(r *resource) bool {
	if _, to, ok := r.link(); ok && t.byID[to] != nil {
		r = t.byID[to]
	}
	queue, ok := r.settings.(client.QueueSettings)
	return ok && queue.IdleTimeout != nil
}

// Fetch returns a server's current topology.
func Fetch(ctx context.Context, c *client.Client) (*Topology, error) {
	t := &Topology{byID: map[ID]*resource{}}
	add := func(kind Kind, name string, settings any, messages int64) {
		t.byID[ID{kind, name}] = &resource{ID: ID{kind, name}, settings: settings, messages: messages}
	}
	for feed, err := range c.Feeds(ctx) {
		if err != nil {
			return nil, err
		}
		add(Feed, feed.Name, feed.FeedSettings, 0)
	}
	for exchange, err := range c.Exchanges(ctx) {
		if err != nil {
			return nil, err
		}
		add(Exchange, exchange.Name, exchange.ExchangeSettings, 0)
		for binding, err := range c.Exchange(exchange.Name).Bindings(ctx) {
			if err != nil {
				return nil, err
			}
			add(Binding, exchange.Name+"/"+binding.Name, binding.BindingSettings, 0)
		}
	}
	for log, err := range c.Logs(ctx) {
		if err != nil {
			return nil, err
		}
		add(Log, log.Name, log.LogSettings, log.Stats.Messages)
	}
	for queue, err := range c.Queues(ctx) {
		if err != nil {
			return nil, err
		}
		if _, _, _, isFollower := core.SplitFollowerName(queue.Name); isFollower {
			continue // it is a group's state, which no file can declare
		}
		stats := queue.Stats
		add(Queue, queue.Name, queue.QueueSettings, stats.Ready+stats.Leased+stats.Delayed+stats.Dead)
	}
	// Bindings and feeds were listed before logs and queues. If an end of one is missing, both were deleted meanwhile.
	maps.DeleteFunc(t.byID, func(_ ID, r *resource) bool {
		from, to, ok := r.link()
		return ok && (t.byID[from] == nil || to != ID{} && t.byID[to] == nil)
	})
	return t, nil
}

func withDefaults(settings any) any {
	return reflect.ValueOf(settings).MethodByName("WithDefaults").Call(nil)[0].Interface()
}

// put creates a resource or replaces its settings. The defaults must be filled in, since an empty Put changes nothing.
func put(ctx context.Context, c *client.Client, name string, settings any) (err error) {
	switch s := settings.(type) {
	case client.LogSettings:
		_, err = c.Log(name).Put(ctx, s)
	case client.QueueSettings:
		_, err = c.Queue(name).Put(ctx, s)
	case client.ExchangeSettings:
		_, err = c.Exchange(name).Put(ctx, s)
	case client.BindingSettings:
		_, err = bindingNamed(c, name).Put(ctx, s)
	case client.FeedSettings:
		_, err = c.Feed(name).Put(ctx, s)
	default:
		err = fmt.Errorf("%T are no resource's settings", settings)
	}
	return err
}

func remove(ctx context.Context, c *client.Client, id ID) error {
	switch id.Kind {
	case Log:
		return c.Log(id.Name).Delete(ctx)
	case Queue:
		return c.Queue(id.Name).Delete(ctx)
	case Exchange:
		return c.Exchange(id.Name).Delete(ctx)
	case Binding:
		return bindingNamed(c, id.Name).Delete(ctx)
	}
	return c.Feed(id.Name).Delete(ctx)
}

func bindingNamed(c *client.Client, name string) client.Binding {
	exchange, binding, _ := strings.Cut(name, "/")
	return c.Exchange(exchange).Binding(binding)
}
