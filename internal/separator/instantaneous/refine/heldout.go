package refine

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/entropy"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// EstimateEntropyRate returns the sum of the entropy rates of the outputs w z, minus log |det w|, in nats per sample.
// Up to a constant that is their mutual information rate, so the lower of two results on the same z
// is the better separation, whatever the order and scale of the rows. w must be square; a singular one gives +Inf.
// The model of each output is fitted to one half of the samples and evaluated on the other, both ways.
func EstimateEntropyRate(z series.Block, w *mat.Dense) float64 {
	logDeterminant, _ := mat.LogDet(w)
	if math.IsInf(logDeterminant, 0) || math.IsNaN(logDeterminant) {
		return math.Inf(1)
	}
	rates, scratch := make([]float64, z.Rows), make([]series.Block, parallel.WorkerCount())
	forEachOutput(moments.New(z, blockLength), w, series.Indices(z.Rows), func(worker, i int, y []float32) {
		logRMS := math.Log(normalizePower(y))
		first, second := splitInHalves(y)
		rates[i] = logRMS + (estimateHeldOutRate(first, second, &scratch[worker])+estimateHeldOutRate(second, first, &scratch[worker]))/2
	})
	return floats.Sum(rates) - logDeterminant
}

// normalizePower scales y to unit power, and returns its former RMS.
func normalizePower(y []float32) float64 {
	rms := math.Sqrt(kernel.Energy(y)/float64(len(y)) + kernel.Epsilon)
	kernel.Scale(kernel.RowVector(y), float32(1/rms))
	return rms
}

// splitInHalves returns two intervals of y, which are whole blocks if they are long enough for a temporal model.
func splitInHalves(y []float32) (first, second []float32) {
	length := len(y) / 2
	if length >= minTemporalSamples {
		length -= length % blockLength
	}
	return y[:length], y[length:][:length]
}

// estimateHeldOutRate returns the mean negative log-likelihood of test, under the model of training.
func estimateHeldOutRate(training, test []float32, scratch *series.Block) float64 {
	if len(training) < minTemporalSamples {
		return entropy.EstimateHeldOut(training, test)
	}
	var m temporalModel
	trainingInnovation := slices.Clone(m.normalizeInnovation(m.fit(training, scratch), scratch))
	testInnovation := m.normalizeInnovation(m.computeInnovation(test, scratch), scratch)
	return m.convertEntropy(entropy.EstimateHeldOut(trainingInnovation, testInnovation))
}
