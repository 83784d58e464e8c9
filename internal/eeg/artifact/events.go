package artifact

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
)

// eventHalfWidthSeconds is the extent of an event's mean waveform on each side of its peak.
const eventHalfWidthSeconds = 0.3

// eventTrain describes the mean waveform of a signal around repeated events, such as blinks or heartbeats.
type eventTrain struct {
	peakIndices []int
	// lockedFraction is the fraction of the signal's energy that the mean waveform explains, in excess of chance.
	lockedFraction float64
	// highFrequencyFraction is the fraction of the mean waveform's energy above maxOcularHz.
	highFrequencyFraction float64
	// asymmetry is the ratio of the mean waveform's peak to its largest value of the opposite sign.
	asymmetry float64
	// periodicity is the fraction of the events that end a regular interval; see findRegularPeaks.
	periodicity float64
}

// describeEvents averages x around peakIndices.
func describeEvents(x []float32, peakIndices []int, bank *octaveFilterBank) eventTrain {
	halfWidth := int(eventHalfWidthSeconds * bank.sampleRate)
	low, high, _ := kernel.MinMaxSum(x)
	scale := 1 / max(high-low, 1e-30) // squares in SI units may underflow float32
	mean, eventCount := make([]float32, 2*halfWidth+1), 0.0
	for _, peak := range peakIndices {
		if peak >= halfWidth && peak+halfWidth < len(x) {
			kernel.AddScaled(kernel.RowVector(mean), scale, kernel.RowVector(x[peak-halfWidth:][:len(mean)]))
			eventCount++
		}
	}
	if eventCount == 0 {
		return eventTrain{}
	}
	kernel.Scale(kernel.RowVector(mean), float32(1/eventCount))
	energy, totalEnergy := kernel.Energy(mean)+kernel.Epsilon, kernel.Energy(x)*float64(scale)*float64(scale)+kernel.Epsilon
	lowBand := slices.Clone(mean)
	bank.applyLowPassAt(lowBand, maxOcularHz)
	low, high, _ = kernel.MinMaxSum(mean)
	regularPeaks, _ := findRegularPeaks(peakIndices, bank.sampleRate)
	return eventTrain{
		periodicity:           float64(len(regularPeaks)) / float64(len(peakIndices)),
		peakIndices:           peakIndices,
		lockedFraction:        eventCount*energy/totalEnergy - float64(len(mean))/float64(len(x)),
		highFrequencyFraction: 1 - kernel.Dot(lowBand, mean)/energy,
		asymmetry:             float64(max(high, -low) / max(min(high, -low), kernel.Epsilon)),
	}
}

// detectBlinks returns the indices of the low-frequency peaks of x that far exceed its background and have one polarity.
func detectBlinks(x []float32, bank *octaveFilterBank) []int {
	const minPeakToFloorRatio = 12 // of magnitudes; 4.6 standard deviations of Gaussian noise
	const minRelativeHeight = 0.25 // of the large peaks; smaller ones are saccades, or the brain
	const minIntervalSeconds = 1. / 3
	band := bank.applyBandPass(x, minBlinkHz, maxOcularHz)
	skewness, _ := computeMoments(band)
	powers := make([]float32, len(band))
	kernel.MulElem(kernel.RowVector(powers), kernel.RowVector(band), kernel.RowVector(band))
	floor := math.Sqrt(float64(statistics.EstimateNoiseFloor(powers, statistics.BiosignalLevel)))
	peaks := findPeaks(band, skewness, float32(minPeakToFloorRatio*floor), int(minIntervalSeconds*bank.sampleRate))
	if len(peaks) == 0 {
		return nil
	}
	minPower := minRelativeHeight * minRelativeHeight * statistics.Quantile(dense.SelectElements(powers, peaks), 0.85)
	return slices.DeleteFunc(peaks, func(t int) bool { return powers[t] < minPower })
}

// computeMedianMagnitude returns the median of x in the polarity opposite to sign, which peaks of that sign do not bias.
func computeMedianMagnitude(x []float32, sign float64) float32 {
	opposite := make([]float32, len(x))
	kernel.Affine(opposite, x, float32(-math.Copysign(1, sign)), 0)
	return kernel.ApproxQuantile(opposite, 0.5)
}

// findPeaks returns the indices of the extrema of x that have the polarity of sign and exceed minHeight.
// Of those within minDistance samples of each other, it keeps the largest.
func findPeaks(x []float32, sign float64, minHeight float32, minDistance int) (peaks []int) {
	polarity := float32(math.Copysign(1, sign))
	for t, v := range x {
		last := len(peaks) - 1
		switch {
		case polarity*v <= minHeight:
		case last < 0 || t-peaks[last] > minDistance:
			peaks = append(peaks, t)
		case polarity*v > polarity*x[peaks[last]]:
			peaks[last] = t
		}
	}
	return peaks
}
