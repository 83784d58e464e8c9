package quality

import (
	"math"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// powerRatioQuantile is the fraction of the interference power that is assumed to occur while the target source is inactive.
const powerRatioQuantile = 0.6

// estimateIncoherentCrosstalk estimates the crosstalk into output i that is not phase-coherent, such as reverberation.
// Where the other outputs have high power the target source is mostly inactive, so a central quantile of the ratio of
// target to interference band power is the crosstalk gain. The same estimate with output i shifted by one second is
// the null level, due to the target source and noise.
//
// It returns both as powers, one per excerpt.
func (s *spectra) estimateIncoherentCrosstalk(i int) (observed, null []float64) {
	excerptCount := s.frameCount / framesPerExcerpt
	observed, null = make([]float64, excerptCount), make([]float64, excerptCount)
	parallel.For(excerptCount, func(_, k int) {
		from, to := k*framesPerExcerpt, (k+1)*framesPerExcerpt
		target, interference := s.bandPower.Group(i).Slice(from, to), series.NewBlock(bandCount, framesPerExcerpt)
		for j := range s.outputCount {
			if j != i {
				kernel.AddScaled(interference, 1, s.bandPower.Group(j).Slice(from, to))
			}
		}
		observed[k], null[k] = estimateLeakedPower(target, interference, 0), estimateLeakedPower(target, interference, framesPerExcerpt/2)
	})
	return observed, null
}

// estimateLeakedPower returns the mean interference power times the powerRatioQuantile of target/interference, weighted
// by interference. Both are band powers, [bands x STFT frames], and target is rotated by shift frames. A ratio above 1
// is crosstalk in the other direction, and counts as its inverse.
func estimateLeakedPower(target, interference series.Block, shift int) float64 {
	const droppedBits = 21 // of the float32 ratio, which leaves 4 histogram buckets per octave
	var histogram [1 << (31 - droppedBits)]float64
	total := 0.0
	for band := range target.Rows {
		targetPowers := target.Row(band)
		for t, interferencePower := range interference.Row(band) {
			histogram[math.Float32bits(targetPowers[(t+shift)%framesPerExcerpt]/(interferencePower+kernel.Epsilon))>>droppedBits] += float64(interferencePower)
			total += float64(interferencePower)
		}
	}
	bucket := 0
	for sum := histogram[0]; sum < powerRatioQuantile*total; sum += histogram[bucket] {
		bucket++
	}
	ratio := float64(math.Float32frombits(uint32(2*bucket+1) << (droppedBits - 1)))
	return min(ratio, 1/ratio) * total / framesPerExcerpt
}

// computeDominantFraction returns the fraction of the power of output i that lies in the bands and frames where it
// exceeds its noise floor plus all other outputs and their reverberation.
func (s *spectra) computeDominantFraction(i int) float64 {
	interference, echo := s.sumOtherOutputs(i), fir.NewExponentialDecay(1, echoDecay)
	echo.Apply(interference, interference)
	var dominantPower, total float64
	for band := range bandCount {
		for t, power := range s.bandPower.Group(i).Row(band) {
			if total += float64(power); power > interference.Row(band)[t]+minPowerToFloorRatio*s.noiseFloors.Row(i)[band] {
				dominantPower += float64(power)
			}
		}
	}
	return dominantPower / (total + kernel.Epsilon)
}
