package store

import (
	"fmt"

	"github.com/klauspost/compress/zstd"

	"github.com/tandem-mq/tandem/core"
)

// encoding says how a batch's records are stored. The numbers are part of the format.
type encoding uint8

const (
	// plain is uncompressed.
	plain encoding = iota
	// zstandard is one zstd frame.
	zstandard
)

// codec compresses and decompresses batches. It allocates its working memory on first use.
type codec struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

// newCodec returns a codec that is safe for concurrent use.
func newCodec() (codec, error) {
	// zstd's checksum is off, because the journal's checksum covers the stored bytes.
	encoder, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(core.BatchBytes))
	if err != nil {
		return codec{}, err
	}
	decoder, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(core.StoredBatchBytes))
	return codec{encoder: encoder, decoder: decoder}, err
}

// decode returns a batch's records, uncompressed.
func (c codec) decode(stored []byte, how encoding) ([]byte, error) {
	switch how {
	case plain:
		return stored, nil
	case zstandard:
		return c.decoder.DecodeAll(stored, nil)
	}
	return nil, fmt.Errorf("a batch has the unknown encoding %d", how)
}

// open decodes a stored batch and indexes its records.
func (c codec) open(stored []byte, l location) (*core.Batch, error) {
	data, err := c.decode(stored, l.encoding)
	if err != nil {
		return nil, damageError{err}
	}
	batch, ok := core.IndexBatch(data, l.records)
	if !ok {
		return nil, Damagef("a batch does not hold the number of messages that was recorded for it")
	}
	return &batch, nil
}

// Packed is a whole batch that was prepared outside the write lock.
type Packed struct {
	data     []byte
	records  int
	encoding encoding
}

// Pack makes a batch of records. With compress it uses zstd, if that saves space.
func (s *Store) Pack(records []byte, count int, compress bool) Packed {
	if compress {
		smaller := s.codec.encoder.EncodeAll(records, make([]byte, 0, len(records)/2))
		if len(smaller) < len(records) {
			return Packed{data: smaller, records: count, encoding: zstandard}
		}
	}
	return Packed{data: records, records: count}
}

// Bytes is the batch's size as stored.
func (p Packed) Bytes() int { return len(p.data) }

// Add stages a packed batch. It is kept only if something retains it.
func (tx *Tx) Add(p Packed) BatchID {
	b := tx.newBatch()
	b.pieces, b.bytes, b.records, b.encoding = []piece{{data: p.data, end: len(p.data)}}, len(p.data), p.records, p.encoding
	tx.store.staging.batchBytes += b.bytes
	return b.id
}
