package recordbatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
)

// codec is Kafka's number for a kind of compression.
type codec uint16

const (
	codecNone codec = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
	codecs
)

// codecSlots bounds how many batches are compressed or decompressed at a time. That bounds the libraries' own memory,
// which is largest for lz4: two blocks, of a size that the sender chooses.
var codecSlots = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))

var (
	// scratchBuffers keeps each power of two apart, so that a small batch never holds more than twice its claim.
	scratchBuffers [bits.UintSize]gateway.Buffers
	gzipReaders    = sync.Pool{New: func() any { return new(gzip.Reader) }}
	lz4Readers     = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	// zstdDecoder needs no window, whatever a frame asks for, since it decodes into one buffer.
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, // it fails only on an invalid option
			zstd.WithDecoderConcurrency(cap(codecSlots)), zstd.WithDecodeAllCapLimit(true))
		return decoder
	})
)

var (
	errNoRoom    = errors.New("the buffer is too small")
	errMalformed = errors.New("malformed")
)

// withUnpacked passes a batch's records to use, which must not keep them. Not every codec says how large they are, and
// none need tell the truth, so they are unpacked into a claimed buffer, and into a larger one if that overflows.
func (d *Decoder) withUnpacked(c codec, packed []byte, use func(records []byte) error) error {
	if c == codecNone {
		return use(packed)
	}
	const growth = 4
	limit := d.Limits.RequestBytes
	for size := min(c.guessSize(packed), limit); ; size = min(growth*size, limit) {
		err := d.tryUnpacking(c, packed, size, use)
		if !errors.Is(err, errNoRoom) {
			return err
		}
		if size == limit {
			return core.Errorf(core.TooLarge,
				"a batch takes at most %d bytes, after decompression; send smaller ones, or raise --max-request", limit)
		}
	}
}

func (d *Decoder) tryUnpacking(c codec, packed []byte, size int, use func(records []byte) error) error {
	if err := d.Claim.Grow(size); err != nil {
		return err
	}
	defer d.Claim.Shrink(size)
	buffer := scratchOf(size)
	defer putScratch(buffer)

	records, err := c.unpack((*buffer)[:size:size], packed)
	if err == nil {
		d.Unpacked += len(records)
		return use(records)
	}
	d.Unpacked += size
	if errors.Is(err, errNoRoom) {
		return err
	}
	return errInvalid("its records cannot be decompressed")
}

// scratchOf returns a buffer from scratchBuffers with at least that capacity.
func scratchOf(size int) *[]byte {
	buffer := scratchBuffers[bits.Len(uint(size))].Get()
	if cap(*buffer) < size {
		*buffer = make([]byte, 0, size)
	}
	return buffer
}

func putScratch(buffer *[]byte) { scratchBuffers[bits.Len(uint(cap(*buffer)))].Put(buffer) }

// guessSize returns the size that the data claims to unpack to, or else a likely one. It is positive.
func (c codec) guessSize(packed []byte) int {
	const likelyRatio, least, most = 8, 4 << 10, 1 << 30
	claimed := uint64(0)
	switch {
	case c == codecGzip && len(packed) >= 4:
		claimed = uint64(binary.LittleEndian.Uint32(packed[len(packed)-4:]))
	case c == codecSnappy:
		_ = eachSnappyBlock(packed, func(_ []byte, size int) error { // unpack reports the error
			claimed += uint64(size)
			return nil
		})
	case c == codecZstd:
		var frame zstd.Header
		_ = frame.Decode(packed) // likewise
		claimed = frame.FrameContentSize
	}
	if claimed == 0 {
		claimed = likelyRatio * uint64(len(packed))
	}
	return int(min(max(claimed, least), most))
}

// unpack returns a part of buffer, or errNoRoom if that is too small.
func (c codec) unpack(buffer, packed []byte) ([]byte, error) {
	codecSlots <- struct{}{}
	defer func() { <-codecSlots }()
	switch c {
	case codecGzip:
		return unpackGzip(buffer, packed)
	case codecSnappy:
		return unpackSnappy(buffer, packed)
	case codecLZ4:
		return unpackLZ4(buffer, packed)
	default:
		return unpackZstd(buffer, packed)
	}
}

func unpackZstd(buffer, packed []byte) ([]byte, error) {
	const blockBytes = 128 << 10
	records, err := zstdDecoder().DecodeAll(packed, buffer[:0])
	// The library reports a block that does not fit as if it were malformed. A larger buffer tells which it is.
	mayLackRoom := err != nil && len(buffer)-len(records) < blockBytes
	if mayLackRoom || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return nil, errNoRoom
	}
	return records, err
}

func unpackGzip(buffer, packed []byte) ([]byte, error) {
	source := bytes.NewReader(packed)
	defer source.Reset(nil) // so that the pool does not keep the request alive
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	if err := r.Reset(source); err != nil {
		return nil, err
	}
	return readAllInto(buffer, r)
}

func unpackLZ4(buffer, packed []byte) ([]byte, error) {
	r := lz4Readers.Get().(*lz4.Reader)
	defer lz4Readers.Put(r)
	defer r.Reset(nil)
	r.Reset(bytes.NewReader(packed))
	return readAllInto(buffer, r)
}

// readAllInto differs from io.ReadFull in that it tells a stream that has ended from one that is cut short.
func readAllInto(buffer []byte, r io.Reader) ([]byte, error) {
	for filled := 0; ; {
		room := buffer[filled:]
		if len(room) == 0 {
			room = make([]byte, 1) // only to see whether the stream ends here
		}
		n, err := r.Read(room)
		filled += n
		switch {
		case filled > len(buffer):
			return nil, errNoRoom
		case errors.Is(err, io.EOF):
			return buffer[:filled], nil
		case err != nil:
			return nil, err
		}
	}
}

func unpackSnappy(buffer, packed []byte) ([]byte, error) {
	filled := 0
	err := eachSnappyBlock(packed, func(block []byte, size int) error {
		if size > len(buffer)-filled {
			return errNoRoom
		}
		_, err := s2.Decode(buffer[filled:filled+size], block)
		filled += size
		return err
	})
	return buffer[:filled], err
}

// Java's snappy library, xerial, writes this, then two version numbers, and then each block after its length.
const (
	xerialMagic       = "\x82SNAPPY\x00"
	xerialHeaderBytes = len(xerialMagic) + 8
)

// eachSnappyBlock visits a bare block, or those in xerial's frame, with the size that each unpacks to.
func eachSnappyBlock(packed []byte, visit func(block []byte, size int) error) error {
	visitBlock := func(block []byte) error {
		size, err := s2.DecodedLen(block)
		if err != nil {
			return err
		}
		return visit(block, size)
	}
	if !bytes.HasPrefix(packed, []byte(xerialMagic)) {
		return visitBlock(packed)
	}

	in := reader{rest: packed}
	in.take(int64(xerialHeaderBytes))
	for len(in.rest) >= 4 {
		length := binary.BigEndian.Uint32(in.take(4))
		if err := visitBlock(in.take(int64(length))); err != nil {
			return err
		}
	}
	if in.failed || len(in.rest) > 0 {
		return errMalformed
	}
	return nil
}
