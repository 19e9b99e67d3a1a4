// Package backup owns the framing of a backup stream: its header, and frames
// whose checksums are chained, so that none can be changed, dropped or moved.
package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/tandem-mq/tandem/core"
)

// Version is that of the framing and of the frames' contents. The layout is described in docs/storage.md.
const Version = 1

const (
	magic            = "TANDEMBK"
	headerBytes      = 20
	frameHeaderBytes = 13
)

// Kind says what a frame holds.
type Kind byte

// The kinds, in the order in which they come.
const (
	Summary Kind = 'S'
	Keys    Kind = 'K'
	Batch   Kind = 'B'
	End     Kind = 'E'
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Writer writes frames.
type Writer struct {
	out io.Writer
	// chain is the running checksum of the header and all payloads so far.
	chain uint32
	// Bytes counts what has been written.
	Bytes int64
}

// NewWriter writes the header. dataFormat is the version of the keys and records.
func NewWriter(out io.Writer, dataFormat uint32) (*Writer, error) {
	w := &Writer{out: out}
	header := le.AppendUint32([]byte(magic), Version)
	header = le.AppendUint32(header, dataFormat)
	w.chain = crc32.Checksum(header, castagnoli)
	return w, w.write(le.AppendUint32(header, w.chain))
}

// Write writes one frame that holds the parts end to end.
func (w *Writer) Write(kind Kind, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
		w.chain = crc32.Update(w.chain, castagnoli, part)
	}
	header := le.AppendUint32([]byte{byte(kind)}, uint32(size))
	header = le.AppendUint32(header, w.chain)
	err := w.write(le.AppendUint32(header, crc32.Checksum(header, castagnoli)))
	for i := 0; err == nil && i < len(parts); i++ {
		err = w.write(parts[i])
	}
	return err
}

func (w *Writer) write(data []byte) error {
	n, err := w.out.Write(data)
	w.Bytes += int64(n)
	return err
}

// Reader reads frames, and passes on none that fails its checksum.
type Reader struct {
	in    io.Reader
	chain uint32
	// Bytes counts what has been read, and frameAt is where the last frame starts.
	Bytes, frameAt int64
}

// NewReader reads the header. It refuses keys and records that are newer than dataFormat.
func NewReader(in io.Reader, dataFormat uint32) (*Reader, error) {
	r := &Reader{in: in}
	header, err := r.read(headerBytes)
	known := min(len(header), len(magic))
	if string(header[:known]) != magic[:known] || known == 0 && errors.Is(err, core.Damaged) {
		return nil, core.Errorf(core.Invalid, "this is not a Tandem backup; name the file that a backup wrote, "+
			"and unpack it first if it was compressed")
	}
	if err != nil {
		return nil, err
	}

	r.chain = crc32.Checksum(header[:16], castagnoli)
	if r.chain != le.Uint32(header[16:]) {
		return nil, r.Damage("its header fails its checksum")
	}
	if framing, data := le.Uint32(header[8:]), le.Uint32(header[12:]); framing > Version || data > dataFormat {
		return nil, core.Errorf(core.Invalid, "the backup has format %d with data format %d, "+
			"and this build reads up to %d and %d; run a newer Tandem", framing, data, Version, dataFormat)
	}
	return r, nil
}

// Next returns a frame in memory of its own.
func (r *Reader) Next() (Kind, []byte, error) {
	r.frameAt = r.Bytes
	header, err := r.read(frameHeaderBytes)
	if err != nil {
		return 0, nil, err
	}
	if crc32.Checksum(header[:9], castagnoli) != le.Uint32(header[9:]) {
		return 0, nil, r.Damage("a frame's header fails its checksum")
	}
	size := le.Uint32(header[1:])
	if size > core.StoredBatchBytes {
		return 0, nil, r.Damage("a frame is larger than any that a server writes")
	}

	payload, err := r.read(int(size))
	if err != nil {
		return 0, nil, err
	}
	r.chain = crc32.Update(r.chain, castagnoli, payload)
	if r.chain != le.Uint32(header[5:]) {
		return 0, nil, r.Damage("a frame fails its checksum")
	}
	return Kind(header[0]), payload, nil
}

// read returns the next size bytes. It allocates as they arrive, so a damaged length cannot claim much memory.
func (r *Reader) read(size int) ([]byte, error) {
	const first = 1 << 20
	data := make([]byte, min(size, first))
	n, err := io.ReadFull(r.in, data)
	data = data[:n]
	if err == nil && n < size {
		buffer := bytes.NewBuffer(data)
		_, err = io.CopyN(buffer, r.in, int64(size-n))
		data = buffer.Bytes()
	}
	r.Bytes += int64(len(data))
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped EOF is a failure of the source
		err = core.Errorf(core.Damaged, "the backup is cut off after %d bytes; copy it again, or use another", r.Bytes)
	}
	return data, err
}

// ExpectEnd refuses bytes behind the last frame.
func (r *Reader) ExpectEnd() error {
	r.frameAt = r.Bytes
	_, err := io.ReadFull(r.in, make([]byte, 1))
	if err == nil {
		return r.Damage("more bytes follow its end")
	}
	if err == io.EOF { //nolint:errorlint // as in read
		return nil
	}
	return err
}

// Damage is the error for a fault in the last frame.
func (r *Reader) Damage(format string, args ...any) error {
	return core.Errorf(core.Damaged, "the backup is damaged at byte %d: %s; copy it again, or use another",
		r.frameAt, fmt.Sprintf(format, args...))
}
