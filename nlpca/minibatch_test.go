package nlpca

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

var publishedRules = []Algorithm{NonlinearPCA, LeastSquares, Bigradient}

func TestBatchOfOneWithoutMomentumEqualsPerSampleRule(t *testing.T) {
	z, _ := generateWhitened(t, "uniform laplace bimodal", 1)
	batches := sgd.SplitBatches(z.Slice(0, 400), 1, dense.NewRand(1))
	for _, algorithm := range publishedRules {
		for _, fixedSign := range []bool{true, false} {
			initial := dense.RandomOrthonormal(dense.NewRand(2), 3, 3)
			w, expected := mat.DenseCopyOf(initial), mat.DenseCopyOf(initial)
			learner := newBatchLearner(w, Settings{Algorithm: algorithm, Nonlinearity: Tanh(1), FixedSign: fixedSign}, 1, 0)
			reference, err := NewLearner(algorithm, expected, LearnerOptions{FixedSign: fixedSign, Memory: shuffledMemory, MinPower: 1e-9})
			if err != nil {
				t.Fatal(err)
			}
			for _, batch := range batches {
				reference.Update([]float64{float64(batch.X.Row(0)[0]), float64(batch.X.Row(1)[0]), float64(batch.X.Row(2)[0])}, 0.01)
				if err := learner.update(batch, 0.01); err != nil {
					t.Fatal(err)
				}
			}
			if difference := dense.MaxAbs(subtract(w, expected)); !(difference < 1e-4) || mat.EqualApprox(w, initial, 0.02) {
				t.Errorf("%s, fixed sign %v: weights differ by %.1e, after moving by %.2f", algorithm, fixedSign, difference, dense.MaxAbs(subtract(w, initial)))
			}
		}
	}
}

// The mean update of (82) and of least squares vanishes where E[z x'] = E[z z'] W. The rows are not
// unit vectors there, as they are in FastICA: for a uniform source and tanh their norm is 1.301.
func TestMiniBatchesConvergeToPublishedFixedPoint(t *testing.T) {
	z, _ := generateWhitened(t, "uniform uniform uniform", 1)
	x := dense.FromFunc(z.Rows, z.Cols, func(i, k int) float64 { return float64(z.Row(i)[k]) })
	for _, algorithm := range []Algorithm{NonlinearPCA, LeastSquares} {
		var w *mat.Dense
		observe := func(iterate *mat.Dense, _ float64) { w = mat.DenseCopyOf(iterate) }
		if _, err := Fit(t.Context(), z, Settings{Algorithm: algorithm, FixedSign: true, Tolerance: 1e-5, Observe: observe}); err != nil {
			t.Fatal(err)
		}
		g := dense.Mul(w, x)
		g.Apply(func(_, _ int, y float64) float64 { return math.Tanh(y) }, g)
		meanUpdate := dense.MaxAbs(subtract(dense.MulT(g, x), dense.Mul(dense.MulT(g, g), w))) / float64(z.Cols)
		if norm := computeMaxRowNorm(w); meanUpdate > 1e-3 || math.Abs(norm-1.301) > 0.01 {
			t.Errorf("%s: the mean update is %.1e and the row norm %.3f, expected 0 and 1.301", algorithm, meanUpdate, norm)
		}
	}
}

func TestMiniBatchesMatchNewtonOnManySources(t *testing.T) {
	families := strings.Repeat("laplace uniform student bursty ", 10)
	_, global := fitFamilies(t, families, Settings{Algorithm: Newton})
	expectedSIR := stat.Mean(metrics.SIR(global), nil)
	for _, algorithm := range publishedRules {
		result, global := fitFamilies(t, families, Settings{Algorithm: algorithm})
		if sir := stat.Mean(metrics.SIR(global), nil); sir < expectedSIR-0.7 || !result.Converged || result.Passes > 30 {
			t.Errorf("%s: %.1f dB after %.0f passes, converged %v; expected %.1f dB", algorithm, sir, result.Passes, result.Converged, expectedSIR)
		}
	}
}

