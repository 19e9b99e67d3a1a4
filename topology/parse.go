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

// parser reads a file's nodes, and goes on after a problem so as to report them all.
type parser struct {
	*Topology
	Problems
	// sections and visited count the sections and the members met.
	sections, visited int
	// text is the file, and source its lines once one has been asked for.
	text   []byte
	source [][]byte
}

type member struct {
	name  string
	line  int
	value *yaml.Node
}

// Parse reads a file of YAML or JSON and checks all that can be checked without a server.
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
	if p.visited > maxMembers {
		return nil, errors.New("the file's aliases repeat too much; write it out")
	}
	p.explainComments()
	if err := p.orNil(); err != nil {
		return nil, err
	}
	// Pruning to a file that a failed export left would delete everything.
	if p.sections == 0 {
		return nil, errors.New(`the file is empty; it needs at least one of "logs", "queues", "exchanges" and "feeds"`)
	}
	return p.Topology, nil
}

func (p *parser) document(root *yaml.Node) {
	sections := map[string]Kind{"logs": Log, "queues": Queue, "exchanges": Exchange, "feeds": Feed}
	for _, section := range p.members(root, "the file") {
		kind, known := sections[section.name]
		switch {
		case known:
			p.sections++
			p.section(kind, "", section)
		case section.name == "bindings":
			p.add(section.line, `"bindings" belong within their exchange, under "exchanges"`)
		case !strings.HasPrefix(section.name, "x-"):
			p.add(section.line, "%v", core.Unknown("section", section.name, []string{"logs", "queues", "exchanges", "feeds"}))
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

// members returns a mapping's own members, and those that it merges and does not override.
func (p *parser) members(n *yaml.Node, what string) []member { return p.merged(n, what, 0) }

func (p *parser) merged(n *yaml.Node, what string, depth int) (members []member) {
	n = resolved(n)
	if isNull(n) || p.visited > maxMembers {
		return nil
	}
	p.visited += 1 + len(n.Content)/2
	if depth > maxDepth {
		p.visited += maxMembers
	}
	if n.Kind != yaml.MappingNode {
		p.add(n.Line, `%s must be lines of "name: value", with a plain space after the colon%s`, what, found(n))
		return nil
	}
	var inherited []member
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolved(pair[0]), resolved(pair[1])
		m := member{strings.TrimSpace(key.Value), pair[0].Line, value}
		switch {
		case m.name == "<<" && value.Kind == yaml.SequenceNode:
			for _, each := range value.Content {
				inherited = append(inherited, p.merged(each, what, depth+1)...)
			}
		case m.name == "<<":
			inherited = append(inherited, p.merged(value, what, depth+1)...)
		case lines[m.name] > 0:
			p.add(m.line, "%s is given twice, here and on line %d; keep one", core.Quote(m.name), lines[m.name])
		default:
			members, lines[m.name] = append(members, m), m.line
		}
	}
	for _, m := range inherited {
		if lines[m.name] == 0 {
			members, lines[m.name] = append(members, m), m.line
		}
	}
	return members
}

func found(n *yaml.Node) string {
	if n.Kind == yaml.ScalarNode {
		return "; found " + core.Quote(n.Value)
	}
	return ""
}

// section reads resources by name, or a list of names or of objects that have one.
func (p *parser) section(kind Kind, prefix string, section member) {
	if section.value.Kind != yaml.SequenceNode {
		for _, m := range p.members(section.value, section.name) {
			p.declare(kind, prefix, m, p.members(m.value, "the settings of "+string(kind)+" "+core.Quote(m.name)))
		}
		return
	}
	for _, item := range section.value.Content {
		item = resolved(item)
		if item.Kind == yaml.ScalarNode {
			p.declare(kind, prefix, member{name: item.Value, line: item.Line}, nil)
			continue
		}
		settings := p.members(item, "an item of "+section.name)
		if i := slices.IndexFunc(settings, func(m member) bool { return m.name == "name" }); i >= 0 {
			name := member{name: settings[i].value.Value, line: settings[i].line}
			p.declare(kind, prefix, name, slices.Delete(settings, i, i+1))
		} else {
			p.add(item.Line, `an item of %s needs a "name"`, section.name)
		}
	}
}

func (p *parser) declare(kind Kind, prefix string, name member, settings []member) {
	p.visited++
	r := &resource{ID: ID{kind, prefix + name.name}, lines: map[string]int{"": name.line}}
	if err := core.CheckName(name.name); err != nil {
		p.add(name.line, "%s: %v", kind, err)
		return
	} else if first := p.byID[r.ID]; first != nil {
		p.add(name.line, "%s is declared twice, here and on line %d; keep one", r.ID, first.lines[""])
		return
	}
	into := reflect.ValueOf(map[Kind]any{
		Log: &client.LogSettings{}, Queue: &client.QueueSettings{}, Exchange: &client.ExchangeSettings{},
		Binding: &client.BindingSettings{}, Feed: &client.FeedSettings{},
	}[kind]).Elem()
	before := len(p.Problems)
	p.fill(r, into, "", settings)
	r.settings, p.byID[r.ID] = into.Interface(), r
	if len(p.Problems) == before {
		p.blame(r, checkSettings(withDefaults(r.settings)))
	}
}

// fill sets a struct's fields as the server would, from their text.
func (p *parser) fill(r *resource, into reflect.Value, prefix string, members []member) {
	var known []string
	for _, field := range reflect.VisibleFields(into.Type()) {
		known = append(known, jsonName(field))
	}
	if r.Kind == Exchange {
		known = append(known, "bindings")
	}
	for _, m := range members {
		r.lines[prefix+m.name] = m.line
		switch i := slices.Index(known, m.name); {
		case i == into.NumField():
			p.section(Binding, r.Name+"/", m)
		case prefix == "" && (m.name == "created" || m.name == "stats" || r.Kind == Binding && m.name == "exchange"):
			// What "list --json" prints is taken back.
		case i < 0:
			p.add(m.line, "%s: %v", r.ID, core.Unknown("setting", m.name, known))
		case into.Field(i).Kind() == reflect.Struct:
			p.fill(r, into.Field(i), prefix+m.name+".", p.members(m.value, r.String()+": "+m.name))
		default:
			texts, err := p.textsOf(m, into.Field(i).Type())
			if err != nil {
				p.add(m.line, "%s: %s%s: %v", r.ID, prefix, m.name, err)
			} else if err := api.BindQuery(url.Values{m.name: texts}, into.Addr().Interface(), new(core.DefaultLimits())); err != nil {
				p.add(m.line, "%s: %s%v", r.ID, prefix, err)
			}
		}
	}
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
