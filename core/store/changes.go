package store

import (
	"sync"
	"sync/atomic"
)

// Changes collects the resources that have changed, for one observer who would otherwise walk them all.
// It collects nothing before the first Take. The zero Changes is ready, and safe for concurrent use.
type Changes[R any] struct {
	observed atomic.Bool
	mu       sync.Mutex
	changed  []R
	marks    []*ChangeMark
}

// ChangeMark is kept in each resource. It records that the resource is noted already, so further changes take no lock.
type ChangeMark struct{ noted atomic.Bool }

// Note adds a resource, unless it is there already.
func (c *Changes[R]) Note(resource R, mark *ChangeMark) {
	if mark.noted.Load() || !c.observed.Load() || mark.noted.Swap(true) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = append(c.changed, resource)
	c.marks = append(c.marks, mark)
}

// Take returns the resources that have been noted since the last call.
func (c *Changes[R]) Take() []R {
	c.observed.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, mark := range c.marks {
		mark.noted.Store(false)
	}
	changed := c.changed
	c.changed = nil
	c.marks = nil
	return changed
}
