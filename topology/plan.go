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

// stepTimeout gives up on a server that takes a request and stays silent.
const stepTimeout = 30 * time.Second

// Action is what happens to a resource.
type Action string

// Delete is planned only when pruning.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is one resource's difference.
type Change struct {
	Action Action `json:"action"`
	ID
	// Fields has the settings that change, or those of a new resource that are not defaults.
	Fields []Field `json:"fields,omitempty"`
	// Messages is how many a log or a queue that is to be deleted held when the plan was made.
	Messages int64 `json:"messages,omitempty"`

	// wanted is nil for a delete.
	wanted *resource
}

// Plan is the changes that make a server match a file, in the order in which they can be made.
type Plan struct {
	Changes []Change
	// Unchanged counts the declared resources that match already.
	Unchanged int
	// Undeclared is what the server has beyond the file and keeps, temporary resources aside.
	Undeclared []ID
}

// NewPlan compares a file with what a server has. It returns [Problems] for all that the server is sure to refuse.
func NewPlan(declared, live *Topology, prune bool) (*Plan, error) {
	plan := &Plan{}
	var problems Problems
	doomed := plan.findUndeclared(declared, live, prune)
	var puts []Change
	for _, r := range declared.all() {
		wanted, current := *r, live.byID[r.ID]
		change := Change{Action: Create, ID: r.ID, wanted: &wanted}
		if current == nil {
			wanted.settings = withDefaults(r.settings)
			change.Fields = essentials(wanted.settings)
		} else {
			wanted.settings = withDefaults(inherit(r.settings, current.settings))
			change.Action, change.Fields = Update, differences(current.settings, wanted.settings)
			for _, field := range change.Fields {
				problems.blame(r, checkChange(current, wanted.settings, field))
			}
		}
		if from, to, ok := r.link(); ok {
			problems.blame(r, in("log", checkExists(from, declared, live, doomed)))
			problems.blame(r, in("to", checkExists(to, declared, live, doomed)))
		}
		if current != nil && change.Fields == nil {
			plan.Unchanged++
		} else {
			puts = append(puts, change)
		}
	}
	plan.order(puts, live, doomed, &problems)
	return plan, problems.orNil()
}

// findUndeclared returns what is to be deleted.
func (p *Plan) findUndeclared(declared, live *Topology, prune bool) map[ID]bool {
	doomed := map[ID]bool{}
	for _, r := range live.all() {
		// A temporary link cannot outlive what it takes from.
		if from, _, _ := r.link(); declared.byID[r.ID] != nil || live.isTemporary(r) && !doomed[from] {
			continue
		}
		if prune {
			doomed[r.ID] = true
		} else {
			p.Undeclared = append(p.Undeclared, r.ID)
		}
	}
	return doomed
}

func checkExists(id ID, declared, live *Topology, doomed map[ID]bool) error {
	switch {
	case doomed[id]:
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

// order puts deletes last, so that a renamed binding leaves no gap, unless a link must go before another can close no cycle.
func (p *Plan) order(puts []Change, live *Topology, doomed map[ID]bool, problems *Problems) {
	links := linksOf(live)
	var exchanges []Change
	puts = slices.DeleteFunc(puts, func(c Change) bool {
		// An exchange takes new subjects, or starts to reject, only once it has its bindings.
		if c.Kind == Exchange && c.Action == Update {
			exchanges = append(exchanges, c)
			return true
		}
		return false
	})
	erase := func(r *resource) {
		p.Changes = append(p.Changes, Change{Action: Delete, ID: r.ID, Messages: r.messages})
		delete(doomed, r.ID)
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
		cycle := links.cycle(puts[0].wanted)
		if inTheWay := links.along(puts[0].Kind, cycle, doomed); inTheWay != nil {
			erase(inTheWay)
			continue
		}
		problems.blame(puts[0].wanted, fmt.Errorf("to: this would close a cycle (%s); remove one of its links", strings.Join(cycle, " -> ")))
		puts = puts[1:]
	}
	p.Changes = append(p.Changes, exchanges...)
	for _, r := range slices.Backward(live.all()) {
		if doomed[r.ID] {
			erase(r)
		}
	}
}

// Apply makes the changes in order, and tells done of each. It stops at the first that fails; a new plan goes on from there.
func (p *Plan) Apply(ctx context.Context, c *client.Client, done func(Change)) error {
	// A new exchange captures nothing until its bindings are there, or it would drop what it takes.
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
			settings, capturing = exchange, append(capturing, change)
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

func (c Change) send(ctx context.Context, server *client.Client, settings any) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if c.Action != Delete {
		if err = put(ctx, server, c.Name, settings); err != nil {
			return fmt.Errorf("line %d: %s: %w", c.wanted.lines[""], c.ID, err)
		}
	} else if err = remove(ctx, server, c.ID); err != nil && !errors.Is(err, client.NotFound) {
		return fmt.Errorf("deleting %s: %w", c.ID, err)
	}
	return nil
}
