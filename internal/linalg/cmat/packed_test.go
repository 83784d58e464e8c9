package cmat_test

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const columnCount = 19

// newRandomVectors returns a block with one complex Gaussian vector of size n per column.
func newRandomVectors(rng *rand.Rand, n int) series.Block {
	z := series.NewBlock(2*n, columnCount)
	for k := range z.Data {
		z.Data[k] = float32(rng.NormFloat64())
	}
	return z
}

func getElement(z series.Block, i, column int) complex128 {
	return complex128(complex(z.Row(i)[column], z.Row(z.Rows/2 + i)[column]))
}

func unpackColumn(packed series.Block, n, column int) cmat.Matrix {
	m, values := cmat.New(n), make([]float32, n*n)
	for k := range values {
		values[k] = packed.Row(k)[column]
	}
	cmat.Unpack(m, values)
	return m
}

func TestPackOuterMatchesElementsAndTrace(t *testing.T) {
	for n := 1; n <= 8; n++ {
		z, packed := newRandomVectors(rand.New(rand.NewPCG(1, 1)), n), series.NewBlock(n*n, columnCount)
		cmat.PackOuter(packed, z)
		last, doubled := unpackColumn(packed, n, columnCount-1), make([]float64, n*n)
		var inner complex128
		for i := range n {
			inner += getElement(z, i, 0) * cmplx.Conj(getElement(z, i, columnCount-1))
			for j := range n {
				if expected := getElement(z, i, columnCount-1) * cmplx.Conj(getElement(z, j, columnCount-1)); cmplx.Abs(last.Row(i)[j]-expected) > 1e-5 {
					t.Fatalf("size %d: element %d, %d is %v, expected %v", n, i, j, last.Row(i)[j], expected)
				}
			}
		}
		cmat.Pack(doubled, last, 2)
		trace := 0.0
		for k, v := range doubled {
			trace += v * float64(packed.Row(k)[0])
		}
		if expected := math.Pow(cmplx.Abs(inner), 2); math.Abs(trace-expected) > 1e-4 { // tr(a aᴴ b bᴴ) = |aᴴ b|²
			t.Errorf("size %d: the trace is %g, expected %g", n, trace, expected)
		}
	}
}

func TestPackedBatchSolvesLinearSystems(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for n := 1; n <= 8; n++ {
		a, outer := series.NewBlock(n*n, columnCount), series.NewBlock(n*n, columnCount)
		for range 3 * n {
			cmat.PackOuter(outer, newRandomVectors(rng, n))
			kernel.AddScaled(a, 1, outer)
		}
		solver, inverse, b, x := cmat.PackedBatch{N: n}, a.Clone(), newRandomVectors(rng, n), series.NewBlock(2*n, columnCount)
		solver.Invert(inverse)
		solver.MulVec(x, inverse, b)
		for column := range columnCount {
			m := unpackColumn(a, n, column)
			for i := range n {
				residual := getElement(b, i, column)
				for j, v := range m.Row(i) {
					residual -= v * getElement(x, j, column)
				}
				if !(cmplx.Abs(residual) < 1e-4) {
					t.Fatalf("size %d, column %d: equation %d has the residual %v", n, column, i, residual)
				}
			}
		}
	}
}
