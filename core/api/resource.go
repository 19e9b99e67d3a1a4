package api

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Target names what an operation acts on. REST and NATS take it from the path or subject.
type Target struct {
	Name string `json:"name,omitempty" wire:"Name"`
}

// Subject returns the Target of any request that embeds one, so that a protocol can read or set its name.
func (t *Target) Subject() *Target { return t }

// Targeted is a request that embeds a [Target].
type Targeted interface{ Subject() *Target }

// DeleteRequest deletes a log, a queue or an exchange.
type DeleteRequest struct {
	Target `wire:"Target"`
	// Cascade also deletes the bindings and feeds that name it.
	Cascade bool `json:"cascade,omitempty" wire:"Cascade"`
}

// Deleted answers a DeleteRequest.
type Deleted struct {
	Deleted string `json:"deleted" wire:"Deleted"`
}

// Scoped is the part of a request that the server fills in to hide what the caller may not view.
type Scoped struct {
	// Within is nil if the caller may view everything.
	Within func(name string) bool `json:"-"`
}

// Restrict sets Within on any request that embeds a Scoped.
func (s *Scoped) Restrict(within func(name string) bool) { s.Within = within }

// Shows reports whether the answer may include a name.
func (s *Scoped) Shows(name string) bool { return s.Within == nil || s.Within(name) }

// ListRequest asks for one page of a list, in the order of names.
type ListRequest struct {
	Scoped `wire:"Scoped"`
	Max    int    `json:"max,omitempty" min:"1" wire:"Max"`
	After  string `json:"after,omitempty" wire:"After"`
}

// PartsRequest asks for one page of a log's groups or an exchange's bindings.
type PartsRequest struct {
	Target      `wire:"Target"`
	ListRequest `wire:"ListRequest"`
}

// List is one page. Next is nil on the last one; otherwise pass it as After.
type List[T any] struct {
	Items []T     `json:"items" wire:"Items"`
	Next  *string `json:"next" wire:"Next"`
}

// PageSize is the number of items on a page, given the number that was asked for. 0 asks for the default.
func PageSize(asked int) int {
	const defaultItems = 100
	return min(cmp.Or(asked, defaultItems), core.MaxListItems)
}

// Page describes one page of a map that is ordered by name. A page of large items ends early, at core.PageBytes.
func Page[R, T any](request *ListRequest, byName interface {
	Ascend(from string, visit func(name string, resource R) bool)
}, describe func(R) T) *List[T] {
	pageSize := PageSize(request.Max)
	bytes := 0
	last := ""
	page := &List[T]{Items: []T{}}
	byName.Ascend(request.After+"\x00", func(name string, resource R) bool {
		if !request.Shows(name) {
			return true
		}
		if len(page.Items) == pageSize || bytes >= core.PageBytes {
			page.Next = &last
			return false
		}
		page.Items = append(page.Items, describe(resource))
		last = name
		bytes += memory.SizeOf(&page.Items[len(page.Items)-1])
		return true
	})
	return page
}

// User is a binding or a feed that uses a resource, and so prevents its deletion. It is not a person.
type User struct {
	Exchange string `json:"exchange,omitempty"`
	Binding  string `json:"binding,omitempty"`
	Feed     string `json:"feed,omitempty"`
}

// Identity is the part of a resource's description that no request changes.
type Identity struct {
	Name    string    `json:"name" wire:"Name"`
	Created time.Time `json:"created" wire:"Created"`
	// New is set on the answer to the put that created the resource.
	New bool `json:"-" wire:"New"`
}

// IsNew reports whether the request created the resource, for which REST answers 201.
func (i *Identity) IsNew() bool { return i.New }

// Ignored is a field that is taken and dropped, so that what a get returned can be put back.
type Ignored struct{}

// Edit is the part that all put and patch requests share.
type Edit struct {
	Target  `wire:"Target"`
	Created Ignored `json:"created,omitzero" wire:"Created"`
	Stats   Ignored `json:"stats,omitzero" wire:"Stats"`
	// Patch keeps the settings that are not given; a put resets them.
	Patch bool `json:"-" wire:"Patch"`
	// Given names the settings that the request has, null ones too. A nested one is "backoff.min".
	Given []string `json:"-" wire:"Given"`
}

// AsPatch sets Patch on any request that embeds an Edit.
func (e *Edit) AsPatch() { e.Patch = true }

// noteGiven adds a field to Given, unless it is not a setting.
func (e *Edit) noteGiven(path string) {
	if path != "name" && path != "binding" && path != "exchange" && path != "created" && path != "stats" {
		e.Given = append(e.Given, path)
	}
}

// Apply returns the settings that an edit leaves, before defaults are filled in.
// A put that gives no setting at all keeps the current ones.
func Apply[S any](edit *Edit, given, current S) S {
	if len(edit.Given) > 0 && !edit.Patch {
		return given
	}
	copyGiven(reflect.ValueOf(&current).Elem(), reflect.ValueOf(given), "", edit.Given)
	return current
}

// copyGiven copies the fields whose paths are in given from one struct of settings to another.
func copyGiven(to, from reflect.Value, prefix string, given []string) {
	for _, f := range fieldsOf(to.Type()) {
		target, source := to.FieldByIndex(f.index), from.FieldByIndex(f.index)
		_, isDestination := target.Interface().(Destination)
		isWithin := func(path string) bool { return strings.HasPrefix(path, f.name+".") }
		switch {
		case slices.Contains(given, prefix+f.name):
			target.Set(source)
		case isDestination && slices.ContainsFunc(given, isWithin):
			target.Set(source) // its fields are alternatives, so giving one clears the others
		case target.Kind() == reflect.Struct:
			copyGiven(target, source, prefix+f.name+".", given)
		}
	}
}

func orDefault[T any](setting **T, value T) {
	if *setting == nil {
		*setting = &value
	}
}

// DefaultDedupWindow is how long a target remembers an id unless it is told otherwise.
const DefaultDedupWindow = Duration(10 * time.Minute)
