package campaign

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// message is what must come back unchanged. An empty field is one that is not set.
type message struct {
	// uid travels as the correlation_id, or from Kafka as a header of that name. It tells this message from every other
	// in its world.
	uid                   string
	key, id, route, color string
	priority              int
	// kind is the name of the body's field.
	kind, body string
}

// outgoing is a message with the fields that only steer its publish.
type outgoing struct {
	message
	delay, ttl time.Duration
}

// The filter and the transform that bindings and feeds use.
const (
	onlyRed   = "headers.color == 'red'"
	transform = "headers.color + ' transformed'"
)

func (m message) String() string { return fmt.Sprintf("%s (%s %.40q)", m.uid, m.kind, m.body) }

func (m message) transformed() message {
	m.kind, m.body = "value", `"`+m.color+` transformed"`
	return m
}

// through applies the filter and the transform of a binding or a feed.
func (m message) through(settings fields) (out message, passes bool) {
	if settings["transform"] != nil {
		m = m.transformed()
	}
	return m, settings["filter"] == nil || m.color == "red"
}

// mostBytes is more than the message takes in a log.
func (m message) mostBytes() int { return len(m.body) + 150 }

func parseMessage(r gjson.Result) (m message) {
	for name, value := range r.ForEach {
		switch name.Str {
		case "correlation_id":
			m.uid = cmp.Or(value.Str, m.uid)
		case "key":
			m.key = value.Str
		case "id":
			m.id = value.Str
		case "route":
			m.route = value.Str
		case "headers":
			m.color = value.Get("color").Str
			m.uid = cmp.Or(m.uid, value.Get("correlation_id").Str)
		case "priority":
			m.priority = int(value.Int())
		case "value":
			m.kind, m.body = name.Str, value.Raw
		case "text", "tombstone":
			m.kind, m.body = name.Str, value.Str
		case "base64":
			m.kind, m.body = name.Str, string(must(base64.StdEncoding.DecodeString(value.Str)))
		}
	}
	return m
}

// bodyField is for the protocols that carry a body without its kind.
func bodyField(body []byte) fields {
	switch {
	case json.Valid(body):
		return fields{"value": json.RawMessage(body)}
	case strings.HasPrefix(string(body), "text"):
		return fields{"text": string(body)}
	}
	return fields{"base64": body}
}

// envelope has all but the body and the headers.
func (o outgoing) envelope() fields {
	all := fields{
		"correlation_id": o.uid, "key": o.key, "id": o.id, "route": o.route, "priority": o.priority,
		"delay": o.delay, "ttl": o.ttl, "tombstone": o.kind == "tombstone",
	}
	for name, value := range all {
		if value == "" || value == 0 || value == time.Duration(0) || value == false {
			delete(all, name)
		}
	}
	return all
}

func (o outgoing) MarshalJSON() ([]byte, error) {
	all := o.envelope()
	all["headers"] = fields{"color": o.color}
	switch o.kind {
	case "value":
		all[o.kind] = json.RawMessage(o.body)
	case "text":
		all[o.kind] = o.body
	case "base64":
		all[o.kind] = []byte(o.body)
	}
	return all.MarshalJSON()
}

// newMessage draws a message that suits the target.
func (c *client) newMessage(target *resource, withID bool) outgoing {
	o := outgoing{
		message: message{
			uid:   c.newID(),
			color: oneOf(c.random, "red", "blue"),
			key:   oneOf(c.random, "", "k1", "k2", "k3"),
		},
	}
	filler := strings.Repeat(o.uid, oneOf(c.random, 0, 2, 10, 40, 150))
	o.kind = oneOf(c.random, "value", "text", "base64")
	switch o.kind {
	case "value":
		o.body = fmt.Sprintf(`{"of":%q,"padding":%q}`, o.uid, filler)
	case "text":
		o.body = "text of " + o.uid + filler
	case "base64":
		o.body = "\xff\x00" + o.uid + filler
	}
	switch target.kind {
	case "logs":
		if target.is("compact") && o.key != "" && c.oneIn(5) {
			o.kind, o.body = "tombstone", ""
		}
	case "queues":
		o.priority = oneOf(c.random, 0, 0, 0, 5)
		o.delay = oneOf(c.random, 0, 0, 0, 0, 0, short, long)
		o.ttl = oneOf(c.random, 0, 0, 0, 0, 0, 0, short, long)
	case "exchanges":
		o.route = oneOf(c.random, "a.x", "a.y", "b.x")
		o.delay = oneOf(c.random, 0, 0, 0, 0, 0, short)
	}
	if withID {
		o.id = "id-" + o.uid
	}
	c.world.sent.Store(o.uid, o.message)
	return o
}

var padding = regexp.MustCompile(`(c\d-\d+\.){3,}|[\w+/]{60,}`)
