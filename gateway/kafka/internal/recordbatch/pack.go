package recordbatch

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tandem-mq/tandem/core"
)

// Each fetch compresses its records anew, so every codec runs at its fastest level. Making these fails only on an
// invalid option.
var (
	gzipWriters = sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return w
	}}
	lz4Writers = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
		return w
	}}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithEncoderConcurrency(cap(codecSlots)), zstd.WithWindowSize(core.BatchBytes),
			zstd.WithLowerEncoderMem(true))
		return encoder
	})
)

// packInPlace compresses records over themselves and returns their new length. If that would not make them shorter, it
// leaves them as they are.
func (c codec) packInPlace(records []byte) int {
	codecSlots <- struct{}{}
	defer func() { <-codecSlots }()
	buffer := scratchOf(s2.MaxEncodedLen(len(records)))
	defer putScratch(buffer)

	var packed []byte
	switch c {
	case codecGzip:
		packed = packStream(&gzipWriters, *buffer, records)
	case codecSnappy:
		packed = s2.EncodeSnappy((*buffer)[:cap(*buffer)], records)
	case codecLZ4:
		packed = packStream(&lz4Writers, *buffer, records)
	default:
		packed = zstdEncoder().EncodeAll(records, *buffer)
	}
	if len(packed) >= len(records) {
		return len(records)
	}
	return copy(records, packed)
}

// packStream compresses with one of a pool's writers. If that fails, it returns the records themselves.
func packStream(writers *sync.Pool, buffer, records []byte) []byte {
	w := writers.Get().(interface {
		io.WriteCloser
		Reset(io.Writer)
	})
	defer writers.Put(w)
	packed := bytes.NewBuffer(buffer)
	defer func() { *packed = bytes.Buffer{} }() // so that the pool does not keep the buffer alive
	w.Reset(packed)

	_, err := w.Write(records)
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		return records
	}
	return packed.Bytes()
}
