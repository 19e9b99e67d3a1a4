// Package storetest provides an in-memory disk for store.Options.FS that injects faults: power cuts, torn writes,
// failed syncs and a full disk. Start with [Disk]; faults.go has the methods that set the faults.
package storetest

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"sync"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// Disk holds a journal in memory and knows which of it was synced. Keep the
// same Disk across restarts; Badger's files stay on the real one. It is safe for concurrent use.
type Disk struct {
	mu sync.Mutex
	// names is what a process sees, and syncedNames what outlasts a power cut.
	names, syncedNames map[string]*content
	off                bool
	// boots counts the power cuts; a file that was opened before one is useless after it.
	boots int
	syncs int
	// capacity is what Space reports, and foreign how much of it other programs have taken.
	capacity, foreign int64
	faults
	struck Strikes
	onCut  func()
}

// NewDisk returns an empty disk that works.
func NewDisk() *Disk {
	return &Disk{names: map[string]*content{}, syncedNames: map[string]*content{}, capacity: 1 << 40}
}

// Open implements store.FS.
func (d *Disk) Open(path string, create bool) (journal.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if create {
		d.countChange()
	}
	var err error
	switch exists := d.names[path] != nil; {
	case d.off:
		err = ErrPowerCut
	case create && exists:
		err = fs.ErrExist
	case create:
		d.names[path] = newContent(nil)
	case !exists:
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &file{disk: d, content: d.names[path], boot: d.boots}, nil
}

// Remove implements store.FS. Without power it does nothing, like an unlink that the cut undid.
func (d *Disk) Remove(path string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.countChange()
	if d.off {
		return nil
	}
	if d.names[path] == nil {
		return &fs.PathError{Op: "remove", Path: path, Err: fs.ErrNotExist}
	}
	delete(d.names, path)
	if d.cutAfterRemove.isDue() {
		d.cutPower(coin(d.cutSeed))
	}
	return nil
}

// Sizes implements store.FS.
func (d *Disk) Sizes(dir string) (map[string]int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.off {
		return nil, ErrPowerCut
	}
	sizes := map[string]int64{}
	for path, c := range d.names {
		if isIn(dir, path) {
			sizes[filepath.Base(path)] = int64(len(c.data))
		}
	}
	return sizes, nil
}

// SyncDir implements store.FS.
func (d *Disk) SyncDir(dir string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.countChange()
	if d.off {
		return ErrPowerCut
	}
	if d.failSync.isDue() {
		d.struck.FailedSyncs++
		return ErrInjected
	}
	maps.DeleteFunc(d.syncedNames, func(path string, _ *content) bool { return isIn(dir, path) })
	for path, c := range d.names {
		if isIn(dir, path) {
			d.syncedNames[path] = c
		}
	}
	return nil
}

// Space implements store.FS. Only the reading is limited: writes go on past it, unless FillAt stops them.
func (d *Disk) Space(string) (total, free int64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.full {
		return d.capacity, 0, nil
	}
	free = d.capacity - d.foreign
	for _, c := range d.names {
		free -= int64(len(c.data))
	}
	return d.capacity, max(free, 0), nil
}

// SetSpace sets the disk's size, and how much of it other programs have taken.
func (d *Disk) SetSpace(capacity, foreign int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = capacity
	d.foreign = foreign
}

func isIn(dir, path string) bool { return filepath.Dir(path) == filepath.Clean(dir) }

// Syncs is the number of file syncs that have succeeded.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

// Files returns a copy of each file, by path.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := make(map[string][]byte, len(d.names))
	for path, c := range d.names {
		files[path] = bytes.Clone(c.data)
	}
	return files
}

// SetFile makes or overwrites a file durably, behind the back of those who have it open.
func (d *Disk) SetFile(path string, data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.names[path]; c != nil {
		*c = *newContent(data)
	} else {
		d.names[path] = newContent(data)
	}
	d.syncedNames[path] = d.names[path]
}
