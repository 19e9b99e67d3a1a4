package schema

import (
	"fmt"

	"github.com/klauspost/compress/zstd"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/damage"
)

// Encoding says how a batch's records are stored. The numbers are part of the format.
type Encoding uint8

const (
	// Plain is uncompressed.
	Plain Encoding = iota
	// Zstandard is one zstd frame.
	Zstandard
)

// Codec compresses and decompresses batches. It allocates its working memory on first use.
type Codec struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

// NewCodec returns a codec that is safe for concurrent use.
func NewCodec() (Codec, error) {
	// zstd's checksum is off, because the journal's checksum covers the stored bytes.
	encoder, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(core.BatchBytes))
	if err != nil {
		return Codec{}, err
	}
	decoder, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(core.StoredBatchBytes))
	return Codec{encoder: encoder, decoder: decoder}, err
}

// Decode returns a batch's records, uncompressed.
func (c Codec) Decode(stored []byte, encoding Encoding) ([]byte, error) {
	switch encoding {
	case Plain:
		return stored, nil
	case Zstandard:
		return c.decoder.DecodeAll(stored, nil)
	}
	return nil, fmt.Errorf("a batch has the unknown encoding %d", encoding)
}

// Open decodes a stored batch and indexes its records.
func (c Codec) Open(stored []byte, l Location) (*core.Batch, error) {
	data, err := c.Decode(stored, l.Encoding)
	if err != nil {
		return nil, damage.Mark(err)
	}
	batch, ok := core.IndexBatch(data, l.Records)
	if !ok {
		return nil, damage.Errorf("a batch does not hold the number of messages that was recorded for it")
	}
	return &batch, nil
}

// Compress appends the records, in the Zstandard encoding, to dst.
func (c Codec) Compress(dst, records []byte) []byte { return c.encoder.EncodeAll(records, dst) }
