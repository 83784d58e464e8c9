package kernel_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/kernel"
	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/series"
)

func TestRowKernelsMatchFormulas(t *testing.T) {
	computeElement := func(i, j int) float64 { return float64(1 + (7*i+3*j)%11) }
	for _, shape := range [][2]int{{2, 3}, {6, 1100}, {1030, 5}} { // smaller and larger than cachedOnes
		rows, cols := shape[0], shape[1]
		x, sums, oddRowSums, norms := series.NewBlock(rows, cols), make([]float64, cols), make([]float64, cols), make([]float64, rows)
		for i := range rows {
			for j := range cols {
				v := computeElement(i, j)
				x.Row(i)[j], sums[j], oddRowSums[j], norms[i] = float32(v), sums[j]+v, oddRowSums[j]+v*float64(i%2), math.Hypot(norms[i], v)
			}
		}
		for name, c := range map[string]struct {
			run      func(y series.Block) series.Block
			expected func(i, j int) float64
		}{
			"NormalizeColumnSums": {func(y series.Block) series.Block { kernel.NormalizeColumnSums(y, series.NewBlock(1, cols)); return y }, func(i, j int) float64 { return computeElement(i, j) / sums[j] }},
			"Reciprocal":          {func(y series.Block) series.Block { kernel.Reciprocal(y, y, 2); return y }, func(i, j int) float64 { return 1 / (computeElement(i, j) + 2) }},
			"ClampMin":            {func(y series.Block) series.Block { kernel.ClampMin(y, 4.5); return y }, func(i, j int) float64 { return max(computeElement(i, j), 4.5) }},
			"SetRowNorms":         {func(y series.Block) series.Block { kernel.SetRowNorms(y, 3); return y }, func(i, j int) float64 { return 3 * computeElement(i, j) / norms[i] }},
			"SumRows": {
				func(y series.Block) series.Block { kernel.SumRows(y.SliceRows(0, 2), x); return y.SliceRows(0, 2) },
				func(i, j int) float64 { return []float64{sums[j] - oddRowSums[j], oddRowSums[j]}[i] },
			},
		} {
			y := c.run(x.Clone())
			for i := range y.Rows {
				for j, got := range y.Row(i) {
					if !(math.Abs(float64(got)/c.expected(i, j)-1) < 1e-4) {
						t.Fatalf("%s of %v: element %d, %d is %g, expected %g", name, shape, i, j, got, c.expected(i, j))
					}
				}
			}
		}
	}
}

func TestApproxQuantileMatchesExactQuantile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, fraction := rapid.SliceOfN(rapid.Float32Range(1e-30, 1e30), 1, 50).Draw(t, "x"), rapid.Float64Range(0, 1).Draw(t, "fraction")
		expected := slices.Sorted(slices.Values(x))[min(int(fraction*float64(len(x))), len(x)-1)]
		if got := kernel.ApproxQuantile(append(x, 0, -1), fraction); math.Abs(float64(got/expected)-1) > 0.1 {
			t.Errorf("got %g, expected %g", got, expected)
		}
	})
	if got := kernel.ApproxQuantile([]float32{0, -1}, 0.5); got != 0 {
		t.Errorf("got %g without positive elements, expected 0", got)
	}
}
