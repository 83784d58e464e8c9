package sgd

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss/series"
)

func TestSplitBatchesUsesEverySampleOnce(t *testing.T) {
	x := series.NewBlock(2, 1003)
	for k := range x.Cols {
		x.Row(0)[k], x.Row(1)[k] = float32(k), float32(-k)
	}
	for _, size := range []int{1, 7, 100, x.Cols} {
		var values []float32
		batches := SplitBatches(x, size, rand.New(rand.NewPCG(1, 2)))
		for _, batch := range batches {
			values = append(values, batch.X.Row(0)...)
			if peak := float64(slices.Max(batch.X.Row(0))); batch.MaxEnergy != 2*peak*peak {
				t.Fatalf("size %d: MaxEnergy is %v, expected %v", size, batch.MaxEnergy, 2*peak*peak)
			}
		}
		if len(batches) != x.Cols/size || slices.IsSorted(values) || !slices.Equal(slices.Sorted(slices.Values(values)), x.Row(0)) {
			t.Errorf("size %d: %d batches, which are not a shuffled partition of the samples", size, len(batches))
		}
	}
}
