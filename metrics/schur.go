package metrics

import (
	"context"
	"errors"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
)

// projection is the least-squares approximation of each estimate by filtered references.
type projection struct {
	energy  []float64  // of each projection
	filters polynomial // negated: a row for each estimate, and in each tap a column for each reference
}

const (
	// leafTaps is the block length at which the doubling recursion switches to one tap at a
	// time. At this length, that costs about the same as the polynomial products.
	leafTaps = 16
	// minReferencesForDoubling is the reference count from which the doubling recursion is faster.
	minReferencesForDoubling = 8
	// tileColumns is the number of columns of a polynomial that stay in cache during one lattice stage.
	tileColumns = 256
)

// computeTapWidth returns the number of columns per tap in the correlations of n references.
func computeTapWidth(n int) int {
	if n < minReferencesForDoubling {
		return n
	}
	return padToVectorWidth(n)
}

// solveProjection solves the block Toeplitz normal equations. lags is the result of
// correlator.computeCorrelations for the n references followed by the estimates. The filters
// may be omitted unless needsFilters is set.
//
// Linearly dependent or band-limited references make the equations singular. They are
// regularised by diagonal loading, which is increased tenfold after each failure.
func solveProjection(ctx context.Context, lags polynomial, n int, needsFilters bool, progress func(fraction float64)) (projection, error) {
	s := &schurSolver{n: n, leafTapCount: leafTaps, progress: progress}
	width := lags.width
	if n < minReferencesForDoubling {
		s.leafTapCount = Taps
		if !needsFilters {
			width = 0
		}
	}
	if s.leafTapCount < Taps {
		s.reserve(Taps, 2*n, width)
	}
	var filters residuals
	s.resizeFilters(&filters, lags.Rows-n, Taps, width, true)
	for diagonalLoading := 1e-14; ; diagonalLoading *= 10 {
		s.initialize(lags, diagonalLoading)
		err := s.solveBlock(ctx, filters, residuals{lags.sliceRows(0, n), lags.sliceRows(n, lags.Rows)}, 0, true)
		if !errors.Is(err, dense.ErrSingular) || diagonalLoading > 1e-6 {
			return projection{s.energy, filters.estimates}, err
		}
	}
}

// schurSolver is the multichannel Schur recursion, in its doubling form (Ammar and Gragg, 1988).
// It increases the filter order one tap at a time. The innovation of each new tap is the backward
// prediction error of the references, which is orthogonal to all earlier taps.
//
// The next k taps depend only on k lags of the current residuals, and are equivalent to a k-tap filter
// on those residuals. Each half of a block of taps is therefore solved separately, and the halves are
// combined by fast convolution. The cost is O(n³ Taps log Taps), against O(n³ Taps²) for Levinson's recursion.
type schurSolver struct {
	n, leafTapCount int
	progress        func(fraction float64)

	order                       int // number of taps solved
	energy                      []float64
	forwardError, backwardError errorCovariance

	levels []recursionLevel
	convolver
	// Scratch memory for one leaf block.
	forwardLags, estimateLags               polynomial
	backwardLags                            matrix // preceded by vectorWidth columns of padding
	forwardGain, backwardGain, estimateGain matrix
	transposed                              matrix
	tiles                                   []matrix
}

// residuals has a row for each error signal of the recursion: either its correlations with the
// references at each lag, or the filter that computes it from the predictors of an earlier order.
type residuals struct {
	// predictors has the forward prediction errors of the references, then the backward errors, delayed
	// by one sample. At order 0 both equal the references, and are stored only once.
	predictors polynomial
	// estimates has the projection residuals of the estimates. As a filter, it is added to the earlier residuals.
	estimates polynomial
}

// recursionLevel is the scratch memory for the second half of a block of taps.
type recursionLevel struct{ lags, filters residuals }

func (s *schurSolver) initialize(lags polynomial, diagonalLoading float64) {
	s.order, s.energy = 0, make([]float64, lags.Rows-s.n)
	s.forwardError.initialize(lags.sliceRows(0, s.n).sliceTap(0, s.n), diagonalLoading)
	s.backwardError.initialize(lags.sliceRows(0, s.n).sliceTap(0, s.n), diagonalLoading)
}

// resizeFilters sizes filters for a block of tapCount taps. The last block needs predictors only for its first half.
func (s *schurSolver) resizeFilters(filters *residuals, estimateCount, tapCount, width int, isLast bool) {
	filters.estimates.resize(estimateCount, tapCount, width)
	if isLast && tapCount > s.leafTapCount {
		tapCount /= 2
	}
	filters.predictors.resize(2*s.n, tapCount+1, width)
}

