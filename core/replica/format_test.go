package replica

import (
	"errors"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func TestANewFormatWaitsForEveryNode(t *testing.T) {
	current := Status{Name: "new", Version: "v2", Format: store.WideFormat}
	stopped := Status{Name: "stopped", Version: "v2", Format: store.WideFormat, Role: Down}
	for name, c := range map[string]struct {
		nodes []Status
		want  error
	}{
		"all are new":            {[]Status{current, current, current}, nil},
		"a new one is down":      {[]Status{current, current, stopped}, nil},
		"one is old":             {[]Status{current, current, {Name: "old", Version: "v1"}}, core.Conflict},
		"one was never heard":    {[]Status{current, current, {Name: "silent", Role: Down}}, core.Unavailable},
		"one is not even listed": {[]Status{current, current}, core.Unavailable},
	} {
		err := View{Size: 3, Nodes: c.nodes}.checkFormat(store.WideFormat)
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
