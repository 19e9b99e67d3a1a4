package fuzztest

import (
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// recipe fixes the shape of a request. Each request made from it has new ids, and the receipts and cursors of its time.
type recipe struct {
	op   *gateway.Operation
	seed uint64
	// extremes says which of its extreme values a field takes, by its path. The other fields are ordinary.
	extremes map[string]int
	// filler is what long texts are made of, and room about how many bytes one field may take.
	filler string
	room   int
	// protocol is an index into protocols.
	protocol int
	// inQuery has REST put what it can into the URL, and withToken has it use a named token.
	inQuery, withToken bool
}

// request is one operation's JSON, with what it was made from.
type request struct {
	recipe
	json string
	// names is what its top level names, and paths lists every field that it has or could have.
	names fact
	paths []string
	// harvested lists the kinds of value in it that came from answers.
	harvested []string
	// missing lists the kinds of thing that it needed and of which none is known.
	missing []string
}

// field is one field of a JSON object.
type field struct {
	name  string
	kind  reflect.Type
	least int64
}

// message stands for the JSON of one message, which has no Go type on the server.
type message struct{}

// document is any JSON value, and binary is bytes in base64.
type (
	document string
	binary   string
)

func fieldsOf(t reflect.Type) (fields []field) {
	if t == reflect.TypeFor[message]() {
		return messageFields()
	}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" || f.Type == reflect.TypeFor[api.Ignored]() {
			continue
		}
		least, _ := strconv.ParseInt(f.Tag.Get("min"), 10, 64)
		fields = append(fields, field{name: name, kind: f.Type, least: least})
	}
	return fields
}

func messageFields() []field {
	fields := []field{
		{name: "value", kind: reflect.TypeFor[document]()}, {name: "text", kind: reflect.TypeFor[string]()},
		{name: "base64", kind: reflect.TypeFor[binary]()}, {name: "tombstone", kind: reflect.TypeFor[bool]()},
	}
	for f := core.FieldKey; f <= core.FieldExpectKeyOffset; f++ {
		switch {
		case f < core.FieldHeader:
			fields = append(fields, field{name: f.String(), kind: reflect.TypeFor[string]()})
		case f == core.FieldHeader:
			fields = append(fields, field{name: "headers", kind: reflect.TypeFor[map[string]string]()})
		case f == core.FieldDelay || f == core.FieldTTL:
			fields = append(fields, field{name: f.String(), kind: reflect.TypeFor[api.Duration]()})
		case f != core.FieldDeliverAt:
			fields = append(fields, field{name: f.String(), kind: reflect.TypeFor[int]()})
		}
	}
	return fields
}

// builder makes one request of a recipe.
type builder struct {
	*request
	known  *knowledge
	limits core.Limits
	// chosen has the fields of the objects at each path, which are the same all through a list.
	chosen map[string][]chosenField
}

func (r recipe) build(known *knowledge, limits core.Limits) *request {
	b := builder{request: &request{recipe: r}, known: known, limits: limits, chosen: map[string][]chosenField{}}
	b.json, b.names = b.object(r.op.Request, place{room: r.room})
	return b.request
}

// place is where in a request a value goes.
type place struct {
	field
	// path is the same for all items of a list, and index tells them apart.
	path        string
	index, room int
	// names is what the enclosing object names.
	names fact
}

// random gives the same numbers for the same recipe and path, so that a change to one field leaves the others alone.
func (b *builder) random(path string) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(path))
	return rand.New(rand.NewPCG(b.seed, hash.Sum64()))
}

func (b *builder) isExtreme(path string) bool {
	_, extreme := b.extremes[path]
	return extreme
}

func (b *builder) object(t reflect.Type, at place) (json string, names fact) {
	fields, decided := b.chosen[at.path]
	if !decided {
		fields = b.chooseFields(t, at.path)
		b.chosen[at.path] = fields
	}
	names = b.chooseNames(fields, at)
	pieces := []string{"{"}
	for i, f := range fields {
		value := f.fixed
		if value == "" {
			value = b.value(
				place{field: f.field, path: at.path + "." + f.name, index: at.index, room: at.room, names: names})
		}
		if i > 0 {
			pieces = append(pieces, ",")
		}
		pieces = append(pieces, `"`, f.name, `":`, value)
	}
	return strings.Join(append(pieces, "}"), ""), names
}

