package cmat

import (
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
)

func drawSquareMatrix(t *rapid.T) Matrix {
	m := New(rapid.IntRange(1, MaxSize).Draw(t, "n"))
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	for k := range m.Data {
		m.Data[k] = complex(rng.NormFloat64(), rng.NormFloat64())
	}
	return m
}

func TestInverseTimesMatrixIsIdentity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawSquareMatrix(t)
		inverse, product, expected := Matrix{m.N, slices.Clone(m.Data)}, New(m.N), New(m.N)
		inverse.Invert()
		product.Mul(inverse, m)
		expected.SetIdentity()
		for k, v := range product.Data {
			if cmplx.Abs(v-expected.Data[k]) > 1e-8 {
				t.Fatalf("element %d of the product is %g, expected that of the identity", k, v)
			}
		}
	})
}

func TestSolveHermitianHasSmallResidual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawSquareMatrix(t)
		adjoint, v := New(m.N), New(m.N)
		for k, z := range m.Data {
			adjoint.Row(k % m.N)[k/m.N] = cmplx.Conj(z)
		}
		v.Mul(m, adjoint)
		u := slices.Clone(m.Row(0))
		if !(Matrix{m.N, slices.Clone(v.Data)}).SolveHermitian(u) {
			t.Fatal("SolveHermitian rejected m mᴴ, which is positive definite")
		}
		for i, residual := range m.Row(0) {
			for j, z := range v.Row(i) {
				residual -= z * u[j]
			}
			if cmplx.Abs(residual) > 1e-6 {
				t.Fatalf("equation %d has the residual %g", i, residual)
			}
		}
	})
}
