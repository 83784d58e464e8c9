package nlpca

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/dense"
	_ "github.com/bss/bss/internal/rapidseed"
)

func mustCreateLearner[L Learner](learner L, err error) Learner {
	if err != nil {
		panic(err)
	}
	return learner
}

func generateGaussianMatrix(rng *rand.Rand, rows, cols int) *mat.Dense {
	return dense.FromFunc(rows, cols, func(int, int) float64 { return rng.NormFloat64() })
}

// computeTanhOutputs returns y = W x and z = tanh y, as column vectors.
func computeTanhOutputs(w, x *mat.Dense) (y, z *mat.Dense) {
	y, z = new(mat.Dense), new(mat.Dense)
	y.Mul(w, x)
	z.Apply(func(_, _ int, v float64) float64 { g, _ := Tanh(1).Eval(v); return g }, y)
	return y, z
}

func TestGradientRulesMatchUpdateEquations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := dense.NewRand(rapid.Uint64().Draw(t, "seed"))
		n := rapid.IntRange(1, 36).Draw(t, "channels")
		m := rapid.IntRange(1, n).Draw(t, "units")
		options := LearnerOptions{FixedSign: true, Unguarded: true, Gamma: 0.3, Hierarchic: rapid.Bool().Draw(t, "hierarchic")}
		const step = 0.01
		initial, x := generateGaussianMatrix(rng, m, n), generateGaussianMatrix(rng, n, 1)
		y, z := computeTanhOutputs(initial, x)

		// Each rule is W += step z x' - D W, where the hierarchic form has D triangular.
		checkUpdate := func(name string, learner Learner, d func(i, j int) float64) {
			var expected, hebbianTerm mat.Dense
			expected.Mul(dense.FromFunc(m, m, func(i, j int) float64 {
				if options.Hierarchic && j > i {
					return 0
				}
				return d(i, j)
			}), initial)
			hebbianTerm.Outer(step, z.ColView(0), x.ColView(0))
			expected.Sub(&hebbianTerm, &expected)
			expected.Add(&expected, initial)
			got := learner.Update(x.RawMatrix().Data, step)
			if !mat.EqualApprox(learner.Weights(), &expected, 1e-10) || !floats.EqualApprox(got, y.RawMatrix().Data, 1e-10) {
				t.Fatalf("%s does not match its update equation", name)
			}
		}
		checkUpdate("nonlinear PCA", mustCreateLearner(NewNonlinearPCA(mat.DenseCopyOf(initial), options)), func(i, j int) float64 { return step * z.At(i, 0) * z.At(j, 0) })
		checkUpdate("robust PCA", mustCreateLearner(NewRobustPCA(mat.DenseCopyOf(initial), options)), func(i, j int) float64 { return step * z.At(i, 0) * y.At(j, 0) })
		identity := dense.Identity(m)
		checkUpdate("bigradient", mustCreateLearner(NewBigradient(mat.DenseCopyOf(initial), options)), func(i, j int) float64 {
			return options.Gamma * (mat.Dot(initial.RowView(i), initial.RowView(j)) - identity.At(i, j))
		})
	})
}

func TestRLSSolvesWeightedLeastSquares(t *testing.T) {
	const n, step = 5, 0.02
	// With one unit the sequential form is the same recursion.
	for m, hierarchic := range map[int]bool{3: false, 1: true} {
		rng := dense.NewRand(1)
		w := dense.RandomOrthonormal(rng, m, n)
		learner := mustCreateLearner(NewLeastSquares(w, LearnerOptions{FixedSign: true, Hierarchic: hierarchic}))
		var zz, zx, expected mat.Dense
		zz.Scale(1/step, dense.Identity(m))
		zx.Scale(1/step, w)
		for range 500 {
			x := generateGaussianMatrix(rng, n, 1)
			_, z := computeTanhOutputs(w, x)
			zz.Scale(1-step, &zz)
			zx.Scale(1-step, &zx)
			zz.RankOne(&zz, 1, z.ColView(0), z.ColView(0))
			zx.RankOne(&zx, 1, z.ColView(0), x.ColView(0))
			learner.Update(x.RawMatrix().Data, step)
		}
		if err := expected.Solve(&zz, &zx); err != nil || !mat.EqualApprox(w, &expected, 1e-10) {
			t.Errorf("%d units: got\n%v\nexpected\n%v (%v)", m, mat.Formatted(w), mat.Formatted(&expected), err)
		}
	}
}

