package moments

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

func TestRunPassMatchesGonum(t *testing.T) {
	rng := dense.NewRand(1)
	x, w := dense.FromFunc(3, 1237, func(int, int) float64 { return rng.NormFloat64() }), dense.RandomOrthonormal(rng, 3, 3)
	var y, g, expected mat.Dense
	y.Mul(w, x)
	g.MulElem(&y, &y)
	expected.Mul(&g, y.T())
	expected.Scale(1./1237, &expected)
	m, err := New(series.FromRows(dense.ToRows(x)...), 16).RunPass(t.Context(), w, 1, 0, func(t *Tile) { kernel.MulElem(t.G, t.Y, t.Y) })
	if err != nil || !mat.EqualApprox(m.GY, &expected, 1e-5) {
		t.Errorf("got %v, %v; expected %v", m.GY, err, &expected)
	}
}

// Repeating each value for k of N samples makes the variance of a mean product k / N.
func TestEstimateVarianceAccountsForAutocorrelation(t *testing.T) {
	const n, sampleCount = 12, 1 << 15
	for _, holdLength := range []int{1, 32} {
		rng, x := dense.NewRand(2), series.NewBlock(n, sampleCount)
		for i := range n {
			for t, row := 0, x.Row(i); t < sampleCount; t++ {
				if row[t] = row[t/holdLength*holdLength]; t%holdLength == 0 {
					row[t] = float32(rng.NormFloat64())
				}
			}
		}
		m, err := New(x, 16).RunPass(t.Context(), dense.Identity(n), 1, 0, func(t *Tile) { t.G.Copy(t.Y) })
		got := mat.Sum(m.EstimateVariance(func(int, int) (float64, float64) { return 1, 0 })) / (n * (n - 1)) * sampleCount
		if err != nil || math.Abs(got/float64(holdLength)-1) > 0.15 {
			t.Errorf("N times the variance is %.2f, expected %d: %v", got, holdLength, err)
		}
	}
}

func TestComputeOutputsSpacesTilesEvenly(t *testing.T) {
	for _, c := range []struct{ cols, requested, expected int }{{100_000, 5000, 5120}, {5000, 4900, 5000}, {100, 4096, 100}} {
		x := series.NewBlock(1, c.cols)
		for i := range c.cols {
			x.Row(0)[i] = float32(i)
		}
		y := New(x, 16).ComputeOutputs(dense.Identity(1), c.requested).Row(0)
		if len(y) != c.expected || len(slices.Compact(slices.Clone(y))) != c.expected || !slices.IsSorted(y) || float64(y[c.expected-1]) < 0.75*float64(c.cols) {
			t.Errorf("requested %d of %d samples, got %d, up to sample index %v", c.requested, c.cols, len(y), y[len(y)-1])
		}
	}
}

func TestSelectBatchUsesEveryTileBeforeItRepeatsOne(t *testing.T) {
	const tileCount, tileWidth = 30, 1024
	data, cursor := New(series.NewBlock(1, 32*tileWidth), 16), 0
	data.X.Cols = tileCount * tileWidth
	var useCounts [tileCount]int
	for range tileCount / 5 {
		m, err := data.SelectBatch(&cursor, 5*tileWidth).RunPass(t.Context(), dense.Identity(1), 1, 0, func(t *Tile) { useCounts[t.Start/tileWidth]++ })
		if err != nil || m.SampleCount != 5*tileWidth {
			t.Fatalf("got %d samples, %v; expected %d", m.SampleCount, err, 5*tileWidth)
		}
	}
	if slices.Min(useCounts[:]) != 1 {
		t.Errorf("the tiles were used %v times, expected once each", useCounts)
	}
}
