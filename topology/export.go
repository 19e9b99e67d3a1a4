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

// childObject returns the object under a name, and creates it if it is missing.
func childObject(parent object, name string) object {
	if parent[name] == nil {
		parent[name] = object{}
	}
	return parent[name].(object)
}

// file returns the topology as it is exported, without temporary resources and default settings.
func (t *Topology) file() file {
	f := file{object{}, object{}, object{}, object{}}
	sections := map[Kind]object{Log: f.Logs, Queue: f.Queues, Exchange: f.Exchanges, Feed: f.Feeds}
	for _, r := range t.all() {
		if t.isTemporary(r) {
			continue
		}
		section, name := sections[r.Kind], r.Name
		if exchange, binding, ok := strings.Cut(r.Name, "/"); ok {
			section = childObject(childObject(f.Exchanges, exchange), "bindings")
			name = binding
		}
		settings := childObject(section, name)
		for _, field := range nonDefaults(withDefaults(r.settings)) {
			if outer, inner, nested := strings.Cut(field.Name, "."); nested {
				childObject(settings, outer)[inner] = field.To
			} else {
				settings[outer] = field.To
			}
		}
	}
	return f
}

// YAML returns the topology as a YAML file that [Parse] reads. It leaves out defaults and temporary queues.
func (t *Topology) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(t.file()), encoder.Close())
	return text.Bytes(), err
}

// JSON is like [Topology.YAML], but returns JSON.
func (t *Topology) JSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(t.file())
	return text.Bytes(), err
}
