package dense

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"
)

func newGaussianMatrix(rng *rand.Rand, rows, cols int) *mat.Dense {
	return FromFunc(rows, cols, func(int, int) float64 { return rng.NormFloat64() })
}

// getMaxSize returns a matrix size that spans several panels, except in short mode.
func getMaxSize() int {
	if testing.Short() {
		return 18
	}
	return 75
}

// newMatrixWithEigenvalues returns a random symmetric matrix with the given eigenvalues.
func newMatrixWithEigenvalues(rng *rand.Rand, values []float64) *mat.Dense {
	var qr mat.QR
	var q, c mat.Dense
	qr.Factorize(newGaussianMatrix(rng, len(values), len(values)))
	qr.QTo(&q)
	c.Product(&q, mat.NewDiagDense(len(values), values), q.T())
	return FromFunc(len(values), len(values), func(i, j int) float64 { return c.At(max(i, j), min(i, j)) })
}

// checkEigen checks the eigenvalues of c against expected, and the eigenvectors for orthonormality and residual.
func checkEigen(t rapid.TB, c *mat.Dense, expected []float64) {
	t.Helper()
	const tolerance = 1e-13
	values, vectors, err := Eigen(c)
	if err != nil {
		t.Fatal(err)
	}
	maxMagnitude := max(floats.Norm(expected, math.Inf(1)), math.SmallestNonzeroFloat64)
	expected = slices.Sorted(slices.Values(expected))
	slices.Reverse(expected)
	if relativeError := floats.Distance(values, expected, math.Inf(1)) / maxMagnitude; !(relativeError < tolerance) {
		t.Fatalf("the eigenvalues have a relative error of %g", relativeError)
	}
	var gram, residual mat.Dense
	gram.Mul(vectors, vectors.T())
	residual.Mul(vectors, c)
	residual.Apply(func(i, j int, v float64) float64 { return (v - values[i]*vectors.At(i, j)) / maxMagnitude }, &residual)
	if !mat.EqualApprox(&gram, Identity(len(expected)), tolerance) || !(MaxAbs(&residual) < tolerance) {
		t.Fatalf("the eigenvectors are not orthonormal, or have a residual of %g", MaxAbs(&residual))
	}
}

func TestEigenRecoversKnownEigenvalues(t *testing.T) {
	distributions := []func(rng *rand.Rand, k int) float64{
		func(rng *rand.Rand, _ int) float64 { return rng.NormFloat64() },
		func(rng *rand.Rand, _ int) float64 { return float64(rng.IntN(3)) },                 // repeated, and rank deficient
		func(rng *rand.Rand, k int) float64 { return float64(1+k%2) + 1e-12*rng.Float64() }, // clustered
		func(_ *rand.Rand, k int) float64 { return math.Pow10(-k) },
		func(_ *rand.Rand, k int) float64 { return float64(1 - min(k, 1)) },
		func(*rand.Rand, int) float64 { return 1 },
		func(*rand.Rand, int) float64 { return 0 },
	}
	rapid.Check(t, func(t *rapid.T) {
		rng := NewRand(rapid.Uint64().Draw(t, "seed"))
		distribution, scale := distributions[rng.IntN(len(distributions))], []float64{1, 1e-280, 1e300}[rng.IntN(3)]
		values := make([]float64, 1+rng.IntN(getMaxSize()))
		for k := range values {
			values[k] = scale * distribution(rng, k)
		}
		checkEigen(t, newMatrixWithEigenvalues(rng, values), values)
	})
}

func TestEigenMatchesClosedForms(t *testing.T) {
	const n = 35
	path, diagonal, ones := make([]float64, n), make([]float64, n), make([]float64, n)
	for k := range n {
		path[k], diagonal[k] = 2*math.Cos(math.Pi*float64(k+1)/(n+1)), float64(k*k%7-3)
	}
	ones[0] = n
	checkEigen(t, FromFunc(n, n, func(i, j int) float64 { return map[int]float64{1: 1, -1: 1}[i-j] }), path)
	checkEigen(t, mat.DenseCopyOf(mat.NewDiagDense(n, diagonal)), diagonal)
	checkEigen(t, FromFunc(n, n, func(int, int) float64 { return 1 }), ones)
}

