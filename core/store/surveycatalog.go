package store

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Definitions returns the resources of a noun. It drops those whose settings cannot be read.
func Definitions[S any](v *Survey, noun string) (definitions []Definition[S], err error) {
	prefix := catalogKey(noun, "")
	err = v.Each(prefix, func(key string, value []byte) error {
		definition := Definition[S]{Name: key[len(prefix):]}
		if json.Unmarshal(value, &definition) == nil {
			definitions = append(definitions, definition)
		} else {
			v.Fault("the settings of %s %q are damaged", noun, definition.Name)
			v.Set(key, nil)
		}
		return nil
	})
	return definitions, err
}

// Redefine stores a definition in a survey.
func Redefine[S any](v *Survey, noun string, definition Definition[S]) error {
	value, err := json.Marshal(definition)
	if err == nil {
		v.Set(catalogKey(noun, definition.Name), value)
	}
	return err
}

// Undefine removes a resource and its keys.
func (v *Survey) Undefine(noun, name string) error {
	value, err := v.Snapshot().Get(catalogKey(noun, name))
	var definition Definition[json.RawMessage]
	v.Set(catalogKey(noun, name), nil)
	if err != nil || json.Unmarshal(value, &definition) != nil || definition.ID < firstResource {
		return err
	}
	return v.Clear(ResourcePrefix(definition.ID))
}

// Nameless is keys whose resource is in no catalog.
type Nameless struct {
	ID ResourceID
	// Holder is its first key that holds a batch, which tells what it was. It is empty if there is none.
	Holder string
}

// Name is what it is called when it is kept.
func (n Nameless) Name() string { return fmt.Sprint("salvaged-", n.ID) }

// FindNameless lists the resources whose definitions are lost.
func (v *Survey) FindNameless() (found []Nameless, err error) {
	named := map[ResourceID]bool{}
	err = v.Each(Key(shardResource, 0, tableCatalog), func(_ string, value []byte) error {
		var definition Definition[json.RawMessage]
		if json.Unmarshal(value, &definition) == nil {
			named[definition.ID] = true
		}
		return nil
	})
	snapshot := v.Snapshot()
	for from := Key(firstResource, 0, 0); err == nil && from != ""; {
		start := from
		from = ""
		err = snapshot.Scan("", start, func(key string, _ []byte) bool {
			if n := len(found); n == 0 || !strings.HasPrefix(key, ResourcePrefix(found[n-1].ID)) {
				if id := resourceOf(key); named[id] {
					from = Key(id+1, 0, 0)
					return false
				}
				found = append(found, Nameless{ID: resourceOf(key)})
			}
			if last := &found[len(found)-1]; holdsBatch(key) && last.Holder == "" {
				last.Holder = key
			}
			return true
		})
	}
	return found, err
}
