package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
)

const (
	// A frame is its length, and then a header that begins with a key, a version and a correlation id.
	lengthBytes      = 4
	fixedHeaderBytes = 8
	// entryBytes is the memory that is claimed for each entry of a request, such as a partition. It stands for the
	// decoded entry, its part of the operation, and its part of the response.
	entryBytes = 256
	// requestEntries is the most entries that one request may have, over all its lists.
	requestEntries = 1 << 17
	// A Produce has far fewer than its size suggests: produceEntries, or one for each entryBytes if that is more.
	produceEntries = 1 << 14
)

// header is what comes before a request's own fields.
type header struct {
	// size is the length of the frame, without the bytes that give it.
	size          int
	key, version  int16
	correlationID int32
	// isBare is set for a frame that has no header, but only a SASL message. Its response has none either.
	isBare   bool
	clientID string
}

// String names the request for an error.
func (h *header) String() string {
	if kmsg.RequestForKey(h.key) == nil {
		return fmt.Sprintf("the request with key %d", h.key)
	}
	return fmt.Sprintf("%s version %d", kmsg.NameForKey(h.key), h.version)
}

// mostEntries is how many entries the request may have, which is known before it is read.
func (h *header) mostEntries() int {
	if kmsg.Key(h.key) == kmsg.Produce {
		return min(h.size, max(produceEntries, h.size/entryBytes))
	}
	return min(h.size, requestEntries)
}

// parseLength reads the first bytes of a frame, and recognizes those of the protocols that end up here by mistake.
// A browser can send nothing but those, so no web page gets any further.
func parseLength(start []byte) (int, error) {
	const tlsHandshake = "\x16\x03"
	isNotText := func(r rune) bool { return r < ' ' || r > '~' }
	size := int32(binary.BigEndian.Uint32(start))
	switch {
	case bytes.HasPrefix(start, []byte(tlsHandshake)):
		return 0, core.Errorf(core.Invalid, "the client uses TLS, and this port does not; "+
			"set its security.protocol to PLAINTEXT or SASL_PLAINTEXT, or give the server --tls-cert and --tls-key")
	case !bytes.ContainsFunc(start, isNotText):
		return 0, core.Errorf(core.Invalid, "the client sent %s, which is HTTP or other text and not Kafka's; "+
			"REST and the dashboard are at the address of --http", core.Quote(string(start)))
	case size < 0:
		return 0, errNotKafka("a frame has a length of %d", size)
	}
	return int(size), nil
}

func (h *header) parseFixed(start []byte) {
	r := kbin.Reader{Src: start}
	h.key = r.Int16()
	h.version = r.Int16()
	h.correlationID = r.Int32()
}

// isOpaque reports whether the frame's body is not looked into. A client that asks for too new an ApiVersions must be
// answered all the same, since that is how it learns which to ask for.
func (h *header) isOpaque() bool {
	return h.isBare || kmsg.Key(h.key) == kmsg.ApiVersions && (h.version < 0 || h.version > newestAPIVersions)
}

// frameContents is what can be told of a frame without decoding it.
type frameContents struct {
	clientID []byte
	// bodyAt is where the header ends.
	bodyAt  int
	entries int
}

// inspect checks a whole frame, and allocates nothing for its fields. kmsg must know the request's version.
func (h *header) inspect(frame []byte) (contents frameContents, err error) {
	if h.isOpaque() {
		return contents, nil
	}
	layout := shapeOf(h.key, h.version)
	w := walker{Reader: kbin.Reader{Src: frame[fixedHeaderBytes:]}, isFlexible: layout.isFlexible}
	w.mostEntries = h.mostEntries()
	contents.clientID = w.Span(max(0, int(w.Int16()))) // never in the compact form
	w.skipTags()
	contents.bodyAt = len(frame) - len(w.Src)
	w.skipStruct(layout.fields)
	contents.entries = w.entries

	// Lists that count more entries than the frame has bytes cannot all be true.
	if !w.Ok() || w.entries > h.size {
		return contents, errNotKafka("%s is cut short or malformed", h)
	}
	if w.entries > w.mostEntries {
		return contents, core.Errorf(core.TooLarge,
			"%s has %d topics, partitions and other entries or more, and may have %d; split it",
			h, w.entries, w.mostEntries)
	}
	return contents, nil
}

// decode decodes a body that has passed inspect. The request's byte slices point into it.
func (h *header) decode(body []byte) (kmsg.Request, error) {
	if h.isBare {
		return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: body}, nil
	}
	request := kmsg.RequestForKey(h.key)
	request.SetVersion(h.version)
	if !h.isOpaque() && request.ReadFrom(body) != nil {
		return nil, errNotKafka("%s is cut short or malformed", h)
	}
	return request, nil
}

func errNotKafka(format string, args ...any) error {
	return core.Errorf(core.Invalid, "%s; check that the client speaks Kafka's protocol", fmt.Sprintf(format, args...))
}

// appendResponse appends the frame that answers a request.
func (h *header) appendResponse(dst []byte, response kmsg.Response) []byte {
	if h.isBare {
		return kbin.AppendBytes(dst, response.(*kmsg.SASLAuthenticateResponse).SASLAuthBytes)
	}
	start := len(dst)
	dst = kbin.AppendInt32(dst, 0)
	dst = kbin.AppendInt32(dst, h.correlationID)
	// A client reads the answer to ApiVersions before it knows which versions there are, so that never has tags.
	if response.IsFlexible() && kmsg.Key(h.key) != kmsg.ApiVersions {
		dst = append(dst, 0)
	}
	dst = response.AppendTo(dst)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-lengthBytes))
	return dst
}
