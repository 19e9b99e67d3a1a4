package logmode

import (
	"fmt"
	"maps"
	"slices"
)

// Offsets returns what the commit moves, for a prepared transaction to keep.
func (c *Commit) Offsets() map[int]int64 {
	offsets := make(map[int]int64, len(c.places))
	for _, p := range c.places {
		offsets[p.partition] = p.offset
	}
	return offsets
}

// PreparedCommit makes a commit again from its Offsets. Its pins have kept it valid, whoever owns the partitions now.
func (l *Log) PreparedCommit(group string, offsets map[int]int64) (*Commit, error) {
	g, ok := l.groups.Get(group)
	if !ok {
		return nil, fmt.Errorf("group %q of log %q is missing", group, l.Name)
	}
	c := &Commit{group: g}
	for _, partition := range slices.Sorted(maps.Keys(offsets)) {
		c.places = append(c.places, place{partition, offsets[partition]})
	}
	return c, nil
}

// Pin keeps all others from moving the commit's offsets. A sign of -1 lets them go.
func (c *Commit) Pin(sign int) {
	for _, p := range c.places {
		c.group.slots[p.partition].pins += sign
	}
}
