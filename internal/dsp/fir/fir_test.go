package fir

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/series"
)

func newNoise(rng *rand.Rand, rows, cols int) series.Block {
	b := series.NewBlock(rows, cols)
	for i := range b.Data {
		b.Data[i] = float32(rng.NormFloat64())
	}
	return b
}

func applyFilters(x, taps series.Block, zeroLagIndex int) series.Reader {
	info := series.Info{Channels: series.Numbered("out", taps.Rows/x.Rows), Frames: x.Cols}
	return Apply(series.Signal{Block: x}, info, taps, zeroLagIndex)
}

func TestApplyMatchesDirectConvolution(t *testing.T) {
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		inputCount, outputCount, tapCount := 1+rng.IntN(3), 1+rng.IntN(3), 1+rng.IntN(5000)
		x, taps, zeroLagIndex := newNoise(rng, inputCount, 1+rng.IntN(2*ChunkSamples)), newNoise(rng, inputCount*outputCount, tapCount), rng.IntN(tapCount)
		x.Row(0)[rng.IntN(x.Cols)] = float32(math.NaN())
		y, err := series.Load(t.Context(), applyFilters(x, taps, zeroLagIndex))
		if err != nil {
			t.Fatal(err)
		}
		for _, outputIndex := range []int{0, x.Cols - 1, min(ChunkSamples, x.Cols-1), rng.IntN(x.Cols), rng.IntN(x.Cols)} {
			i, expected := rng.IntN(outputCount), 0.0
			for j := range inputCount {
				for k, tap := range taps.Row(i*inputCount + j) {
					if inputIndex := outputIndex + zeroLagIndex - k; inputIndex >= 0 && inputIndex < x.Cols && !math.IsNaN(float64(x.Row(j)[inputIndex])) {
						expected += float64(tap * x.Row(j)[inputIndex])
					}
				}
			}
			if got := float64(y.Row(i)[outputIndex]); !(math.Abs(got-expected) < 1e-3) {
				t.Errorf("seed %d: output %d at %d is %g, expected %g", seed, i, outputIndex, got, expected)
			}
		}
	}
}

func TestOutputIsIndependentOfReadBoundaries(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	r := applyFilters(newNoise(rng, 1, 2*ChunkSamples+100), newNoise(rng, 1, 1500), 700)
	full, err := series.Load(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, full.Cols).Draw(t, "from")
		partial := series.NewBlock(1, rapid.IntRange(0, full.Cols-from).Draw(t, "length"))
		if err := r.ReadAt(partial, from); err != nil || !slices.Equal(partial.Row(0), full.Row(0)[from:][:partial.Cols]) {
			t.Fatalf("the partial read differs from the full read (error: %v)", err)
		}
	})
}
