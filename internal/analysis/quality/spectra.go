package quality

import (
	"slices"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	bandCount            = 64
	minPowerToFloorRatio = 8 // a time-frequency bin counts from this multiple of the noise floor
	// advanceFrames is the distance between STFT frames that do not overlap.
	advanceFrames = 2
)

// spectra holds STFT features of the excerpts of the outputs.
type spectra struct {
	outputCount, frameCount int
	// bandPower has one [bands x STFT frames] group per output.
	bandPower   stft.Groups
	noiseFloors series.Block // [outputs x bands]
	// phaseAdvance has one row per output. For each STFT frame t it holds the real and then the imaginary parts of
	// X(t+advanceFrames) conj(X(t)), for two bins per band. A time-invariant filter does not change the phase of that
	// product, so it agrees between outputs that share a source, and only between those.
	phaseAdvance series.Block
}

const phaseBinCount = 2 * bandCount

// computeSpectra analyzes the excerpts x, which must have about unit power.
func computeSpectra(x series.Block, plan excerptPlan) *spectra {
	return analyzeFrames(x, plan, series.NewBlock(x.Rows, len(plan.Starts)*framesPerExcerpt*2*phaseBinCount))
}

// computeBandPowers is computeSpectra without the phase advances.
func computeBandPowers(x series.Block, plan excerptPlan) *spectra {
	return analyzeFrames(x, plan, series.Block{})
}

// analyzeFrames computes the spectra of x. It fills phaseAdvance unless that is empty.
func analyzeFrames(x series.Block, plan excerptPlan, phaseAdvance series.Block) *spectra {
	s := &spectra{outputCount: x.Rows, frameCount: len(plan.Starts) * framesPerExcerpt, phaseAdvance: phaseAdvance}
	s.bandPower, s.noiseFloors = stft.NewGroups(s.outputCount, bandCount, s.frameCount), series.NewBlock(s.outputCount, bandCount)
	type scratch struct {
		stft.FrameTransform
		coefficients, phaseBins series.Block
	}
	workers, binCount := make([]scratch, parallel.WorkerCount()), plan.fftSize/2
	parallel.For(s.outputCount*len(plan.Starts), func(worker, job int) {
		w, i, k := &workers[worker], job%s.outputCount, job/s.outputCount
		if w.coefficients.Rows == 0 {
			*w = scratch{stft.NewFrameTransform(plan.fftSize), series.NewBlock(2*(binCount+1), framesPerExcerpt), series.NewBlock(framesPerExcerpt+advanceFrames, 2*phaseBinCount)}
		}
		re, im := stft.SplitComplex(w.coefficients)
		w.Forward(re, im, kernel.View(x.Row(i)[k*plan.Length:], framesPerExcerpt, plan.fftSize, plan.fftSize/2))
		subsampleBins := func(x series.Block, first, count int) series.Block {
			return kernel.View(x.Data[first*x.Stride:], count, x.Cols, max(1, binCount/count)*x.Stride)
		}
		if phaseAdvance.Rows > 0 {
			current, later := w.phaseBins.SliceRows(0, framesPerExcerpt), w.phaseBins.SliceRows(advanceFrames, framesPerExcerpt+advanceFrames)
			selectedCount := min(binCount, phaseBinCount)
			kernel.Transpose(current.Slice(0, selectedCount), subsampleBins(re, 1, selectedCount))
			kernel.Transpose(current.Slice(phaseBinCount, phaseBinCount+selectedCount), subsampleBins(im, 1, selectedCount))
			advance := s.viewExcerpt(s.phaseAdvance.Row(i), k)
			kernel.SumProducts(realParts(advance), realParts(later), realParts(current), 1, imaginaryParts(later), imaginaryParts(current))
			kernel.SumProducts(imaginaryParts(advance), imaginaryParts(later), realParts(current), -1, realParts(later), imaginaryParts(current))
		}
		kernel.SumProducts(re, re, re, 1, im, im)
		for first := range binCount / bandCount {
			kernel.AddScaled(s.bandPower.Group(i).Slice(k*framesPerExcerpt, (k+1)*framesPerExcerpt), bandCount/float32(binCount), subsampleBins(re, 1+first, bandCount))
		}
	})
	parallel.For(s.outputCount, func(_, i int) {
		const binsPerMean = 8 // time-frequency bins, so that the variance of the noise does not depend on fftSize
		means, smoother := series.NewBlock(bandCount, s.frameCount), fir.NewMovingAverage(0, 2*max(1, binsPerMean*bandCount/binCount)-2)
		smoother.Apply(means, s.bandPower.Group(i))
		for band := range bandCount {
			s.noiseFloors.Row(i)[band] = statistics.EstimateNoiseFloor(means.Row(band), statistics.AudioLevel)
		}
	})
	return s
}

// viewExcerpt returns excerpt k of a row with the layout of phaseAdvance, as a view with one row per STFT frame.
func (s *spectra) viewExcerpt(row []float32, k int) series.Block {
	return kernel.View(row[k*framesPerExcerpt*2*phaseBinCount:], framesPerExcerpt, 2*phaseBinCount, 2*phaseBinCount)
}

func realParts(x series.Block) series.Block      { return x.Slice(0, phaseBinCount) }
func imaginaryParts(x series.Block) series.Block { return x.Slice(phaseBinCount, 2*phaseBinCount) }

// delayOutput delays output i circularly by the given number of STFT frames.
func (s *spectra) delayOutput(i, frames int) {
	rotate := func(row []float32, shift int) {
		slices.Reverse(row)
		slices.Reverse(row[:shift])
		slices.Reverse(row[shift:])
	}
	rotate(s.phaseAdvance.Row(i), frames*2*phaseBinCount)
	for band := range bandCount {
		rotate(s.bandPower.Group(i).Row(band), frames)
	}
}

// totalAndNoisePowers returns the mean power of each output, and the power of its noise floor.
func (s *spectra) totalAndNoisePowers() (totalPower, noisePower []float64) {
	for i := range s.outputCount {
		totalPower, noisePower = append(totalPower, s.meanPower(i, 0, s.frameCount/framesPerExcerpt)), append(noisePower, kernel.Sum(s.noiseFloors.Row(i)))
	}
	return totalPower, noisePower
}

// meanPower returns the mean power of output i in the excerpts [from, to).
func (s *spectra) meanPower(i, from, to int) (sum float64) {
	bandPower := s.bandPower.Group(i).Slice(from*framesPerExcerpt, to*framesPerExcerpt)
	for band := range bandCount {
		sum += kernel.Sum(bandPower.Row(band))
	}
	return sum/float64(bandPower.Cols) + kernel.Epsilon
}
