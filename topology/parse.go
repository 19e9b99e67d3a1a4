package topology

import (
	"errors"
	"io"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const nullTag = "!!null"

// parser builds a topology from a file's YAML nodes. It continues after a problem, so that all are reported at once.
type parser struct {
	*Topology
	Problems
	// sections counts the known sections, and visited the entries, up to maxEntries.
	sections, visited int
	// text is the file. source is text split into lines, on first use.
	text   []byte
	source [][]byte
}

// entry is one key and value of a YAML mapping.
type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// Parse reads a topology in YAML or JSON, and checks all that can be checked without a server. Mistakes that have a
// line number are returned as [Problems].
func Parse(input io.Reader) (*Topology, error) {
	text, err := readText(input)
	if err != nil {
		return nil, err
	}
	roots, err := parseDocuments(text)
	if err != nil {
		return nil, err
	}
	p := &parser{Topology: &Topology{byID: map[ID]*resource{}}, text: text}
	for _, root := range roots {
		p.document(root)
	}
	if p.visited > maxEntries {
		return nil, errors.New("the file's aliases repeat too much; write it out")
	}
	p.explainComments()
	if err := p.orNil(); err != nil {
		return nil, err
	}
	// A failed export leaves an empty file, and pruning to that would delete everything.
	if p.sections == 0 {
		return nil, errors.New(`the file is empty; it needs at least one of "logs", "queues", "exchanges" and "feeds"`)
	}
	return p.Topology, nil
}

func (p *parser) document(root *yaml.Node) {
	sections := map[string]Kind{"logs": Log, "queues": Queue, "exchanges": Exchange, "feeds": Feed}
	for _, section := range p.entries(root, "the file") {
		kind, known := sections[section.name]
		switch {
		case known:
			p.sections++
			p.section(kind, "", section)
		case section.name == "bindings":
			p.add(section.line, `"bindings" belong within their exchange, under "exchanges"`)
		case !strings.HasPrefix(section.name, "x-"):
			names := []string{"logs", "queues", "exchanges", "feeds"}
			p.add(section.line, "%v", core.Unknown("section", section.name, names))
		}
	}
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == nullTag }

// entries returns a mapping's own entries, and those that it merges with "<<" and does not override. what names the
// mapping in errors.
func (p *parser) entries(n *yaml.Node, what string) []entry { return p.mergedEntries(n, what, 0) }

func (p *parser) mergedEntries(n *yaml.Node, what string, depth int) (entries []entry) {
	n = resolved(n)
	if isNull(n) || p.visited > maxEntries {
		return nil
	}
	p.visited += 1 + len(n.Content)/2
	if depth > maxDepth {
		p.visited += maxEntries
	}
	if n.Kind != yaml.MappingNode {
		p.add(n.Line, `%s must be lines of "name: value", with a plain space after the colon%s`, what, describeFound(n))
		return nil
	}
	var inherited []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolved(pair[0]), resolved(pair[1])
		e := entry{strings.TrimSpace(key.Value), pair[0].Line, value}
		switch {
		case e.name == "<<" && value.Kind == yaml.SequenceNode:
			for _, each := range value.Content {
				inherited = append(inherited, p.mergedEntries(each, what, depth+1)...)
			}
		case e.name == "<<":
			inherited = append(inherited, p.mergedEntries(value, what, depth+1)...)
		case lines[e.name] > 0:
			p.add(e.line, "%s is given twice, here and on line %d; keep one", core.Quote(e.name), lines[e.name])
		default:
			entries = append(entries, e)
			lines[e.name] = e.line
		}
	}
	for _, e := range inherited {
		if lines[e.name] == 0 {
			entries = append(entries, e)
			lines[e.name] = e.line
		}
	}
	return entries
}

func describeFound(n *yaml.Node) string {
	if n.Kind == yaml.ScalarNode {
		return "; found " + core.Quote(n.Value)
	}
	return ""
}