func TestMiniBatchesDoNotDependOnCoreCount(t *testing.T) {
	families, settings := strings.Repeat("laplace ", 40), Settings{Algorithm: LeastSquares, MaxPasses: 2}
	expected, _ := fitFamilies(t, families, settings)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if result, _ := fitFamilies(t, families, settings); !mat.Equal(result.W, expected.W) {
		t.Error("the weights differ on one core")
	}
}

func TestFitStoppedByMaxPassesIsNotConverged(t *testing.T) {
	if result, _ := fitFamilies(t, "laplace uniform", Settings{Algorithm: LeastSquares, MaxPasses: 2}); result.Converged || result.Passes != 2 {
		t.Errorf("converged %v after %v passes, expected false after 2", result.Converged, result.Passes)
	}
}

func TestEveryBatchSizeSeparates(t *testing.T) {
	for _, batchSize := range []int{1, 30, 1000, 1 << 30} {
		for _, algorithm := range publishedRules {
			result, global := fitFamilies(t, "laplace uniform laplace", Settings{Algorithm: algorithm, BatchSize: batchSize})
			if sir := slices.Min(metrics.SIR(global)); sir < 25 || !result.Converged {
				t.Errorf("%s, batch size %d: minimum SIR %.0f dB, converged %v", algorithm, batchSize, sir, result.Converged)
			}
		}
	}
}

func TestDefaultStepIsLoweredForSteepFixedSignNonlinearity(t *testing.T) {
	steep := Nonlinearity{Name: "steep", Eval: func(y float64) (float64, float64) { return 3 * math.Tanh(y), 3 / math.Pow(math.Cosh(y), 2) }}
	for _, algorithm := range publishedRules {
		_, global := fitFamilies(t, "uniform uniform uniform", Settings{Algorithm: algorithm, Nonlinearity: steep, FixedSign: true})
		if sir := slices.Min(metrics.SIR(global)); sir < 20 {
			t.Errorf("%s: minimum SIR is %.0f dB", algorithm, sir)
		}
	}
}

func TestDivergenceErrorNamesLearningRate(t *testing.T) {
	z, _ := generateWhitened(t, "laplace uniform laplace", 1)
	for _, algorithm := range []Algorithm{NonlinearPCA, Bigradient} {
		_, err := Fit(t.Context(), z, Settings{Algorithm: algorithm, LearningRate: 50})
		if optionErr, ok := errors.AsType[*option.Error](err); !ok || optionErr.Name != "learning-rate" || !strings.Contains(err.Error(), "50") {
			t.Errorf("%s: got %v, expected an error that names learning rate 50", algorithm, err)
		}
	}
}

func TestEqualizeGainsGivesUnitsTheSameNonlinearGain(t *testing.T) {
	y, _ := generateWhitened(t, "laplace", 1)
	sparse, _ := generateWhitened(t, "bursty", 1)
	s := newStabilizer(2, shuffledMemory, 0)
	// With no linear gain, z = c h, so its RMS is in proportion to c.
	measureRMS := func(unit int, y series.Block) float64 {
		z, derivativeSums := y.Clone(), []float64{0}
		Tanh(1).Apply(z, y, derivativeSums)
		s.stabilizeBatch(unit, y, z, derivativeSums)
		return math.Sqrt(kernel.Energy(z.Row(0)) / float64(y.Cols))
	}
	laplaceRMS, sparseRMS := measureRMS(0, y), measureRMS(1, sparse)
	_, laplaceGain := s.units[0].computeCoefficients()
	_, sparseGain := s.units[1].computeCoefficients()
	s.equalizeGains()
	if ratio, expected := measureRMS(0, y)/laplaceRMS, sparseGain/laplaceGain; math.Abs(ratio-expected) > 1e-3 || expected > 0.95 || math.Abs(measureRMS(1, sparse)/sparseRMS-1) > 1e-3 {
		t.Errorf("the gain of the Laplace unit changed by a factor of %.3f, expected %.3f and no change in the other unit", ratio, expected)
	}
}
