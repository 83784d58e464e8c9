package lmser

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newNormalMatrix(rng *rand.Rand, rows, cols int, stdDev float64) *mat.Dense {
	return dense.FromFunc(rows, cols, func(int, int) float64 { return stdDev * rng.NormFloat64() })
}

// newCovariance returns a matrix with the given eigenvalues, and its eigenvectors as rows.
func newCovariance(eigenvalues ...float64) (cov, vectors *mat.Dense) {
	vectors, cov = dense.RandomOrthonormal(dense.NewRand(7), len(eigenvalues), len(eigenvalues)), new(mat.Dense)
	cov.Product(vectors.T(), mat.NewDiagDense(len(eigenvalues), eigenvalues), vectors)
	return cov, vectors
}

// computeWeightChange returns the change of w in one update, with a step of 1 and no step normalization.
func computeWeightChange(o Options, w *mat.Dense, x []float64) *mat.Dense {
	o.Unguarded = true
	after := mat.DenseCopyOf(w)
	must(New(after, o)).Update(x, 1)
	after.Sub(after, w)
	return after
}

// computeNegativeGradient returns the negative gradient of f with respect to w, by central differences.
func computeNegativeGradient(w *mat.Dense, f func() float64) *mat.Dense {
	const h = 1e-5
	m, n := w.Dims()
	return dense.FromFunc(m, n, func(i, j int) float64 {
		v := w.At(i, j)
		defer w.Set(i, j, v)
		w.Set(i, j, v-h)
		lowerValue := f()
		w.Set(i, j, v+h)
		return (lowerValue - f()) / (2 * h)
	})
}

func computeMeanUpdate(o Options, cov *mat.Dense, x series.Block, w *mat.Dense) *mat.Dense {
	m, n := w.Dims()
	update := mat.NewDense(m, n, nil)
	newMeanRule(must(o.resolve(m)), cov, x, 0.5).computeUpdate(dense.View(update), dense.View(mat.DenseCopyOf(w)))
	return update
}

func frobeniusDot(a, b *mat.Dense) float64 { return floats.Dot(a.RawMatrix().Data, b.RawMatrix().Data) }

func TestLMSERIsTheGradientOfTheReconstructionError(t *testing.T) {
	sigmoid := func(y float64) float64 { return math.Tanh(3 * y) }
	for _, c := range []struct {
		rule       Rule
		g          func(float64) float64
		isGradient bool
	}{
		{LMSER, func(y float64) float64 { return y }, true},
		{NonlinearLMSER, sigmoid, true},
		{SimplifiedLMSER, sigmoid, false},
		{NonlinearOja, sigmoid, false},
	} {
		for seed := range uint64(10) {
			rng := dense.NewRand(seed)
			w, x := newNormalMatrix(rng, 3, 5, 0.4), newNormalMatrix(rng, 5, 1, 0.4)
			expected := computeNegativeGradient(w, func() float64 {
				var z, u mat.Dense
				z.Mul(w, x)
				z.Apply(func(_, _ int, y float64) float64 { return c.g(y) }, &z)
				u.Mul(w.T(), &z)
				u.Sub(x, &u)
				return frobeniusDot(&u, &u) / 2
			})
			if got := computeWeightChange(Options{Rule: c.rule}, w, x.RawMatrix().Data); mat.EqualApprox(got, expected, 1e-6) != c.isGradient {
				t.Errorf("%s, seed %d: the update equals the negative gradient: got %t, expected %t", c.rule, seed, !c.isGradient, c.isGradient)
			}
		}
	}
}

func TestOjaAndLMSERAgreeOnOrthonormalRows(t *testing.T) {
	rng := dense.NewRand(1)
	w, x := dense.RandomOrthonormal(rng, 3, 6), newNormalMatrix(rng, 1, 6, 1).RawRowView(0)
	if !mat.EqualApprox(computeWeightChange(Options{Rule: Oja}, w, x), computeWeightChange(Options{Rule: LMSER}, w, x), 1e-12) {
		t.Error("the updates differ")
	}
}

