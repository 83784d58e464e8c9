package nlpca

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// NewLearner returns the online form of algorithm, which trains w [units x channels] in place.
// An empty algorithm means LeastSquares.
func NewLearner(algorithm Algorithm, w *mat.Dense, options LearnerOptions) (Learner, error) {
	switch algorithm {
	case NonlinearPCA:
		return NewNonlinearPCA(w, options)
	case Bigradient:
		return NewBigradient(w, options)
	case LeastSquares, "":
		return NewLeastSquares(w, options)
	}
	return nil, option.Invalid("algorithm", "%q is not an online algorithm: choose from %s, %s, %s", algorithm, NonlinearPCA, LeastSquares, Bigradient)
}

// shuffledMemory is the time constant, in samples, of the source statistics of shuffled data, which is stationary.
const shuffledMemory = 5000

// fitOnline trains w in place on the white data z, one sample at a time. It sets w to the mean
// over the second half of the run (Polyak-Ruppert averaging), which reduces the gradient noise.
func fitOnline(ctx context.Context, z series.Block, w *mat.Dense, settings Settings) (updateCount int, err error) {
	unitCount, channelCount := w.Dims()
	learner, err := NewLearner(settings.Algorithm, w, LearnerOptions{
		Nonlinearity: settings.Nonlinearity, FixedSign: settings.FixedSign, Hierarchic: settings.Hierarchic,
		Memory:        shuffledMemory,
		GammaInterval: 1 + unitCount/8, // keeps the cost of the Gamma term near that of the Hebbian term
	})
	if err != nil {
		return 0, err
	}
	initialStep := cmp.Or(settings.LearningRate, 0.003)
	schedule := sgd.Schedule{InitialStep: initialStep, FinalStep: initialStep / 100, HoldFraction: 0.2, UpdateCount: min(max(300_000, 2*z.Cols), 1_000_000)}
	if settings.Hierarchic { // each unit converges only after the preceding ones
		schedule.UpdateCount *= 2
	}
	if settings.MaxPasses > 0 {
		schedule.UpdateCount = min(schedule.UpdateCount, min(settings.MaxPasses, schedule.UpdateCount)*z.Cols)
	}
	weightSum, averageCount, nextObservation := mat.NewDense(unitCount, channelCount, nil), 0.0, 0
	err = sgd.Train(ctx, learner, z, schedule, dense.NewRand(settings.Seed), func(completedUpdates int) {
		updateCount = completedUpdates
		if completedUpdates > schedule.UpdateCount/2 {
			weightSum.Add(weightSum, w)
			averageCount++
		}
		if settings.Observe != nil && completedUpdates >= nextObservation {
			settings.Observe(w, float64(completedUpdates)/float64(z.Cols))
			nextObservation = completedUpdates + min(completedUpdates/2, schedule.UpdateCount/30)
		}
	})
	if errors.Is(err, sgd.ErrDiverged) {
		return updateCount, newDivergenceError(settings)
	} else if err != nil {
		return updateCount, err
	}
	w.Scale(1/averageCount, weightSum)
	return updateCount, nil
}

// newDivergenceError names the settings that can cause divergence despite step-size normalisation.
func newDivergenceError(settings Settings) error {
	name := cmp.Or(settings.Nonlinearity.Name, "tanh")
	if settings.LearningRate != 0 {
		return option.Needed("learning-rate", "%s with %s diverged at learning rate %g: %w; lower the learning rate", settings.Algorithm, name, settings.LearningRate, sgd.ErrDiverged)
	}
	if settings.FixedSign {
		return fmt.Errorf("nonlinearity %s diverged with a fixed sign: %w", name, sgd.ErrDiverged)
	}
	return fmt.Errorf("nonlinearity %s diverged: %w", name, sgd.ErrDiverged)
}
