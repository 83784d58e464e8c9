package nlpca

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/option"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

// generateWhitened returns whitened sources of the space-separated families, and the whitening matrix.
func generateWhitened(t *testing.T, families string, seed uint64) (series.Block, *mat.Dense) {
	t.Helper()
	s, err := samples.Generate(strings.Fields(families), 10000, seed)
	if err != nil {
		t.Fatal(err)
	}
	z, w, err := whiten.Fit(t.Context(), s, whiten.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	return z, w.Matrix
}

// fitFamilies runs Fit on generated sources, and returns the result and the global matrix.
func fitFamilies(t *testing.T, families string, s Settings) (*Result, *mat.Dense) {
	t.Helper()
	z, whitener := generateWhitened(t, families, s.Seed)
	result, err := Fit(t.Context(), z, s)
	if err != nil {
		t.Fatal(err)
	}
	return result, dense.Mul(result.W, whitener)
}

func TestDerivativeAndApplyMatchEval(t *testing.T) {
	y := series.NewBlock(1, 101)
	for i := range y.Cols {
		y.Row(0)[i] = float32(i-50)/13 + 0.01
	}
	for _, g := range append(Nonlinearities(), Tanh(3), Linear) {
		out, derivativeSums, sum := y.Clone(), []float64{0}, 0.0
		g.Apply(out, y, derivativeSums)
		for i, v := range y.Row(0) {
			value, derivative := g.Eval(float64(v))
			upper, _ := g.Eval(float64(v) + 1e-6)
			lower, _ := g.Eval(float64(v) - 1e-6)
			if sum += derivative; math.Abs((upper-lower)/2e-6-derivative) > 1e-3 || math.Abs(value-float64(out.Row(0)[i])) > 1e-4 {
				t.Fatalf("%s at %v: Eval %v, Apply %v, derivative %v, finite difference %v", g.Name, v, value, out.Row(0)[i], derivative, (upper-lower)/2e-6)
			}
		}
		if math.Abs(sum-derivativeSums[0]) > 1e-2 {
			t.Errorf("%s: derivatives sum to %v, expected %v", g.Name, derivativeSums[0], sum)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("tanh:2.5")
	f.Add("CUBE")
	f.Add("tanh:nan")
	f.Fuzz(func(t *testing.T, name string) {
		if g, err := Parse(name); err == nil {
			reparsed, err := Parse(g.Name)
			if value, _ := g.Eval(1); err != nil || reparsed.Name != g.Name || math.IsNaN(value) {
				t.Errorf("%q gave %q, with g(1) = %v: %v", name, g.Name, value, err)
			}
		}
	})
}

func TestBatchSeparatesWithEveryNonlinearity(t *testing.T) {
	custom := Nonlinearity{Name: "atan", Eval: func(y float64) (float64, float64) { return math.Atan(y), 1 / (1 + y*y) }}
	for _, g := range append(Nonlinearities(), custom) {
		families := "uniform laplace bimodal bursty"
		if g.Name == Skew.Name {
			families = "exponential exponential uniform"
		}
		for _, algorithm := range Algorithms() {
			result, global := fitFamilies(t, families, Settings{Algorithm: algorithm, Nonlinearity: g})
			if sir := metrics.SIR(global); slices.Min(sir) < 20 || !result.Converged {
				t.Errorf("%s with %s: SIR %.0f, converged %v", algorithm, g.Name, sir, result.Converged)
			}
		}
	}
}

func TestFixedSignTanhSeparatesOnlySubGaussianSources(t *testing.T) {
	for families, expectedConverged := range map[string]bool{"uniform uniform": true, "laplace laplace": false} {
		result, global := fitFamilies(t, families, Settings{FixedSign: true})
		if sir := slices.Min(metrics.SIR(global)); sir > 20 != expectedConverged || result.Converged != expectedConverged {
			t.Errorf("%s: SIR %.0f, converged %v", families, sir, result.Converged)
		}
	}
}

func TestEscapeSaddlePointsRotatesMixedPair(t *testing.T) {
	z, whitener := generateWhitened(t, "laplace laplace uniform", 1)
	cos45 := math.Sqrt2 / 2
	saddle := dense.MulT(mat.NewDense(3, 3, []float64{cos45, cos45, 0, -cos45, cos45, 0, 0, 0, 1}), whitener)
	f := fitter{Nonlinearity: Tanh(1), data: moments.New(z, 16), w: saddle}
	rotated, found := f.escapeSaddlePoints()
	if sir := metrics.SIR(dense.Mul(rotated, whitener)); !found || slices.Min(sir) < 25 {
		t.Errorf("found %v; SIR after the rotation %.0f", found, sir)
	}
	f.w = rotated
	if _, found = f.escapeSaddlePoints(); found {
		t.Error("the separating solution was classified as a saddle point")
	}
}

// For identical sources the crosstalk of a pair is (V/2 + 1/4) / N, with V = 1 / Contrast
// (Tichavský, Koldovský and Oja 2006). V is 0.69 for uniform sources under tanh.
func TestCrosstalkMatchesAsymptoticVariance(t *testing.T) {
	var measured, predicted, contrast []float64
	for seed := range uint64(10) {
		result, global := fitFamilies(t, strings.Repeat("uniform ", 6), Settings{Seed: seed})
		for _, sir := range metrics.SIR(global) {
			measured = append(measured, math.Pow(10, -sir/10)/5)
		}
		predicted, contrast = append(predicted, mat.Sum(result.Crosstalk)/30), append(contrast, result.Contrast...)
	}
	const expected = (0.69/2 + 0.25) / 10000
	for name, ratio := range map[string]float64{
		"measured": stat.Mean(measured, nil) / expected, "predicted": stat.Mean(predicted, nil) / expected, "contrast": stat.Mean(contrast, nil) * 0.69,
	} {
		if ratio < 0.75 || ratio > 1.3 {
			t.Errorf("%s is %.2f times the asymptotic value, expected 0.75 to 1.3", name, ratio)
		}
	}
}

// Once most sources have converged, the remaining passes should cover only the active units.
func TestActiveSetLimitsPassCount(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: 128 sources")
	}
	meanPasses := 0.0
	for seed := range uint64(3) {
		z, mixing := generateWhitened(t, strings.TrimSpace(strings.Repeat("laplace laplace student exponential ", 32)), seed)
		result, err := Fit(t.Context(), z, Settings{})
		if err != nil {
			t.Fatal(err)
		}
		if minSIR := slices.Min(metrics.SIR(dense.Mul(result.W, mixing))); !result.Converged || minSIR < 13 {
			t.Errorf("seed %d: minimum SIR is %.1f dB", seed, minSIR)
		}
		meanPasses += result.Passes / 3
	}
	if meanPasses > 17 {
		t.Errorf("mean pass count is %.1f, expected at most 17", meanPasses)
	}
}

func BenchmarkFit256Sources(b *testing.B) {
	x, err := samples.Generate(slices.Repeat([]string{"laplace", "laplace", "student", "exponential"}, 64), 80000, 1)
	if err != nil {
		b.Fatal(err)
	}
	z, _, err := whiten.Fit(b.Context(), x, whiten.Settings{})
	for err == nil && b.Loop() {
		_, err = Fit(b.Context(), z, Settings{})
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestMaxPassesStopsEveryAlgorithm(t *testing.T) {
	for _, s := range []Settings{{Algorithm: Newton}, {Algorithm: NonlinearPCA}, {Algorithm: LeastSquares}, {Algorithm: Bigradient}, {Online: true}} {
		s.MaxPasses = 2
		if result, _ := fitFamilies(t, strings.Repeat("laplace ", 12), s); result.Passes > 2.5 || result.Passes < 1 {
			t.Errorf("%+v: %.2f passes, expected 1 to 2", s, result.Passes)
		}
	}
}

func TestValidateNamesTheInvalidSetting(t *testing.T) {
	for _, c := range []struct {
		settings     Settings
		expectedName string
	}{
		{Settings{LearningRate: math.NaN()}, "learning-rate"},
		{Settings{Algorithm: LeastSquares, LearningRate: 1}, "learning-rate"},
		{Settings{Algorithm: Newton, BatchSize: 100}, "algorithm"},
		{Settings{Online: true, BatchSize: 100}, "batch-size"},
		{Settings{MaxPasses: -1}, "max-passes"},
		{Settings{Tolerance: 2}, "tolerance"},
	} {
		if err, ok := errors.AsType[*option.Error](c.settings.Validate()); !ok || err.Name != c.expectedName {
			t.Errorf("%+v: got %v, expected an error for %s", c.settings, err, c.expectedName)
		}
	}
}