func TestBatchUpdateIsTheMeanOfThePerSampleUpdates(t *testing.T) {
	variants := []Options{
		{Rule: Oja}, {Rule: LMSER}, {Rule: WeightedOja}, {Rule: WeightedLMSER}, {Rule: GHA},
		{Rule: NonlinearOja}, {Rule: NonlinearOja, Hierarchic: true}, {Rule: NonlinearLMSER}, {Rule: SimplifiedLMSER},
		{Rule: Robust}, {Rule: Robust, Hierarchic: true},
		{Rule: Bigradient}, {Rule: Bigradient, Beta: 2}, {Rule: Bigradient, Minor: true, Hierarchic: true},
	}
	rapid.Check(t, func(t *rapid.T) {
		const sampleCount = 40
		rng, o := dense.NewRand(rapid.Uint64().Draw(t, "seed")), rapid.SampledFrom(variants).Draw(t, "form")
		n := rapid.IntRange(1, 20).Draw(t, "channels")
		m := rapid.IntRange(1, n).Draw(t, "units")
		w, x := newNormalMatrix(rng, m, n, 0.2), newNormalMatrix(rng, n, sampleCount, 0.3)
		expected, cov := mat.NewDense(m, n, nil), dense.MulT(x, x)
		for k := range sampleCount {
			expected.Add(expected, computeWeightChange(o, w, mat.Col(nil, k, x)))
		}
		expected.Scale(1.0/sampleCount, expected)
		cov.Scale(1.0/sampleCount, cov)
		if got := computeMeanUpdate(o, cov, dense.ToFloat32(x), w); !mat.EqualApprox(got, expected, 1e-4) {
			t.Fatalf("got\n%v\nexpected\n%v", mat.Formatted(got), mat.Formatted(expected))
		}
	})
}

var testEigenvalues = []float64{0.5, 0.3, 0.2, 0.1, 0.05, 0.02}

// integrateMeanUpdate integrates a rule's mean update from w by Euler's method.
func integrateMeanUpdate(rule Rule, cov, w *mat.Dense) *mat.Dense {
	m, n := w.Dims()
	mean, update := newMeanRule(must(Options{Rule: rule}.resolve(m)), cov, series.Block{}, 0), newMatrix(m, n)
	w = mat.DenseCopyOf(w)
	for range 5000 {
		mean.computeUpdate(update, dense.View(w))
		floats.AddScaled(w.RawMatrix().Data, 0.3, update.Data)
	}
	return w
}

// buildCriticalPoints returns selections of three eigenvectors other than the first three in
// order. One selection has a row of zeros.
func buildCriticalPoints(vectors *mat.Dense) (points []*mat.Dense) {
	for _, indices := range [][]int{{0, 1, 3}, {5, 4, 3}, {2, 0, 1}, {0, 1, -1}} {
		points = append(points, dense.FromFunc(3, 6, func(i, j int) float64 {
			if indices[i] < 0 {
				return 0
			}
			return vectors.At(indices[i], j)
		}))
	}
	return points
}

