package storetest

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

// The errors of a Disk.
var (
	ErrInjected = errors.New("injected disk fault")
	ErrPowerCut = errors.New("the disk has lost power")
)

// countdown is the number of calls up to and including the one that fails, or 0 if none will.
type countdown int

// isDue counts one call, and reports whether it is the one that fails.
func (c *countdown) isDue() bool {
	if *c == 0 {
		return false
	}
	*c--
	return *c == 0
}

// faults are those that are still to come. A power cut ends them.
type faults struct {
	failRead, failWrite, failSync, cut, cutAfterRemove, fill countdown
	full                                                     bool
	shortWrite                                               int
	cutSeed                                                  uint64
	hold                                                     *Hold
}

// Strikes counts the faults that have actually happened, as opposed to those that were only set.
type Strikes struct {
	// TornWrites are the power cuts that kept some of a file's unsynced sectors and dropped others. PowerCuts are the
	// rest.
	PowerCuts, TornWrites     int
	FailedWrites, FailedSyncs int
	// FullWrites are the writes that found no space.
	FullWrites int
}

// Struck returns the counts since the disk was made.
func (d *Disk) Struck() (struck Strikes) {
	d.locked(func() { struck = d.struck })
	return struck
}

// Disarm takes back the faults that are still to come, and undoes FillAt.
func (d *Disk) Disarm() { d.locked(func() { d.faults = faults{} }) }

// OnPowerCut has f called at the moment of each power cut, while all calls to the disk wait.
// That is the time to copy Badger's files, which a later Close would bring up to date.
func (d *Disk) OnPowerCut(f func()) { d.locked(func() { d.onCut = f }) }

// FillAt has another program take all free space before the nth write from now.
// From then on a write stores what fits into the file as it is, and fails with ENOSPC if there is more.
func (d *Disk) FillAt(nth int) { d.locked(func() { d.fill = countdown(nth) }) }

func (d *Disk) locked(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// FailRead fails the nth read from now; 1 is the next.
func (d *Disk) FailRead(nth int) { d.locked(func() { d.failRead = countdown(nth) }) }

// FailWrite fails the nth write from now, after it has written up to keep bytes.
// The journal ignores a failed write of the zeros that may follow an entry.
func (d *Disk) FailWrite(nth, keep int) {
	d.locked(func() {
		d.failWrite = countdown(nth)
		d.shortWrite = keep
	})
}

// FailSync fails the nth sync of a file or folder from now. As on Linux, what
// was not synced can still be read, but no later sync writes it.
func (d *Disk) FailSync(nth int) { d.locked(func() { d.failSync = countdown(nth) }) }

// CutPower drops all bytes and names that were not synced. Calls fail until RestorePower.
func (d *Disk) CutPower() { d.locked(func() { d.cutPower(func() bool { return false }) }) }

// CutPowerUnevenly is CutPower that keeps a random part of the unsynced sectors, sizes and names.
func (d *Disk) CutPowerUnevenly(seed uint64) { d.locked(func() { d.cutPower(coin(seed)) }) }

// CutPowerAt is CutPowerUnevenly just before the nth call from now that would change or sync something.
func (d *Disk) CutPowerAt(nth int, seed uint64) {
	d.locked(func() {
		d.cut = countdown(nth)
		d.cutSeed = seed
	})
}

// CutPowerAfterRemove is CutPowerUnevenly just after the nth file from now has been removed.
func (d *Disk) CutPowerAfterRemove(nth int, seed uint64) {
	d.locked(func() {
		d.cutAfterRemove = countdown(nth)
		d.cutSeed = seed
	})
}

// RestorePower ends a power cut. Close the store first.
func (d *Disk) RestorePower() { d.locked(func() { d.off = false }) }

// coin returns a seeded source of even odds.
func coin(seed uint64) func() bool {
	random := rand.New(rand.NewPCG(seed, 0))
	return func() bool { return random.IntN(2) == 0 }
}

// countChange counts a call that changes or syncs something, and cuts the power if CutPowerAt chose it.
func (d *Disk) countChange() {
	if d.cut.isDue() {
		d.cutPower(coin(d.cutSeed))
	}
}

// cutPower decides what survives. It asks keep about each unsynced name, size and sector. The caller holds mu.
func (d *Disk) cutPower(keep func() bool) {
	if d.onCut != nil {
		d.onCut()
	}
	torn := false
	paths := slices.AppendSeq(slices.Collect(maps.Keys(d.names)), maps.Keys(d.syncedNames))
	slices.Sort(paths)
	survivors := map[string]*content{}
	for _, path := range slices.Compact(paths) {
		c := d.syncedNames[path]
		if keep() {
			c = d.names[path]
		}
		if c == nil {
			continue
		}
		size := len(c.synced)
		if keep() {
			size = len(c.data)
		}
		torn = c.flush(size, keep) || torn
		c.data = bytes.Clone(c.synced)
		survivors[path] = c
	}

	d.names = survivors
	d.syncedNames = maps.Clone(survivors)
	d.faults = faults{}
	d.off = true
	d.boots++
	if torn {
		d.struck.TornWrites++
	} else {
		d.struck.PowerCuts++
	}
}

// Hold pauses one sync before it has done anything.
type Hold struct {
	reached, released chan struct{}
	once              sync.Once
}

// HoldSync holds the next sync of a file until the Hold is released.
func (d *Disk) HoldSync() *Hold {
	h := &Hold{reached: make(chan struct{}), released: make(chan struct{})}
	d.locked(func() { d.hold = h })
	return h
}

// Reached is closed once a sync waits.
func (h *Hold) Reached() <-chan struct{} { return h.reached }

// Release lets the sync go on, into any fault that was set meanwhile. It may be called again.
func (h *Hold) Release() { h.once.Do(func() { close(h.released) }) }

func (d *Disk) awaitRelease() {
	var h *Hold
	d.locked(func() {
		h = d.hold
		d.hold = nil
	})
	if h != nil {
		close(h.reached)
		<-h.released
	}
}
