package artifact

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
)

// octaveFilterBank is the undecimated (a trous) wavelet transform with the cubic B-spline. Each level low-passes
// the previous one with five taps at twice the dilation; the level's band is the difference between the two.
type octaveFilterBank struct {
	sampleRate float64
	padded     []float32 // scratch buffer
}

// findLevel returns the first level whose band lies below frequencyHz.
func (bank *octaveFilterBank) findLevel(frequencyHz float64) int {
	const firstCutoffRatio = 0.17 // half-gain frequency of level 0, as a fraction of the sample rate
	return max(0, int(math.Round(math.Log2(firstCutoffRatio*bank.sampleRate/frequencyHz)))+1)
}

// applyLowPass filters x in place with the levels in [fromLevel, toLevel).
func (bank *octaveFilterBank) applyLowPass(x []float32, fromLevel, toLevel int) {
	for level := fromLevel; level < toLevel; level++ {
		bank.convolve(x, []float32{1. / 16, 4. / 16, 6. / 16, 4. / 16, 1. / 16}, 1<<level)
	}
}

// extractBand moves the band of level from x to band. x must already be low-passed by all previous levels.
func (bank *octaveFilterBank) extractBand(band, x []float32, level int) {
	copy(band, x)
	bank.applyLowPass(x, level, level+1)
	kernel.AddScaled(kernel.RowVector(band), -1, kernel.RowVector(x))
}

// applyBandPass returns a copy of x, band-passed to the octaves between lowHz and highHz.
func (bank *octaveFilterBank) applyBandPass(x []float32, lowHz, highHz float64) []float32 {
	band := slices.Clone(x)
	bank.applyLowPass(band, 0, bank.findLevel(highHz))
	lowBand := slices.Clone(band)
	bank.applyLowPass(lowBand, bank.findLevel(highHz), bank.findLevel(lowHz))
	kernel.AddScaled(kernel.RowVector(band), -1, kernel.RowVector(lowBand))
	return band
}

// smoothProduct sets dst to the short-time mean of a*b; see smoothPower.
func (bank *octaveFilterBank) smoothProduct(dst, a, b []float32, level int) {
	kernel.MulElem(kernel.RowVector(dst), kernel.RowVector(a), kernel.RowVector(b))
	bank.smoothPower(dst, level)
}

// smoothPower replaces power with its moving average over about two periods of level's band, and at least 0.1 s.
func (bank *octaveFilterBank) smoothPower(power []float32, level int) {
	const maxSmoothingHz = 8
	bank.applyLowPass(power, max(0, level-1), max(level+2, bank.findLevel(maxSmoothingHz)))
}

// applyLowPassAt filters x in place with a Gaussian whose gain is one half at cutoffHz. Unlike
// the levels, whose cutoffs are an octave apart, it gives the same response at every sample rate.
func (bank *octaveFilterBank) applyLowPassAt(x []float32, cutoffHz float64) {
	sigma := math.Sqrt(2*math.Ln2) / (2 * math.Pi * cutoffHz) * bank.sampleRate
	halfWidth := int(math.Ceil(3 * sigma))
	taps := make([]float32, 2*halfWidth+1)
	for k := range taps {
		taps[k] = float32(math.Exp(-0.5 * math.Pow(float64(k-halfWidth)/sigma, 2)))
	}
	kernel.Scale(kernel.RowVector(taps), float32(1/kernel.Sum(taps)))
	bank.convolve(x, taps, 1)
}

// convolve filters x in place with symmetric taps that are dilation samples apart. The boundaries are mirrored.
func (bank *octaveFilterBank) convolve(x, taps []float32, dilation int) {
	margin := len(taps) / 2 * dilation
	bank.padded = slices.Grow(bank.padded[:0], len(x)+2*margin)[:len(x)+2*margin]
	copy(bank.padded[margin:], x)
	for t := range margin {
		bank.padded[margin-1-t], bank.padded[margin+len(x)+t] = x[min(t, len(x)-1)], x[max(len(x)-1-t, 0)]
	}
	kernel.MatMul(kernel.RowVector(x), kernel.RowVector(taps), kernel.View(bank.padded, len(taps), len(x), dilation))
}
