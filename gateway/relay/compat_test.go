package relay

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

// relayedOperations includes those without a route, which the gateway lists for nobody.
func relayedOperations() []*gateway.Operation {
	g := gateway.NewFront(core.DefaultLimits(), gateway.Parts{}, nil)
	all := slices.Clone(g.Operations())
	var names []string
	for name := range reflect.ValueOf(g).Elem().FieldByName("routeless").Seq() {
		names = append(names, name.String())
	}
	slices.Sort(names)
	for _, name := range names {
		all = append(all, g.Find(name))
	}
	return all
}

// relayedTypes is all that the codec carries, by names that do not depend on Go's.
func relayedTypes() map[string]reflect.Type {
	types := map[string]reflect.Type{
		"subscribe request": reflect.TypeFor[api.SubscribeRequest](),
		"subscribe answer":  reflect.TypeFor[api.Subscribed](),
		"push":              reflect.TypeFor[api.Push](),
		"roster":            reflect.TypeFor[[]access.Listing](),
		"metrics":           reflect.TypeFor[monitor.Scrape](),
	}
	for _, op := range relayedOperations() {
		types[op.Name+" request"] = op.Request
		types[op.Name+" answer"] = op.Answer
	}
	return types
}

func TestEveryRelayedFieldHasAWireTag(t *testing.T) {
	reported := map[string]bool{}
	for _, each := range relayedTypes() {
		for _, field := range compattest.Untagged(each, "wire") {
			if !reported[field] {
				t.Errorf("%s is sent between nodes; give it a wire tag", field)
			}
			reported[field] = true
		}
	}
}

func TestCallsHaveTheBytesOfEachPinnedRelease(t *testing.T) {
	const file = "format-relay.json"
	c, types := &codec{}, relayedTypes()
	if release, ok := compattest.Pinning(); ok {
		golden := map[string][]byte{}
		for name, each := range types {
			golden[name] = c.append(nil, compattest.Sample(each, "wire"))
		}
		release.WriteJSON(t, file, golden)
		return
	}
	compattest.EachRelease(t, func(t *testing.T, release compattest.Release) {
		var golden map[string][]byte
		release.ReadJSON(t, file, &golden)
		for name, data := range golden {
			if types[name] == nil {
				t.Errorf("%s has gone", name)
				continue
			}
			read, sample := reflect.New(types[name]), compattest.Sample(types[name], "wire")
			if err := c.decode(data, read.Interface(), true); err != nil {
				t.Errorf("%s: a field has lost its tag or changed its type: %v", name, err)
			} else if !isPartOf(read, reflect.ValueOf(sample)) {
				t.Errorf("%s is read as %+v, and the release sent %+v", name, read.Elem(), sample)
			} else if written := c.append(nil, read.Interface()); !bytes.Equal(written, data) {
				t.Errorf("%s is written as\n%x\nand the release wrote\n%x", name, written, data)
			}
		}
	})
}

// isPartOf is equality, but for fields that are zero in the part: those have been added since the release.
func isPartOf(part, whole reflect.Value) bool {
	isOpaque := part.Type() == reflect.TypeFor[time.Time]() || part.Type() == reflect.TypeFor[core.Error]()
	switch kind := part.Kind(); {
	case part.IsZero():
		return true
	case kind == reflect.Pointer:
		return isPartOf(part.Elem(), whole.Elem())
	case kind == reflect.Slice:
		return part.Len() == 1 && isPartOf(part.Index(0), whole.Index(0))
	case kind == reflect.Struct && !isOpaque:
		for i := range part.NumField() {
			if !isPartOf(part.Field(i), whole.Field(i)) {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(part.Interface(), whole.Interface())
}

func TestFramesAreThoseOfEachPinnedRelease(t *testing.T) {
	// A peek's messages carry this as JSON within their answer.
	compattest.KeepsJSON[api.Standing](t, "standing")

	kinds := map[string]kind{
		"call":      kindCall,
		"subscribe": kindSubscribe,
		"attend":    kindListen,
		"next":      kindNext,
		"close":     kindClose,
		"cancel":    kindCancel,
		"noted":     kindAck,
		"answer":    kindAnswer,
		"error":     kindError,
		"roster":    kindRoster,
		"ping":      kindPing,
		"bye":       kindBye,
	}
	var lines []string
	for name, k := range kinds {
		w := &frameConn{}
		w.send(k, 300, func(dst []byte) []byte { return append(dst, "body"...) })
		lines = append(lines, fmt.Sprintf("frame %s: %x", name, w.out))
	}
	compattest.KeepsLines(t, "format-frames.txt", lines)
}
