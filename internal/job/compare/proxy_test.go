package compare

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/series"
)

// Two outputs contain known crosstalk, and identical noise at -14 dB.
func TestCancelCrosstalkIgnoresCorrelatedNoise(t *testing.T) {
	const sampleCount, gain01, gain10, noiseLevel = 1 << 17, 0.01, -0.02, 0.2
	for name, test := range map[string]struct {
		envelope               func(source, sample int) float64
		expected01, expected10 float64 // the off-diagonal elements of the corrected unmixing
	}{
		"intermittent sources": {func(source, sample int) float64 { return float64(sample >> (12 + source) & 1) }, -gain01, -gain10},
		"stationary sources":   {func(int, int) float64 { return 1 }, 0, 0},
	} {
		rng, y := dense.NewRand(1), series.NewBlock(2, sampleCount)
		for k := range sampleCount {
			a, b, n := test.envelope(0, k)*rng.NormFloat64(), test.envelope(1, k)*rng.NormFloat64(), noiseLevel*rng.NormFloat64()
			y.Row(0)[k], y.Row(1)[k] = float32(a+gain01*b+n), float32(b+gain10*a+n)
		}
		initial := refine.Estimate{W: dense.Identity(2), Crosstalk: mat.NewDense(2, 2, []float64{0, 2e-5, 2e-5, 0})}
		got, err := cancelCrosstalk(t.Context(), y, initial)
		if err != nil {
			t.Fatal(err)
		}
		if math.Abs(got.W.At(0, 1)-test.expected01) > 0.004 || math.Abs(got.W.At(1, 0)-test.expected10) > 0.004 {
			t.Errorf("%s: got the correction %.4f", name, mat.Formatted(got.W))
		}
		if improved := got.Crosstalk.At(0, 1) < initial.Crosstalk.At(0, 1); improved != (test.expected01 != 0) {
			t.Errorf("%s: got a predicted crosstalk of %g", name, got.Crosstalk.At(0, 1))
		}
	}
}