// Any rotation of eigenvectors is a fixed point. All but the principal subspace are saddle points,
// and at the principal subspace the error is half the sum of the remaining eigenvalues.
func TestTheorems2And3OnlyPrincipalSubspaceIsStable(t *testing.T) {
	cov, vectors := newCovariance(testEigenvalues...)
	rng := dense.NewRand(2)
	for _, rule := range []Rule{Oja, LMSER} {
		for k, point := range buildCriticalPoints(vectors) {
			w := dense.Mul(dense.RandomOrthonormal(rng, 3, 3), point)
			if updateMagnitude := dense.MaxAbs(computeMeanUpdate(Options{Rule: rule}, cov, series.Block{}, w)); updateMagnitude > 1e-14 {
				t.Errorf("%s has an update of %g at critical point %d", rule, updateMagnitude, k)
			}
			w.Add(w, newNormalMatrix(rng, 3, 6, 1e-3))
			w = integrateMeanUpdate(rule, cov, w)
			var complementProjector, residual mat.Dense
			complementProjector.Sub(dense.Identity(6), dense.Mul(dense.T(w), w))
			residual.Product(&complementProjector, cov, &complementProjector)
			if math.Abs(mat.Trace(&residual)-floats.Sum(testEigenvalues[3:])) > 1e-9 || Angle(w, sliceRows(vectors, 0, 3)) > 1e-5 ||
				!mat.EqualApprox(dense.MulT(w, w), dense.Identity(3), 1e-9) {
				t.Errorf("%s from critical point %d converges to\n%v", rule, k, mat.Formatted(w))
			}
		}
	}
}

// Eigenvectors are fixed points, but their rotations are not. Only the leading ones, in order
// and with unit norm, are stable.
func TestTheorems5And6OnlyOrderedEigenvectorsAreStable(t *testing.T) {
	cov, vectors := newCovariance(testEigenvalues...)
	rng := dense.NewRand(3)
	for _, rule := range []Rule{WeightedOja, WeightedLMSER} {
		computeUpdateMagnitude := func(w *mat.Dense) float64 {
			return dense.MaxAbs(computeMeanUpdate(Options{Rule: rule}, cov, series.Block{}, w))
		}
		for k, w := range buildCriticalPoints(vectors) {
			if unrotated, rotated := computeUpdateMagnitude(w), computeUpdateMagnitude(dense.Mul(dense.RandomOrthonormal(rng, 3, 3), w)); unrotated > 1e-14 || rotated < 1e-3 {
				t.Errorf("%s has an update of %g at critical point %d, and of %g after a rotation", rule, unrotated, k, rotated)
			}
			w.Add(w, newNormalMatrix(rng, 3, 6, 1e-3))
			cosines := dense.MulT(integrateMeanUpdate(rule, cov, w), sliceRows(vectors, 0, 3))
			cosines.MulElem(cosines, cosines)
			if !mat.EqualApprox(cosines, dense.Identity(3), 1e-7) {
				t.Errorf("%s from critical point %d converges with squared cosines\n%v", rule, k, mat.Formatted(cosines))
			}
		}
	}
}

// The theorems claim that <U0, U> = 2 |U0|² > 0, for the mean updates U0 of Oja's
// rules and U of LMSER.
func TestTheorems4And7AreFalse(t *testing.T) {
	for _, pair := range [][2]Rule{{Oja, LMSER}, {WeightedOja, WeightedLMSER}} {
		computeInnerProducts := func(cov, w *mat.Dense) (u0DotU, u0DotU0 float64) {
			u0, u := computeMeanUpdate(Options{Rule: pair[0]}, cov, series.Block{}, w), computeMeanUpdate(Options{Rule: pair[1]}, cov, series.Block{}, w)
			return frobeniusDot(u0, u), frobeniusDot(u0, u0)
		}
		cov, _ := newCovariance(testEigenvalues...)
		if u0DotU, u0DotU0 := computeInnerProducts(cov, dense.RandomOrthonormal(dense.NewRand(4), 3, 6)); math.Abs(u0DotU/u0DotU0-1) > 1e-12 {
			t.Errorf("%s: the factor for orthonormal rows is %g, expected 1", pair[0], u0DotU/u0DotU0)
		}
		if u0DotU, _ := computeInnerProducts(mat.NewDense(2, 2, []float64{100, 0, 0, 1}), mat.NewDense(1, 2, []float64{0.2, 1.8})); math.Abs(u0DotU+329.54) > 0.01 {
			t.Errorf("%s: the product is %g, expected -329.54", pair[0], u0DotU)
		}
	}
}
