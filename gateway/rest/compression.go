package rest

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
)

const (
	// Each coding of a request takes up to the request limit in memory.
	maxCodings = 2
	// The zstd tool's window reaches this at level 19; RFC 9659 bounds HTTP's there too.
	largestZstdWindow = 8 << 20
)

// compressor compresses answers and decompresses requests, with gzip or zstd.
type compressor struct {
	limit       int
	gzipWriters sync.Pool
	zstdWriter  func() *zstd.Encoder
}

func newCompressor(limit int) *compressor {
	return &compressor{limit: limit, zstdWriter: sync.OnceValue(func() *zstd.Encoder {
		// It fails only on invalid options.
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
		return encoder
	})}
}

// decode undoes the codings that the lines of Content-Encoding list, the last one first.
// It stops one byte past the limit, whatever the body would grow to.
func (c *compressor) decode(body []byte, lines []string, claim *load.Claim) (plain []byte, err error) {
	var names []string
	for name := range strings.SplitSeq(strings.ToLower(strings.Join(lines, ",")), ",") {
		name = strings.TrimSpace(name)
		if name == "" || name == "identity" {
			continue
		}
		if len(names) == maxCodings {
			return nil, core.Errorf(core.Invalid,
				"Content-Encoding lists more than %d codings; compress the body once", maxCodings)
		}
		names = append(names, name)
	}

	for _, name := range slices.Backward(names) {
		body, err = c.decodeOne(body, name, claim)
		if err != nil || len(body) > c.limit {
			break
		}
	}
	return body, err
}

func (c *compressor) decodeOne(body []byte, name string, claim *load.Claim) (plain []byte, err error) {
	switch name {
	case "gzip", "x-gzip":
		if err := claim.Grow(gzipReaderBytes); err != nil {
			return nil, err
		}
		var reader *gzip.Reader
		reader, err = gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			plain, err = claim.ReadAtMost(nil, reader, c.limit)
		}
	case "zstd":
		if err := claim.Grow(zstdReaderBytes(body)); err != nil {
			return nil, err
		}
		var reader *zstd.Decoder
		window := zstd.WithDecoderMaxWindow(uint64(max(largestZstdWindow, c.limit)))
		reader, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), window)
		if err == nil {
			defer reader.Close()
			plain, err = claim.ReadAtMost(nil, reader, c.limit)
		}
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return nil, core.Errorf(core.TooLarge, "the zstd body needs a window of more than a request's "+
				"limit of %d bytes; split it, or raise --max-request", c.limit)
		}
	default:
		return nil, core.Errorf(core.Invalid,
			"the Content-Encoding %s is unknown; use gzip, zstd or none", core.Quote(name))
	}

	if errors.Is(err, core.Busy) {
		return nil, err
	}
	if err != nil {
		return nil, core.Errorf(core.Invalid,
			"the body is not whole %s data (%v); compress it, or leave Content-Encoding out", name, err)
	}
	return plain, nil
}

// gzipReaderBytes is about what a gzip reader allocates.
const gzipReaderBytes = 48 << 10

// zstdReaderBytes is what a decoder allocates for a body. That depends on the window that the frame's header asks
// for, however little data follows.
func zstdReaderBytes(body []byte) int {
	const blockBuffers = 512 << 10
	var header zstd.Header
	if header.Decode(body) != nil {
		return blockBuffers // the decoder says what is wrong
	}
	window := header.WindowSize
	if header.SingleSegment {
		window = header.FrameContentSize
	}
	return blockBuffers + int(min(window, largestZstdWindow))
}

func (c *compressor) encode(dst, body []byte, name string) []byte {
	if name == "zstd" {
		return c.zstdWriter().EncodeAll(body, dst)
	}
	out := bytes.NewBuffer(dst)
	writer, ok := c.gzipWriters.Get().(*gzip.Writer)
	if !ok {
		writer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	}
	writer.Reset(out)
	// Writing to memory cannot fail.
	_, _ = writer.Write(body)
	_ = writer.Close()
	c.gzipWriters.Put(writer)
	return out.Bytes()
}
