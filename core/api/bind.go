package api

import (
	"encoding"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tandem-mq/tandem/core"
)

// requestField is one JSON field of a request type.
type requestField struct {
	name  string
	index []int
	// minimum is the smallest number allowed, from the tag `min`.
	minimum int64
}

// fieldCache maps a reflect.Type to its []requestField.
// Without it, a JSON batch of one message over REST takes about 3% more of the server's CPU.
var fieldCache sync.Map

// fieldsOf lists the JSON fields of a struct type, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) []requestField {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]requestField)
	}
	var fields []requestField
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			minimum, _ := strconv.ParseInt(f.Tag.Get("min"), 10, 64)
			fields = append(fields, requestField{name: name, index: f.Index, minimum: minimum})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// findField returns the index of the named field. what and prefix are for the error if there is none.
func findField(fields []requestField, what, prefix, name string) (int, error) {
	if i := slices.IndexFunc(fields, func(f requestField) bool { return f.name == name }); i >= 0 {
		return i, nil
	}
	known := make([]string, len(fields))
	for i, f := range fields {
		known[i] = prefix + f.name
	}
	return 0, core.Unknown(what, prefix+name, known)
}

// binder fills a request from JSON or text. Unlike encoding/json it refuses
// unknown, repeated and wrongly cased fields, and says which field is at fault.
type binder struct {
	scanner core.Scanner
	limits  *core.Limits
	// envelope names top-level fields that belong to the protocol and not to the request, such as a WebSocket's "op".
	envelope []string
	// nested is set within a list of objects.
	nested bool
	// edit is the request if it embeds an Edit, which needs to know which fields were given.
	edit interface{ noteGiven(path string) }
}

func newBinder(body []byte, request any, limits *core.Limits) *binder {
	b := &binder{scanner: core.Scan(body, limits.JSONDepth), limits: limits}
	b.edit, _ = request.(interface{ noteGiven(string) })
	return b
}

// Bind fills the struct that request points to from a JSON body, which may be
// empty. Top-level fields named in envelope are passed over.
func Bind(body []byte, request any, limits *core.Limits, envelope ...string) error {
	text := core.ToUTF8(body)
	if len(text) > max(len(body), limits.RequestBytes) {
		return limits.ErrRequestTooLarge()
	}
	b := newBinder(text, request, limits)
	b.envelope = envelope
	var err error
	if batch, ok := request.(*BatchRequest); ok && len(envelope) == 0 && !b.atBatchObject() {
		err = b.bareMessages(&batch.Messages)
	} else if b.scanner.Left() > 0 {
		err = b.object(reflect.ValueOf(request).Elem(), "")
	}
	if err == nil {
		err = b.scanner.End()
	}
	if err != nil {
		return err
	}
	return resolveKey(request)
}

// BindQuery fills a request from a URL's query. A list is given by repeating its parameter.
func BindQuery(query url.Values, request any, limits *core.Limits) error {
	if len(query) == 0 {
		return nil
	}
	b := newBinder(nil, request, limits)
	target := reflect.ValueOf(request).Elem()
	fields := fieldsOf(target.Type())
	for _, name := range slices.Sorted(maps.Keys(query)) {
		i, err := findField(fields, "parameter", "", name)
		if err != nil {
			return err
		}
		value := target.FieldByIndex(fields[i].index)
		if len(query[name]) > 1 && value.Kind() != reflect.Slice {
			return core.Errorf(core.Invalid, "parameter %q is given twice; keep one", name)
		}
		for _, text := range query[name] {
			if err := b.fromText(value, []byte(text), fields[i].minimum); err != nil {
				return core.AsError(err).In("%s", name)
			}
		}
		b.noteGiven(name)
	}
	return resolveKey(request)
}

// TakesOnly refuses a request struct in which any field but the allowed ones is set.
func TakesOnly(request any, what string, allowed ...string) error {
	value := reflect.Indirect(reflect.ValueOf(request))
	for _, f := range fieldsOf(value.Type()) {
		if !value.FieldByIndex(f.index).IsZero() && !slices.Contains(allowed, f.name) {
			return core.Errorf(core.Invalid, "%s does not take %q; it takes %s",
				what, f.name, strings.Join(allowed, ", "))
		}
	}
	return nil
}

// SetText sets the request's field of that name, a string or a pointer to one, from a path or a subject.
func SetText(request any, name, text string) {
	target := reflect.ValueOf(request).Elem()
	for _, f := range fieldsOf(target.Type()) {
		if f.name == name {
			_ = new(binder).fromText(target.FieldByIndex(f.index), []byte(text), 0) // any text is a string
		}
	}
}

func (b *binder) noteGiven(path string) {
	if b.edit != nil {
		b.edit.noteGiven(path)
	}
}

// object fills a struct from a JSON object. prefix is the path to it, such as "backoff.".
func (b *binder) object(target reflect.Value, prefix string) error {
	fields := fieldsOf(target.Type())
	var seen uint64 // a bit for each of fields
	isTop := prefix == "" && !b.nested
	return b.scanner.Object(func(name []byte) error {
		if isTop && slices.Contains(b.envelope, string(name)) {
			_, err := b.scanner.Value()
			return err
		}
		i, err := findField(fields, "field", prefix, string(name))
		if err != nil {
			return err
		}
		path := prefix + fields[i].name
		if seen&(1<<i) != 0 {
			return core.Errorf(core.Invalid, "%q is given twice; keep one", path)
		}
		seen |= 1 << i
		return b.value(target.FieldByIndex(fields[i].index), path, fields[i].minimum)
	})
}

