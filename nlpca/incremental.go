package nlpca

// The cold start of Newton on many channels. From random weights, the batch fixed-point iteration needs ten or more
// passes to find the sources. Its incremental form updates the weights after each mini-batch, and needs about three.

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	// minIncrementalUnits is the width from which a pass costs more than the updates within it.
	minIncrementalUnits = 48
	// A mini-batch has incrementalSamplesPerUnit samples for each active unit, and the running mean of E[z x'] spans
	// memoryBatchCount of them. Weakly non-Gaussian sources emerge from the noise at about their product.
	incrementalSamplesPerUnit, memoryBatchCount = 32, 4
)

// canStartIncrementally reports whether the data is wide enough, and long enough for several mini-batches.
func (f *fitter) canStartIncrementally() bool {
	const minSamplesPerUnit = 72 // with fewer, the noise of the mini-batches costs more passes than they save
	return f.data.X.Rows >= minIncrementalUnits && f.data.X.Cols >= minSamplesPerUnit*f.data.X.Rows && f.canAffordRound()
}

// canAffordRound reports whether MaxPasses leaves room for a round of mini-batches and then a full pass.
func (f *fitter) canAffordRound() bool {
	const requiredPasses = 3
	return f.MaxPasses == 0 || f.passes+requiredPasses <= float64(f.MaxPasses)
}

// startIncrementally moves f.w to near a solution, and reports whether all units converged. A converged unit
// is frozen, so that the mini-batches of the others are smaller and cheaper.
func (f *fitter) startIncrementally(ctx context.Context) (isConverged bool, err error) {
	// Gaussian outputs never converge, and dependent ones do so slowly. The batch iteration handles those.
	const maxRoundCount, maxStalledRoundCount, maxPasses = 24, 8, 5
	initial := mat.DenseCopyOf(f.w)
	solver, err := newIncrementalSolver(f)
	for round, stalledCount := 0, 0; err == nil && round < maxRoundCount && stalledCount < maxStalledRoundCount; round++ {
		activeCount := len(solver.units)
		err = solver.runRound(ctx, f.w)
		f.passes = solver.passes
		f.notifyObserver(f.passes)
		if isConverged = len(solver.units) < 2; isConverged || f.passes > maxPasses || !f.canAffordRound() {
			break
		}
		if stalledCount++; len(solver.units) < activeCount {
			stalledCount = 0
		}
	}
	if err == nil {
		f.w, err = dense.Decorrelate(f.w)
	}
	if errors.Is(err, dense.ErrSingular) { // the batch iteration has a fallback for this
		f.w = initial
		return false, nil
	}
	if err == nil && isConverged { // a pair also looks converged at a saddle point, from which full passes escape slowly
		f.w, _ = f.escapeSaddlePoints()
		f.screenedWeights = f.w
	}
	return isConverged, err
}

// incrementalSolver holds the active units. Their weights are the orthogonal polar factor of target.
type incrementalSolver struct {
	*fitter
	units        []int      // the index of each active unit
	target       *mat.Dense // the exponentially weighted sum of E[z x'] over the mini-batches
	stability    []float64  // likewise of each unit's stability, whose sign is unreliable in one mini-batch
	nextTile     int
	decorrelator dense.Decorrelator
}

