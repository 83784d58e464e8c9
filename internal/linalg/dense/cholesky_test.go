package dense

import (
	"errors"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestCholeskySolverRecoversTheSolution(t *testing.T) {
	rng := NewRand(1)
	for _, n := range []int{1, 3, 16, 37} {
		drawNormal := func(int, int) float64 { return rng.NormFloat64() }
		solver := NewCholeskySolver(n)
		for range 2 { // the buffers are reused
			factor, expected := FromFunc(n, 2*n, drawNormal), FromFunc(n, n, drawNormal)
			a := MulT(factor, factor)
			b := Mul(a, expected)
			if err := solver.Solve(View(a), View(b)); err != nil || !mat.EqualApprox(b, expected, 1e-10) {
				t.Errorf("size %d: wrong solution, error %v", n, err)
			}
		}
		if err := solver.Solve(View(mat.NewDense(n, n, nil)), View(Identity(n))); !errors.Is(err, ErrSingular) {
			t.Errorf("size %d: got %v for a zero matrix, expected ErrSingular", n, err)
		}
	}
}
