package nlpca

import (
	"cmp"
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/sgd"
)

// The defaults of mini-batch training.
const (
	defaultMomentum = 0.8
	// A pass has enough updates to damp the momentum, and few enough to amortize the cost of each.
	minBatchCount, maxBatchCount = 16, 64
	batchSamplesPerUnit          = 8
	// The variance that gradient noise gives a weight vector is proportional to step × units / batch size. Much
	// above this value, weakly non-Gaussian sources never emerge from the noise.
	stepNoiseLevel = 0.06
	maxDefaultStep = 0.5 // the rows' norms oscillate at about twice this
	// toleranceInStandardErrors is in units of √(units / samples), about the smallest sampling error of a weight vector.
	// It is lower in proportion to √units below wideUnitCount, where passes are cheap.
	toleranceInStandardErrors, wideUnitCount = 0.25, 32
	defaultMaxPasses                         = 200
)

// fitMiniBatches trains f.w with the mini-batch form of a published rule. If the default
// step diverges, as it can with FixedSign and a steep g, it starts again with a smaller one.
func (f *fitter) fitMiniBatches(ctx context.Context) error {
	const maxRetryCount, retryStepRatio = 4, 0.25
	n, sampleCount := f.data.X.Rows, f.data.X.Cols
	batchSize := max(minBatchCount, min(max(batchSamplesPerUnit*n, sampleCount/maxBatchCount), sampleCount/minBatchCount))
	batchSize = min(cmp.Or(f.BatchSize, batchSize), sampleCount)
	if f.batches == nil {
		f.batches = sgd.SplitBatches(f.data.X, batchSize, dense.NewRand(f.Seed))
	}
	step := cmp.Or(f.LearningRate, min(maxDefaultStep, stepNoiseLevel*float64(batchSize)/float64(max(n, 16))))
	initial := mat.DenseCopyOf(f.w)
	for retryCount := 0; ; retryCount++ {
		err := f.runPasses(ctx, step)
		if !errors.Is(err, sgd.ErrDiverged) {
			return err
		}
		if f.LearningRate != 0 || retryCount == maxRetryCount {
			return newDivergenceError(f.Settings)
		}
		f.w.Copy(initial)
		step *= retryStepRatio
	}
}

// runPasses cycles through the batches until the mean of W over a pass converges, and sets f.w to that mean.
// The order is fixed, so W approaches a cycle, whose mean is free of gradient noise to first order.
func (f *fitter) runPasses(ctx context.Context, step float64) error {
	// The step decays once the mean no longer advances: if it reverses, or moves little relative to the cycle's
	// radius and to the bias that it causes. A faster decay would freeze W before it has converged.
	const stepDecay, minDriftToBiasRatio = 0.6, 3
	n := f.data.X.Rows
	passLength := min(1, float64(len(f.batches))/minBatchCount) // a pass of few updates moves W less
	standardError := math.Sqrt(float64(n) / float64(f.data.X.Cols))
	tolerance := cmp.Or(f.Tolerance, passLength*standardError*toleranceInStandardErrors*math.Sqrt(min(1, float64(n)/wideUnitCount)))
	learner := newBatchLearner(f.w, f.Settings, float64(f.data.X.Cols)/float64(len(f.batches)), defaultMomentum)
	previousMean, previousDrift := mat.DenseCopyOf(f.w), mat.NewDense(n, n, nil)
	for range cmp.Or(f.MaxPasses, int(defaultMaxPasses/passLength)) {
		mean, radius, err := f.runPass(ctx, learner, step)
		if err != nil {
			return err
		}
		drift := subtract(mean, previousMean)
		previousMean = mean
		bias := 2 * radius * radius // of the mean, from the second-order terms
		isConverged := max(computeMaxRowNorm(drift), bias) < tolerance
		if f.isTruncated = !isConverged && f.isPassLimitReached(); isConverged || f.isTruncated {
			break
		}
		if rmsDrift := mat.Norm(drift, 2) / math.Sqrt(float64(n)); rmsDrift < min(radius, minDriftToBiasRatio*bias) || floats.Dot(drift.RawMatrix().Data, previousDrift.RawMatrix().Data) < 0 {
			step *= stepDecay
		}
		previousDrift = drift
		if learner.stabilizer != nil {
			learner.stabilizer.equalizeGains()
		}
	}
	f.w.Copy(previousMean)
	return nil
}

// runPass updates the learner with each batch, and returns the mean of its iterates
// and the RMS distance of their rows from it.
func (f *fitter) runPass(ctx context.Context, learner *batchLearner, step float64) (mean *mat.Dense, radius float64, err error) {
	meanEnergy := 0.0
	mean = mat.NewDense(f.data.X.Rows, f.data.X.Rows, nil)
	for k, batch := range f.batches {
		if isPowerOfTwo := k&(k-1) == 0; f.passes == 0 && isPowerOfTwo { // a small problem is nearly solved in the first pass
			f.notifyObserver(float64(k) / float64(len(f.batches)))
		}
		if err := cmp.Or(ctx.Err(), learner.update(batch, step)); err != nil {
			return nil, 0, err
		}
		kernel.AddScaled(dense.View(mean), 1/float64(len(f.batches)), dense.View(f.w))
		meanEnergy += sgd.Energy(f.w.RawMatrix().Data) / float64(len(f.batches))
	}
	if sgd.HasDiverged(f.w) {
		return nil, 0, sgd.ErrDiverged
	}
	f.passes++
	if f.Observe != nil {
		f.Observe(mean, f.passes)
	}
	return mean, math.Sqrt(max(0, meanEnergy-sgd.Energy(mean.RawMatrix().Data)) / float64(f.data.X.Rows)), nil
}

func subtract(a, b *mat.Dense) *mat.Dense {
	var difference mat.Dense
	difference.Sub(a, b)
	return &difference
}

func computeMaxRowNorm(m *mat.Dense) (maxNorm float64) {
	for i := range m.RawMatrix().Rows {
		maxNorm = max(maxNorm, floats.Norm(m.RawRowView(i), 2))
	}
	return maxNorm
}
