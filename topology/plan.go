package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

// stepTimeout limits each request, in case the server accepts it but never answers.
const stepTimeout = 30 * time.Second

// Action is what happens to a resource.
type Action string

// The values of [Action]. Delete is planned only when pruning.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is the creation, update or deletion of one resource.
type Change struct {
	Action Action `json:"action"`
	ID
	// Fields has the settings that change, or those of a new resource that are not defaults.
	Fields []Field `json:"fields,omitempty"`
	// Messages is set for the deletion of a log or a queue. It is how many messages that held at planning time.
	Messages int64 `json:"messages,omitempty"`

	// wanted is nil for a delete.
	wanted *resource
}

// Plan lists the changes that make a server match a file.
type Plan struct {
	// Changes is in the order in which they must be made.
	Changes []Change
	// Unchanged counts the declared resources that match already.
	Unchanged int
	// Undeclared lists the resources that are not in the file and are kept. It leaves out temporary ones.
	Undeclared []ID
}

// NewPlan compares a file's topology with a server's. With prune, it plans to delete what the file does not declare.
// It returns [Problems] for the changes that the server is sure to refuse.
func NewPlan(declared, live *Topology, prune bool) (*Plan, error) {
	plan := &Plan{}
	var problems Problems
	toDelete := plan.findUndeclared(declared, live, prune)
	var puts []Change
	for _, r := range declared.all() {
		wanted, current := *r, live.byID[r.ID]
		change := Change{Action: Create, ID: r.ID, wanted: &wanted}
		if current == nil {
			wanted.settings = withDefaults(r.settings)
			change.Fields = nonDefaults(wanted.settings)
		} else {
			wanted.settings = withDefaults(inherit(r.settings, current.settings))
			change.Action = Update
			change.Fields = differences(current.settings, wanted.settings)
			for _, field := range change.Fields {
				problems.addFor(r, checkChange(current, wanted.settings, field))
			}
		}
		if from, to, ok := r.link(); ok {
			problems.addFor(r, inSetting("log", checkExists(from, declared, live, toDelete)))
			problems.addFor(r, inSetting("to", checkExists(to, declared, live, toDelete)))
		}
		if current != nil && change.Fields == nil {
			plan.Unchanged++
		} else {
			puts = append(puts, change)
		}
	}
	plan.order(puts, live, toDelete, &problems)
	return plan, problems.orNil()
}

// findUndeclared finds the server's resources that are not in the file. With prune it returns them, and otherwise it
// adds them to p.Undeclared.
func (p *Plan) findUndeclared(declared, live *Topology, prune bool) map[ID]bool {
	toDelete := map[ID]bool{}
	for _, r := range live.all() {
		// A binding or a feed into a temporary queue is kept, unless its source is being deleted.
		from, _, _ := r.link()
		if declared.byID[r.ID] != nil || live.isTemporary(r) && !toDelete[from] {
			continue
		}
		if prune {
			toDelete[r.ID] = true
		} else {
			p.Undeclared = append(p.Undeclared, r.ID)
		}
	}
	return toDelete
}

// checkExists returns an error unless the resource will exist once the plan has been applied.
func checkExists(id ID, declared, live *Topology, toDelete map[ID]bool) error {
	switch {
	case toDelete[id]:
		return fmt.Errorf("%s is not in the file, so --prune would delete it; declare it", id)
	case id == ID{} || declared.byID[id] != nil || live.byID[id] != nil:
		return nil
	}
	const mostNamed = 20
	var known []string
	for other := range declared.byID {
		if other.Kind == id.Kind {
			known = append(known, other.Name)
		}
	}
	slices.Sort(known)
	if len(known) == 0 || len(known) > mostNamed {
		return fmt.Errorf("%s is neither in the file nor on the server; declare it", id)
	}
	return core.Unknown(string(id.Kind), id.Name, known)
}

// order fills p.Changes. Deletes come last, so that no message is lost while a binding is renamed. The exception is a
// link that must be deleted first, because a new link would form a cycle with it.
func (p *Plan) order(puts []Change, live *Topology, toDelete map[ID]bool, problems *Problems) {
	links := linksOf(live)
	var exchanges []Change
	puts = slices.DeleteFunc(puts, func(c Change) bool {
		// Update an exchange after its bindings, since it may start to capture subjects or to reject unrouted messages.
		if c.Kind == Exchange && c.Action == Update {
			exchanges = append(exchanges, c)
			return true
		}
		return false
	})
	planDelete := func(r *resource) {
		p.Changes = append(p.Changes, Change{Action: Delete, ID: r.ID, Messages: r.messages})
		delete(toDelete, r.ID)
		links.drop(r.ID)
	}
	for len(puts) > 0 {
		waiting := len(puts)
		puts = slices.DeleteFunc(puts, func(c Change) bool {
			if links.cycle(c.wanted) != nil {
				return false
			}
			p.Changes = append(p.Changes, c)
			links.set(c.wanted)
			return true
		})
		if len(puts) < waiting {
			continue
		}
		// Each of the remaining changes would form a cycle.
		cycle := links.cycle(puts[0].wanted)
		if blocker := links.along(puts[0].Kind, cycle, toDelete); blocker != nil {
			planDelete(blocker)
			continue
		}
		err := fmt.Errorf("to: this would close a cycle (%s); remove one of its links", strings.Join(cycle, " -> "))
		problems.addFor(puts[0].wanted, err)
		puts = puts[1:]
	}
	p.Changes = append(p.Changes, exchanges...)
	for _, r := range slices.Backward(live.all()) {
		if toDelete[r.ID] {
			planDelete(r)
		}
	}
}

// Apply makes the changes in order, and calls done after each. It stops at the first failure. To continue, make a new
// plan and apply that.
func (p *Plan) Apply(ctx context.Context, c *client.Client, done func(Change)) error {
	// A new exchange gets its subjects only after the last binding. Until then it would drop what it captured.
	var capturing []Change
	startCapturing := func() error {
		for ; len(capturing) > 0; capturing = capturing[1:] {
			if err := capturing[0].send(ctx, c, capturing[0].wanted.settings); err != nil {
				return err
			}
		}
		return nil
	}
	lastBinding := -1
	for i, change := range p.Changes {
		if change.Kind == Binding && change.Action != Delete {
			lastBinding = i
		}
	}
	for i, change := range p.Changes {
		var settings any
		if change.wanted != nil {
			settings = change.wanted.settings
		}
		if exchange, ok := settings.(client.ExchangeSettings); ok && i < lastBinding && len(exchange.Subjects) > 0 {
			exchange.Subjects = nil
			settings = exchange
			capturing = append(capturing, change)
		}
		if err := change.send(ctx, c, settings); err != nil {
			return err
		}
		done(change)
		if i == lastBinding {
			if err := startCapturing(); err != nil {
				return err
			}
		}
	}
	return nil
}

// send makes the change on the server. A resource that is to be deleted may be gone already.
func (c Change) send(ctx context.Context, server *client.Client, settings any) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if c.Action == Delete {
		err := remove(ctx, server, c.ID)
		if err != nil && !errors.Is(err, client.NotFound) {
			return fmt.Errorf("deleting %s: %w", c.ID, err)
		}
		return nil
	}
	if err := put(ctx, server, c.Name, settings); err != nil {
		return fmt.Errorf("line %d: %s: %w", c.wanted.lines[""], c.ID, err)
	}
	return nil
}
