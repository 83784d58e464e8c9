package refine

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/kernel"
)

const (
	maxOrder = 12 // of the autoregressive filter
	// whiteFloor is the power of the white noise, relative to an output, that its model assumes. Without
	// it any sum of sinusoids would be perfectly predictable, and as good as a single one.
	whiteFloor = 1e-4
)

// lagCovariance holds the means of y(t-k) y(t-l), for lags k and l up to maxOrder.
type lagCovariance [maxOrder + 1][maxOrder + 1]float64

// computeLagCovariance averages over t >= maxOrder, so that no sample outside y is assumed.
func computeLagCovariance(y []float32) (c lagCovariance) {
	const chunkLength = 2048 // short enough for float32 sums
	var sums [maxOrder + 1]float64
	for from := maxOrder; from < len(y); from += chunkLength {
		length := min(chunkLength, len(y)-from)
		kernel.MatMulAddT(kernel.RowVector(sums[:]), kernel.RowVector(y[from:][:length]), kernel.View(y[from-maxOrder:], maxOrder+1, length, 1))
	}
	first, last, count := maxOrder-1, len(y)-1, float64(len(y)-maxOrder)
	for difference := range maxOrder + 1 {
		sum := sums[maxOrder-difference]
		for k, l := 0, difference; l <= maxOrder; k, l = k+1, l+1 {
			c[k][l], c[l][k] = sum/count, sum/count
			if l < maxOrder { // move the interval of the sum back by one sample
				sum += float64(y[first-k])*float64(y[first-l]) - float64(y[last-k])*float64(y[last-l])
			}
		}
	}
	return c
}

// predictor is a prediction-error filter a, with a[0] = 1. The innovation of y is the sum of a[k] y(t-k).
type predictor []float64

// fitPredictor fits a by least squares, and selects its order by the Bayesian information criterion. It
// assumes white noise of the relative power noiseFloor on top of whiteFloor.
func fitPredictor(c *lagCovariance, sampleCount int, noiseFloor float64) predictor {
	// Any order but zero must also gain this much, in nats over all samples, so that white sources stay white.
	const minLogLikelihoodGain = 6
	// Gram-Schmidt: basis[k] is the part of y(t-k) that the lags 1 to k-1 do not explain, with unit variance.
	var basis, projections lagCovariance // projections[k] is the regularized c times basis[k]
	floor, count := (whiteFloor+noiseFloor)*c[0][0], float64(sampleCount)
	filter, variance := [maxOrder + 1]float64{1}, c[0][0]+floor
	best, minCost := predictor{1}, count/2*math.Log(variance)-minLogLikelihoodGain
	for order := 1; order <= maxOrder; order++ {
		vector, projection := basis[order][:], projections[order][:]
		vector[order] = 1
		copy(projection, c[order][:])
		projection[order] += floor
		for k := 1; k < order; k++ {
			floats.AddScaled(vector, -projections[k][order], basis[k][:])
			floats.AddScaled(projection, -projections[k][order], projections[k][:])
		}
		scale := 1 / math.Sqrt(projection[order])
		floats.Scale(scale, vector)
		floats.Scale(scale, projection)
		floats.AddScaled(filter[:], -projection[0], vector)
		variance -= projection[0] * projection[0]
		if cost := count/2*math.Log(variance) + float64(order)/2*math.Log(count); cost < minCost {
			best, minCost = slices.Clone(filter[:order+1]), cost
		}
	}
	return best
}

// computeOutputPower returns the power of a signal with the lag covariance c, after the filter.
func (a predictor) computeOutputPower(c *lagCovariance) (power float64) {
	for k, tap := range a {
		power += tap * floats.Dot(a, c[k][:len(a)])
	}
	return max(power, 0)
}

// computeFloorPower returns the power of the white floor after the filter.
func (a predictor) computeFloorPower() float64 { return whiteFloor * floats.Dot(a, a) }

// filter sets dst to the innovations of the last len(dst) samples of y.
func (a predictor) filter(dst, y []float32) {
	var taps [maxOrder + 1]float32
	for k, tap := range a {
		taps[len(a)-1-k] = float32(tap)
	}
	kernel.Correlate(dst, y[len(y)-len(dst)-len(a)+1:], taps[:len(a)])
}

// filterBackward applies the adjoint of filter: dst[t] is the sum of a[k] x[t+k].
func (a predictor) filterBackward(dst, x []float32) {
	var taps [maxOrder + 1]float32
	kernel.ConvertFloat64(taps[:len(a)], a)
	kernel.Correlate(dst, x, taps[:len(a)])
}
