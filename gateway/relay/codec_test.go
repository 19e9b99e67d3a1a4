package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// fill leaves about a quarter of all values zero, unless it is to fill all.
func fill(random *rand.Rand, v reflect.Value, all bool) {
	switch kind := v.Kind(); {
	case !all && random.IntN(4) == 0, kind == reflect.Func:
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(core.Time(random.Int64())))
	case v.Type() == reflect.TypeFor[*core.Error]():
		v.Set(reflect.ValueOf(core.Errorf(core.Invalid, "no").With("op", json.RawMessage("1"))))
	case v.CanInt():
		v.SetInt(int64(random.Uint64()) >> random.IntN(64))
	case v.CanUint():
		v.SetUint(random.Uint64())
	case v.CanFloat():
		v.SetFloat(random.NormFloat64())
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("\xff", random.Int()))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem(), all)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(random, v.Field(i), all)
		}
	case kind == reflect.Slice:
		count := 1
		if !all {
			count = random.IntN(3)
		}
		v.Set(reflect.MakeSlice(v.Type(), count, count))
		for i := range count {
			fill(random, v.Index(i), all)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(random, key, all)
		fill(random, value, all)
		v.SetMapIndex(key, value)
	default:
		panic(fmt.Sprintf("a %s cannot cross between nodes", v.Type()))
	}
}

func TestEveryRequestAndAnswerCrossesUnchanged(t *testing.T) {
	random, c := rand.New(rand.NewPCG(1, 1)), &codec{}
	types := []reflect.Type{
		reflect.TypeFor[api.SubscribeRequest](), reflect.TypeFor[api.Subscribed](), reflect.TypeFor[api.Push](),
		reflect.TypeFor[[]access.Listing](), reflect.TypeFor[monitor.Scrape](),
	}
	for _, op := range relayedOperations() {
		types = append(types, op.Request, op.Answer)
	}
	for _, each := range types {
		for round := range 20 {
			sent, got := reflect.New(each), reflect.New(each)
			fill(random, sent.Elem(), round == 0)
			data := c.append(nil, sent.Interface())
			err := c.decode(data, got.Interface(), true)
			if err != nil || !reflect.DeepEqual(sent.Interface(), got.Interface()) {
				t.Fatalf("%s: sent %+v, got %+v, %v", each, sent.Elem(), got.Elem(), err)
			}
			if cut := random.IntN(len(data)); c.decode(data[:cut], reflect.New(each).Interface(), true) == nil {
				t.Fatalf("%s: %d of %d bytes passed for the whole", each, cut, len(data))
			}
		}
	}
}

func TestAFieldOfALaterReleaseIsSkippedInAnAnswerAndRefusedInARequest(t *testing.T) {
	type earlier struct{ Name, Group string }
	type later struct {
		Group string
		Added []int
		Name  string
	}
	c, got := &codec{}, earlier{}
	data := c.append(nil, &later{Name: "n", Added: []int{1, 2}, Group: "g"})
	if err := c.decode(data, &got, false); err != nil || got != (earlier{"n", "g"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := c.decode(data, &got, true); !errors.Is(err, core.Invalid) {
		t.Errorf("a request with an unknown field: %v", err)
	}
	if err := c.decode(c.append(nil, &later{Name: "n"}), &got, true); err != nil {
		t.Errorf("a request that leaves the new field out: %v", err)
	}
}
