package store

import (
	"sort"

	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

const (
	// zoneHolders is how many holders a zone has when it is made.
	zoneHolders = 512
	// Past maxZones, neighbours are joined.
	maxZones = 1 << 16
)

// zone is the keys from start up to the next zone's start.
type zone struct {
	start string
	// held covers every batch that a key in the zone holds, and recent those of the keys that were put since a scan
	// began.
	held, recent idRange
}

// zones is a zone map: it divides the key space, and says which batches each part may hold, so that a search for a
// batch's holders can leave out most of it. Puts only widen a zone's range. A scan replaces the zones that it has
// read with exact ones. It is not stored; a start has one zone that may hold anything.
type zones []zone

func oneZone() zones { return zones{{start: Key(schema.FirstResource, 0, 0), held: allBatches}} }

// find returns the index of a key's zone.
func (z zones) find(key string) int {
	return max(0, sort.Search(len(z), func(i int) bool { return z[i].start > key })-1)
}

// end is where the zone at i ends.
func (z zones) end(i int) string {
	if i+1 < len(z) {
		return z[i+1].start
	}
	return "\xff"
}

// notePut widens the ranges of a key's zone to cover the batch that the key holds.
func (z zones) notePut(key string, id BatchID) {
	in := &z[z.find(key)]
	in.held = in.held.with(idRange{id, id})
	in.recent = in.recent.with(idRange{id, id})
}

// beginScan starts the recent ranges anew. The scan's snapshot must show all that is staged now.
func (z zones) beginScan() {
	for i := range z {
		z[i].recent = idRange{}
	}
}

// endScan returns the zones that a scan has made, widened by what was put meanwhile.
func (z zones) endScan(scanned zones) zones {
	for i, old := range z {
		if old.recent.isEmpty() {
			continue
		}
		for j := scanned.find(old.start); j < len(scanned) && scanned[j].start < z.end(i); j++ {
			scanned[j].held = scanned[j].held.with(old.recent)
		}
	}
	return scanned
}

// add appends a zone. At the limit it first halves their number by joining neighbours.
func (z zones) add(next zone) zones {
	if len(z) == maxZones {
		for i := range maxZones / 2 {
			z[i] = zone{start: z[2*i].start, held: z[2*i].held.with(z[2*i+1].held)}
		}
		z = z[:maxZones/2]
	}
	return append(z, next)
}

// scan visits the holders in the zones whose ranges are wanted, until visit fails. It returns the zones as they are
// then.
func (z zones) scan(v *kv.View, wanted func(idRange) bool, visit func(key string, value []byte) error) (zones, error) {
	scanned := make(zones, 0, len(z))
	for i := 0; i < len(z); i++ {
		if !wanted(z[i].held) {
			scanned = scanned.add(z[i])
			continue
		}
		start := z[i].start
		for i+1 < len(z) && wanted(z[i+1].held) {
			i++
		}
		scanned = scanned.add(zone{start: start})

		count := 0
		err := scanHolders(v, start, z.end(i), func(key string, value []byte) error {
			if count == zoneHolders {
				scanned = scanned.add(zone{start: key})
				count = 0
			}
			last := &scanned[len(scanned)-1]
			id := HeldBatch(value)
			last.held = last.held.with(idRange{id, id})
			count++
			return visit(key, value)
		})
		if err != nil {
			return nil, err
		}
	}
	return scanned, nil
}

// scanHolders visits the keys in the range [from, to) that hold a batch.
func scanHolders(v *kv.View, from, to string, visit func(key string, value []byte) error) error {
	// A seek costs about as much as passing this many keys.
	const longestPass = 64
	var fault error
	for from != "" && from < to && fault == nil {
		start := from
		passed := 0
		from = ""
		err := v.Scan(schema.CommonPrefix(start, to), start, func(key string, value []byte) bool {
			switch {
			case key >= to:
				return false
			case schema.IsHolder(key):
				passed = 0
				fault = visit(key, value)
			case passed < longestPass:
				passed++
			default:
				// A partition's tables that hold batches sort behind its others.
				from = Key(KeyResource(key), KeyPartition(key), HoldsBatch)
			}
			return from == "" && fault == nil
		})
		if err != nil {
			return err
		}
	}
	return fault
}
