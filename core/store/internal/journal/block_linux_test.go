package journal

import (
	"syscall"
	"testing"
)

func TestSpaceIsCountedInFragmentsWhateverTheSizeOfATransfer(t *testing.T) {
	total, free := spaceOf(&syscall.Statfs_t{Bsize: 1 << 20, Frsize: 4 << 10, Blocks: 1000, Bfree: 20, Bavail: 10})
	if total != 4000<<10 || free != 40<<10 {
		t.Errorf("%d of %d bytes are free", free, total)
	}
}
