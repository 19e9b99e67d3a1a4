package store

import (
	"bufio"
	"hash/maphash"
	"io"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/backup"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// BackupReader reads a backup in bounded memory, and verifies all of it.
type BackupReader struct {
	// Info has Time and BatchBytes from the start, and the rest once all has been read.
	Info BackupInfo

	frames  *backup.Reader
	codec   schema.Codec
	reached schema.Progress

	lastKey    string
	lastBatch  BatchID
	batchBytes int64
	// balance adds a hash of the batch id for each key that holds one, and takes it away for each
	// reference that a batch counts. It ends at 0 if they agree, and needs no memory for each batch.
	balance uint64
	seed    maphash.Seed
}

// ReadBackup reads a backup's header and summary. Verify or Restore reads the rest.
func ReadBackup(in io.Reader) (*BackupReader, error) {
	frames, err := backup.NewReader(bufio.NewReaderSize(in, streamBytes), NewestFormat)
	if err != nil {
		return nil, err
	}
	kind, payload, err := frames.Next()
	if err != nil {
		return nil, err
	}

	r := &BackupReader{frames: frames, seed: maphash.MakeSeed()}
	d := core.Decode(payload)
	r.reached = schema.Progress{Stamp: d.Int(), LastBatch: d.Uint()}
	r.reached.Position.Index = d.Uint()
	r.Info.Time = core.Time(r.reached.Stamp)
	r.Info.BatchBytes = d.Int()
	if kind != backup.Summary || !d.OK() {
		return nil, frames.Damage("it does not start with a summary")
	}
	r.codec, err = schema.NewCodec()
	return r, err
}

// Verify reads and verifies the rest of the backup, without storing any of it.
func (r *BackupReader) Verify() error {
	return r.read(func([]kv.Pair) error { return nil }, func(BatchID, schema.Location, []byte) error { return nil })
}

// read passes each frame on once it has verified it. Only a nil result shows that the backup as a whole is sound.
func (r *BackupReader) read(keys func([]kv.Pair) error, batch func(BatchID, schema.Location, []byte) error) error {
	for {
		kind, payload, err := r.frames.Next()
		switch {
		case err != nil:
		case kind == backup.Keys && r.Info.Batches == 0:
			err = r.readKeys(payload, keys)
		case kind == backup.Batch:
			err = r.readBatch(payload, batch)
		case kind == backup.End:
			return r.readEnd(payload)
		default:
			err = r.frames.Damage("a frame of kind %q does not belong there", byte(kind))
		}
		if err != nil {
			return err
		}
	}
}

func (r *BackupReader) readKeys(payload []byte, take func([]kv.Pair) error) error {
	var pairs []kv.Pair
	for d := core.Decode(payload); !d.OK(); {
		p := kv.Pair{Key: string(d.Sized()), Value: d.Sized()}
		malformed := !d.More() && !d.OK()
		inOrder := p.Key > max(r.lastKey, Key(schema.ShardResource, 0, 0))
		if malformed || !schema.IsWithinBounds(p.Key, p.Value) || !inOrder {
			return r.frames.Damage("a key is out of bounds or out of order")
		}
		if schema.IsHolder(p.Key) {
			r.balance += maphash.Comparable(r.seed, HeldBatch(p.Value))
		}
		pairs = append(pairs, p)
		r.lastKey = p.Key
	}
	r.Info.Keys += int64(len(pairs))
	return take(pairs)
}

func (r *BackupReader) readBatch(payload []byte, take func(BatchID, schema.Location, []byte) error) error {
	d := core.Decode(payload)
	id := BatchID(d.Uint())
	records := d.Int()
	encoding := d.Uint()
	refs := d.Int()
	data := d.Rest()
	inOrder := r.lastBatch < id && uint64(id) <= r.reached.LastBatch
	inBounds := records >= 1 && records <= core.BatchRecords && encoding <= uint64(schema.Zstandard) && refs >= 1
	if !d.OK() || !inOrder || !inBounds {
		return r.frames.Damage("batch %d is out of bounds or out of order", id)
	}
	l := schema.Location{Bytes: len(data), Records: int(records), Encoding: schema.Encoding(encoding), Refs: int(refs)}
	if _, err := r.codec.Open(data, l); err != nil {
		return r.frames.Damage("%v", err)
	}

	r.balance -= uint64(refs) * maphash.Comparable(r.seed, id)
	r.lastBatch = id
	r.batchBytes += int64(len(data))
	r.Info.Batches++
	return take(id, l, data)
}

func (r *BackupReader) readEnd(payload []byte) error {
	d := core.Decode(payload)
	keys := d.Int()
	batches := d.Int()
	if keys != r.Info.Keys || batches != r.Info.Batches || !d.OK() || r.batchBytes != r.Info.BatchBytes {
		return r.frames.Damage("it does not hold as much as it says")
	}
	if r.balance != 0 {
		return r.frames.Damage("its keys and its batches do not belong together")
	}
	r.Info.Bytes = r.frames.Bytes
	return r.frames.ExpectEnd()
}