// chosenField is a field that a request has, and its JSON if its object's form decides that.
type chosenField struct {
	field
	fixed string
}

// chooseFields takes one of the type's forms, and some of the fields that it leaves open.
func (b *builder) chooseFields(t reflect.Type, path string) (chosen []chosenField) {
	random := b.random(path + "/form")
	var form map[string]string
	claimed := map[string]string{}
	if forms := formsOf(t); len(forms) > 0 {
		form = parseForm(pick(random, forms...))
		claimed = parseForm(strings.Join(forms, " "))
	}
	fields := fieldsOf(t)
	for _, f := range fields {
		given, inForm := form[f.name]
		if _, inAnother := claimed[f.name]; inAnother && !inForm {
			continue
		}
		fieldPath, fixed := path+"."+f.name, given != "" && given != optional
		if !fixed {
			b.offer(fieldPath)
		}
		// One or two optional fields are sent, however many there are.
		byChance := random.IntN(2*max(len(fields), 4)) < 3
		switch {
		case fixed:
			chosen = append(chosen, chosenField{f, given})
		case b.isRequired(t, f.name), inForm && given != optional, byChance, b.isExtreme(fieldPath):
			chosen = append(chosen, chosenField{field: f})
		}
	}
	return chosen
}

func (b *builder) offer(path string) {
	if !slices.Contains(b.paths, path) {
		b.paths = append(b.paths, path)
	}
}

// chooseNames finds things that belong together, such as a cursor with its member, group and log.
func (b *builder) chooseNames(fields []chosenField, at place) fact {
	names := fact{}
	for _, noun := range []string{"receipts", "cursor", "member", "group", "binding"} {
		wanted := slices.ContainsFunc(fields, func(f chosenField) bool { return b.nounOf(f.field, at.path) == noun })
		if wanted && names[noun] == "" {
			found := b.recall(noun, b.random(at.path+"/"+noun))
			maps.Copy(found, names)
			names = found
		}
	}
	return names
}

func (b *builder) recall(noun string, random *rand.Rand) fact {
	found := b.known.recall(noun, random, b.op.Method == http.MethodDelete)
	if len(found) == 0 && !slices.Contains(b.missing, noun) {
		b.missing = append(b.missing, noun)
	}
	return found
}

func (b *builder) value(at place) string {
	if at.kind.Kind() == reflect.Pointer {
		at.kind = at.kind.Elem()
	}
	switch at.kind {
	case reflect.TypeFor[core.Batch]():
		at.kind = reflect.TypeFor[[]message]()
	case reflect.TypeFor[api.OneMessage]():
		at.kind = reflect.TypeFor[message]()
	case reflect.TypeFor[[]api.Receipt]():
		return b.receipts(at)
	}
	switch at.kind.Kind() {
	case reflect.Struct:
		json, _ := b.object(at.kind, at)
		return json
	case reflect.Slice:
		return "[" + b.items(at, b.value) + "]"
	case reflect.Map:
		return "{" + b.items(at,
			func(item place) string { return b.entryKey(at.kind.Key(), item) + ":" + b.value(item) }) + "}"
	}
	return b.scalar(at)
}

// items fills a list or a map until it has its count or has used up its room.
func (b *builder) items(at place, draw func(place) string) string {
	count := 1 + b.random(at.path).IntN(4)
	if extreme, ok := b.extremes[at.path]; ok {
		count = nth(extreme, b.mostItems(at), 0, b.mostItems(at)/10)
	}
	item := at
	item.kind, item.path, item.room = at.kind.Elem(), at.path+"[]", at.room/max(count, 1)
	if item.kind.Kind() != reflect.Struct {
		b.offer(item.path)
	}
	var list strings.Builder
	for item.index = 0; item.index < count && list.Len() < at.room; item.index++ {
		list.WriteString(draw(item))
		list.WriteByte(',')
	}
	return strings.TrimSuffix(list.String(), ",")
}

func (b *builder) entryKey(kind reflect.Type, item place) string {
	key := strconv.Itoa(item.index)
	if kind.Kind() == reflect.String {
		key = "h" + key
	}
	return quote(key)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// nth goes round the choices, which by custom start with the largest.
func nth[T any](n int, choices ...T) T { return choices[n%len(choices)] }

// quote escapes only what JSON requires, so that a text is as short on the wire as it can be.
func quote(text string) string {
	return `"` + escaper.Replace(text) + `"`
}

var escaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\x01", `\u0001`)
