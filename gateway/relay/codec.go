package relay

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// codec encodes requests and answers for other nodes by reflection, leaving the bytes of messages untouched.
//
// A struct's field is identified by the checksum of its `wire` tag, and is left out if it is zero, so nodes of two
// releases understand each other. A tag that has been released must never change, and its field must never move into
// or out of an embedded struct.
type codec struct {
	// fields caches the []field of each struct type. Without it, a log read through a follower takes 6 to 15% more CPU.
	fields sync.Map
}

// field is a struct's field: its index in the struct, and the checksum of its wire name.
type field struct {
	index int
	tag   uint32
}

// wireName falls back to the Go name for a field without a tag. A test refuses such a field in any relayed type.
func wireName(f reflect.StructField) string { return cmp.Or(f.Tag.Get("wire"), f.Name) }

func (c *codec) fieldsOf(t reflect.Type) []field {
	if known, ok := c.fields.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for i := range t.NumField() {
		// Functions cannot be sent. The leader fills in its own.
		if f := t.Field(i); f.Type.Kind() != reflect.Func {
			fields = append(fields, field{i, crc32.ChecksumIEEE([]byte(wireName(f)))})
		}
	}
	c.fields.Store(t, fields)
	return fields
}

// append encodes what a pointer points at.
func (c *codec) append(dst []byte, pointer any) []byte {
	return c.appendValue(dst, reflect.ValueOf(pointer).Elem())
}

func (c *codec) appendValue(dst []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendUvarint(dst, uint64(v.Int()))
	case v.CanUint():
		return binary.AppendUvarint(dst, v.Uint())
	case v.CanFloat():
		return binary.AppendUvarint(dst, math.Float64bits(v.Float()))
	case kind == reflect.String:
		return core.AppendSized(dst, v.String())
	case kind == reflect.Struct:
		return c.appendStruct(dst, v)
	case v.IsZero():
		return append(dst, 0)
	case kind == reflect.Bool:
		return append(dst, 1)
	case kind == reflect.Pointer:
		return c.appendValue(append(dst, 1), v.Elem())
	case kind == reflect.Slice:
		dst = binary.AppendUvarint(append(dst, 1), uint64(v.Len()))
		return c.appendItems(dst, v)
	case kind == reflect.Map:
		dst = binary.AppendUvarint(append(dst, 1), uint64(v.Len()))
		for key, value := range v.Seq2() {
			dst = c.appendValue(dst, key)
			dst = c.appendValue(dst, value)
		}
		return dst
	}
	panic(fmt.Sprintf("a %s cannot be sent to another node", v.Type()))
}

func (c *codec) appendItems(dst []byte, v reflect.Value) []byte {
	switch items := v.Interface().(type) {
	case []byte:
		return append(dst, items...)
	case []api.Receipt:
		for _, r := range items {
			dst = core.AppendUvarints(dst, r.Queue, uint64(r.Seq), uint64(r.Delivery))
		}
	default:
		for i := range v.Len() {
			dst = c.appendValue(dst, v.Index(i))
		}
	}
	return dst
}

// appendStruct writes each field that is not zero as a 1, its tag, its length and its value. A 0 ends the struct.
func (c *codec) appendStruct(dst []byte, v reflect.Value) []byte {
	switch v.Type() {
	case reflect.TypeFor[time.Time]():
		// This fails only for a zone whose offset has odd seconds, and all times are UTC.
		text, _ := v.Interface().(time.Time).MarshalBinary()
		return core.AppendSized(dst, text)
	case reflect.TypeFor[core.Error]():
		text, _ := new(v.Interface().(core.Error)).MarshalJSON()
		return core.AppendSized(dst, text)
	}
	for _, f := range c.fieldsOf(v.Type()) {
		if value := v.Field(f.index); !value.IsZero() {
			dst = append(dst, 1)
			dst = binary.LittleEndian.AppendUint32(dst, f.tag)
			dst = append(dst, 0, 0, 0, 0) // the length, filled in below
			start := len(dst)
			dst = c.appendValue(dst, value)
			binary.LittleEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
		}
	}
	return append(dst, 0)
}

// decoder reads one value. The byte slices in the result share the input's memory.
type decoder struct {
	core.Decoder
	codec *codec
	// unknown is set if a field was skipped.
	unknown bool
}

// decode fills what a pointer points at. If strict, a field that this release lacks is an error.
func (c *codec) decode(data []byte, pointer any, strict bool) error {
	d := decoder{Decoder: core.Decode(data), codec: c}
	d.value(reflect.ValueOf(pointer).Elem())
	if !d.OK() {
		return core.Errorf(core.Internal,
			"what another node has sent cannot be read as a %T; run the same release on all nodes", pointer)
	}
	if d.unknown && strict {
		return core.Errorf(core.Invalid,
			"the request has a field that the leader's release does not know; upgrade all nodes before using it")
	}
	return nil
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(d.Uint()))
	case v.CanUint():
		v.SetUint(d.Uint())
	case v.CanFloat():
		v.SetFloat(math.Float64frombits(d.Uint()))
	case kind == reflect.String:
		v.SetString(string(d.Sized()))
	case kind == reflect.Struct:
		d.structure(v)
	default:
		// The other kinds begin with a marker, which is 0 for false or nil.
		marker := d.Uint()
		if marker != 0 {
			d.nonZero(v)
		}
	}
}

// nonZero reads what follows the marker of a bool, a pointer, a slice or a map.
func (d *decoder) nonZero(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(v.Elem())
	case reflect.Slice:
		d.items(v, d.Count())
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range d.Count() {
			key := reflect.New(v.Type().Key()).Elem()
			value := reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(value)
			v.SetMapIndex(key, value)
		}
	}
}

func (d *decoder) items(v reflect.Value, count int) {
	switch into := v.Addr().Interface().(type) {
	case *[]byte:
		*into = d.Take(count)
	case *[]api.Receipt:
		*into = make([]api.Receipt, count)
		for i := range count {
			(*into)[i] = api.Receipt{Queue: d.Uint(), Seq: int64(d.Uint()), Delivery: uint32(d.Uint())}
		}
	default:
		v.Set(reflect.MakeSlice(v.Type(), count, count))
		for i := range count {
			d.value(v.Index(i))
		}
	}
}

func (d *decoder) structure(v reflect.Value) {
	var err error
	switch into := v.Addr().Interface().(type) {
	case *time.Time:
		err = into.UnmarshalBinary(d.Sized())
	case *core.Error:
		err = into.UnmarshalJSON(d.Sized())
	default:
		d.fields(v)
	}
	if err != nil {
		d.Fail()
	}
}

func (d *decoder) fields(v reflect.Value) {
	fields := d.codec.fieldsOf(v.Type())
next:
	for d.Uint() == 1 {
		tag := binary.LittleEndian.Uint32(d.Take(4))
		length := binary.LittleEndian.Uint32(d.Take(4))
		for _, f := range fields {
			if f.tag == tag {
				d.value(v.Field(f.index))
				continue next
			}
		}
		d.unknown = true
		d.Skip(int(length))
	}
}
