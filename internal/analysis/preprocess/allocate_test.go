package preprocess

import (
	"runtime"
	"slices"
	"testing"

	"github.com/bss/bss/series"
)

func TestAllocateBlockClearsRecycledMemory(t *testing.T) {
	for _, cols := range []int{100, 700_001, 700_001, 700_016} {
		x, expected := allocateBlock(3, cols), series.NewBlock(3, cols)
		if x.Rows != 3 || x.Cols != cols || x.Stride != expected.Stride || !slices.Equal(x.Data, expected.Data) {
			t.Fatalf("the block of %d columns differs from that of series.NewBlock", cols)
		}
		for i := range x.Data {
			x.Data[i] = 1
		}
		runtime.GC()
	}
}
