package kafka

// This file measures a request before it is decoded.
//
// kmsg makes each list as long as the frame says, and an entry of one or two bytes becomes a struct of a hundred. So
// a frame of a few megabytes could take a gigabyte. A walk over the frame that allocates nothing prevents that: it
// counts the entries, and finds a count that is a lie.
//
// The walk needs each version's fields, and kmsg has those only as code. A table of them would be long, and wrong the
// day that a version is added. They are learned from kmsg's encoder instead, once for each version that is used: a
// field is changed in an empty request, and what that does to the encoding shows whether the version has the field.

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// shape is the layout of one version of a request.
type shape struct {
	// isFlexible is set if lengths are varints, and each struct ends with tagged fields.
	isFlexible bool
	fields     []wireField
}

type wireKind int

const (
	wireNumber wireKind = iota
	wireString
	wireBytes
	wireList
	wireStruct
)

type wireField struct {
	kind wireKind
	// width is the size of a number or a UUID.
	width int
	// parts are the fields of a struct, or the one that a list repeats.
	parts []wireField
}

// shapes has a *shape for each key and version that has been seen.
var shapes sync.Map

// shapeOf returns nil for a key or a version that kmsg does not know.
func shapeOf(key, version int16) *shape {
	id := int(key)<<16 | int(uint16(version))
	if known, ok := shapes.Load(id); ok {
		return known.(*shape)
	}
	request := kmsg.RequestForKey(key)
	if request == nil || version < 0 || version > request.MaxVersion() {
		return nil
	}
	request.SetVersion(version)
	learned := &shape{isFlexible: request.IsFlexible()}
	learned.fields = prober{request}.fieldsOf(reflect.ValueOf(request).Elem())
	shapes.Store(id, learned)
	return learned
}

// prober changes the parts of one request, to see what becomes of its encoding.
type prober struct{ request kmsg.Request }

func (p prober) fieldsOf(v reflect.Value) (fields []wireField) {
	for i := range v.NumField() {
		name := v.Type().Field(i).Name
		isOwnVersion := name == "Version" && v.Type() == reflect.TypeOf(p.request).Elem()
		if isOwnVersion || name == "UnknownTags" {
			continue
		}
		if field, isThere := p.probe(v.Field(i)); isThere {
			fields = append(fields, field)
		}
	}
	return fields
}

// probe describes a value, and reports whether it has a place of its own in the encoding. A tagged field has none: it
// is left out while it has its default, so changing it also adds a tag and a size.
func (p prober) probe(v reflect.Value) (field wireField, isThere bool) {
	if v.Kind() == reflect.Struct {
		field = wireField{kind: wireStruct, parts: p.fieldsOf(v)}
		return field, len(field.parts) > 0
	}

	original := reflect.ValueOf(v.Interface())
	defer v.Set(original)
	before := p.request.AppendTo(nil)
	field, growth := changeField(v)
	after := p.request.AppendTo(nil)
	if bytes.Equal(before, after) {
		return field, false
	}
	if field.kind != wireList {
		return field, len(after) == len(before)+growth
	}
	entry, _ := p.probe(v.Index(0))
	field.parts = []wireField{entry}
	return field, true
}

// changeField gives a value another content. Unless it is a list, growth is how much longer that makes its encoding.
func changeField(v reflect.Value) (field wireField, growth int) {
	switch value := v.Addr().Interface().(type) {
	case *string:
		*value += "x"
		return wireField{kind: wireString}, 1
	case **string:
		*value = new("x")
		return wireField{kind: wireString}, 1
	case *[]byte:
		*value = []byte("x")
		return wireField{kind: wireBytes}, 1
	case *[16]byte:
		value[0]++
	case *bool:
		*value = !*value
	case *float64:
		*value++
	}

	switch {
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setDefaults(v.Index(0))
		return wireField{kind: wireList}, 0
	case v.CanInt():
		v.SetInt(v.Int() + 1)
	case v.CanUint():
		v.SetUint(v.Uint() + 1)
	}
	return wireField{kind: wireNumber, width: int(v.Type().Size())}, 0
}

// setDefaults does for a new entry of a list what kmsg's constructor of that type would.
func setDefaults(entry reflect.Value) {
	if defaulted, ok := entry.Addr().Interface().(interface{ Default() }); ok {
		defaulted.Default()
	}
}

// walker passes over a frame. Once it has failed or stopped, each step returns at once.
type walker struct {
	kbin.Reader
	isFlexible bool
	// The walk stops once entries is known to be more than mostEntries.
	entries, mostEntries int
}

func (w *walker) goesOn() bool { return w.Ok() && w.entries <= w.mostEntries }

func (w *walker) skipStruct(fields []wireField) {
	for i := range fields {
		w.skip(&fields[i])
	}
	w.skipTags()
}

func (w *walker) skip(field *wireField) {
	if !w.goesOn() {
		return
	}
	switch field.kind {
	case wireNumber:
		w.Span(field.width)
	case wireBytes:
		w.Span(w.length(wireBytes))
	case wireString:
		// Decoding copies a string, and escaping it as a name takes three times as much again. A short one is covered
		// by its entry.
		const copies = 4
		length := len(w.Span(w.length(wireString)))
		w.entries += copies * (length / entryBytes)
	case wireStruct:
		w.skipStruct(field.parts)
	case wireList:
		count := w.length(wireList)
		if count > len(w.Src) {
			w.Span(count) // which fails
			return
		}
		w.entries += count
		for ; count > 0 && w.goesOn(); count-- {
			w.skip(&field.parts[0])
		}
	}
}

// length reads the length that a value begins with. That of null is 0.
func (w *walker) length(kind wireKind) int {
	switch {
	case w.isFlexible:
		return max(0, int(w.Uvarint())-1)
	case kind == wireString:
		return max(0, int(w.Int16()))
	}
	return max(0, int(w.Int32()))
}

func (w *walker) skipTags() {
	// A tag may hold a struct with tags of its own. About this many bytes of those take the memory of one entry.
	const nestedTagBytes = 16
	if !w.isFlexible {
		return
	}
	for left := w.Uvarint(); left > 0 && w.goesOn(); left-- {
		w.Uvarint()
		size := int(w.Uvarint())
		w.Span(size)
		w.entries += 1 + size/nestedTagBytes
	}
}
