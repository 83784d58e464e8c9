package nlpca

// Newton's method on the least-squares criterion E|x - W'z|², z = g(W x), over orthonormal W.
// With z in its stabilised form, the exact step is that of symmetric FastICA (Hyvärinen 1999).

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/descent"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
)

// newtonState holds the statistics of one pass over the data at the rotation f.w.
//
// Unit i uses z = c h + b y. Here h = g(y) - E[y g] y is the nonlinear part of g, c has the
// sign that makes the solution stable, and b = c stability. Over rotations, the least-squares
// error is minimal where E[z y'] is symmetric.
type newtonState struct {
	pass                moments.Means // GY is E[h y']
	stability, contrast []float64
	meanRMS             float64    // RMS of h, averaged over the units
	weight              []float64  // c
	gradient            *mat.Dense // the antisymmetric part of E[z y'], negated
	step                *mat.Dense // the Newton step, negated
	variance            *mat.Dense // sampling variance of step; set by computeResidual
	residual            float64    // squared step over variance, for the worst unit; set by computeResidual
}

// evaluate computes the gradient and Newton step at f.w in one pass over data, and updates f.linearSlopes.
func (f *fitter) evaluate(ctx context.Context, data *moments.Dataset) (newtonState, error) {
	state, err := f.measureUnits(ctx, data)
	if err != nil {
		return state, err
	}
	unitCount, products := len(state.stability), state.pass.GY
	for _, stability := range state.stability {
		// The weights differ only in sign. tanh smooths the sign change for near-Gaussian outputs.
		state.weight = append(state.weight, math.Tanh(100*stability/state.meanRMS)/state.meanRMS)
	}
	state.gradient = dense.FromPureFunc(unitCount, unitCount, func(i, j int) float64 { return state.weight[j]*products.At(j, i) - state.weight[i]*products.At(i, j) })
	state.step = state.solveNewton(state.gradient)
	return state, nil
}

// measureUnits is the part of evaluate that sets pass, stability, contrast and meanRMS.
func (f *fitter) measureUnits(ctx context.Context, data *moments.Dataset) (newtonState, error) {
	const derivativeRow, energyRow, powerRow = 0, 1, 2
	unitCount, channelCount := f.w.Dims()
	if f.linearSlopes == nil {
		f.linearSlopes = make([]float64, unitCount)
		if _, err := f.measureUnits(ctx, data.Decimate(max(1, data.X.Cols/2048))); err != nil { // only to initialise f.linearSlopes
			return newtonState{}, err
		}
	}
	pass, err := data.RunPass(ctx, f.w, 1, 3, func(t *moments.Tile) {
		f.computeNonlinearPart(t, t.Stats.Row(derivativeRow))
		kernel.AddRowDots(t.Stats.Row(energyRow), t.G, t.G)
		if data != f.data {
			kernel.AddRowDots(t.Stats.Row(powerRow), t.Y, t.Y)
		}
	})
	if err != nil {
		return newtonState{}, err
	}
	if !dense.IsFinite(pass.GY) || !dense.IsFinite(pass.Stats) {
		return newtonState{}, fmt.Errorf("nonlinearity %s returned a non-finite value", f.Nonlinearity.Name)
	}
	f.passes += float64(pass.SampleCount) / float64(f.data.X.Cols) * float64(unitCount) / float64(channelCount)
	state := newtonState{pass: pass, stability: make([]float64, unitCount), contrast: make([]float64, unitCount)}
	for i := range unitCount {
		variance := 1.0
		if data != f.data { // a subset is only approximately white
			variance = max(pass.Stats.At(powerRow, i), 1e-6)
		}
		residualSlope := pass.GY.At(i, i) / variance // regression of h on y, nonzero because f.linearSlopes is from the previous pass
		f.linearSlopes[i] += residualSlope
		state.stability[i] = f.linearSlopes[i] - pass.Stats.At(derivativeRow, i)
		nonlinearVariance := max(pass.Stats.At(energyRow, i)-residualSlope*residualSlope*variance, 1e-12)
		state.contrast[i] = state.stability[i] * state.stability[i] / nonlinearVariance
		state.meanRMS += math.Sqrt(nonlinearVariance) / float64(unitCount)
	}
	return state, nil
}

// linearGain returns b for unit i, regularised so that steps between Gaussian outputs stay finite.
func (s *newtonState) linearGain(i int) float64 { return s.weight[i]*s.stability[i] + 5e-4 }

// curvature returns the second derivative of the error along the rotation of units i and j,
// assuming independent outputs.
func (s *newtonState) curvature(i, j int) float64 { return s.linearGain(i) + s.linearGain(j) }