// value fills one field, of any type, from the next JSON value. A null leaves it as it is.
func (b *binder) value(target reflect.Value, path string, minimum int64) error {
	if b.scanner.Null() {
		b.noteGiven(path)
		return nil
	}
	var err error
	switch into := target.Addr().Interface().(type) {
	case *core.Batch:
		return b.messageArray(into)
	case *OneMessage:
		err = b.message(&into.Batch, new(core.Fields))
	case *[]Receipt:
		err = b.receipts(into)
	case *Ref:
		var text []byte
		text, err = b.scanner.Value()
		*into = Ref(text)
	case **KafkaConfig:
		*into = new(KafkaConfig)
		err = b.entries(reflect.ValueOf(*into).Elem(), minimum)
	case *Ignored:
		_, err = b.scanner.Value()
	case encoding.TextUnmarshaler:
		err = b.scalar(target, minimum)
	default:
		switch target.Kind() {
		case reflect.Struct:
			return b.object(target, path+".")
		case reflect.Map:
			err = b.entries(target, minimum)
		case reflect.Slice:
			target.Set(reflect.MakeSlice(target.Type(), 0, 0))
			if isJSONObject(target.Type().Elem()) {
				return b.objects(target, path)
			}
			err = b.scanner.Array(func() error { return b.scalar(target, minimum) })
		default:
			err = b.scalar(target, minimum)
		}
	}
	if err != nil {
		return core.AsError(err).In("%s", path)
	}
	b.noteGiven(path)
	return nil
}

// isJSONObject reports whether a type is a struct that JSON gives as an object, and not as a string.
func isJSONObject(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// receipts fills a list of receipts without reflection, since a busy worker sends one for each message.
func (b *binder) receipts(into *[]Receipt) error {
	const shortest = 16 // about the least JSON that one receipt takes
	*into = make([]Receipt, 0, min(b.scanner.Left()/shortest, core.ParcelMessages))
	return b.scanner.Array(func() error {
		if b.scanner.Peek() != '"' || len(*into) >= b.limits.Messages {
			return b.scalar(reflect.ValueOf(into).Elem(), 0) // for its error
		}
		text, err := b.scanner.String()
		*into = append(*into, Receipt{})
		if err != nil {
			return err
		}
		return (*into)[len(*into)-1].UnmarshalText(text)
	})
}

// objects fills a list of structs. The only such list is a transaction's ops.
func (b *binder) objects(target reflect.Value, path string) error {
	b.nested = true
	return b.scanner.Array(func() error {
		n := target.Len()
		if n == core.TransactionOps {
			return core.Errorf(core.TooLarge,
				"%s: a list takes at most %d objects; put several receipts or messages into each", path, n)
		}
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		if err := b.object(target.Index(n), ""); err != nil {
			return InOp(err, n)
		}
		return nil
	})
}

// entries fills a map whose keys and values are scalars.
func (b *binder) entries(target reflect.Value, minimum int64) error {
	target.Set(reflect.MakeMap(target.Type()))
	return b.scanner.Object(func(name []byte) error {
		key := reflect.New(target.Type().Key()).Elem()
		value := reflect.New(target.Type().Elem()).Elem()
		err := b.fromText(key, name, 0)
		if err == nil {
			err = b.scalar(value, minimum)
		}
		if err == nil && target.MapIndex(key).IsValid() {
			return core.Errorf(core.Invalid, "%s is given twice; keep one", core.Quote(name))
		}
		target.SetMapIndex(key, value)
		if target.Len() > b.limits.Messages {
			return core.Errorf(core.TooLarge, "an object takes at most %d entries; split the request",
				b.limits.Messages)
		}
		return err
	})
}

// scalar reads a string, number or boolean and hands its text to fromText.
func (b *binder) scalar(target reflect.Value, minimum int64) error {
	var text []byte
	var err error
	switch c := b.scanner.Peek(); {
	case c == '"' || target.Type() == reflect.TypeFor[string]() || target.Type() == reflect.TypeFor[*string]():
		text, err = b.scanner.String()
	case c == '{' || c == '[':
		err = b.scanner.Expected("a single value")
	case target.Type() == reflect.TypeFor[Size]() || target.Type() == reflect.TypeFor[*Size]():
		text, err = b.scanner.Value()
		text = withoutZeroFraction(text)
	default:
		text, err = b.scanner.Value()
	}
	if err != nil {
		return err
	}
	return b.fromText(target, text, minimum)
}

// fromText sets target, or appends to it if it is a list.
func (b *binder) fromText(target reflect.Value, text []byte, minimum int64) error {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	case reflect.Slice:
		n := target.Len()
		if n >= b.limits.Messages {
			return core.Errorf(core.TooLarge,
				"a list takes at most %d items; split the request, or raise --max-messages", b.limits.Messages)
		}
		target.Grow(1)
		target.SetLen(n + 1)
		target = target.Index(n)
	}
	if custom, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		err := custom.UnmarshalText(text)
		if err == nil && target.CanInt() && target.Int() < minimum {
			return core.Errorf(core.Invalid, "it must be more than 0; leave it out for the default")
		}
		return err
	}
	switch target.Kind() {
	case reflect.String:
		target.SetString(string(text))
	case reflect.Bool:
		flag, err := parseBool(text)
		target.SetBool(flag)
		return err
	case reflect.Int, reflect.Int64:
		number, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil || number < minimum {
			return core.Errorf(core.Invalid, "%s is not a whole number of %d or more", core.Quote(text), minimum)
		}
		target.SetInt(number)
	default:
		return core.Errorf(core.Invalid, "it does not fit in a URL; send it in a JSON body")
	}
	return nil
}

func parseBool(text []byte) (bool, error) {
	flag, err := strconv.ParseBool(string(text))
	if err != nil {
		return false, core.Errorf(core.Invalid, "%s is neither true nor false", core.Quote(text))
	}
	return flag, nil
}
