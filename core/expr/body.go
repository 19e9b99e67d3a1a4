package expr

import (
	"bytes"
	"io"

	"github.com/tandem-mq/tandem/core"
)

// body is a JSON body, decoded no further than expressions have asked. Of a
// repeated name the last counts, as it will for most consumers.
type body struct {
	data    []byte // nil unless the body is JSON
	members []member
	indexed bool
	unread  []byte // what follows the members

	whole   any
	decoded bool
	err     error
	work    int
}

// member is one of the top-level names, with its value's text.
type member struct {
	name, text []byte
	value      any // nil until it is decoded
}

func (b *body) reset(record core.Record) {
	clear(b.members)
	*b = body{members: b.members[:0], work: b.work}
	if record.Kind == core.JSON {
		b.data = record.Body
	}
}

func (b *body) value() any {
	if !b.decoded && b.data != nil {
		b.decoded = true
		b.whole, b.err = decode(b.data, b.count)
	}
	if b.err != nil {
		fail("cannot read the body: %v", b.err)
	}
	return b.whole
}

func (b *body) count(cost int) { b.work += cost }

func (b *body) isObject() bool {
	s := core.Scan(b.data, maxDepth)
	return s.Peek() == '{'
}

// field returns a top-level field. ok is false if only the whole value can tell.
func (b *body) field(name []byte) (value any, ok bool) {
	if b.decoded || !b.isObject() {
		return nil, false
	}
	if (!b.indexed || b.mayHold(b.unread, name)) && !b.index(name) {
		return nil, false
	}
	b.work += len(b.members)
	for i := len(b.members) - 1; i >= 0; i-- {
		if m := &b.members[i]; bytes.Equal(m.name, name) {
			var err error
			if m.value == nil {
				m.value, err = decode(m.text, b.count)
			}
			return m.value, err == nil
		}
	}
	return nil, true
}

// index lists the members. The first time it stops after want, if that cannot
// come again; the second time it goes to the end, so there is no third.
func (b *body) index(want []byte) bool {
	mayStop := !b.indexed
	clear(b.members)
	b.members, b.indexed, b.unread = b.members[:0], true, nil
	s := core.Scan(b.data, maxDepth-1)
	err := s.Object(func(name []byte) error {
		text, err := s.Value()
		if err != nil {
			return err
		}
		if len(b.members) == maxMembers {
			return io.EOF
		}
		b.members = append(b.members, member{name: name, text: text})
		if mayStop && bytes.Equal(name, want) {
			mayStop = false
			if rest := b.data[len(b.data)-s.Left():]; len(rest) > 0 && !b.mayHold(rest, want) {
				b.unread = rest
				return io.EOF
			}
		}
		return nil
	})
	b.work += len(b.data) - s.Left()
	return err == nil || b.unread != nil
}

// mayHold is false if JSON text cannot contain the name, even spelled with
// escapes. It is much faster than a scan.
func (b *body) mayHold(text, name []byte) bool {
	b.work += len(text) / 4
	return len(text) > 0 && (bytes.IndexByte(text, '\\') >= 0 || bytes.Contains(text, name))
}
