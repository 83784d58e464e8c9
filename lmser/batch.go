package lmser

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/sgd"
)

// The default limits on the number of batch updates.
const maxLinearUpdates, maxNonlinearUpdates = 5000, 1000

// trainBatch applies the rule's mean update to w until its norm is below the tolerance.
func (p *problem) trainBatch(ctx context.Context, w *mat.Dense, onUpdate func(updateCount int)) (updateCount int, err error) {
	o := p.options
	maxUpdates, tolerance := maxLinearUpdates, 1e-9
	if !o.isLinear() {
		maxUpdates, tolerance = maxNonlinearUpdates, 1e-5 // each update is a pass over float32 samples
	}
	maxUpdates = cmp.Or(o.Updates, maxUpdates)
	rule := newMeanRule(o, p.computeScaledCovariance(), p.subsample, p.computePenaltyWeight())
	weights := dense.View(w)
	direction := newMatrix(weights.Rows, weights.Cols)
	applyUpdate := p.newStepper(weights.Data)
	for updateCount < maxUpdates {
		if err := ctx.Err(); err != nil {
			return updateCount, err
		}
		rule.computeUpdate(direction, weights)
		if math.Sqrt(sgd.Energy(direction.Data)) < tolerance {
			break
		}
		applyUpdate(direction.Data)
		if sgd.HasDiverged(w) {
			return updateCount, sgd.ErrDiverged
		}
		updateCount++
		onUpdate(updateCount)
		o.reportProgress(updateCount, maxUpdates)
	}
	return updateCount, nil
}

// computePenaltyWeight returns Bigradient's gamma divided by its step. It must dominate the Hebbian
// term, or the rows that estimate minor components would shrink to zero.
func (p *problem) computePenaltyWeight() float64 {
	if p.options.Step != 0 {
		return p.options.Gamma / p.options.Step
	}
	return 4 * p.options.Gamma * min(1, p.exact.maxValue/(p.scale*p.scale))
}

// newStepper returns the function that applies a mean update to w.
func (p *problem) newStepper(w []float64) func(direction []float64) {
	step := p.options.Step
	if p.options.Rule == PAST {
		step = cmp.Or(step, 0.5) // a full step maps a row of norm r to one of norm 1/r
	}
	if step != 0 {
		return func(direction []float64) { floats.AddScaled(w, step, direction) }
	}
	m := &nesterov{w: w, lastIterate: slices.Clone(w), lastW: slices.Clone(w), lastDirection: make([]float64, len(w))}
	return m.applyUpdate
}

// nesterov is Nesterov's accelerated method, restarted whenever the momentum opposes the update.
// It has the same fixed points as plain steps, but needs only about the square root of
// their number when the covariance is ill-conditioned.
type nesterov struct {
	w                    []float64
	lastIterate          []float64 // the result of the last step, before momentum was added
	lastW, lastDirection []float64
	step                 float64
	stepsSinceRestart    float64
}

func (m *nesterov) applyUpdate(direction []float64) {
	m.limitStep(direction)
	momentum, alignment := m.stepsSinceRestart/(m.stepsSinceRestart+3), 0.0
	for i, d := range direction {
		alignment += d * (m.w[i] + m.step*d - m.lastIterate[i])
	}
	m.stepsSinceRestart++
	if alignment < 0 {
		momentum, m.stepsSinceRestart = 0, 0
	}
	for i, d := range direction {
		next := m.w[i] + m.step*d
		m.w[i], m.lastIterate[i] = next+momentum*(next-m.lastIterate[i]), next
	}
}

// limitStep keeps the step size below the inverse of the maximum curvature observed so far,
// and the norm of the step, before momentum, at most 0.5.
func (m *nesterov) limitStep(direction []float64) {
	squaredDistance, squaredChange := 0.0, 0.0
	for i, d := range direction {
		squaredDistance += (m.w[i] - m.lastW[i]) * (m.w[i] - m.lastW[i])
		squaredChange += (d - m.lastDirection[i]) * (d - m.lastDirection[i])
	}
	if m.step == 0 {
		m.step = 1
	} else if squaredChange > 0 && squaredDistance > 0 {
		m.step = min(m.step, math.Sqrt(squaredDistance/squaredChange))
	}
	m.step = min(m.step, 0.5/math.Sqrt(sgd.Energy(direction)))
	copy(m.lastW, m.w)
	copy(m.lastDirection, direction)
}
