package refine

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// blockLength is the number of consecutive samples that share one local deviation. It is at least maxOrder.
const blockLength = kernel.RunLength

// windowRadii are the candidate half-widths, in blocks, of the moving mean that gives the local deviation.
var windowRadii = [...]int{1, 4, 16, 64}

// computeBlockMeans returns the mean of each whole block of x.
func computeBlockMeans(x []float32) []float32 {
	const chunkBlocks = 64
	var transposed [chunkBlocks * blockLength]float32
	means, weights := make([]float32, len(x)/blockLength), slices.Repeat([]float32{1.0 / blockLength}, blockLength)
	for from := 0; from < len(means); from += chunkBlocks {
		count := min(chunkBlocks, len(means)-from)
		columns := kernel.View(transposed[:], blockLength, count, chunkBlocks)
		kernel.Transpose(columns, kernel.View(x[from*blockLength:], count, blockLength, blockLength))
		kernel.MatMul(kernel.RowVector(means[from:][:count]), kernel.RowVector(weights), columns)
	}
	return means
}

// envelope is the RMS of each block of a signal.
type envelope struct {
	rms        []float32
	cumulative []float64 // the sums of the first k elements of rms
	scratch    []float64
}

// newEnvelope adds floorPower to each of the blocks' powers.
func newEnvelope(powers []float32, floorPower float64) envelope {
	const maxScratchLength = 1024
	e := envelope{make([]float32, len(powers)), make([]float64, len(powers)+1), make([]float64, min(len(powers), maxScratchLength))}
	kernel.Affine(e.rms, powers, 1, float32(floorPower))
	kernel.Sqrt(kernel.RowVector(e.rms), kernel.RowVector(e.rms))
	sum := 0.0
	for k, rms := range e.rms {
		sum += float64(rms)
		e.cumulative[k+1] = sum
	}
	return e
}

// computeWeights sets weights to the inverse local deviation of each block: that of the other blocks within
// radius of it. A deviation that included the block itself would fit the block's own noise.
func (e envelope) computeWeights(weights []float32, radius int) {
	count := len(e.rms)
	setEdgeWeights := func(first, end int) {
		for k := first; k < end; k++ {
			from, to := max(0, k-radius), min(count, k+radius+1)
			weights[k] = float32(to-from-1) / float32(e.cumulative[to]-e.cumulative[from]-float64(e.rms[k]))
		}
	}
	setEdgeWeights(0, min(radius, count))
	setEdgeWeights(max(radius, count-radius), count)
	buffer := e.scratch
	for first := radius; first < count-radius; first += len(buffer) {
		length, scale := min(len(buffer), count-radius-first), 1/float64(2*radius)
		sliceSums := func(offset int) series.Matrix[float64] { return kernel.RowVector(e.cumulative[first+offset:][:length]) }
		means, interior := kernel.RowVector(buffer[:length]), kernel.RowVector(weights[first:][:length])
		kernel.AddWeighted(means, scale, sliceSums(radius+1), -scale, sliceSums(1), 0)
		kernel.AddScaled(means, scale, sliceSums(0))
		kernel.AddScaled(means, -scale, sliceSums(-radius))
		kernel.ConvertFloat64(interior.Data, means.Data)
		kernel.Reciprocal(interior, interior, 0)
	}
}

// selectRadius returns the window radius under which the blocks are most likely, or 0 if a constant deviation
// is about as likely. The likelihood is that of a Laplace density, which onsets and spikes do not dominate.
func (e envelope) selectRadius() (best int) {
	const minGain = 0.002          // in nats per sample; a smaller one would not improve the separation
	const minLogLikelihoodGain = 8 // in nats, over all samples
	count := float64(len(e.rms))
	minCost := math.Log(e.cumulative[len(e.rms)]/count) - minGain - minLogLikelihoodGain/(count*blockLength)
	weights := make([]float32, len(e.rms))
	for _, radius := range windowRadii {
		if 4*radius > len(e.rms) {
			break
		}
		e.computeWeights(weights, radius)
		if cost := math.Log(kernel.Dot(weights, e.rms)/count) - computeMeanLog(weights); cost < minCost {
			best, minCost = radius, cost
		}
	}
	return best
}

// computeMeanLog returns the mean of the logarithms of x, which must be positive.
func computeMeanLog(x []float32) float64 {
	const groupLength = 8 // a product of this many float32 values fits in a float64
	product, exponentSum, rest := 1.0, 0, x
	for ; len(rest) >= groupLength; rest = rest[groupLength:] {
		multiplyPair := func(k int) float64 { return float64(rest[k]) * float64(rest[k+1]) }
		mantissa, exponent := math.Frexp(product * (multiplyPair(0) * multiplyPair(2) * (multiplyPair(4) * multiplyPair(6))))
		product, exponentSum = mantissa, exponentSum+exponent
	}
	for _, v := range rest {
		product *= float64(v)
	}
	return (math.Log(product) + math.Ln2*float64(exponentSum)) / float64(len(x))
}
