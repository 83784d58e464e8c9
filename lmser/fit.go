package lmser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// Point is one point of a learning curve.
type Point struct {
	Update int `json:"update"`
	// Error is the mean squared reconstruction error, as a fraction of the total variance. For a
	// single layer it is that of the optimal linear reconstruction from its outputs.
	Error float64 `json:"error"`
	// Angle is the angle in degrees to the exact solution: to the eigenvectors
	// for a rule that orders its units, and otherwise to their span.
	Angle float64 `json:"angle"`
}

// Result is the result of [Fit].
type Result struct {
	// Rule is the rule that produced Components. It is Eig if the requested rule did not converge to them.
	Rule Rule
	// Components is [units x channels]. Each row has unit norm, and its element of largest magnitude
	// is positive. For a Net the rows are those of the product of its weight matrices.
	Components *mat.Dense
	// Error is the error of Components, and Angle the final angle of the requested rule; see [Point].
	Error, Angle float64
	// Ordered reports whether that rule estimates each eigenvector, rather than an arbitrary basis of their span.
	Ordered bool
	// Curve is the learning curve, from initialization to the last update. Eig has one point.
	Curve []Point
	// Note is empty unless the rule did not converge to the components. It then gives the angle,
	// and says whether Fit fell back to the eigendecomposition.
	Note string
	// Net is set if Options.Layers is. Its input is the samples divided by Scale.
	Net   *Net
	Scale float64
}

// Fit estimates the principal components of data with the covariance cov. x holds centred samples
// of the data, [channels x samples]; Eig and the linear batch rules need no samples.
//
// Gradient rules converge slowly when eigenvalues are nearly equal or, unless linear and in batch mode, far apart,
// so Fit checks the
// result against the eigendecomposition. If the check fails, it returns the eigenvectors and a Note.
func Fit(ctx context.Context, cov *mat.SymDense, x series.Block, o Options) (*Result, error) {
	p, err := newProblem(cov, x, o)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	if len(o.Layers) > 0 {
		return p.fitNet(ctx)
	}
	if o.Whiten {
		return p.fitWhitened(ctx)
	}
	return p.fitLayer(ctx, true)
}

// Subspace returns componentCount linearly independent rows that span the principal subspace, estimated
// by rule in batch mode. It is [Fit] with only the last point of the learning curve.
func Subspace(ctx context.Context, rule Rule, cov *mat.SymDense, x series.Block, componentCount int, seed uint64) (*Result, error) {
	p, err := newProblem(cov, x, Options{Rule: rule, Components: componentCount, Seed: seed})
	if err != nil {
		return nil, err
	}
	p.ordered = false
	return p.fitLayer(ctx, false)
}

func (p *problem) fitLayer(ctx context.Context, keepCurve bool) (*Result, error) {
	o := p.options
	exact := mat.DenseCopyOf(sliceRows(p.exact.vectors, 0, o.Components))
	optimum := Point{Error: max(0, floats.Sum(p.exact.values[o.Components:])/p.exact.totalVariance)}
	if o.Rule == Eig {
		return p.buildResult(exact, optimum, []Point{optimum}), nil
	}
	w := dense.RandomOrthonormal(p.rng, o.Components, len(p.exact.values))
	recorder := curveRecorder{measure: func() Point { return p.evaluateWeights(w) }, disabled: !keepCurve}
	recorder.recordIfDue(0)
	updateCount, err := p.train(ctx, w, recorder.recordIfDue)
	end := recorder.record(updateCount)
	// Divergence with the automatic step is not a caller error, and is handled as an inaccurate result.
	diverged := errors.Is(err, sgd.ErrDiverged)
	if diverged && (o.Step != 0 || o.FinalStep != 0 || o.Unguarded || o.Alone) {
		return nil, o.newDivergenceError()
	} else if err != nil && !diverged {
		return nil, err
	}
	if !diverged && !p.isInaccurate(w, exact, end.Angle) {
		return p.buildResult(w, end, recorder.points), nil
	}
	if o.Alone {
		r := p.buildResult(w, end, recorder.points)
		r.Note = p.describeDeviation(end)
		return r, nil
	}
	r := p.buildResult(exact, Point{Error: optimum.Error, Angle: end.Angle}, recorder.points)
	r.Rule, r.Note = Eig, p.describeDeviation(end)+"; the eigendecomposition was used instead"
	return r, nil
}