// solveBlock increases the order by the number of taps in lags, and stores the equivalent filter in filters.
func (s *schurSolver) solveBlock(ctx context.Context, filters, lags residuals, depth int, isLast bool) error {
	tapCount := lags.estimates.tapCount()
	if tapCount <= s.leafTapCount {
		return s.solveLeaf(ctx, filters, lags)
	}
	if depth == len(s.levels) {
		s.levels = append(s.levels, recursionLevel{})
	}
	half, estimateCount := tapCount/2, lags.estimates.Rows
	firstHalf := residuals{filters.predictors.sliceTaps(0, half+1), filters.estimates.sliceTaps(0, half)}
	if err := s.solveBlock(ctx, firstHalf, residuals{lags.predictors.sliceTaps(0, half), lags.estimates.sliceTaps(0, half)}, depth+1, false); err != nil {
		return err
	}

	next := &s.levels[depth]
	next.lags.predictors.resize(2*s.n, half, lags.estimates.width)
	next.lags.estimates.resize(estimateCount, half, lags.estimates.width)
	s.setRightFactor(lags.predictors, tapCount)
	s.multiply(next.lags.predictors, firstHalf.predictors, half, polynomial{})
	s.multiply(next.lags.estimates, firstHalf.estimates, half, lags.estimates.sliceTaps(half, tapCount))
	s.resizeFilters(&next.filters, estimateCount, half, padToVectorWidth(2*s.n), isLast)
	secondHalf := next.filters
	if err := s.solveBlock(ctx, secondHalf, next.lags, depth+1, isLast); err != nil {
		return err
	}

	s.setRightFactor(firstHalf.predictors, tapCount)
	s.multiply(filters.estimates, secondHalf.estimates, 0, firstHalf.estimates)
	if !isLast {
		s.multiply(filters.predictors.sliceTaps(0, tapCount), secondHalf.predictors, 0, polynomial{})
		// Only the backward errors have a last tap. It has wrapped around, negated, to tap 0, which their delay leaves zero.
		lastTap, wrapped := filters.predictors.sliceTaps(tapCount, tapCount+1), filters.predictors.sliceRows(s.n, 2*s.n).sliceTaps(0, 1)
		lastTap.Clear()
		kernel.AddScaled(lastTap.SliceRows(s.n, 2*s.n), -1, wrapped.matrix)
		wrapped.Clear()
	}
	return nil
}

// solveLeaf is solveBlock for one tap at a time. The backward errors are delayed by shifting their
// view: their filters start at the last tap, and extend into the zeros on their left.
func (s *schurSolver) solveLeaf(ctx context.Context, filters, lags residuals) error {
	n, tapCount, inputRows := s.n, lags.estimates.tapCount(), lags.predictors.Rows
	width, end := lags.estimates.width, lags.estimates.Cols
	s.forwardLags.resize(n, tapCount, width)
	s.forwardLags.Copy(lags.predictors.matrix)
	s.backwardLags.Resize(n, vectorWidth+end)
	s.backwardLags.Slice(vectorWidth, vectorWidth+end).Copy(lags.predictors.SliceRows(inputRows-n, inputRows))
	s.estimateLags.resize(lags.estimates.Rows, tapCount, width)
	s.estimateLags.Copy(lags.estimates.matrix)

	filters.predictors.Clear()
	filters.estimates.Clear()
	forward, backward := filters.predictors.sliceRows(0, n), filters.predictors.sliceRows(n, 2*n)
	for i := 0; i < n && forward.width > 0; i++ {
		forward.Row(i)[i], backward.sliceTaps(tapCount, tapCount+1).Row(i)[inputRows-n+i] = 1, 1
	}
	for k := range tapCount {
		if err := ctx.Err(); err != nil {
			return err
		}
		if !s.computeGains(s.forwardLags.sliceTap(k, n), s.estimateLags.sliceTap(k, n)) {
			return dense.ErrSingular
		}
		from, shift := (k+1)*width/vectorWidth*vectorWidth, vectorWidth-k*width // rounded down to vectorWidth, which recomputes some lags that are no longer needed
		s.applyGains(s.forwardLags.Slice(from, end), s.backwardLags.Slice(from+shift, end+shift), s.estimateLags.Slice(from, end))
		s.applyGains(forward.sliceTaps(0, k+1).matrix, backward.sliceTaps(tapCount-k, tapCount+1).matrix, filters.estimates.sliceTaps(0, k+1).matrix)
		s.order++
		s.progress(float64(s.order) / Taps)
	}
	return nil
}

// computeGains computes the reflection coefficients, and the regression of the estimates on the new
// backward error, from the correlations at the newest tap. It returns false if rounding has made a
// covariance indefinite, or the energy of a projection greater than that of its estimate.
func (s *schurSolver) computeGains(forwardCorrelation, estimateCorrelation matrix) bool {
	n := s.n
	s.forwardGain.Resize(n, n)
	s.backwardGain.Resize(n, n)
	s.transposed.Resize(n, n)
	s.estimateGain.Resize(estimateCorrelation.Rows, n)
	if s.order == 0 {
		s.forwardGain.Clear()
		s.backwardGain.Clear()
	} else {
		kernel.Transpose(s.transposed, forwardCorrelation)
		s.backwardError.computeGain(s.forwardGain, forwardCorrelation)
		s.forwardError.computeGain(s.backwardGain, s.transposed)
		kernel.MatMulAdd(s.forwardError.matrix, s.forwardGain, s.transposed)
		kernel.MatMulAdd(s.backwardError.matrix, s.backwardGain, forwardCorrelation)
	}
	if !s.forwardError.factorize() || !s.backwardError.factorize() {
		return false
	}
	s.backwardError.computeGain(s.estimateGain, estimateCorrelation)
	for j := range s.energy {
		s.energy[j] -= floats.Dot(s.estimateGain.Row(j), estimateCorrelation.Row(j))
	}
	return slices.Max(s.energy) < 1+1e-9
}

// applyGains is one stage of the lattice filter.
func (s *schurSolver) applyGains(forward, backward, estimates matrix) {
	if s.tiles == nil {
		s.tiles = make([]matrix, parallel.WorkerCount())
	}
	width := tileColumns * max(1, leafTaps/s.n) // with few rows, more columns fit in cache
	parallel.For((forward.Cols+width-1)/width, func(worker, i int) {
		from, to := i*width, min(forward.Cols, (i+1)*width)
		f, b, previousForward := forward.Slice(from, to), backward.Slice(from, to), &s.tiles[worker]
		previousForward.Resize(f.Rows, f.Cols)
		previousForward.Copy(f)
		kernel.MatMulAdd(f, s.forwardGain, b)
		kernel.MatMulAdd(b, s.backwardGain, *previousForward)
		kernel.MatMulAdd(estimates.Slice(from, to), s.estimateGain, b)
	})
}
