package descent

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
)

// The preconditioner is wrong by factors up to 30, and the cosh objective penalizes long steps.
func TestLBFGSConvergesWithPoorPreconditioner(t *testing.T) {
	curvatures, x := []float64{0.1, 1, 5, 30}, mat.NewDense(1, 4, []float64{1, -1, 0.5, 0.1})
	var optimizer LBFGS
	for range 40 {
		gradient := dense.FromFunc(1, 4, func(_, j int) float64 { return curvatures[j] * math.Sinh(x.At(0, j)) })
		x.Add(x, optimizer.NextStep(gradient, func(g *mat.Dense) *mat.Dense { return g }, 0.5, dense.MaxAbs))
	}
	if !(dense.MaxAbs(x) < 1e-4) {
		t.Errorf("the final x is %v, expected 0", x.RawRowView(0))
	}
}
