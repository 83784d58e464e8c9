package auxiva

import (
	"context"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// diagonalLoading is the relative increase of a covariance's diagonal, which covers float32 rounding error.
const diagonalLoading = 1e-5

// binSolver updates the unmixing matrix of one bin at a time. It computes covariances of the current
// outputs, which are much better conditioned than those of the microphones.
type binSolver struct {
	n                               int
	realUnmixing                    series.Block           // W as a real 2n x 2n matrix
	y                               series.Block           // the outputs: n real rows, then n imaginary rows
	outer                           series.Block           // packed y yᴴ, one column per STFT frame
	power, weight                   series.Block           // [outputs x frames]; power is a view of the first n rows of outer
	weightedCovariances             series.Matrix[float64] // one row per output, packed like a column of outer
	covariance, crossCovariance     series.Matrix[float64] // Σ y yᴴ, and Σ z yᴴ for a regression target z
	statistics                      []float64              // backing array of the three fields above
	packed                          []float64
	update, a, v, leastSquares      cmat.Matrix
	reverbSmoother, contextSmoother fir.Smoother
}

// solverPool holds one binSolver per worker.
type solverPool []*binSolver

func newSolverPool(n int) solverPool {
	pool := make(solverPool, parallel.WorkerCount())
	for i := range pool {
		s := &binSolver{n: n, realUnmixing: series.NewBlock(2*n, 2*n), update: cmat.New(n), a: cmat.New(n), v: cmat.New(n), leastSquares: cmat.New(n)}
		s.packed, s.reverbSmoother, s.contextSmoother = make([]float64, n*n), fir.NewExponentialDecay(1, reverbDecay), fir.NewMovingAverage(6, 2)
		weightedSize := n * n * n
		s.statistics = make([]float64, weightedSize+5*n*n)
		s.weightedCovariances, s.covariance = kernel.View(s.statistics[:weightedSize], n, n*n, n*n), kernel.RowVector(s.statistics[weightedSize:][:n*n])
		s.crossCovariance = kernel.View(s.statistics[weightedSize+n*n:], 2*n, 2*n, 2*n)
		pool[i] = s
	}
	return pool
}

// forEachBin sizes the solvers for x, and calls visit on every bin in parallel.
func (pool solverPool) forEachBin(ctx context.Context, x *stft.Spectra, visit func(s *binSolver, f int)) {
	for _, s := range pool {
		s.y.Resize(2*s.n, x.FrameCount)
		s.outer.Resize(s.n*s.n, x.FrameCount)
		s.weight.Resize(s.n, x.FrameCount)
		s.power = s.outer.SliceRows(0, s.n)
	}
	stft.ForEachBin(ctx, x.BinCount, func(worker, f int) { visit(pool[worker], f) })
}

// unpackCovariance sets v from a packed Hermitian matrix, with diagonal loading.
func unpackCovariance(v cmat.Matrix, packed []float64) {
	cmat.Unpack(v, packed)
	for i := range v.N {
		v.Row(i)[i] *= 1 + diagonalLoading
	}
}

// applyMatrix sets dst = w x.
func (s *binSolver) applyMatrix(dst series.Block, w cmat.Matrix, x series.Block) {
	cmat.ExpandToReal(s.realUnmixing, w.Data)
	kernel.MatMul(dst, s.realUnmixing, x)
}

// unmix sets s.y = w x, and s.power.
func (s *binSolver) unmix(w cmat.Matrix, x series.Block) {
	s.applyMatrix(s.y, w, x)
	stft.Power(s.power, s.y)
}

// computeWeightedCovariances sets row i of s.weightedCovariances to Σ weight_i y yᴴ, for the y of the last call to unmix.
func (s *binSolver) computeWeightedCovariances(weight series.Block) {
	cmat.PackOuter(s.outer, s.y)
	clear(s.weightedCovariances.Data)
	kernel.MatMulAddT(s.weightedCovariances, weight, s.outer)
}

// updateUnmixing updates each row of w in turn by iterative projection. V is the mean of y yᴴ,
// weighted for that row's output.
func (s *binSolver) updateUnmixing(w cmat.Matrix, frameCount int) {
	s.update.SetIdentity()
	s.a.SetIdentity()
	for i := range s.n {
		unpackCovariance(s.v, s.weightedCovariances.Row(i))
		cmat.ProjectRow(s.update, s.a, s.v, i, float64(frameCount))
	}
	copy(s.a.Data, w.Data)
	w.Mul(s.update, s.a)
}

// computeMixing returns the inverse of w, in the scratch matrix s.a.
func (s *binSolver) computeMixing(w cmat.Matrix) cmat.Matrix {
	copy(s.a.Data, w.Data)
	s.a.Invert()
	return s.a
}
