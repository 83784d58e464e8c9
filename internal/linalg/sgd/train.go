package sgd

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/series"
)

// ErrDiverged reports weights that have grown without bound.
var ErrDiverged = errors.New("the weight norm is unbounded")

// HasDiverged reports whether the norm of w is NaN or far above that of the unit rows to which every rule converges.
func HasDiverged(w *mat.Dense) bool { return !(mat.Norm(w, 2) < 1e6) }

// Schedule is a learning-rate schedule. The step is InitialStep for the first HoldFraction of
// UpdateCount updates, and then decays geometrically to FinalStep.
type Schedule struct {
	InitialStep, FinalStep, HoldFraction float64
	UpdateCount                          int
}

// StepAt returns the step size of the update with zero-based index t.
func (s Schedule) StepAt(t int) float64 {
	decayFraction := (float64(t)/float64(s.UpdateCount) - s.HoldFraction) / (1 - s.HoldFraction)
	if !(decayFraction > 0) {
		return s.InitialStep
	}
	return s.InitialStep * math.Pow(s.FinalStep/s.InitialStep, decayFraction)
}

// Learner is an online learning rule, updated with one sample at a time.
type Learner interface {
	Update(x []float64, step float64) []float64
	Weights() *mat.Dense
}

// batchSize is the number of samples that are fetched together and use the same step size.
const batchSize = 100

// Train updates learner with the columns of x, reshuffled every epoch. After each batch
// it calls onBatch, if not nil, with the number of completed updates.
func Train(ctx context.Context, learner Learner, x series.Block, schedule Schedule, rng *rand.Rand, onBatch func(updateCount int)) error {
	sampler := newShuffler(x, rng)
	for updateCount := 0; updateCount < schedule.UpdateCount; {
		if err := ctx.Err(); err != nil {
			return err
		}
		samples, step := sampler.drawBatch(min(batchSize, schedule.UpdateCount-updateCount)), schedule.StepAt(updateCount)
		for t := range samples.Rows {
			learner.Update(samples.Row(t), step)
		}
		if HasDiverged(learner.Weights()) {
			return ErrDiverged
		}
		updateCount += samples.Rows
		if onBatch != nil {
			onBatch(updateCount)
		}
	}
	return nil
}

// shuffler samples the columns of a block without replacement, and starts a new epoch
// when they are exhausted.
type shuffler struct {
	x     series.Block
	rng   *rand.Rand
	order []int32
	next  int
	batch series.Matrix[float64]
}

func newShuffler(x series.Block, rng *rand.Rand) *shuffler {
	s := &shuffler{x: x, rng: rng, order: make([]int32, x.Cols), batch: series.NewMatrix[float64](batchSize, x.Rows)}
	for i := range s.order {
		s.order[i] = int32(i)
	}
	return s
}

// drawBatch returns count samples, one per row. Fetching a batch at once overlaps its
// cache misses.
func (s *shuffler) drawBatch(count int) series.Matrix[float64] {
	var sampleIndices [batchSize]int32
	for t := range count {
		j := s.next + s.rng.IntN(len(s.order)-s.next)
		s.order[s.next], s.order[j] = s.order[j], s.order[s.next]
		sampleIndices[t] = s.order[s.next]
		s.next++
		if s.next == len(s.order) {
			s.next = 0
		}
	}
	for i := range s.x.Rows {
		channel := s.x.Row(i)
		for t, sampleIndex := range sampleIndices[:count] {
			s.batch.Data[t*s.batch.Stride+i] = float64(channel[sampleIndex])
		}
	}
	return s.batch.SliceRows(0, count)
}
