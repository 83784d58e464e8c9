package refine

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/entropy"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// minTemporalSamples is the length from which a signal is tested for time structure.
const minTemporalSamples = 16 * blockLength

// temporalModel describes the time structure of one output y. Its normalized innovation, u = weight (a * y),
// is white and stationary, with unit variance. The first block of y is only history, and has no innovation.
type temporalModel struct {
	noiseFloor   float64 // a parameter of fitPredictor
	predictor    predictor
	windowRadius int // 0 for a constant variance
	covariance   lagCovariance
	// For each block after the first: the inverse local deviation of the innovation, and the innovation's power.
	weights, powers []float32
	// For each block that the score is fitted to: the mean of weight² score'(u), and the relative power of the innovation.
	curvatures, relativePowers []float32
}

// fit fits the predictor and the window to y, whose length is a multiple of blockLength. Its results are those of computeInnovation.
func (m *temporalModel) fit(y []float32, scratch *series.Block) envelope {
	m.fitPredictor(y)
	e := m.computeInnovation(y, scratch)
	m.windowRadius = e.selectRadius()
	return e
}

func (m *temporalModel) fitPredictor(y []float32) {
	m.covariance = computeLagCovariance(y)
	m.predictor = fitPredictor(&m.covariance, len(y), m.noiseFloor)
}

// computeInnovation stores the innovation of y in the first row of scratch, sets m.powers, and returns the envelope.
func (m *temporalModel) computeInnovation(y []float32, scratch *series.Block) envelope {
	scratch.Resize(2, len(y)-blockLength)
	m.predictor.filter(scratch.Row(0), y)
	m.powers = slices.Grow(m.powers[:0], scratch.Cols/blockLength)[:scratch.Cols/blockLength]
	kernel.ComputeRunPowers(m.powers, scratch.Row(0))
	return newEnvelope(m.powers, m.predictor.computeFloorPower())
}

// normalizeInnovation sets m.weights, and applies them to the first row of scratch.
func (m *temporalModel) normalizeInnovation(e envelope, scratch *series.Block) (u []float32) {
	m.weights = slices.Repeat([]float32{1}, len(m.powers))
	if m.windowRadius > 0 {
		e.computeWeights(m.weights, m.windowRadius)
	}
	power := kernel.Dot(m.squareWeights(), m.powers) / float64(len(m.powers))
	kernel.Scale(kernel.RowVector(m.weights), float32(1/math.Sqrt(power+kernel.Epsilon)))
	kernel.ScaleRuns(scratch.Row(0), scratch.Row(0), m.weights)
	return scratch.Row(0)
}

func (m *temporalModel) squareWeights() []float32 {
	squares := make([]float32, len(m.weights))
	kernel.MulElem(kernel.RowVector(squares), kernel.RowVector(m.weights), kernel.RowVector(m.weights))
	return squares
}

func (m temporalModel) isColored() bool { return len(m.predictor) > 1 }

func (m temporalModel) hasStructure() bool { return m.isColored() || m.windowRadius > 0 }

// convertEntropy returns the entropy rate of y, given the entropy of u. The white floor bounds it from below.
func (m *temporalModel) convertEntropy(innovationEntropy float64) float64 {
	rate := innovationEntropy - computeMeanLog(m.weights)
	// The entropy powers of independent signals add.
	return math.Log(math.Exp(2*rate)+math.Exp(2*entropy.Gaussian)*m.predictor.computeFloorPower()) / 2
}

// applyScore sets g to the derivative, with respect to y, of the negative log-likelihood of the samples of y after
// its first block: weight score(u), filtered backward. y starts at sample index start of the training set.
func (m *temporalModel) applyScore(g, y []float32, start int, score Score, scratch *series.Block) {
	scratch.Resize(2, len(y)+blockLength)
	length, weights := len(y)-blockLength, m.weights[start/blockLength:]
	u, padded := scratch.Row(0)[:length], scratch.Row(1)
	m.predictor.filter(u, y)
	kernel.ScaleRuns(u, u, weights)
	clear(padded[:blockLength])
	clear(padded[len(y):])
	score.Apply(padded[blockLength:len(y)], u)
	kernel.ScaleRuns(padded[blockLength:], padded[blockLength:len(y)], weights)
	m.predictor.filterBackward(g, padded)
}

// fitScore fits the score function to the normalized innovation u, which it overwrites, and sets m.curvatures and m.relativePowers.
func (m *temporalModel) fitScore(u, scratch []float32) Score {
	const delta = 1.0 / 64 // of the finite difference
	blockIndices := subsample.Indices(len(m.weights), maxScoreSamples/blockLength)
	u = selectBlocks(u, blockIndices)
	score := FitScore(u)
	m.curvatures, m.relativePowers = dense.SelectElements(m.squareWeights(), blockIndices), dense.SelectElements(m.powers, blockIndices)
	kernel.Scale(kernel.RowVector(m.relativePowers), float32(1/(kernel.Sum(m.relativePowers)+kernel.Epsilon)))
	curvatures := kernel.RowVector(m.curvatures)
	if m.windowRadius == 0 {
		kernel.Scale(curvatures, float32(score.Information))
		return score
	}
	// If two outputs share an envelope, the slope of the score of one is low where the power of the other is high.
	slopes := scratch[:len(u)]
	score.Apply(slopes, u)
	kernel.Affine(u, u, 1, delta)
	score.Apply(u, u)
	kernel.AddWeighted(kernel.RowVector(slopes), 1/delta, kernel.RowVector(u), -1/delta, kernel.RowVector(slopes), 0)
	kernel.MulElem(curvatures, curvatures, kernel.RowVector(computeBlockMeans(slopes)))
	return score
}

// computeNullMargin returns the model's element of equations.nullMargin.
func (m *temporalModel) computeNullMargin() float64 {
	// A predictor fits noise with a chi-square of a few degrees of freedom; block powers have errors of order 1/√sampleCount.
	const maxChiSquare, maxStandardErrors = 30, 4
	sampleCount := float64(blockLength * len(m.weights))
	if m.windowRadius > 0 {
		return math.Sqrt(maxStandardErrors / math.Sqrt(sampleCount))
	}
	return math.Sqrt(maxChiSquare / sampleCount)
}

// selectBlocks moves the blocks of x with the given ascending indices to its start, and returns them.
func selectBlocks(x []float32, indices []int) []float32 {
	for k, index := range indices {
		*(*[blockLength]float32)(x[k*blockLength:]) = [blockLength]float32(x[index*blockLength:])
	}
	return x[:len(indices)*blockLength]
}
