package kafka

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
)

// fillRandomly gives every part of a value a random content.
func fillRandomly(random *rand.Rand, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		if random.IntN(8) == 0 {
			v.Addr().Interface().(*kmsg.Tags).Set(77, []byte("unknown"))
		}
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fillRandomly(random, field)
		}
	case v.Kind() == reflect.Slice:
		length := random.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		fallthrough
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			fillRandomly(random, v.Index(i))
		}
	case v.Kind() == reflect.Pointer && random.IntN(2) == 0:
		v.Set(reflect.New(v.Type().Elem()))
		fillRandomly(random, v.Elem())
	case v.Kind() == reflect.String:
		v.SetString("orders"[:random.IntN(7)])
	case v.CanInt():
		v.SetInt(random.Int64N(100))
	case v.CanUint():
		v.SetUint(random.Uint64N(100))
	}
}

func randomRequest(random *rand.Rand, key, version int16) kmsg.Request {
	request := kmsg.RequestForKey(key)
	fillRandomly(random, reflect.ValueOf(request).Elem())
	request.SetVersion(version)
	return request
}

// frameOf returns a request's frame without its length.
func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, 7)[lengthBytes:]
}

// listEntries counts the entries of all the lists in a value.
func listEntries(v reflect.Value) (count int) {
	switch {
	case v.Kind() == reflect.Pointer:
		return listEntries(v.Elem())
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			count += listEntries(field)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			count += 1 + listEntries(v.Index(i))
		}
	}
	return count
}

// parse does with a frame what the reader does.
func parse(frame []byte) (kmsg.Request, frameContents, error) {
	h := header{size: len(frame)}
	h.parseFixed(frame)
	if !h.isOpaque() && shapeOf(h.key, h.version) == nil {
		return nil, frameContents{}, errUnsupported(&h)
	}
	contents, err := h.inspect(frame)
	if err != nil {
		return nil, contents, err
	}
	request, err := h.decode(frame[contents.bodyAt:])
	return request, contents, err
}

func eachVersion(key int16, visit func(version int16)) {
	if request := kmsg.RequestForKey(key); request != nil {
		for version := range request.MaxVersion() + 1 {
			visit(version)
		}
	}
}

func TestTheWalkAgreesWithTheDecoderOnEveryVersionOfEveryListedRequest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for key := range int16(kmsg.MaxKey + 1) {
		// The walk knows no tagged lists and no null structs. A listed request that had them would fail here.
		if _, isListed := handlers()[key]; !isListed {
			continue
		}
		eachVersion(key, func(version int16) {
			for range 10 {
				frame := frameOf(randomRequest(random, key, version))
				if key == 18 && version > newestAPIVersions {
					continue
				}
				request, contents, err := parse(frame)
				if err != nil {
					t.Errorf("%s version %d: %v", kmsg.NameForKey(key), version, err)
					return
				}
				decoded := listEntries(reflect.ValueOf(request))
				if contents.entries < decoded || !request.IsFlexible() && contents.entries != decoded {
					t.Errorf("key %d version %d: %d entries for %d", key, version, contents.entries, decoded)
				}
				// The walk needs every byte, so it has not just been lucky.
				h := header{size: len(frame), key: key, version: version}
				if _, err := h.inspect(frame[:len(frame)-1]); err == nil {
					t.Errorf("%s version %d passes without its last byte", kmsg.NameForKey(key), version)
					return
				}
			}
		})
	}
}

func TestAFrameWithTooManyEntriesOrAFalseCountIsRefusedUndecoded(t *testing.T) {
	many := &kmsg.MetadataRequest{Version: 1, Topics: make([]kmsg.MetadataRequestTopic, requestEntries+1)}
	if _, _, err := parse(frameOf(many)); core.AsError(err).Kind != core.TooLarge {
		t.Errorf("too many entries: %v", err)
	}

	// It claims a million topics, and the first one's name is longer than the frame.
	lying := frameOf(&kmsg.MetadataRequest{Version: 0})[:14]
	lying = append(lying, 0, 0x10, 0, 0)
	for range 1 << 20 {
		lying = append(lying, 0x7f)
	}
	h := header{size: len(lying), key: 3}
	if _, err := h.inspect(lying); err == nil {
		t.Error("a false count passes")
	}
}

func TestARefusalCanBeMadeForEveryRequest(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for key := range int16(kmsg.MaxKey + 1) {
		eachVersion(key, func(version int16) {
			shapeOf(key, version)
			for range 3 {
				response := refusal(randomRequest(random, key, version), 35, "no")
				if size := len(response.AppendTo(nil)); size > responseBytes(response)+1<<10 {
					t.Errorf("%s: %d bytes are taken for %d", kmsg.NameForKey(key), size, responseBytes(response))
				}
			}
		})
	}
}

// FuzzFrame checks that no frame decodes to more than was claimed for it.
func FuzzFrame(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 6))
	apis := handlers()
	for key := range int16(kmsg.MaxKey + 1) {
		if h, isListed := apis[key]; isListed {
			f.Add(frameOf(randomRequest(random, key, h.minVersion)))
			f.Add(frameOf(randomRequest(random, key, h.maxVersion)))
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < fixedHeaderBytes {
			return
		}
		_, _ = parseLength(frame[:lengthBytes])
		secretOf(saslPlain, string(frame))
		secretOf(saslOAuth, string(frame))
		request, contents, err := parse(frame)
		if err != nil {
			return
		}
		refusal(request, 35, "no").AppendTo(nil)
		_, isListed := apis[request.Key()]
		if decoded := listEntries(reflect.ValueOf(request)); isListed && decoded > contents.entries {
			t.Errorf("%d entries were counted, and %d decoded", contents.entries, decoded)
		}
	})
}