func (p *problem) train(ctx context.Context, w *mat.Dense, onUpdate func(updateCount int)) (updateCount int, err error) {
	if !p.options.Online && p.needsDeflation() {
		return p.trainByDeflation(ctx, w, onUpdate)
	}
	if !p.options.Online {
		return p.trainBatch(ctx, w, onUpdate)
	}
	learner, err := newLearner(w, p.options)
	if err != nil {
		return 0, err
	}
	return p.trainOnline(ctx, learner, onUpdate)
}

func (p *problem) trainOnline(ctx context.Context, learner sgd.Learner, onUpdate func(updateCount int)) (updateCount int, err error) {
	schedule := p.options.buildSchedule()
	err = sgd.Train(ctx, scaledLearner{learner, 1 / p.scale}, p.x, schedule, p.rng, func(completed int) {
		updateCount = completed
		onUpdate(completed)
		p.options.reportProgress(completed, schedule.UpdateCount)
	})
	return updateCount, err
}

// scaledLearner multiplies each sample by factor, in place, before it updates the Learner.
type scaledLearner struct {
	sgd.Learner
	factor float64
}

func (s scaledLearner) Update(x []float64, step float64) []float64 {
	floats.Scale(s.factor, x)
	return s.Learner.Update(x, step)
}

// isInaccurate reports whether w, at angle degrees from the exact components, fails the check. A
// nonlinear rule may correctly differ from them, but must then fit the samples about as well by
// the mean distance, which is robust to outliers.
func (p *problem) isInaccurate(w, exact *mat.Dense, angle float64) bool {
	const maxAngleDegrees = 1
	const maxDistanceRatio = 1.05 // to the mean distance of the exact components
	if angle <= maxAngleDegrees {
		return false
	}
	basis, independent := computeOrthonormalBasis(w)
	return p.options.isLinear() || !independent || p.computeMeanDistance(basis) > maxDistanceRatio*p.computeMeanDistance(exact)
}

func (p *problem) describeDeviation(end Point) string {
	values, m := p.exact.values, p.options.Components
	target := "the span of the exact components"
	if p.ordered {
		target = "the exact components"
	}
	note := fmt.Sprintf("%s stopped %.1f degrees from %s after %s", p.options.Rule, end.Angle, target, text.FormatCount(end.Update, "update"))
	if varianceRatio := p.exact.maxValue / max(values[m-1], p.exact.roundingError()); varianceRatio > 100 {
		note += fmt.Sprintf(" (the largest variance is %.3g times that of component %d)", varianceRatio, m)
	}
	return note
}

func (p *problem) buildResult(w *mat.Dense, end Point, points []Point) *Result {
	dense.ScaleRows(w, func(i int) float64 {
		row := w.RawRowView(i)
		return math.Copysign(1/cmp.Or(floats.Norm(row, 2), 1), floats.Max(row)+floats.Min(row))
	})
	return &Result{Rule: p.options.Rule, Components: p.sortByVariance(w), Error: end.Error, Angle: end.Angle, Ordered: p.ordered, Curve: points, Scale: p.scale}
}

// sortByVariance sorts the units of a single layer by output variance, because a subspace rule does not order them.
func (p *problem) sortByVariance(w *mat.Dense) *mat.Dense {
	if p.options.isOrdered() && !p.options.Alone || len(p.options.Layers) > 0 || p.options.Whiten {
		return w
	}
	variances, rows := dense.OutputVariances(w, p.cov), dense.ToRows(w)
	order := make([]int, len(rows))
	floats.Argsort(variances, order)
	if !p.options.Minor {
		slices.Reverse(order)
	}
	return dense.FromFunc(len(rows), len(rows[0]), func(i, j int) float64 { return rows[order[i]][j] })
}

// curveRecorder records a learning curve at geometrically spaced update counts.
type curveRecorder struct {
	measure    func() Point
	disabled   bool
	nextUpdate int
	points     []Point
}

func (c *curveRecorder) recordIfDue(updateCount int) {
	if !c.disabled && updateCount >= c.nextUpdate {
		c.record(updateCount)
		c.nextUpdate = updateCount + updateCount/12
	}
}

// record measures, stores and returns the point after updateCount updates.
func (c *curveRecorder) record(updateCount int) Point {
	if last := len(c.points) - 1; last >= 0 && c.points[last].Update == updateCount {
		c.points = c.points[:last]
	}
	point := c.measure()
	point.Update = updateCount
	c.points = append(c.points, point)
	return point
}