// section reads the resources of one kind: a mapping by name, or a list of names or of objects with a "name".
func (p *parser) section(kind Kind, prefix string, section entry) {
	if section.value.Kind != yaml.SequenceNode {
		for _, e := range p.entries(section.value, section.name) {
			p.declare(kind, prefix, e, p.entries(e.value, "the settings of "+string(kind)+" "+core.Quote(e.name)))
		}
		return
	}
	for _, item := range section.value.Content {
		item = resolved(item)
		if item.Kind == yaml.ScalarNode {
			p.declare(kind, prefix, entry{name: item.Value, line: item.Line}, nil)
			continue
		}
		settings := p.entries(item, "an item of "+section.name)
		if i := slices.IndexFunc(settings, func(e entry) bool { return e.name == "name" }); i >= 0 {
			name := entry{name: settings[i].value.Value, line: settings[i].line}
			p.declare(kind, prefix, name, slices.Delete(settings, i, i+1))
		} else {
			p.add(item.Line, `an item of %s needs a "name"`, section.name)
		}
	}
}

// declare adds one resource to the topology, and checks its settings.
func (p *parser) declare(kind Kind, prefix string, name entry, settings []entry) {
	p.visited++
	r := &resource{ID: ID{kind, prefix + name.name}, lines: map[string]int{"": name.line}}
	if err := core.CheckName(name.name); err != nil {
		p.add(name.line, "%s: %v", kind, err)
		return
	}
	if first := p.byID[r.ID]; first != nil {
		p.add(name.line, "%s is declared twice, here and on line %d; keep one", r.ID, first.lines[""])
		return
	}
	into := reflect.ValueOf(map[Kind]any{
		Log:      &client.LogSettings{},
		Queue:    &client.QueueSettings{},
		Exchange: &client.ExchangeSettings{},
		Binding:  &client.BindingSettings{},
		Feed:     &client.FeedSettings{},
	}[kind]).Elem()
	before := len(p.Problems)
	p.fill(r, into, "", settings)
	r.settings = into.Interface()
	p.byID[r.ID] = r
	if len(p.Problems) == before {
		p.addFor(r, checkSettings(withDefaults(r.settings)))
	}
}

// fill sets the fields of a settings struct. It parses each value with the server's own code.
func (p *parser) fill(r *resource, into reflect.Value, prefix string, entries []entry) {
	var known []string
	for _, field := range reflect.VisibleFields(into.Type()) {
		known = append(known, jsonName(field))
	}
	if r.Kind == Exchange {
		known = append(known, "bindings")
	}
	for _, e := range entries {
		r.lines[prefix+e.name] = e.line
		switch i := slices.Index(known, e.name); {
		case i == into.NumField(): // "bindings", which follows the struct's fields in known
			p.section(Binding, r.Name+"/", e)
		case prefix == "" && (e.name == "created" || e.name == "stats" || r.Kind == Binding && e.name == "exchange"):
			// Ignore the read-only fields, so that the output of "list --json" is valid input.
		case i < 0:
			p.add(e.line, "%s: %v", r.ID, core.Unknown("setting", e.name, known))
		case into.Field(i).Kind() == reflect.Struct:
			p.fill(r, into.Field(i), prefix+e.name+".", p.entries(e.value, r.String()+": "+e.name))
		case into.Field(i).Type() == reflect.TypeFor[*client.KafkaConfig]():
			into.Field(i).Set(reflect.ValueOf(p.kafkaConfig(r, e)))
		default:
			p.fillValue(r, into, i, prefix, e)
		}
	}
}

// fillValue sets field i of a settings struct, which holds a single value or a list.
func (p *parser) fillValue(r *resource, into reflect.Value, i int, prefix string, e entry) {
	texts, err := p.textsOf(e, into.Field(i).Type())
	if err != nil {
		p.add(e.line, "%s: %s%s: %v", r.ID, prefix, e.name, err)
		return
	}
	err = api.BindQuery(url.Values{e.name: texts}, into.Addr().Interface(), new(core.DefaultLimits()))
	if err != nil {
		p.add(e.line, "%s: %s%v", r.ID, prefix, err)
	}
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
