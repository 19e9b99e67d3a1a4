package recordbatch

import "testing"

func TestASmallBatchNeverGetsTheScratchOfALargeOne(t *testing.T) {
	const small = 4 << 10
	for range 10 {
		putScratch(scratchOf(4 << 20))
		if size := cap(*scratchOf(small)); size < small || size > 2*small {
			t.Fatalf("got %d bytes for %d", size, small)
		}
	}
}
