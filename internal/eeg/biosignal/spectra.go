package biosignal

import (
	"math"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// Spectra holds power spectral densities, [channels x frequency bins]. Each channel has an arbitrary scale.
type Spectra struct {
	series.Block
	sampleRate, binWidthHz float64 // Hz
	frameCount             int
	ranges                 []float64 // by which each channel was divided
}

// ComputeWelchPSD estimates the spectra of x by Welch's method, from frames of fftSize samples that start every hop samples.
func ComputeWelchPSD(x series.Block, sampleRate float64, fftSize, hop int) Spectra {
	s := Spectra{series.NewBlock(x.Rows, fftSize/2+1), sampleRate, sampleRate / float64(fftSize), max(0, x.Cols-fftSize)/hop + 1, make([]float64, x.Rows)}
	type scratch struct {
		stft.FrameTransform
		samples, coefficients series.Block
	}
	workers := make([]scratch, parallel.WorkerCount())
	parallel.For(x.Rows, func(worker, c int) {
		const framesPerBatch = 32
		w := &workers[worker]
		if w.coefficients.Rows == 0 {
			*w = scratch{stft.NewFrameTransform(fftSize), series.NewBlock(1, (s.frameCount-1)*hop+fftSize), series.NewBlock(2*s.Cols, framesPerBatch)}
		}
		copy(w.samples.Row(0), x.Row(c))
		low, high, _ := kernel.MinMaxSum(w.samples.Row(0))
		s.ranges[c] = float64(max(high-low, 1e-30))
		kernel.Scale(w.samples, float32(1/s.ranges[c])) // squared MEG values, in tesla, underflow float32
		for firstFrame := 0; firstFrame < s.frameCount; firstFrame += framesPerBatch {
			re, im := stft.SplitComplex(w.coefficients.Slice(0, min(framesPerBatch, s.frameCount-firstFrame)))
			w.Forward(re, im, kernel.View(w.samples.Row(0)[firstFrame*hop:], re.Cols, fftSize, hop))
			for bin := range s.Cols {
				s.Row(c)[bin] += float32(kernel.Energy(re.Row(bin))+kernel.Energy(im.Row(bin))) / float32(s.frameCount)
			}
		}
	})
	return s
}

// BinFrequency returns the center frequency of bin, in Hz.
func (s Spectra) BinFrequency(bin int) float64 { return float64(bin) * s.binWidthHz }

// MeanDensity returns the mean power of channel's bins in [lowHz, highHz).
func (s Spectra) MeanDensity(channel int, lowHz, highHz float64) float64 {
	from := min(int(math.Ceil(lowHz/s.binWidthHz)), s.Cols-1)
	to := max(from+1, min(int(math.Ceil(highHz/s.binWidthHz)), s.Cols))
	return kernel.Sum(s.Row(channel)[from:to])/float64(to-from) + kernel.Epsilon
}

// PowerFraction returns the fraction of channel's power in [lowHz, highHz).
func (s Spectra) PowerFraction(channel int, lowHz, highHz float64) float64 {
	return s.sumBins(channel, lowHz, highHz) / (kernel.Sum(s.Row(channel)) + kernel.Epsilon)
}

// BandPower returns channel's power in [lowHz, highHz), on a scale that all spectra of the same FFT size share.
func (s Spectra) BandPower(channel int, lowHz, highHz float64) float64 {
	return s.sumBins(channel, lowHz, highHz) * s.PowerScale(channel)
}

// PowerScale returns the factor that converts channel's densities to the scale of BandPower.
func (s Spectra) PowerScale(channel int) float64 { return s.ranges[channel] * s.ranges[channel] }

func (s Spectra) sumBins(channel int, lowHz, highHz float64) float64 {
	from, to := min(int(math.Ceil(lowHz/s.binWidthHz)), s.Cols), min(int(math.Ceil(highHz/s.binWidthHz)), s.Cols)
	return kernel.Sum(s.Row(channel)[from:to])
}

// FindPeakFrequency returns the frequency in 4-30 Hz at which channel's density most exceeds the densities
// half an octave below and above. It returns zero if no ratio exceeds 1.5.
func (s Spectra) FindPeakFrequency(channel int) (peakHz float64) {
	maxProminence := 1.5
	densityAt := func(f float64) float64 { return s.MeanDensity(channel, 0.93*f, 1.07*f) }
	for f := 4.0; f < 30; f += 0.5 {
		if prominence := densityAt(f) / max(densityAt(f/math.Sqrt2), densityAt(f*math.Sqrt2)); prominence > maxProminence {
			peakHz, maxProminence = f, prominence
		}
	}
	return peakHz
}
