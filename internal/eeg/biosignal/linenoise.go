package biosignal

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"gonum.org/v1/gonum/floats"
)

// appendLineFrequencies appends the frequencies at which line noise of nominalHz (50 or 60) is detected:
// the fundamental, its harmonics and their aliases.
func (s Spectra) appendLineFrequencies(frequenciesHz []float64, nominalHz float64) []float64 {
	const tolerance = 0.015 // relative frequency error of the power grid plus the recorder's clock
	const maxHarmonic, maxAliasedHarmonic = 20, 5
	const maxBrainRhythmHz, brainBandPenalty = 20, 5                                                // below maxBrainRhythmHz, the threshold is multiplied by brainBandPenalty
	minProminence := 2 + 6/math.Sqrt(float64(s.frameCount)) + 24/float64(s.frameCount*s.frameCount) // an average of few frames has a heavy-tailed distribution
	fundamental, prominence := nominalHz, 0.0
	for f := nominalHz * (1 - tolerance); f < nominalHz*(1+tolerance); f += s.binWidthHz / 2 {
		if peakHz, peakProminence := s.measurePeak(s.computeAlias(f)); peakProminence > prominence {
			fundamental, prominence = f+math.Copysign(1, s.computeAlias(f+s.binWidthHz/8)-s.computeAlias(f))*(peakHz-s.computeAlias(f)), peakProminence
		}
	}
	for k := 1; k <= maxHarmonic && prominence > minProminence && (k <= maxAliasedHarmonic || float64(k)*fundamental < s.sampleRate/2); k++ {
		f, threshold := s.computeAlias(float64(k)*fundamental), minProminence
		if f < maxBrainRhythmHz {
			threshold *= brainBandPenalty
		}
		isDuplicate := func(other float64) bool { return math.Abs(other-f) < 1 }
		if _, peakProminence := s.measurePeak(f); peakProminence > threshold && f > 2 && !slices.ContainsFunc(frequenciesHz, isDuplicate) {
			frequenciesHz = append(frequenciesHz, f)
		}
	}
	return frequenciesHz
}

// computeAlias returns the frequency at which frequencyHz appears after sampling.
func (s Spectra) computeAlias(frequencyHz float64) float64 {
	return math.Abs(math.Remainder(frequencyHz, s.sampleRate))
}

// measurePeak returns the spectral centroid around frequencyHz, and the peak's prominence:
// its power divided by the median of the neighboring bins, averaged over the channels.
func (s Spectra) measurePeak(frequencyHz float64) (centroidHz, prominence float64) {
	const minBinOffset, maxBinOffset = 3, 8
	k, sums := int(math.Round(frequencyHz/s.binWidthHz)), [3]float64{}
	for c := range s.Rows {
		powerAt := func(k int) float32 { return s.Row(c)[s.Cols-1-max(k-s.Cols+1, s.Cols-1-k)%s.Cols] } // mirrored at the Nyquist frequency
		var neighbors []float32
		for offset := minBinOffset; offset <= maxBinOffset; offset++ {
			neighbors = append(neighbors, powerAt(k+offset), powerAt(max(k-offset, 0)))
		}
		if noiseFloor := kernel.ApproxQuantile(neighbors, 0.5); noiseFloor > 0 {
			for offset := range sums {
				sums[offset] += float64(powerAt(max(k+offset-1, 0))/noiseFloor) / float64(s.Rows)
			}
		}
	}
	return (float64(k) + (sums[2]-sums[0])/(floats.Sum(sums[:])+kernel.Epsilon)) * s.binWidthHz, sums[1]
}
