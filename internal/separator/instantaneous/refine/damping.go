package refine

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
)

// rowDamping shortens the steps of the outputs that overshoot. H underestimates the curvature for an output whose
// score is steep at only a few samples, or whose power is correlated with another's. The zero value is ready to use.
type rowDamping struct {
	gains        []float64
	previousStep *mat.Dense // undamped Newton step
}

// updateGains compares the Newton step with the previous one. progress is the fraction of the previous
// step that a row has covered, above 1 for an overshoot. The row's gain is divided by it.
func (d *rowDamping) updateGains(step *mat.Dense) {
	// Values outside this range are not caused by the step size. Where a source has digital silence, the step has a constant
	// length and only changes its sign: that halves the gain, so it must grow by less than a factor of 2, or it cycles.
	const minProgress, maxProgress = 0.8, 4
	if d.previousStep == nil {
		d.gains = slices.Repeat([]float64{1}, step.RawMatrix().Rows)
	}
	for i := 0; d.previousStep != nil && i < len(d.gains); i++ {
		previous := d.previousStep.RawRowView(i)
		progress := 1 - floats.Dot(previous, step.RawRowView(i))/(floats.Dot(previous, previous)+kernel.Epsilon)
		d.gains[i] = min(1, d.gains[i]/min(max(progress, minProgress), maxProgress))
	}
	d.previousStep = step
}

// wrapSolver applies the square roots of the gains to both sides of the inverse Hessian solve, which keeps it symmetric.
func (d *rowDamping) wrapSolver(solve func(*mat.Dense) *mat.Dense) func(*mat.Dense) *mat.Dense {
	computeSqrtGain := func(i int) float64 { return math.Sqrt(d.gains[i]) }
	return func(g *mat.Dense) *mat.Dense {
		dense.ScaleRows(g, computeSqrtGain)
		step := solve(g)
		dense.ScaleRows(step, computeSqrtGain)
		return step
	}
}
