package campaign

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// delivery is a message whose receipt the client holds.
type delivery struct {
	queue   string
	place   place
	receipt string
}

func (d delivery) in(m *model) (*resource, *entry) {
	q := m.resources[d.queue]
	return q, q.find(d.place)
}

func receiptsOf(held []delivery) (receipts []string) {
	for _, d := range held {
		receipts = append(receipts, d.receipt)
	}
	return receipts
}

func queueOperations() []operation {
	return []operation{
		{"queues.receive", 35, on("queues", drawReceive)},
		{"queues.ack", 25, on("queues", func(c *client, q *resource) *request { return c.settle(q, nil, ack) })},
		{"queues.nack", 25, on("queues", func(c *client, q *resource) *request {
			how := c.drawNack()
			return c.settle(q, how, nack(how))
		})},
		{"queues.extend", 8, on("queues", func(c *client, q *resource) *request {
			lease := oneOf(c.random, short, time.Hour)
			return c.settle(q, fields{"lease": lease}, extend(lease))
		})},
		{"queues.peek", 4, on("queues", peek)},
		{"queues.purge", 5, on("queues", func(c *client, q *resource) *request {
			return c.purge(q, oneOf(c.random, "all", "ready", "leased", "delayed", "dead"))
		})},
		{"queues.redrive", 6, on("queues", redrive)},
	}
}

// drawHeld returns a few of the deliveries that the client can settle.
func (c *client) drawHeld(q *resource) (held []delivery) {
	for _, e := range q.entries {
		if e.receipt != "" && !e.pinned && (held == nil || c.oneIn(2)) {
			held = append(held, delivery{q.key(), e.place, e.receipt})
		}
	}
	return held
}

func (c *client) drawNack() fields {
	return oneOf(
		c.random,
		[]fields{{}, {"delay": short}, {"delay": long}, {"release": true}, {"dead": true, "reason": "no"}}...)
}

func drawReceive(c *client, q *resource) *request {
	switch {
	case c.oneIn(6):
		return c.receive(c.own("*"), nil)
	case c.oneIn(4):
		return c.receive(q.name, c.drawHeld(q))
	}
	return c.receive(q.name, nil)
}

// receive takes a queue's name, or a pattern of all the client's queues.
func (c *client) receive(name string, acked []delivery) *request {
	sent := fields{"name": name, "max": 1 + c.random.IntN(4)}
	if acked != nil {
		sent["ack"] = receiptsOf(acked)
	}
	if c.oneIn(8) {
		sent["filter"] = onlyRed
	}
	return &request{op: "queues.receive", fields: sent, inSteps: true, apply: func(m *model, o outcome) {
		settling(acked, ack)(m, o)
		for _, q := range m.all("queues") {
			lease, _ := q.duration("lease")
			for _, shown := range o.Get("messages").Array() {
				if shown.Get("queue").Str == q.name {
					q.deliver(shown, o.sent.uptime+lease)
				}
			}
			if (!o.Exists() || c.world.isPowerOff()) && (q.name == name || name == c.own("*")) {
				q.deliverUnseen(o.sent.uptime + lease)
			}
		}
	}}
}

// settling applies a verdict to those of the messages that the answer does not call stale.
func settling(held []delivery, v verdict) effect {
	return func(m *model, o outcome) {
		for _, d := range held {
			q, e := d.in(m)
			isStale := slices.ContainsFunc(o.Get("stale").Array(),
				func(receipt gjson.Result) bool { return receipt.Str == d.receipt })
			switch {
			case e == nil: // a salvage has lost it from under a prepared transaction
			case isStale && !e.mayBeStale():
				fail("lost: the receipt of %v in %v is stale, and it should be %v", e.message, q, e.states)
			case isStale:
				e.receipt = ""
			case !o.Exists() && e.mayBeStale():
				e.perhaps(func() { v(q, e, o.sent) })
			default:
				v(q, e, o.sent)
			}
		}
	}
}

func staleRefusal(held []delivery) func(*model, string) bool {
	return func(m *model, kind string) bool {
		return kind == "stale_receipt" && slices.ContainsFunc(held, func(d delivery) bool {
			_, e := d.in(m)
			return e.mayBeStale()
		})
	}
}

func (c *client) settle(q *resource, how fields, v verdict) *request {
	held := c.drawHeld(q)
	if held == nil {
		return nil
	}
	sent := how.with(fields{"name": q.name, "receipts": receiptsOf(held)})
	return &request{fields: sent, apply: settling(held, v), refusable: staleRefusal(held)}
}

func peek(_ *client, q *resource) *request {
	key := q.key()
	return &request{fields: q.address(), apply: checking(func(m *model, answer gjson.Result) {
		q := m.resources[key]
		for _, shown := range answer.Get("messages").Array() {
			q.auditState(q.recognize(shown), shown)
		}
	})}
}

// selecting draws the selection of a purge or a redrive, and changes the selected messages that are in one of the
// states.
// Those work in steps, so they may end midway, and may miss a message that changes its state meanwhile.
func (c *client) selecting(q *resource, from states, change func(*entry)) *request {
	key, sent, selects := q.key(), q.address(), func(*entry) bool { return true }
	switch c.random.IntN(3) {
	case 0:
		sent["filter"], selects = onlyRed, func(e *entry) bool { return e.color == "red" }
	case 1:
		seqs := []int64{}
		for _, e := range q.entries {
			if c.oneIn(2) {
				seqs = append(seqs, e.position)
			}
		}
		sent["seqs"], selects = seqs, func(e *entry) bool { return slices.Contains(seqs, e.position) }
	}
	return &request{fields: sent, inSteps: true, apply: func(m *model, o outcome) {
		q := m.resources[key]
		for i := range q.entries {
			e := &q.entries[i]
			switch isInOneState := e.states&(e.states-1) == 0; {
			case !selects(e) || !e.states.may(from):
			case isInOneState && o.Exists() && !o.Get("full").Bool():
				change(e)
			default:
				e.perhaps(func() { change(e) })
			}
		}
	}}
}

func (c *client) purge(q *resource, state string) *request {
	if slices.ContainsFunc(q.entries, func(e entry) bool { return e.pinned }) {
		return nil
	}
	from := ready | leased | delayed | dead
	if state != "all" {
		from = stateNamed(state)
	}
	r := c.selecting(q, from, func(e *entry) { e.states, e.receipt = gone, "" })
	r.op, r.fields["state"] = "queues.purge", state
	return r
}

func redrive(c *client, q *resource) *request {
	r := c.selecting(q, dead, func(e *entry) { e.states, e.attempts, e.receipt = ready, span{}, "" })
	if q.settings["max_messages"] != nil {
		r.refusable = refusals("queue_full")
	}
	return r
}