// newIncrementalSolver points each unit towards the sample of the largest norm in an interval of the data. Such a
// sample has a large part of one super-Gaussian source, if there is any. The random f.w keeps the matrix regular.
func newIncrementalSolver(f *fitter) (*incrementalSolver, error) {
	const maxIntervalLength, randomWeight = 512, 0.3
	const initialTargetNorm = 0.5 // about that of a weak source, so that the first mini-batch does not erase the start
	x := f.data.X
	s := &incrementalSolver{fitter: &fitter{Settings: f.Settings, data: f.data, w: mat.DenseCopyOf(f.w)}, units: series.Indices(x.Rows), stability: make([]float64, x.Rows)}
	// Between sparse sources, tanh y gives steps so short that a mixed pair would look converged.
	if s.Nonlinearity.Name == Tanh(1).Name {
		s.Nonlinearity = Tanh(0.3)
	}
	length, scratch := min(maxIntervalLength, x.Cols/x.Rows)&^15, make([]series.Block, parallel.WorkerCount())
	s.target = mat.DenseCopyOf(s.w)
	parallel.For(x.Rows, func(worker, i int) {
		from := subsample.BlockStart(i, x.Rows, length, x.Cols)
		scratch[worker].Resize(1, length)
		energies := scratch[worker].Row(0)
		kernel.SumSquares(energies, x.Slice(from, from+length))
		_, maxEnergy, _ := kernel.MinMaxSum(energies)
		sampleIndex, row := from+max(0, slices.Index(energies, maxEnergy)), s.target.RawRowView(i)
		for j := range row {
			row[j] = randomWeight*row[j] + float64(x.Row(j)[sampleIndex])/math.Sqrt(float64(maxEnergy)+kernel.Epsilon)
		}
	})
	err := s.decorrelator.Decorrelate(s.w, s.target)
	s.target.Scale(initialTargetNorm, s.w)
	return s, err
}

// runRound runs memoryBatchCount updates, stores the weights in their rows of w, and freezes the converged units.
func (s *incrementalSolver) runRound(ctx context.Context, w *mat.Dense) error {
	previous := mat.DenseCopyOf(s.w)
	for range memoryBatchCount {
		if err := s.update(ctx); err != nil {
			return err
		}
	}
	for k, i := range s.units {
		w.SetRow(i, s.w.RawRowView(k))
	}
	s.keepUnits(findMovedUnits(previous, s.w))
	return nil
}

// findMovedUnits returns the rows of w that differ from those of previous by more than the noise of a converged unit.
func findMovedUnits(previous, w *mat.Dense) (units []int) {
	// Noise is spread over all other units. A move towards one of them is the start of an escape from a saddle point.
	const minConvergedCosine, maxPairRadians = 0.95, 0.1
	overlaps := dense.MulT(w, previous)
	for k := range w.RawMatrix().Rows {
		row := overlaps.RawRowView(k)
		cosine := math.Abs(row[k])
		if row[k] = 0; cosine < minConvergedCosine || floats.Norm(row, math.Inf(1)) > maxPairRadians {
			units = append(units, k)
		}
	}
	return units
}

// update adds the statistics of the next mini-batch to s.target, and orthogonalizes it.
func (s *incrementalSolver) update(ctx context.Context) error {
	const forgettingFactor = 1 - 1./memoryBatchCount
	const damping = 0.02      // a multiple of the current weights, which keeps the target well conditioned
	const minBatchUnits = 128 // smaller mini-batches would make a converged unit's noise exceed the limits of findMovedUnits
	batchSize := min(incrementalSamplesPerUnit*max(len(s.units), min(s.data.X.Rows, minBatchUnits)), s.data.X.Cols/memoryBatchCount)
	state, err := s.measureUnits(ctx, s.data.SelectBatch(&s.nextTile, batchSize))
	if err != nil {
		return err
	}
	products := state.pass.GY
	for i, stability := range state.stability {
		s.stability[i] = forgettingFactor*s.stability[i] + stability
		products.Set(i, i, stability+math.Copysign(damping*state.meanRMS, s.stability[i]))
	}
	dense.ScaleRows(products, func(i int) float64 { return math.Copysign(1/state.meanRMS, s.stability[i]) })
	kernel.AddWeighted(dense.View(s.target), forgettingFactor, dense.View(s.target), 1, dense.View(dense.Mul(products, s.w)), 0)
	return s.decorrelator.Decorrelate(s.w, s.target)
}

// keepUnits keeps the active units at indices, and freezes the others.
func (s *incrementalSolver) keepUnits(indices []int) {
	if s.units = dense.SelectElements(s.units, indices); len(indices) == 0 {
		return
	}
	s.linearSlopes, s.stability = dense.SelectElements(s.linearSlopes, indices), dense.SelectElements(s.stability, indices)
	s.w = dense.SelectRows(s.w, indices)
	s.target = dense.Mul(dense.MulT(dense.SelectRows(s.target, indices), s.w), s.w) // within the span of the active units
}
