package sgd

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

func TestScheduleHoldsThenDecaysGeometrically(t *testing.T) {
	s := Schedule{InitialStep: 1, FinalStep: 0.01, HoldFraction: 0.2, UpdateCount: 100}
	for update, expected := range map[int]float64{0: 1, 20: 1, 60: 0.1, 100: 0.01} {
		if got := s.StepAt(update); math.Abs(got-expected) > 1e-12 {
			t.Errorf("step %d is %g, expected %g", update, got, expected)
		}
	}
}

type recordingLearner struct{ samples []float64 }

func (r *recordingLearner) Weights() *mat.Dense { return dense.Identity(1) }

func (r *recordingLearner) Update(x []float64, _ float64) []float64 {
	r.samples = append(r.samples, x[0])
	return nil
}

func TestTrainReshufflesEveryEpoch(t *testing.T) {
	const sampleCount = 137
	ramp := make([]float64, sampleCount)
	for i := range ramp {
		ramp[i] = float64(i)
	}
	var r recordingLearner
	if err := Train(t.Context(), &r, series.FromRows(ramp), Schedule{InitialStep: 1, FinalStep: 1, UpdateCount: 3 * sampleCount}, dense.NewRand(1), nil); err != nil || len(r.samples) != 3*sampleCount {
		t.Fatalf("%d updates, error %v", len(r.samples), err)
	}
	previous := ramp
	for epoch := range slices.Chunk(r.samples, sampleCount) {
		if slices.Equal(epoch, previous) || !slices.Equal(slices.Sorted(slices.Values(epoch)), ramp) {
			t.Fatalf("epoch %v is not a new permutation of the samples", epoch)
		}
		previous = epoch
	}
}

func TestHasDivergedDetectsLargeAndNonFiniteWeights(t *testing.T) {
	for weight, expected := range map[float64]bool{2: false, 1e7: true, 1e300: true, math.Inf(-1): true, math.NaN(): true} {
		if got := HasDiverged(mat.NewDense(2, 2, []float64{1, weight, 0, 1})); got != expected {
			t.Errorf("weight %g: got %t, expected %t", weight, got, expected)
		}
	}
}