// The product of the eigenvalues of D C D is det(C) det(D)², which tests the relative accuracy of every eigenvalue.
func TestEigenPreservesSmallEigenvaluesOfGradedMatrix(t *testing.T) {
	const n = 12
	rng := NewRand(1)
	c, order := newMatrixWithEigenvalues(rng, floats.Span(make([]float64, n), 1, 3)), rng.Perm(n)
	values, _, err := Eigen(FromFunc(n, n, func(i, j int) float64 { return c.At(i, j) * math.Pow10(-order[i]-order[j]) }))
	if got, expected := floats.Prod(values), mat.Det(c)*math.Pow10(-n*(n-1)); err != nil || !(math.Abs(got/expected-1) < 1e-9) {
		t.Fatalf("the product of the eigenvalues is %g, expected %g (error: %v)", got, expected, err)
	}
}

func TestVectorsAreIndependentOfRangeAndWorkerCount(t *testing.T) {
	x := newGaussianMatrix(NewRand(2), 100, 110)
	eig, err := NewEigenSym(MulT(x, x))
	if err != nil {
		t.Fatal(err)
	}
	all := eig.Vectors(0, 100)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if !mat.Equal(eig.Vectors(37, 83), all.Slice(37, 83, 0, 100)) {
		t.Fatal("the eigenvectors depend on the index range or the worker count")
	}
}

func BenchmarkCubicOperations(b *testing.B) {
	for _, n := range []int{16, 256, 1024} {
		x := newGaussianMatrix(NewRand(1), n, n)
		c := MulT(x, x)
		for _, operation := range []struct {
			name string
			run  func()
		}{
			{"MulT", func() { MulT(x, x) }},
			{"NewEigenSym", func() { _, _ = NewEigenSym(c) }},
			{"Eigen", func() { _, _, _ = Eigen(c) }},
			{"EigenvaluesExceed", func() { EigenvaluesExceed(c, 0) }},
			{"Inverse", func() { _, _ = Inverse(x) }},
			{"Orthonormalize", func() { Orthonormalize(mat.DenseCopyOf(x)) }},
			{"Decorrelate", func() { _, _ = Decorrelate(x) }},
		} {
			b.Run(fmt.Sprint(operation.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					operation.run()
				}
			})
		}
	}
}

func TestEigenvaluesExceedBracketsMinEigenvalue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := NewRand(rapid.Uint64().Draw(t, "seed"))
		values := newGaussianMatrix(rng, 1, 1+rng.IntN(getMaxSize())).RawRowView(0)
		c, minEigenvalue := newMatrixWithEigenvalues(rng, values), floats.Min(values)
		if !EigenvaluesExceed(c, minEigenvalue-1e-9) || EigenvaluesExceed(c, minEigenvalue+1e-9) {
			t.Fatalf("EigenvaluesExceed does not bracket the minimum eigenvalue %g", minEigenvalue)
		}
	})
}

func TestEigenvectorSignsSurviveRoundingErrors(t *testing.T) {
	const n = 32
	rng := NewRand(1)
	x := FromFunc(n, 2*n, func(int, int) float64 { return rng.NormFloat64() })
	var previous *mat.Dense
	for range 20 {
		x.Apply(func(_, _ int, v float64) float64 { return v * (1 + 1e-7*rng.NormFloat64()) }, x)
		_, vectors, err := Eigen(MulT(x, x))
		if err != nil || previous != nil && !mat.EqualApprox(vectors, previous, 1e-3) {
			t.Fatalf("the eigenvectors changed; error %v", err)
		}
		previous = vectors
	}
}
