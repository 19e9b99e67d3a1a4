package logmode

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// readCursorMark opens a read's cursor. No other position starts with it.
const readCursorMark = "c"

// cursor is a reader's place in a log.
type cursor struct {
	log store.ResourceID
	// only is the one partition that it covers, or nil for all, those added later too.
	only *int
	// turn is the partition at which a read starts to look, so that none starves.
	turn int
	// offsets holds the next offset in each covered partition.
	offsets []int64
}

func (c *cursor) encode() api.Position {
	only := 0
	if c.only != nil {
		only = *c.only + 1
	}
	raw := core.AppendUvarints(make([]byte, 0, 32), uint64(c.log), uint64(only), uint64(c.turn))
	for _, offset := range c.offsets {
		raw = binary.AppendUvarint(raw, uint64(offset))
	}
	return sealCursor(readCursorMark, raw)
}

func decodeCursor(text api.Position) (cursor, bool) {
	d := openCursor(readCursorMark, text)
	c := cursor{log: store.ResourceID(d.Uint())}
	if only := int(d.Int()); only > 0 {
		c.only = new(only - 1)
	}
	c.turn = int(d.Int())
	for d.More() {
		c.offsets = append(c.offsets, d.Int())
	}
	return c, d.OK() && len(c.offsets) > 0 && (c.only == nil || len(c.offsets) == 1)
}

// sealCursor adds a checksum, so that a cursor that was cut or mistyped is refused and not misread.
func sealCursor(mark string, raw []byte) api.Position {
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return api.Position(mark + base64.RawURLEncoding.EncodeToString(raw))
}

func openCursor(mark string, text api.Position) core.Decoder {
	encoded, marked := strings.CutPrefix(string(text), mark)
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	end := len(raw) - crc32.Size
	if !marked || err != nil || end < 0 || binary.BigEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		d := core.Decode(nil)
		d.Fail()
		return d
	}
	return core.Decode(raw[:end])
}
