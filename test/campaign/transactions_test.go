package campaign

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// outcomeWindow is how long the end of a transaction is remembered.
const outcomeWindow = 24 * time.Hour

func transactionOperations() []operation {
	return []operation{
		{"transactions.run", 40, transact},
		{"a transaction again", 5, transactAgain},
		{"transactions.commit", 20, resolve("committed")},
		{"transactions.rollback", 8, resolve("rolled_back")},
		{"transactions.rollback", 1, (*client).bar},
		{"transactions.get", 3, showTransaction},
		{"transactions.list", 1, listTransactions},
	}
}

func (m *model) prepared() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.transactions)),
		func(id string) bool { return m.transactions[id].state != "prepared" })
}

func whilePrepared(m *model, kind string) bool { return kind == "conflict" && len(m.prepared()) > 0 }

func anyOf(rules ...func(*model, string) bool) func(*model, string) bool {
	return func(m *model, kind string) bool {
		return slices.ContainsFunc(rules, func(allows func(*model, string) bool) bool { return allows(m, kind) })
	}
}

func (t transaction) mayBeForgotten(now moment) bool {
	return t.state != "prepared" && now.latest.Sub(t.since) >= outcomeWindow
}

func (t transaction) commit(m *model, o outcome) {
	for i, step := range t.steps {
		step(m, outcome{o.Get(fmt.Sprint("results.", i)), o.sent})
	}
}

func (t transaction) pin(m *model, pinned bool) {
	for _, d := range t.pins {
		if q, e := d.in(m); e != nil {
			// Its lease starts afresh, and may have been a short one.
			e.pinned, e.states, e.lapses = pinned, leased, 0
		} else if pinned {
			fail("%v has no message at %v", q, d.place)
		}
	}
}

func (c *client) newTransactionID() string {
	id := c.newID() + "tx"
	c.asked = keepLast(c.asked, 4, id)
	return id
}

// transact settles messages of a queue, commits a group, and publishes to a few targets.
func transact(c *client) *request {
	var t transaction
	var ops []fields
	rules := []func(*model, string) bool{whilePrepared}
	if q := oneOf(c.random, c.model.all("queues")...); q != nil {
		t.pins = c.drawHeld(q)
		op, v := fields{"op": "ack"}, verdict(ack)
		if c.oneIn(3) {
			how := c.drawNack()
			op, v = how.with(fields{"op": "nack"}), nack(how)
		}
		if t.pins != nil {
			ops, rules = append(
				ops,
				op.with(fields{"queue": q.name, "receipts": receiptsOf(t.pins)}),
			), append(
				rules,
				staleRefusal(t.pins),
			)
			t.steps = append(t.steps, settling(t.pins, v))
		}
	}
	if group := oneOf(c.random, c.model.all("groups")...); group != nil && c.oneIn(2) {
		// A commit that moves nothing holds nothing, so the group may be another by the time that it is applied.
		if op, apply := c.drawCommit(group); op != nil && (op["offsets"] != nil || group.hasRead()) {
			ops, rules = append(ops, op.with(fields{"op": "commit", "log": group.name})), append(rules, commitRefusals)
			t.steps = append(t.steps, apply)
		}
	}
	for range 1 + c.random.IntN(3) {
		target := oneOf(c.random, c.model.all("logs", "queues", "exchanges")...)
		if target == nil {
			return nil
		}
		p := c.newPublication(target, 1+c.random.IntN(2))
		p.batchID = ""
		routes := p.route(c.model)
		ops = append(ops, fields{"op": "publish", singular(p.kind): p.name, "messages": p.messages})
		rules, t.steps = append(rules, publishRefusals(routes)), append(t.steps, p.effect(routes))
	}
	r := &request{op: "transactions.run", fields: fields{"ops": ops}, refusable: anyOf(rules...), apply: t.commit}
	if c.oneIn(4) {
		return r
	}
	id, prepares := c.newTransactionID(), c.oneIn(2) && len(c.model.prepared()) < 3
	r.fields["id"], r.fields["prepare"] = id, prepares
	r.apply = func(m *model, o outcome) {
		if prepares {
			t.pin(m, true)
			m.transactions[id] = transaction{state: "prepared", steps: t.steps, pins: t.pins}
		} else {
			t.commit(m, o)
			m.transactions[id] = transaction{state: "committed", since: o.sent.earliest}
		}
	}
	c.transacted = keepLast(c.transacted, 4, r)
	return r
}

// hasRead reports whether the group's cursor is certain to move it.
func (r *resource) hasRead() bool {
	for partition, to := range r.read {
		if to.low > r.offsets[partition].high {
			return true
		}
	}
	return false
}

// transactAgain repeats a transaction that has taken effect, which must do nothing.
func transactAgain(c *client) *request {
	first := oneOf(c.random, c.transacted...)
	if first == nil {
		return nil
	}
	// The other clients move the clock meanwhile.
	soon := moment{latest: c.world.clock.now().latest.Add(time.Hour)}
	t, isKnown := c.model.transactions[first.fields["id"].(string)]
	if !isKnown || t.state == "rolled_back" || t.mayBeForgotten(soon) {
		return nil
	}
	return &request{op: first.op, fields: first.fields, apply: checking(func(_ *model, answer gjson.Result) {
		if !answer.Get("duplicate").Bool() || answer.Get("state").Str != t.state {
			fail("doubled: a transaction that is %s was sent again, and got %s", t.state, answer.Raw)
		}
	})}
}

func resolve(state string) func(*client) *request {
	return func(c *client) *request {
		id := oneOf(c.random, c.model.prepared()...)
		if id == "" {
			return nil
		}
		c.asked = keepLast(c.asked, 4, id)
		return &request{fields: fields{"name": id}, apply: func(m *model, o outcome) {
			t := m.transactions[id]
			t.pin(m, false)
			if state == "committed" {
				t.commit(m, o)
			}
			m.transactions[id] = transaction{state: state, since: o.sent.earliest}
		}}
	}
}

// bar rolls back an id that was never used. That is one journal entry, and nothing follows from it.
func (c *client) bar() *request {
	id := c.newTransactionID()
	return &request{op: "transactions.rollback", fields: fields{"name": id}, apply: func(m *model, o outcome) {
		m.transactions[id] = transaction{state: "rolled_back", since: o.sent.earliest}
	}}
}

func showTransaction(c *client) *request {
	id := oneOf(c.random, c.asked...)
	if id == "" {
		return nil
	}
	return &request{
		fields: fields{"name": id},
		refusable: func(m *model, kind string) bool {
			return kind == "not_found" && catch(func() { m.auditTransaction(id, "", c.world.clock.now()) }) == nil
		},
		apply: checking(func(m *model, answer gjson.Result) {
			m.auditTransaction(id, answer.Get("state").Str, c.world.clock.now())
		}),
	}
}

func listTransactions(*client) *request {
	return &request{apply: checking(func(m *model, answer gjson.Result) {
		for _, id := range m.prepared() {
			if !answer.Get(`items.#(id=="` + id + `")`).Exists() {
				fail("lost: the prepared transaction %s is not listed", id)
			}
		}
	})}
}

// auditTransaction takes "" for an id that the server does not know.
// One that it has forgotten by a clock that was ahead may be known again once the clock is right.
func (m *model) auditTransaction(id, state string, now moment) {
	t := m.transactions[id]
	if state != t.state && (state != "" || !t.mayBeForgotten(now)) {
		fail("lost or altered: transaction %s is %q, and should be %q", id, state, t.state)
	}
}
