package lmser

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
)

// needsDeflation reports whether the variances of the requested components are too far apart for a linear
// gradient rule. Its step is limited by the largest variance, and the smallest sets its convergence rate.
func (p *problem) needsDeflation() bool {
	const maxVarianceRatio = 1000
	o := p.options
	isGradientRule := o.isLinear() && o.Rule != PAST
	return isGradientRule && !o.Minor && o.Step == 0 && p.exact.maxValue > maxVarianceRatio*p.exact.values[o.Components-1]
}

// trainByDeflation trains the rows of w one at a time, each with the one-unit form of the rule on the part
// of the input that is orthogonal to the preceding rows. That part is scaled to unit power, so each unit has
// a step that suits its variance.
func (p *problem) trainByDeflation(ctx context.Context, w *mat.Dense, onUpdate func(updateCount int)) (updateCount int, err error) {
	unitCount, channelCount := w.Dims()
	stage := &problem{options: p.options, cov: mat.DenseCopyOf(p.cov)}
	stage.options.Components, stage.options.Amplification, stage.options.Progress = 1, nil, nil
	for i := range unitCount {
		if p.options.Updates > 0 {
			if stage.options.Updates = (p.options.Updates - updateCount + unitCount - i - 1) / (unitCount - i); stage.options.Updates == 0 {
				break
			}
		}
		stage.exact.maxValue, stage.scale = p.exact.values[i], math.Sqrt(max(mat.Trace(stage.cov), p.exact.roundingError()))
		unit := mat.NewDense(1, channelCount, w.RawRowView(i))
		dense.Orthonormalize(sliceRows(w, 0, i+1))
		unitUpdates, err := stage.trainBatch(ctx, unit, func(count int) { onUpdate(updateCount + count) })
		if updateCount += unitUpdates; cmp.Or(err, ctx.Err()) != nil {
			return updateCount, cmp.Or(err, ctx.Err())
		}
		dense.Orthonormalize(sliceRows(w, 0, i+1))
		deflate(stage.cov, unit)
		p.options.reportProgress(i+1, unitCount)
	}
	return updateCount, nil
}

// deflate sets cov = P cov P, where P = I - u'u and u is a row vector of unit norm.
func deflate(cov, u *mat.Dense) {
	a, b := u.RawRowView(0), dense.Mul(u, cov).RawRowView(0)
	variance := dense.OutputVariances(u, cov)[0]
	cov.Apply(func(i, j int, v float64) float64 { return v - (a[i]*b[j] + b[i]*a[j]) + variance*(a[i]*a[j]) }, cov)
}
