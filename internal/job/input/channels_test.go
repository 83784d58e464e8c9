package input

import (
	"slices"
	"testing"

	"github.com/bss/bss/series"
)

func TestResampleNearestPreservesTimeline(t *testing.T) {
	r := series.Signal{Block: series.FromRows([]float32{0, 1, 2, 3, 4, 5})}
	for sampleCount, expected := range map[int][]float32{3: {2, 4}, 12: {1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 5}} {
		got := series.NewBlock(1, sampleCount-1)
		if err := resampleNearest(r, sampleCount).ReadAt(got, 1); err != nil || !slices.Equal(got.Row(0), expected) {
			t.Errorf("%d samples: got %v, %v; expected %v", sampleCount, got.Row(0), err, expected)
		}
	}
}
