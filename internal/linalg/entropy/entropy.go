// Package entropy estimates differential entropy from histograms, and searches for the rotations of pairs
// of signals that minimize it. Entropies are in nats.
package entropy

import (
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
)

// Gaussian is the entropy of a Gaussian of unit variance, the maximum for that variance.
const Gaussian = 1.4189385332046727

// binCount covers at least 5 standard deviations on each side of zero. The outer bins also hold all that is beyond them.
const binCount = 256

// histogram is a kernel density estimate on a uniform grid, as the probability of each bin.
type histogram [binCount]float32

// chooseBinWidth returns the bin width, in standard deviations, for sampleCount samples.
func chooseBinWidth(sampleCount int) float64 {
	return max(10.0/binCount, 1.6/math.Cbrt(float64(sampleCount)))
}

// newHistogram divides each sample between its two nearest bins, which makes the result continuous in x.
func newHistogram(x []float32, binWidth float64) (h histogram) {
	const maxPosition = binCount - 3
	var bins [binCount]struct{ count, upperFraction float32 }
	scale := float32(1 / binWidth)
	for _, v := range x {
		position := v*scale + binCount/2
		if !(position > 1) { // also if it is NaN
			position = 1
		} else if position > maxPosition {
			position = maxPosition
		}
		index := int32(position)
		bin := &bins[uint8(index)]
		bin.count, bin.upperFraction = bin.count+1, bin.upperFraction+position-float32(index)
	}
	for k := 1; k < binCount; k++ {
		h[k] = (bins[k].count - bins[k].upperFraction + bins[k-1].upperFraction) / float32(len(x))
	}
	return h
}

// smooth returns h convolved with the kernel (1/4, 1/2, 1/4).
func (h *histogram) smooth() (smoothed histogram) {
	for k := 1; k < binCount-1; k++ {
		smoothed[k] = (h[k-1] + 2*h[k] + h[k+1]) / 4
	}
	return smoothed
}

// Estimate returns the entropy of the samples x, whose mean is near zero.
func Estimate(x []float32) float64 {
	return Gaussian + math.Log(computeRMS(x)) - EstimateNegentropy(x)
}

// EstimateNegentropy returns the amount by which the entropy of x is below that of a Gaussian of the same power.
func EstimateNegentropy(x []float32) float64 {
	const kernelVariance = 2.0 / 3 // in squared bin widths, which binning and smoothing add to the variance
	binWidth := chooseBinWidth(len(x))
	h := newHistogram(x, binWidth*computeRMS(x))
	negentropy := Gaussian + math.Log1p(kernelVariance*binWidth*binWidth)/2 - math.Log(binWidth)
	for _, p := range h.smooth() {
		if p > 0 {
			negentropy += float64(p) * math.Log(float64(p))
		}
	}
	return negentropy
}

// EstimateHeldOut returns the mean of -log p over the samples test, for the density p of the samples training.
func EstimateHeldOut(training, test []float32) float64 {
	binWidth := chooseBinWidth(len(training)) * computeRMS(training)
	trainingHistogram := newHistogram(training, binWidth)
	density, entropy := trainingHistogram.smooth(), math.Log(binWidth)
	emptyBinProbability := 1 / float64(len(training)*binCount) // one more sample, spread over all bins
	for k, p := range newHistogram(test, binWidth) {
		entropy -= float64(p) * math.Log(float64(density[k])+emptyBinProbability)
	}
	return entropy
}

func computeRMS(x []float32) float64 {
	return math.Sqrt(kernel.Energy(x)/float64(len(x)) + kernel.Epsilon)
}
