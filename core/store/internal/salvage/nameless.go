package salvage

import (
	"strings"

	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Nameless is a resource that has keys but no definition in any catalog.
type Nameless struct {
	ID schema.ResourceID
	// Holder is its first key that holds a batch, whose table tells a log from a queue. It is empty if there is none.
	Holder string
}

// FindNameless lists the resources whose definitions are lost. definedID reads the id from a stored definition.
func (c *Checker) FindNameless(definedID func([]byte) (schema.ResourceID, bool)) (found []Nameless, err error) {
	named := map[schema.ResourceID]bool{}
	err = c.Each(schema.Key(schema.ShardResource, 0, schema.TableCatalog), func(_ string, value []byte) error {
		if id, ok := definedID(value); ok {
			named[id] = true
		}
		return nil
	})

	// A scan stops at the first key of a named resource, and the next one starts after that resource.
	view := c.View()
	for from := schema.Key(schema.FirstResource, 0, 0); err == nil && from != ""; {
		start := from
		from = ""
		err = view.Scan("", start, func(key string, _ []byte) bool {
			if n := len(found); n == 0 || !strings.HasPrefix(key, schema.ResourcePrefix(found[n-1].ID)) {
				id := schema.KeyResource(key)
				if named[id] {
					from = schema.Key(id+1, 0, 0)
					return false
				}
				found = append(found, Nameless{ID: id})
			}
			if last := &found[len(found)-1]; schema.IsHolder(key) && last.Holder == "" {
				last.Holder = key
			}
			return true
		})
	}
	return found, err
}
