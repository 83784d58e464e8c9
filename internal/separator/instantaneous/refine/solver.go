package refine

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/descent"
	"github.com/bss/bss/internal/linalg/kernel"
)

// solver iterates an estimate toward G = 0.
type solver struct {
	Estimate
	observe  Observer
	history  descent.LBFGS
	variance *mat.Dense // latest sampling variance of the solution
}

// minimize takes up to maxIterations L-BFGS steps. Once the maximum and the mean residual over the
// outputs are below their tolerances, it takes one more step, which removes most of the remaining error.
func (s *solver) minimize(evaluate func() (equations, error), maxResidualTolerance, meanResidualTolerance float64, maxIterations int) error {
	// With a large sampling error the Hessian is inaccurate, so convergence also requires a small absolute step,
	// or a last step that gave only a small fraction of the likelihood gain so far.
	const maxStepRadians, convergedStepRadians = 0.3, 0.025
	const convergedGainFraction = 0.02
	// Discrete sources have spurious solutions, which a long L-BFGS step could reach. This bounds
	// the step length as a multiple of the Newton step.
	const maxNewtonStepRatio = 2
	var lastStep *mat.Dense
	var lastGain float64 // the contribution of lastStep to s.likelihoodRatio
	var damping rowDamping
	best, minMeanResidual := s.Estimate, math.Inf(1)
	for iteration := 0; ; iteration++ {
		e, err := evaluate()
		if err != nil {
			return err
		}
		for i := range e.scale {
			e.g.Set(i, i, 0)
		}
		if !dense.IsFinite(e.g) || !dense.IsFinite(e.h) {
			return dense.ErrSingular
		}
		if lastStep != nil {
			lastGain += e.computeLikelihoodGain(lastStep)
			s.likelihoodRatio += e.computeLikelihoodGain(lastStep)
		}
		hasLeveledOff := lastGain > 0 && lastGain < convergedGainFraction*s.likelihoodRatio
		if s.observe != nil {
			s.observe(s.W, s.Passes)
		}
		step := e.solveNewton(e.g)
		s.variance = e.estimateVariance()
		maxResidual, meanResidual := descent.ComputeResidual(step, s.variance)
		if meanResidual < minMeanResidual || e.hasNoIdentifiablePair() {
			minMeanResidual, best = meanResidual, s.buildEstimate(e, step, maxResidual)
		}
		if iteration == maxIterations || e.hasNoIdentifiablePair() { // without a line search, the last iterate may not be the best
			best.Passes = s.Passes
			s.Estimate = best
			return nil
		}
		if s.Kind == LocalPower { // the patch weights change too fast for the L-BFGS history to be valid
			s.history = descent.LBFGS{}
		}
		damping.updateGains(step)
		lastStep = s.history.NextStep(e.g, damping.wrapSolver(e.solveNewton), min(maxStepRadians, maxNewtonStepRatio*computeMaxRowNorm(step)), computeMaxRowNorm)
		lastGain = e.computeLikelihoodGain(lastStep)
		s.likelihoodRatio += lastGain
		w := dense.Mul(lastStep, s.W)
		kernel.AddScaled(dense.View(w), 1, dense.View(s.W))
		dense.NormalizeRows(w)
		s.W = w
		if maxResidual < maxResidualTolerance && meanResidual < meanResidualTolerance && (hasLeveledOff || computeMaxRowNorm(step) < convergedStepRadians) {
			s.Estimate = s.buildEstimate(e, step, maxResidual)
			return nil
		}
	}
}

// buildEstimate returns the current estimate, with Converged and Crosstalk derived from the equations e,
// their Newton step and its maximum residual.
func (s *solver) buildEstimate(e equations, step *mat.Dense, residual float64) Estimate {
	const maxConvergedResidual, negligibleStepRadians = 4, 0.01
	estimate, n := s.Estimate, len(e.scale)
	estimate.Converged = residual < maxConvergedResidual || e.hasNoIdentifiablePair() || dense.MaxAbs(step) < negligibleStepRadians
	estimate.Crosstalk = dense.FromFunc(n, n, func(i, j int) float64 {
		crosstalk := s.variance.At(i, j) + step.At(i, j)*step.At(i, j)
		if !e.isIdentifiable(i, j) {
			estimate.hasUnidentifiablePair = estimate.hasUnidentifiablePair || i != j
			crosstalk = s.Crosstalk.At(i, j)
		}
		if s.Kind == EntropyRate && i != j { // two equal models give equations without sampling variance
			crosstalk = max(crosstalk, e.computeCramerRaoBound(i, j))
		}
		return min(1, crosstalk)
	})
	return estimate
}

func computeMaxRowNorm(m *mat.Dense) (maxNorm float64) {
	for i := range m.RawMatrix().Rows {
		maxNorm = max(maxNorm, floats.Norm(m.RawRowView(i), 2))
	}
	return maxNorm
}
