package natsapi

import (
	"bytes"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
)

// A block of headers is headerStart, perhaps a status, a line for each header, and an empty line.
const (
	headerStart = "NATS/1.0"
	crlf        = "\r\n"
)

// largestBlock is the size of a block that holds any message's fields and headers, all escaped. A larger one is not
// parsed, since parsing takes many times its size in memory.
func largestBlock(limits *core.Limits) int {
	const escape, slack = len("%00"), 64 << 10
	return escape*(limits.HeaderBytes+limits.KeyBytes*int(core.FieldHeader)) + slack
}

// decodeHeaders parses a block of headers. It is stricter than nats.go, which takes what follows a bare newline for
// another header, and drops what follows an empty line.
func decodeHeaders(block []byte, limits *core.Limits) (nats.Header, error) {
	if len(block) == 0 {
		return nil, nil
	}
	if len(block) > largestBlock(limits) {
		return nil, core.Errorf(core.TooLarge,
			"a message's headers take at most %d bytes; move some into the body, or raise --max-header-bytes",
			limits.HeaderBytes)
	}

	lines := bytes.Count(block, []byte(crlf))
	isWhole := bytes.Index(block, []byte(crlf+crlf)) == len(block)-len(crlf+crlf) &&
		bytes.Count(block, []byte("\n")) == lines && bytes.Count(block, []byte("\r")) == lines
	if headers, err := nats.DecodeHeadersMsg(block); err == nil && isWhole {
		return headers, nil
	}
	return nil, core.Errorf(core.Invalid,
		"the message's headers cannot be read: one has a line break in it, or no colon; "+
			"put such a value in %s, URL-encoded", escapedHeader)
}

// encodeHeaders takes names and values that need no escaping, as headersOf gives them.
func encodeHeaders(headers nats.Header) []byte {
	if len(headers) == 0 {
		return nil
	}
	const usualBytes = 256
	block := append(make([]byte, 0, usualBytes), headerStart+crlf...)
	for name, values := range headers {
		for _, value := range values {
			block = append(block, name...)
			block = append(block, ": "...)
			block = append(block, value...)
			block = append(block, crlf...)
		}
	}
	return append(block, crlf...)
}

// isStatus reports whether a block starts with a status, as in "NATS/1.0 503".
func isStatus(block []byte) bool {
	first, _, _ := bytes.Cut(block, []byte("\n"))
	return len(bytes.TrimSpace(first)) > len(headerStart)
}
