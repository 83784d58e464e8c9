// Package nlpca performs independent component analysis of whitened signals with the
// nonlinear PCA rule, least-squares nonlinear PCA or the bigradient algorithm.
//
// [Fit] runs an algorithm to convergence. The per-sample updates are exported as [Learner],
// for custom training loops. The weight matrix W is [units x channels], and y = W x.
package nlpca

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Algorithm identifies a learning rule or solver.
type Algorithm string

// The separation algorithms.
const (
	LeastSquares Algorithm = "lsnlpca"
	NonlinearPCA Algorithm = "nlpca"
	Bigradient   Algorithm = "bigradient"
	// Newton is not a published rule, but a fast solver for the criterion of LeastSquares. It
	// keeps W orthonormal, and has the same solutions as symmetric FastICA. It is batch only.
	Newton Algorithm = "newton"
)

// Algorithms returns the published rules, followed by Newton.
func Algorithms() []Algorithm { return []Algorithm{NonlinearPCA, LeastSquares, Bigradient, Newton} }

// Settings configure [Fit]. The zero value is Newton with tanh.
type Settings struct {
	// Algorithm defaults to Newton, or to LeastSquares if FixedSign, Hierarchic, Online, LearningRate or BatchSize is set.
	Algorithm    Algorithm
	Nonlinearity Nonlinearity
	// FixedSign uses Nonlinearity unmodified. Otherwise each unit scales or negates it and
	// adds a multiple of y, so that the separating solution is stable for its source.
	FixedSign bool
	// Hierarchic makes each unit depend only on the preceding units (deflation). It implies Online.
	Hierarchic bool
	// Online makes a published rule update on one sample at a time, instead of on mini-batches.
	Online bool
	// Damped makes Newton take only short quasi-Newton steps. Where many sources are nearly Gaussian, as in EEG, its
	// full steps are chaotic, and the last bit of the input decides which optimum they reach. The published rules ignore it.
	Damped bool
	// LearningRate is the initial step size: of the mean update over a mini-batch or, with Online, of the
	// update for one sample. For LeastSquares it is one minus the forgetting factor, and so below 1.
	LearningRate float64
	// BatchSize is the number of samples in a mini-batch. Zero selects it from the size of the data.
	BatchSize int
	// MaxPasses limits the number of passes over the data that update the weights.
	MaxPasses int
	// Tolerance stops the iteration when no weight vector moves further than this in one pass, in radians.
	// Zero means a fraction of the sampling error. The online forms follow a fixed schedule, and have none.
	Tolerance float64
	Seed      uint64 // seeds the initial weights and the sample order
	// Observe, if not nil, is called periodically with the current weights and the number
	// of passes over the data. It must not retain or modify w.
	Observe func(w *mat.Dense, passes float64)
}

// Validate returns an [*option.Error] if the settings are unknown or conflicting.
func (s Settings) Validate() error {
	switch {
	case !(s.LearningRate >= 0 && s.LearningRate <= math.MaxFloat32):
		return option.Invalid("learning-rate", "the learning rate is %g; it must be a positive number", s.LearningRate)
	case s.BatchSize < 0:
		return option.Invalid("batch-size", "the batch size is %d; it must be positive", s.BatchSize)
	case s.MaxPasses < 0:
		return option.Invalid("max-passes", "the maximum pass count is %d; it must be positive", s.MaxPasses)
	case !(s.Tolerance >= 0 && s.Tolerance < 1):
		return option.Invalid("tolerance", "the tolerance is %g; it must lie between 0 and 1 radian", s.Tolerance)
	case s.Algorithm == Newton && (s.LearningRate != 0 || s.BatchSize != 0):
		return option.Invalid("algorithm", "%s has no learning rate or batch size; use %s, %s or %s", Newton, NonlinearPCA, LeastSquares, Bigradient)
	case s.Algorithm == Newton && s.requiresPublishedRule():
		return option.Invalid("algorithm", "%s does not support the online, hierarchic or fixed-sign forms; use %s", Newton, LeastSquares)
	case s.WithDefaults().Algorithm == LeastSquares && s.LearningRate >= 1:
		return option.Invalid("learning-rate", "the learning rate is %g; for %s it is one minus the forgetting factor, and must be below 1", s.LearningRate, LeastSquares)
	case s.isPerSample() && s.BatchSize > 1:
		return option.Invalid("batch-size", "the batch size is %d, but the online and hierarchic forms update on one sample at a time", s.BatchSize)
	case s.isPerSample() && s.Tolerance != 0:
		return option.Invalid("tolerance", "the online and hierarchic forms follow a fixed schedule, and have no tolerance; limit their passes instead")
	}
	return option.OneOf("algorithm", s.Algorithm, Algorithms())
}

func (s Settings) isPerSample() bool { return s.Hierarchic || s.Online }

func (s Settings) requiresPublishedRule() bool {
	return s.FixedSign || s.isPerSample() || s.LearningRate != 0 || s.BatchSize != 0
}

// WithDefaults returns s with the algorithm and the nonlinearity that Fit would use.
func (s Settings) WithDefaults() Settings {
	if s.requiresPublishedRule() {
		s.Algorithm = cmp.Or(s.Algorithm, LeastSquares)
	}
	s.Algorithm = cmp.Or(s.Algorithm, Newton)
	if s.Nonlinearity.Eval == nil {
		s.Nonlinearity = Tanh(1)
	}
	return s
}

