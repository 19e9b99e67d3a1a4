package campaign

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

// nativeOperations are those that only one protocol has. Each turns what it gets into the JSON of the API's like
// operation.
func nativeOperations() []operation {
	return []operation{
		{"a NATS next", 6, on("queues", nextOverNATS)},
		{"a NATS ack", 6, on("queues", ackOverNATS)},
		{"a WebSocket subscription", 4, on("queues", subscribe)},
	}
}

func (c *client) requestOverNATS(subject, body string) *nats.Msg {
	conn := connectNATS(c.world.server, adminToken)
	defer conn.Close()
	return must(conn.Request(subject, []byte(body), patience))
}

func nextOverNATS(c *client, q *resource) *request {
	r := c.receive(q.name, nil)
	r.op, r.fields = "", q.address()
	r.send = func() gjson.Result {
		got := c.requestOverNATS("tandem.queues.next."+q.name, "")
		switch {
		case got.Header.Get("Tandem-Error") != "":
			return gjson.ParseBytes(got.Data)
		case got.Header.Get("Tandem-End") != "":
			return gjson.Parse("{}")
		}
		shown := bodyField(got.Data)
		shown["headers"] = fields{"color": got.Header.Get("color"), "correlation_id": got.Header.Get("correlation_id")}
		for name := range strings.FieldsSeq("Queue Seq Time Attempt Receipt Key Id Route Priority Correlation-Id") {
			shown[strings.ToLower(strings.ReplaceAll(name, "-", "_"))] = got.Header.Get("Tandem-" + name)
		}
		return gjson.Parse(fields{"messages": []fields{shown}}.String())
	}
	return r
}

func ackOverNATS(c *client, q *resource) *request {
	held := c.drawHeld(q)
	if held == nil {
		return nil
	}
	subject, word, v := fmt.Sprintf("tandem.ack.%s.%s", held[0].receipt, q.name), "+ACK", verdict(ack)
	if c.oneIn(3) {
		word, v = "-NAK", nack(nil)
	}
	return &request{
		fields: fields{
			"subject": subject,
			"body":    word,
		},
		apply:     settling(held[:1], v),
		refusable: staleRefusal(held[:1]),
		send:      func() gjson.Result { return gjson.ParseBytes(c.requestOverNATS(subject, word).Data) },
	}
}

// subscribe ends its subscription at once. What that was delivered, or about to be, is ready again with an attempt
// spent.
func subscribe(c *client, q *resource) *request {
	key, sent := q.key(), fields{"op": "subscribe", "ref": "sub", "queue": q.name, "prefetch": 3}
	converse := func() gjson.Result {
		socket := connectWebSocket(c.world.server, adminToken)
		defer func() { _ = socket.CloseNow() }()
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		var messages []json.RawMessage
		// The peek gives the deliveries time, and its answer shows that the end of the subscription is on disk.
		peek := fields{"op": "queues.peek", "ref": "peek", "name": q.name, "max": 1}
		for _, request := range []fields{sent, peek, {"op": "unsubscribe", "ref": "end", "sub": "sub"}, peek} {
			check(socket.Write(ctx, websocket.MessageText, must(request.MarshalJSON())))
			for answered := false; !answered; {
				_, data, err := socket.Read(ctx)
				check(err)
				frame := gjson.ParseBytes(data)
				if frame.Get("error").Exists() {
					return frame
				}
				for _, shown := range frame.Get("messages").Array() {
					messages = append(messages, json.RawMessage(shown.Raw))
				}
				answered = frame.Get("ref").Str == request["ref"]
			}
		}
		return gjson.Parse(fields{"messages": messages}.String())
	}
	return &request{
		fields: sent, inSteps: true,
		send: func() (answer gjson.Result) {
			c.world.clock.whileStill(func() { answer = converse() })
			return answer
		},
		apply: func(m *model, o outcome) {
			q := m.resources[key]
			for _, shown := range o.Get("messages").Array() {
				q.deliver(shown, 0)
				q.recognize(shown).receipt = ""
			}
			q.deliverUnseen(0)
		},
	}
}