// trainOnUniform updates learner with independent uniform sources of unit variance.
func trainOnUniform(learner Learner, rng *rand.Rand, sampleCount int, step float64) {
	x := make([]float64, learner.Weights().RawMatrix().Cols)
	for range sampleCount {
		for i := range x {
			x[i] = math.Sqrt(12) * (rng.Float64() - 0.5)
		}
		learner.Update(x, step)
	}
}

// The row norm a solves E[s tanh(a s)] = a E[tanh²(a s)] for a uniform source s.
func TestFixedSignRuleConvergesToPredictedRowNorm(t *testing.T) {
	rng := dense.NewRand(2)
	w := dense.RandomOrthonormal(rng, 2, 2)
	learner := mustCreateLearner(NewNonlinearPCA(w, LearnerOptions{FixedSign: true}))
	trainOnUniform(learner, rng, 20000, 0.003)
	trainOnUniform(learner, rng, 40000, 0.0003)
	for i := range 2 {
		if norm := floats.Norm(w.RawRowView(i), 2); math.Abs(norm-1.301) > 0.01 {
			t.Errorf("row %d has norm %.3f, expected 1.301", i, norm)
		}
	}
}

func forEachLearner(t *testing.T, options LearnerOptions, test func(t *testing.T, learner Learner)) {
	for _, algorithm := range []Algorithm{NonlinearPCA, LeastSquares, Bigradient} {
		for form, hierarchic := range map[string]bool{"symmetric": false, "hierarchic": true} {
			options.Hierarchic = hierarchic
			learner := mustCreateLearner(NewLearner(algorithm, dense.RandomOrthonormal(dense.NewRand(3), 3, 3), options))
			t.Run(string(algorithm)+"/"+form, func(t *testing.T) { test(t, learner) })
		}
	}
}

func TestUpdatePreservesSeparationDuringSilence(t *testing.T) {
	for _, fixedSign := range []bool{false, true} {
		forEachLearner(t, LearnerOptions{FixedSign: fixedSign}, func(t *testing.T, learner Learner) {
			rng := dense.NewRand(4)
			trainOnUniform(learner, rng, 20000, 0.003)
			trainOnUniform(learner, rng, 5000, 0.001)
			silence := make([]float64, 3)
			for range 30000 {
				learner.Update(silence, 0.001)
			}
			trainOnUniform(learner, rng, 20, 0.001)
			if sir := computeMinSIR(learner.Weights()); !(sir > 15) {
				t.Errorf("fixed sign %t: minimum SIR is %.1f dB after silence", fixedSign, sir)
			}
		})
	}
}

func TestUpdateDoesNotDivergeOnOutlier(t *testing.T) {
	forEachLearner(t, LearnerOptions{Nonlinearity: Cube}, func(t *testing.T, learner Learner) {
		rng := dense.NewRand(5)
		trainOnUniform(learner, rng, 3000, 0.003)
		learner.Update([]float64{300, -100, 50}, 0.003)
		trainOnUniform(learner, rng, 3000, 0.003)
		if maxWeight := dense.MaxAbs(learner.Weights()); !(maxWeight < 10) {
			t.Errorf("maximum weight is %g, expected less than 10", maxWeight)
		}
	})
}

func TestUpdateDoesNotAllocate(t *testing.T) {
	forEachLearner(t, LearnerOptions{}, func(t *testing.T, learner Learner) {
		x := []float64{1, -2, 0.5}
		if allocations := testing.AllocsPerRun(10, func() { learner.Update(x, 0.001) }); allocations > 0 {
			t.Errorf("%g allocations per update, expected 0", allocations)
		}
	})
}

func TestNewLearnerRejectsInvalidArguments(t *testing.T) {
	w := dense.Identity(2)
	for _, c := range []struct {
		algorithm Algorithm
		w         *mat.Dense
		options   LearnerOptions
		expected  string
	}{
		{Bigradient, w, LearnerOptions{Gamma: 1}, "gamma is 1"},
		{Bigradient, w, LearnerOptions{Gamma: math.NaN()}, "gamma is NaN"},
		{Bigradient, w, LearnerOptions{GammaInterval: -1}, "gamma interval"},
		{LeastSquares, w, LearnerOptions{MinPower: -1}, "minimum power"},
		{NonlinearPCA, w, LearnerOptions{Memory: -1}, "memory"},
		{NonlinearPCA, nil, LearnerOptions{}, "nil or empty"},
		{NonlinearPCA, mat.NewDense(3, 2, nil), LearnerOptions{}, "3 units"},
		{"ica", w, LearnerOptions{}, "not an online algorithm"},
	} {
		if _, err := NewLearner(c.algorithm, c.w, c.options); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("got %v, expected %q", err, c.expected)
		}
	}
}