// solveNewton applies the diagonal inverse Hessian to gradient, giving the negated Newton step.
func (s *newtonState) solveNewton(gradient *mat.Dense) *mat.Dense {
	n := len(s.contrast)
	return dense.FromPureFunc(n, n, func(i, j int) float64 { return gradient.At(i, j) / s.curvature(i, j) })
}

// computeResidual sets s.variance and s.residual. Call it before the next pass, which reuses the buffers of s.pass.
func (s *newtonState) computeResidual() {
	s.variance = s.pass.EstimateVariance(func(i, j int) (float64, float64) {
		return s.weight[i] / s.curvature(i, j), -s.weight[j] / s.curvature(i, j)
	})
	s.residual, _ = descent.ComputeResidual(s.step, s.variance)
}

// findActiveUnits returns the units that the Newton step rotates by more than minRadians.
func (s *newtonState) findActiveUnits(minRadians float64) (units []int) {
	for i := range s.contrast {
		if floats.Norm(s.step.RawRowView(i), 2) > minRadians {
			units = append(units, i)
		}
	}
	return units
}

// findUnconvergedUnits returns the units whose own residual is at least tolerance. It needs computeResidual.
func (s *newtonState) findUnconvergedUnits(tolerance float64) (units []int) {
	for i := range s.contrast {
		if descent.ComputeRowResidual(s.step, s.variance, i) >= tolerance {
			units = append(units, i)
		}
	}
	return units
}

// solveProcrustes returns the rotation that minimises the error for fixed z. It is the orthogonal
// polar factor of E[z y'], with the linear gain of z chosen so that this is a Newton step.
func (s *newtonState) solveProcrustes() (*mat.Dense, error) {
	n := len(s.contrast)
	return dense.Decorrelate(dense.FromFunc(n, n, func(i, j int) float64 {
		if i == j {
			return s.linearGain(i)
		}
		return s.weight[i] * s.pass.GY.At(i, j)
	}))
}

// fitNewton minimises the criterion over orthonormal W.
func (f *fitter) fitNewton(ctx context.Context, isColdStart bool) (newtonState, error) {
	minSamplesPerUnit := 0
	if isColdStart && !f.Damped && f.canStartIncrementally() {
		isConverged, err := f.startIncrementally(ctx)
		if err != nil {
			return newtonState{}, err
		}
		if isConverged { // a smaller subset would be less accurate than the start
			minSamplesPerUnit = 4 * memoryBatchCount * incrementalSamplesPerUnit
		}
	}
	for subset := range f.iterateSubsets(isColdStart, minSamplesPerUnit) {
		if _, err := f.minimize(ctx, subset, 0.5, 40); err != nil {
			return newtonState{}, err
		}
	}
	return f.minimize(ctx, f.data, 0.3, 300)
}

// minimize iterates until the residual is below tolerance, and returns the state before the last step.
func (f *fitter) minimize(ctx context.Context, data *moments.Dataset, tolerance float64, maxIterations int) (newtonState, error) {
	// The exact least-squares step is more robust far from a solution; L-BFGS converges faster near it.
	const maxQuasiNewtonRadians, maxExactSteps, maxStepRadians = 0.3, 15, 0.5
	var history descent.LBFGS
	remainingSubproblems := 2 // more would keep discarding the history
	remainingUnitUpdates := min(maxExactSteps, cmp.Or(f.MaxPasses, maxExactSteps)) * f.data.X.Rows
	for iteration := 0; ; iteration++ {
		state, err := f.evaluate(ctx, data)
		if err != nil {
			return state, err
		}
		f.notifyObserver(f.passes)
		if !f.Damped && remainingUnitUpdates > 0 && iteration < maxIterations && !f.isPassLimitReached() && dense.MaxAbs(state.step) > maxQuasiNewtonRadians {
			history = descent.LBFGS{}
			unitUpdates, err := f.takeExactSteps(ctx, data, state, remainingUnitUpdates)
			if err != nil {
				return state, err
			}
			remainingUnitUpdates -= unitUpdates
			if data == f.data && unitUpdates > data.X.Rows { // a unit also looks converged at a saddle point, from which full passes escape slowly
				f.w, _ = f.escapeSaddlePoints()
			}
			continue
		}
		state.computeResidual()
		if iteration == maxIterations || f.isPassLimitReached() {
			return state, nil
		}
		rotation, err := dense.Cayley(history.NextStep(state.gradient, state.solveNewton, maxStepRadians, dense.MaxAbs))
		if err != nil {
			return state, err
		}
		f.w = dense.Mul(rotation, f.w)
		isConverged := state.residual < tolerance
		if f.Tolerance > 0 && data == f.data {
			isConverged = len(state.findActiveUnits(f.Tolerance)) == 0
		}
		if isConverged {
			state.step.Zero() // the step has been applied
			return state, nil
		}
		if units := state.findUnconvergedUnits(tolerance); remainingSubproblems > 0 && f.isWorthSolvingAlone(units) {
			history, remainingSubproblems = descent.LBFGS{}, remainingSubproblems-1
			if err := f.solveUnits(ctx, data, units, tolerance); err != nil {
				return state, err
			}
		}
	}
}

