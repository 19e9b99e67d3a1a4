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

// readCursorPrefix begins a read's cursor, and no other kind of position.
const readCursorPrefix = "c"

// readCursor is a reader's position in a log. Clients get it, encoded, as the "next" of a read.
type readCursor struct {
	// log is the log's epoch, which is its id unless it has been restored.
	log store.ResourceID
	// only is the one partition that it covers. Nil means all, including those that are added later.
	only *int
	// turn is the index in offsets at which the next read begins to choose partitions, so that none starves.
	turn int
	// offsets holds the next offset in each covered partition.
	offsets []int64
}

func (c *readCursor) encode() api.Position {
	only := 0
	if c.only != nil {
		only = *c.only + 1
	}
	raw := core.AppendUvarints(make([]byte, 0, 32), uint64(c.log), uint64(only), uint64(c.turn))
	for _, offset := range c.offsets {
		raw = binary.AppendUvarint(raw, uint64(offset))
	}
	return sealCursor(readCursorPrefix, raw)
}

func decodeReadCursor(text api.Position) (readCursor, bool) {
	d := openCursor(readCursorPrefix, text)
	c := readCursor{log: store.ResourceID(d.Uint())}
	only := int(d.Int())
	if only > 0 {
		c.only = new(only - 1)
	}
	c.turn = int(d.Int())
	for d.More() {
		c.offsets = append(c.offsets, d.Int())
	}
	return c, d.OK() && len(c.offsets) > 0 && (c.only == nil || len(c.offsets) == 1)
}

// sealCursor encodes a cursor with a checksum, so that one that was cut short or mistyped is refused and not misread.
func sealCursor(prefix string, raw []byte) api.Position {
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return api.Position(prefix + base64.RawURLEncoding.EncodeToString(raw))
}

// openCursor undoes sealCursor. If the text is not a sound cursor with that prefix, the decoder has already failed.
func openCursor(prefix string, text api.Position) core.Decoder {
	encoded, hasPrefix := strings.CutPrefix(string(text), prefix)
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	end := len(raw) - crc32.Size
	if !hasPrefix || err != nil || end < 0 || binary.BigEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		d := core.Decode(nil)
		d.Fail()
		return d
	}
	return core.Decode(raw[:end])
}

const groupCursorPrefix = "g"

// groupCursor is all that a member has read since the last commit. Clients get it, encoded, as the "next" of a poll.
type groupCursor struct {
	log, group store.ResourceID
	// seeks is the group's count of seeks when the cursor was made.
	seeks uint64
	// turn is as in a readCursor.
	turn int
	// ranges leaves out the partitions in which nothing was read.
	ranges []offsetRange
}

// offsetRange is what was read of a partition and not committed: from is the committed offset, and to the next to read.
type offsetRange struct {
	partition int
	from, to  int64
}

// reached returns the next offset in each partition that was read. It is nil if c is nil or from before a seek.
func (c *groupCursor) reached(g *group) map[int]int64 {
	if c == nil || c.seeks != g.seeks {
		return nil
	}
	offsets := make(map[int]int64, len(c.ranges))
	for _, r := range c.ranges {
		offsets[r.partition] = r.to
	}
	return offsets
}

func (c *groupCursor) encode() api.Position {
	raw := core.AppendUvarints(make([]byte, 0, 48), uint64(c.log), uint64(c.group), c.seeks, uint64(c.turn))
	for _, r := range c.ranges {
		raw = core.AppendUvarints(raw, uint64(r.partition), uint64(r.from), uint64(r.to-r.from))
	}
	return sealCursor(groupCursorPrefix, raw)
}

func decodeGroupCursor(text api.Position) (*groupCursor, bool) {
	d := openCursor(groupCursorPrefix, text)
	c := &groupCursor{
		log:   store.ResourceID(d.Uint()),
		group: store.ResourceID(d.Uint()),
		seeks: d.Uint(),
		turn:  int(d.Int()),
	}
	for d.More() {
		r := offsetRange{partition: int(d.Int()), from: d.Int()}
		r.to = r.from + d.Int()
		if r.to < r.from {
			d.Fail()
		}
		c.ranges = append(c.ranges, r)
	}
	return c, d.OK()
}
