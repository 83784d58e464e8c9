// Package descent computes quasi-Newton steps by L-BFGS, preconditioned with an approximate
// Hessian (Ablin, Cardoso and Gramfort 2018). It does not evaluate the objective: backtracking
// on directional derivatives and a maximum step norm replace the line search.
package descent

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// historySize is the maximum number of correction pairs.
const historySize = 7

// LBFGS is the state of one minimization. Its zero value is ready to use.
type LBFGS struct {
	history                []correctionPair
	lastStep, lastGradient []float64
}

// correctionPair is a step s, the resulting gradient change y, and the curvature s'y.
type correctionPair struct {
	step, gradientChange []float64
	curvature            float64
}

// NextStep returns the next step, which the caller must apply. precondition applies the inverse
// of the approximate Hessian. The step is scaled so that norm(step) <= maxNorm.
func (l *LBFGS) NextStep(gradient *mat.Dense, precondition func(*mat.Dense) *mat.Dense, maxNorm float64, norm func(*mat.Dense) float64) *mat.Dense {
	if backStep := l.backtrack(gradient); backStep != nil {
		return backStep
	}
	l.updateHistory(gradient.RawMatrix().Data)
	work := mat.DenseCopyOf(gradient)
	// The two-loop recursion.
	q, alpha := work.RawMatrix().Data, make([]float64, len(l.history))
	for k, p := range slices.Backward(l.history) {
		alpha[k] = floats.Dot(p.step, q) / p.curvature
		floats.AddScaled(q, -alpha[k], p.gradientChange)
	}
	step := precondition(work)
	l.lastStep = step.RawMatrix().Data
	for k, p := range l.history {
		floats.AddScaled(l.lastStep, alpha[k]-floats.Dot(p.gradientChange, l.lastStep)/p.curvature, p.step)
	}
	floats.Scale(-min(1, maxNorm/norm(step)), l.lastStep)
	return step
}

// backtrack returns a step that reverts part of the last step, if the directional derivative along
// that step is now positive and larger in magnitude than before it. Otherwise it returns nil.
func (l *LBFGS) backtrack(gradient *mat.Dense) *mat.Dense {
	if l.lastStep == nil {
		return nil
	}
	descentSlope, ascentSlope := -floats.Dot(l.lastStep, l.lastGradient), floats.Dot(l.lastStep, gradient.RawMatrix().Data)
	if ascentSlope <= descentSlope || descentSlope <= 0 {
		return nil
	}
	keptFraction := max(0.2, descentSlope/(descentSlope+ascentSlope))
	rows, cols := gradient.Dims()
	backStep := mat.NewDense(rows, cols, floats.ScaleTo(make([]float64, len(l.lastStep)), keptFraction-1, l.lastStep))
	floats.Scale(keptFraction, l.lastStep)
	return backStep
}

func (l *LBFGS) updateHistory(gradient []float64) {
	if l.lastStep != nil {
		gradientChange := floats.SubTo(l.lastGradient, gradient, l.lastGradient)
		if curvature := floats.Dot(l.lastStep, gradientChange); curvature > 0 {
			l.history = append(l.history[max(0, len(l.history)-historySize+1):], correctionPair{l.lastStep, gradientChange, curvature})
		} else {
			l.history = nil
		}
	}
	l.lastGradient = slices.Clone(gradient)
}

// ComputeResidual returns the maximum and the mean, over the rows, of the squared norm of a Newton
// step divided by the sampling variance of the solution. If it is well below 1, further steps
// change the solution by less than its sampling error.
func ComputeResidual(step, variance *mat.Dense) (maxResidual, meanResidual float64) {
	rows := step.RawMatrix().Rows
	for i := range rows {
		residual := ComputeRowResidual(step, variance, i)
		maxResidual, meanResidual = max(maxResidual, residual), meanResidual+residual/float64(rows)
	}
	return maxResidual, meanResidual
}

// ComputeRowResidual returns the residual of [ComputeResidual] for row i.
func ComputeRowResidual(step, variance *mat.Dense, i int) float64 {
	const roundoff = 1e-12 // of float32 sums
	// Above this variance the Hessian approximation is poor, and small steps may accumulate to a large change.
	const maxVariance = 0.006
	row := step.RawRowView(i)
	return floats.Dot(row, row) / (min(floats.Sum(variance.RawRowView(i)), maxVariance) + roundoff)
}