// isWorthSolvingAlone reports whether units are so few of a wide fit that iterating on them costs little beside one pass.
func (f *fitter) isWorthSolvingAlone(units []int) bool {
	const maxUnitFraction = 1. / 8
	n := f.data.X.Rows
	return n >= minIncrementalUnits && len(units) > 1 && float64(len(units)) <= maxUnitFraction*float64(n) && f.canAffordRound()
}

// solveUnits minimises the criterion over the rotations among units, on their outputs alone.
// A pair of sparse sources needs tens of iterations to leave a saddle point.
func (f *fitter) solveUnits(ctx context.Context, data *moments.Dataset, units []int, tolerance float64) error {
	const maxIterations = 40
	w := dense.SelectRows(f.w, units)
	outputs := moments.New(data.ComputeOutputs(w, data.X.Cols), 16)
	subproblem := &fitter{Settings: Settings{Nonlinearity: f.Nonlinearity, Damped: f.Damped}, data: outputs, w: dense.Identity(len(units))}
	if _, err := subproblem.minimize(ctx, outputs, tolerance, maxIterations); err != nil {
		return err
	}
	w = dense.Mul(subproblem.w, w)
	for k, i := range units {
		f.w.SetRow(i, w.RawRowView(k))
		f.linearSlopes[i] = subproblem.linearSlopes[k]
	}
	unitFraction := float64(len(units)) / float64(data.X.Rows)
	f.passes += float64(data.X.Cols) / float64(f.data.X.Cols) * unitFraction * (1 + unitFraction*subproblem.passes)
	return nil
}

// takeExactSteps applies the exact step from state, then recurses on the units that have not
// converged (an active set), until maxUnitUpdates rows have been updated in total. Sources
// converge a few at a time, and a pass over only the active units is much cheaper.
func (f *fitter) takeExactSteps(ctx context.Context, data *moments.Dataset, state newtonState, maxUnitUpdates int) (unitUpdates int, err error) {
	const convergedRadians = 0.1
	rotation, err := state.solveProcrustes()
	if err != nil {
		return maxUnitUpdates, nil // E[z y'] is singular: exhaust the budget to fall back to L-BFGS
	}
	f.w = dense.Mul(rotation, f.w)
	activeUnits, unitCount := state.findActiveUnits(convergedRadians), len(state.contrast)
	if maxUnitUpdates <= unitCount || len(activeUnits) < 2 || len(activeUnits) == unitCount && unitCount == f.data.X.Rows {
		return unitCount, nil
	}
	activeFitter := &fitter{Settings: f.Settings, data: f.data, w: dense.SelectRows(f.w, activeUnits), linearSlopes: dense.SelectElements(f.linearSlopes, activeUnits)}
	if state, err = activeFitter.evaluate(ctx, data); err != nil {
		return unitCount, err
	}
	unitUpdates, err = activeFitter.takeExactSteps(ctx, data, state, maxUnitUpdates-unitCount)
	for k, i := range activeUnits {
		f.w.SetRow(i, activeFitter.w.RawRowView(k))
		f.linearSlopes[i] = activeFitter.linearSlopes[k]
	}
	f.passes += activeFitter.passes
	return unitCount + unitUpdates, err
}

// predictCrosstalk estimates the crosstalk power at state: the asymptotic error of the rule plus
// the squared remaining step. The variance of each expectation is estimated between contiguous
// blocks of the data (batch means), so that it is valid for serially dependent samples.
func (f *fitter) predictCrosstalk(ctx context.Context, state newtonState) (*mat.Dense, error) {
	n := len(state.contrast)
	pass, err := f.data.RunPass(ctx, f.w, f.data.ChooseStride(max(1<<13, 1<<18/n)), 0, func(t *moments.Tile) { t.G.Copy(t.Y) })
	if err != nil {
		return nil, err
	}
	// Independent sources have a nonzero sample correlation, which whitening splits between the two units.
	correlationVariance := pass.EstimateVariance(func(i, j int) (float64, float64) { return state.linearGain(j) / state.curvature(i, j), 0 })
	correlationVariance.Scale(float64(pass.SampleCount)/float64(f.data.X.Cols), correlationVariance)
	return dense.FromFunc(n, n, func(i, j int) float64 {
		return min(1, state.variance.At(i, j)+correlationVariance.At(i, j)+state.step.At(i, j)*state.step.At(i, j))
	}), nil
}
