package whiten_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/dense"
	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

// generateMixture returns Gaussian noise of the given rank, with quantize applied to each value.
func generateMixture(rng *rand.Rand, channels, rank int, condition float64, quantize func(channel int, v float64) float64) series.Block {
	noise := dense.FromFunc(rank, 3000, func(int, int) float64 { return rng.NormFloat64() })
	x := dense.Mul(samples.RandomMixing(channels, rank, condition, rng.Uint64()), noise)
	x.Apply(func(i, _ int, v float64) float64 { return quantize(i, v) }, x)
	return series.FromRows(dense.ToRows(x)...)
}

func toObservationMatrix(x series.Block) *mat.Dense {
	return dense.FromFunc(x.Cols, x.Rows, func(t, i int) float64 { return float64(x.Row(i)[t]) })
}

func TestFitWhitensRegardlessOfChannelUnits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := dense.NewRand(rapid.Uint64().Draw(t, "seed"))
		channels := rapid.IntRange(2, 9).Draw(t, "channels")
		rank := rapid.IntRange(2, channels).Draw(t, "rank")
		units := make([]float64, channels)
		for i := range units {
			units[i] = math.Pow(10, float64(rng.IntN(41)-20))
		}
		x := generateMixture(rng, channels, rank, rapid.Float64Range(1, 1000).Draw(t, "condition"), func(i int, v float64) float64 { return (v + 3) * units[i] })
		original := toObservationMatrix(x)
		z, w, err := whiten.Fit(t.Context(), x, whiten.Settings{})
		if err != nil || w.Rank != rank {
			t.Fatalf("got %+v, %v; expected rank %d", w, err, rank)
		}
		var covariance mat.SymDense
		stat.CovarianceMatrix(&covariance, toObservationMatrix(z), nil)
		if !mat.EqualApprox(&covariance, dense.Identity(rank), 2e-3) {
			t.Fatalf("the covariance is\n%.4f", mat.Formatted(&covariance))
		}
		original.Apply(func(_, i int, v float64) float64 { return v - w.Mean[i] }, original)
		if !mat.EqualApprox(dense.MulT(original, w.Matrix), toObservationMatrix(z), 5e-3) {
			t.Fatal("Matrix (x - Mean) differs from z")
		}
	})
}

func TestRankExcludesQuantizationNoiseButKeepsBinarySignals(t *testing.T) {
	rng := dense.NewRand(1)
	roundToGrid := func(_ int, v float64) float64 { return math.Round(v*200) / 32768 }
	for name, c := range map[string]struct {
		x     series.Block
		steps []float64
		rank  int
	}{
		"known step":     {generateMixture(rng, 3, 2, 2, roundToGrid), []float64{1. / 32768, 1. / 32768, 1. / 32768}, 2},
		"unknown step":   {generateMixture(rng, 5, 4, 2, roundToGrid), nil, 4},
		"zeros and ones": {generateMixture(rng, 3, 3, 2, func(_ int, v float64) float64 { return max(0, math.Copysign(1, v)) }), []float64{1, 1, 1}, 3},
	} {
		if _, w, err := whiten.Fit(t.Context(), c.x, whiten.Settings{Steps: c.steps}); err != nil || w.Rank != c.rank {
			t.Errorf("%s: got %+v, %v; expected rank %d", name, w, err, c.rank)
		}
	}
}

func TestRankExcludesDecimalRoundingNoise(t *testing.T) {
	for digits := 3; digits <= 7; digits++ {
		for _, unit := range []float64{3e-6, 1, 47} {
			roundToDigits := func(_ int, v float64) float64 {
				v, _ = strconv.ParseFloat(strconv.FormatFloat(v*unit, 'g', digits, 64), 64)
				return v
			}
			for _, rank := range []int{7, 8} {
				if _, w, err := whiten.Fit(t.Context(), generateMixture(dense.NewRand(1), 8, rank, 20, roundToDigits), whiten.Settings{}); err != nil {
					t.Fatal(err)
				} else if w.Rank != rank {
					t.Errorf("%d digits in units of %g: rank %d, expected %d", digits, unit, w.Rank, rank)
				}
			}
		}
	}
}

func TestFitRejectsInvalidInput(t *testing.T) {
	for expected, x := range map[string]series.Block{
		"channel 2: sample 1 is NaN": series.FromRows([]float64{1, 2, 3}, []float64{1, math.NaN(), 3}),
		"constant":                   series.FromRows([]float64{1, 1, 1}, []float64{0, 0, 0}),
		"only 1 independent signal":  series.FromRows([]float64{1, 2, 4}, []float64{2, 4, 8}),
		"cannot whiten":              {},
	} {
		if _, _, err := whiten.Fit(t.Context(), x, whiten.Settings{Dimensions: 2}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

// 150 channels span several blocks of both the covariance and the eigendecomposition kernels.
func TestMeasureEstimatesRankOf150Channels(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: 150 channels")
	}
	const channels, sampleCount = 150, 3000
	for _, rank := range []int{channels, 70} {
		rng := dense.NewRand(1)
		drawGaussian := func(int, int) float64 { return rng.NormFloat64() }
		exact := dense.Mul(dense.T(dense.RandomOrthonormal(rng, rank, channels)), dense.FromFunc(rank, sampleCount, drawGaussian))
		var expected mat.SymDense
		stat.CovarianceMatrix(&expected, exact.T(), nil)
		expected.ScaleSym((sampleCount-1.0)/sampleCount, &expected)
		m, err := whiten.Measure(t.Context(), dense.ToFloat32(exact), nil)
		if err != nil || m.Rank != rank || !mat.EqualApprox(m.Covariance, &expected, 1e-5) {
			t.Errorf("rank %d was measured as %d, or its covariance differs (%v)", rank, m.Rank, err)
		}
	}
}
