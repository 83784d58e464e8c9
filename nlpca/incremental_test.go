package nlpca

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/whiten"
)

// From random weights, the batch iteration needs over ten passes for these.
func TestNewtonSeparatesWideInputInFewPasses(t *testing.T) {
	for seed, families := range []string{"laplace ", "laplace uniform "} {
		result, global := fitFamilies(t, strings.Repeat(families, 50/len(strings.Fields(families))), Settings{Seed: uint64(seed)})
		if sir := slices.Min(metrics.SIR(global)); sir < 18 || result.Passes > 8 || !result.Converged {
			t.Errorf("%s: the lowest SIR is %.1f dB after %.1f passes, converged: %v; expected 18 dB within 8", families, sir, result.Passes, result.Converged)
		}
	}
}

func TestIncrementalStartKeepsWeightsOrthonormalAndThePassLimit(t *testing.T) {
	for _, maxPasses := range []int{0, 3} {
		result, _ := fitFamilies(t, strings.Repeat("laplace gaussian ", 24), Settings{MaxPasses: maxPasses})
		if !mat.EqualApprox(dense.MulT(result.W, result.W), dense.Identity(48), 1e-9) {
			t.Errorf("MaxPasses %d: W is not orthonormal", maxPasses)
		}
		if maxPasses > 0 && result.Passes > float64(maxPasses) {
			t.Errorf("got %g passes, expected at most %d", result.Passes, maxPasses)
		}
	}
}

// Near a saddle point, each step turns a pair of sparse sources only a little further than the last.
func TestNewtonSolvesASlowPairWithoutFullPasses(t *testing.T) {
	const n, sampleCount, activeFraction = 48, 20000, 0.03
	rng := dense.NewRand(1)
	sources := dense.FromFunc(n, sampleCount, func(int, int) float64 {
		if rng.Float64() < activeFraction {
			return rng.NormFloat64()
		}
		return 0.01 * rng.NormFloat64()
	})
	z, whitener, err := whiten.Fit(t.Context(), dense.ToFloat32(sources), whiten.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	result, err := Fit(t.Context(), z, Settings{})
	if err != nil {
		t.Fatal(err)
	}
	f := &fitter{Settings: Settings{}.WithDefaults(), data: moments.New(z, 16), w: result.W}
	sin, cos := math.Sincos(0.7)
	kernel.Rotate(dense.View(f.w).SliceRows(0, 2), []kernel.Rotation{{Cos: cos, Sin: sin}})
	if _, err := f.fitNewton(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	if sir := slices.Min(metrics.SIR(dense.Mul(f.w, whitener.Matrix))); sir < 27 || f.passes > 5 || result.Passes > 7 {
		t.Errorf("the lowest SIR is %.1f dB after %.1f passes, and the cold start took %.1f; expected 27 dB within 5 and 7", sir, f.passes, result.Passes)
	}
}
