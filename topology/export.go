package topology

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v4"
)

type object = map[string]any

// file is a topology as it is written. Logs and queues are always there, so that it is never empty.
type file struct {
	Logs      object `json:"logs" yaml:"logs"`
	Queues    object `json:"queues" yaml:"queues"`
	Exchanges object `json:"exchanges,omitempty" yaml:"exchanges,omitempty"`
	Feeds     object `json:"feeds,omitempty" yaml:"feeds,omitempty"`
}

// within returns the object under a name, which it makes if need be.
func within(parent object, name string) object {
	if parent[name] == nil {
		parent[name] = object{}
	}
	return parent[name].(object)
}

// file leaves out what is temporary, and the settings that are defaults.
func (t *Topology) file() file {
	f := file{object{}, object{}, object{}, object{}}
	sections := map[Kind]object{Log: f.Logs, Queue: f.Queues, Exchange: f.Exchanges, Feed: f.Feeds}
	for _, r := range t.all() {
		if t.isTemporary(r) {
			continue
		}
		section, name := sections[r.Kind], r.Name
		if exchange, binding, ok := strings.Cut(r.Name, "/"); ok {
			section, name = within(within(f.Exchanges, exchange), "bindings"), binding
		}
		settings := within(section, name)
		for _, field := range essentials(withDefaults(r.settings)) {
			if outer, inner, nested := strings.Cut(field.Name, "."); nested {
				within(settings, outer)[inner] = field.To
			} else {
				settings[outer] = field.To
			}
		}
	}
	return f
}

// YAML writes a file that [Parse] reads.
func (t *Topology) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(t.file()), encoder.Close())
	return text.Bytes(), err
}

// JSON writes a file that [Parse] reads.
func (t *Topology) JSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(t.file())
	return text.Bytes(), err
}