// Result is the rotation estimated by [Fit], with convergence diagnostics.
type Result struct {
	W *mat.Dense // square, with orthonormal rows
	// Converged reports whether W is at a stable stationary point, to within the sampling error.
	Converged bool
	// Residual is the RMS rotation of the remaining Newton step, in radians.
	Residual float64
	Passes   float64 // number of passes over the data; a subset counts as a fraction
	// Stability is E[y g(y)] - E[g'(y)] for each output. With FixedSign, the published
	// rules are stable at a source only if this is positive.
	Stability []float64
	// Contrast is Stability² divided by the variance of the nonlinear part of g. It is zero
	// for a Gaussian, and its inverse is the asymptotic variance of the rule.
	Contrast []float64
	// Crosstalk(i, j) is the predicted power of source j in output i, relative to that of source i.
	Crosstalk *mat.Dense
}

// maxSaddleRestarts is the maximum number of restarts after escaping a saddle point.
const maxSaddleRestarts = 4

// Fit estimates the rotation that separates z [channels x samples], which must be white,
// zero-mean and finite. Non-convergence is not an error; see [Result].
func Fit(ctx context.Context, z series.Block, settings Settings) (*Result, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	if z.Rows == 0 || z.Cols <= z.Rows {
		return nil, fmt.Errorf("cannot separate %d channels from %d samples", z.Rows, z.Cols)
	}
	f := &fitter{Settings: settings.WithDefaults(), data: moments.New(z, 16), w: dense.RandomOrthonormal(dense.NewRand(settings.Seed), z.Rows, z.Rows)}
	f.Nonlinearity = f.Nonlinearity.Tabulate()
	for restartCount := 0; ; restartCount++ {
		state, err := f.runAlgorithm(ctx, restartCount == 0)
		if err != nil {
			return nil, err
		}
		rotated, isSaddle := f.escapeSaddlePoints()
		if !isSaddle || settings.FixedSign || restartCount == maxSaddleRestarts || f.isPassLimitReached() {
			return f.buildResult(ctx, state, isSaddle)
		}
		f.w = rotated
	}
}

// fitter is the state of one Fit.
type fitter struct {
	Settings
	data            *moments.Dataset
	w               *mat.Dense
	linearSlopes    []float64  // latest estimate of E[y g(y)] for each output
	screenedWeights *mat.Dense // if not nil, weights that are known to be at no saddle point
	passes          float64
	batches         []sgd.Batch // the shuffled data of a mini-batch rule
	isTruncated     bool        // MaxPasses stopped a mini-batch rule before it met its tolerance
}

// isPassLimitReached reports whether another pass would exceed MaxPasses.
func (f *fitter) isPassLimitReached() bool {
	return f.MaxPasses > 0 && f.passes+1 > float64(f.MaxPasses)
}

// runAlgorithm runs the selected algorithm from f.w, and returns the statistics at the final weights.
func (f *fitter) runAlgorithm(ctx context.Context, isColdStart bool) (state newtonState, err error) {
	switch {
	case f.Algorithm == Newton:
		return f.fitNewton(ctx, isColdStart)
	case !f.isPerSample():
		err = f.fitMiniBatches(ctx)
	default:
		var updateCount int
		updateCount, err = fitOnline(ctx, f.data.X, f.w, f.Settings)
		f.passes += float64(updateCount) / float64(f.data.X.Cols)
	}
	if err != nil {
		return state, err
	}
	dense.NormalizeRows(f.w)
	if f.w, err = dense.Decorrelate(f.w); err != nil {
		return state, fmt.Errorf("with nonlinearity %s the weight matrix is singular: several units converged to the same source", f.Nonlinearity.Name)
	}
	f.linearSlopes = nil
	defer func(learningPasses float64) { f.passes = learningPasses }(f.passes) // the diagnostic pass does not count
	if state, err = f.evaluate(ctx, f.data); err == nil {
		state.computeResidual()
	}
	return state, err
}

// iterateSubsets yields decimated subsets of increasing size for a cold start, so that few
// passes need all the data. The strides are odd, to avoid aliasing with periodic sources.
func (f *fitter) iterateSubsets(isColdStart bool, minSamplesPerUnit int) iter.Seq[*moments.Dataset] {
	return func(yield func(*moments.Dataset) bool) {
		x := f.data.X
		for stride := max(0, x.Cols/max(1536, 120*x.Rows)-1) | 1; isColdStart && stride > 1; stride = stride/12 | 1 {
			if x.Cols/stride >= minSamplesPerUnit*x.Rows && !yield(f.data.Decimate(stride)) {
				return
			}
		}
	}
}

// computeNonlinearPart sets t.G to h = g(y) - f.linearSlopes y, and adds the sums of g'(y) to
// derivativeSums. Subtracting the linear term here avoids float32 cancellation when h is small.
func (f *fitter) computeNonlinearPart(t *moments.Tile, derivativeSums []float64) {
	f.Nonlinearity.Apply(t.G, t.Y, derivativeSums)
	for i, slope := range f.linearSlopes {
		kernel.AddScaled(t.G.SliceRows(i, i+1), float32(-slope), t.Y.SliceRows(i, i+1))
	}
}

func (f *fitter) buildResult(ctx context.Context, state newtonState, isSaddle bool) (*Result, error) {
	// The published rules weight their units differently from Newton, so they
	// may converge a few standard errors from its solution.
	const maxNormalizedResidual = 9 // squared standard errors
	const negligibleRotation = 0.01 // radians
	result := &Result{W: f.w, Passes: f.passes, Stability: state.stability, Contrast: state.contrast}
	n := len(state.contrast)
	result.Residual = mat.Norm(state.step, 2) / math.Sqrt(float64(max(1, n*(n-1))))
	result.Converged = !f.isTruncated && !isSaddle && (state.residual < maxNormalizedResidual || result.Residual < negligibleRotation)
	var err error
	result.Crosstalk, err = f.predictCrosstalk(ctx, state)
	return result, err
}

func (f *fitter) notifyObserver(passes float64) {
	if f.Observe != nil {
		f.Observe(f.w, passes)
	}
}
