package bleed

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	// presenceThresholdRatio is the ratio of output power to predicted leakage at which speech presence is 0.5.
	presenceThresholdRatio = 16
	// absentThresholdRatio is the ratio above which a time-frequency bin passes while the speaker is absent.
	absentThresholdRatio = 30
	// distortionToLeakageRatio is the filters' distortion of a speaker who has moved, relative to their residual leakage.
	distortionToLeakageRatio = 0.5
	// Half of an output's power is modelled as direct, and half as reverberation that decays by reverbDecay per STFT frame.
	reverbFraction, reverbDecay = 0.5, 0.75
	comfortNoiseGain            = 0.07 // gain of the background noise, both during and between speaker turns
	// Speech presence is extended by these numbers of STFT frames before and after activity: 50 and 160 ms.
	attackFrames, releaseFrames = 3, 10
	minGain                     = 0.003 // keeps a noise-free output above digital silence
)

// suppressor applies a Model to one chunk of STFT frames at a time.
type suppressor struct {
	*Model
	speechBinCount int          // number of low bins used to estimate speech presence
	powers         stft.Groups  // per bin: the power of the filter outputs
	bandSums       stft.Groups  // per band: the sums of power / leakage, of power and of leakage, stacked
	presence       series.Block // [outputs x frames], in [0, 1]
	workers        []worker
	writeOutput    func(w *worker, dst series.Block)
}

// worker holds the buffers for one frequency bin. Blocks of powers are [outputs x frames].
type worker struct {
	x, output                                       series.Block // complex: the microphones, and the outputs after suppression
	power, reverberantPower, noise                  series.Block // of the filter outputs; the same with reverberation; of the background noise
	leakage, bleed                                  series.Block // predicted interference power in the filter outputs, and at the microphones
	gain                                            series.Block
	microphoneCoupling                              series.Block
	shortSmoother, syllableSmoother, reverbSmoother fir.Smoother
}

func newSuppressor(m *Model, sampleRate float64, writeOutput func(*worker, series.Block)) *suppressor {
	w := worker{shortSmoother: fir.NewMovingAverage(1, 1), syllableSmoother: fir.NewMovingAverage(2, 2), reverbSmoother: fir.NewExponentialDecay(reverbFraction, reverbDecay)}
	return &suppressor{Model: m, speechBinCount: spatial.CountSpeechBins(m.FFTSize, sampleRate), workers: slices.Repeat([]worker{w}, parallel.WorkerCount()), writeOutput: writeOutput}
}

// splitStackedBin splits a bin of the stacked microphones x and filter outputs y. All real parts precede the imaginary parts.
func splitStackedBin(bin series.Block) (xRe, yRe, xIm, yIm series.Block) {
	re, im := stft.SplitComplex(bin)
	xRe, yRe = stft.SplitComplex(re)
	xIm, yIm = stft.SplitComplex(im)
	return xRe, yRe, xIm, yIm
}

// processChunk computes the output spectra dst from the stacked spectra of the microphones and the filter outputs.
func (s *suppressor) processChunk(dst, stacked *stft.Spectra) {
	ctx, n := context.Background(), len(s.Microphones)
	for i := range s.workers {
		w := &s.workers[i]
		for _, block := range []*series.Block{&w.power, &w.reverberantPower, &w.noise, &w.leakage, &w.bleed, &w.gain} {
			block.Resize(n, stacked.FrameCount)
		}
		w.x.Resize(2*n, stacked.FrameCount)
		w.output.Resize(2*n, stacked.FrameCount)
	}
	s.powers.Reshape(stacked.BinCount, n, stacked.FrameCount)
	stft.ForEachBin(ctx, stacked.BinCount, func(_, f int) {
		_, re, _, im := splitStackedBin(stacked.Bin(f))
		kernel.SumProducts(s.powers.Group(f), re, re, 1, im, im)
	})
	s.estimatePresence(ctx)
	stft.ForEachBin(ctx, stacked.BinCount, func(worker, f int) {
		s.suppressBin(&s.workers[worker], f, stacked.Bin(f))
		dst.Bin(f).Clear()
		s.writeOutput(&s.workers[worker], dst.Bin(f))
	})
}

// predictLeakage sets w.power to the output power summed over the bins within binRadius of f, and w.leakage to the
// noise plus the leakage predicted there from the active speakers. It returns the output coupling matrix of bin f.
func (s *suppressor) predictLeakage(w *worker, f, binRadius int, presence series.Block) (outputCoupling series.Block) {
	outputCoupling, w.microphoneCoupling = s.couplingMatrices(f)
	s.powers.SumNeighbors(w.power, f, binRadius)
	w.shortSmoother.Apply(w.power, w.power)
	w.reverbSmoother.Apply(w.reverberantPower, w.power)
	kernel.MulElem(w.reverberantPower, w.reverberantPower, presence)
	for i, noise := range s.Noise.Row(f, s.binCount()) {
		kernel.AddWeighted(kernel.RowView(w.noise, i), 0, presence.SliceRows(0, 1), 0, presence.SliceRows(0, 1), noise*float32(2*binRadius+1)+spatial.PowerFloor)
	}
	kernel.MatMul(w.leakage, outputCoupling, w.reverberantPower)
	kernel.AddScaled(w.leakage, 1, w.noise)
	return outputCoupling
}

// estimatePresence sets each speaker's speech presence: a sigmoid of the mean over bins of power / leakage.
// A mean of ratios detects a low-level speaker in the spectral gaps of a high-level one. The ratio of the sums,
// if that is higher, detects a narrowband source such as a bass.
func (s *suppressor) estimatePresence(ctx context.Context) {
	const binStep, firstBin = 2, 4 // only every binStep-th bin from firstBin is used
	w := &s.workers[0]
	s.presence = series.NewBlock(w.power.Rows, w.power.Cols)
	kernel.AffineInPlace(s.presence, 0, 1)
	n := w.power.Rows
	s.bandSums.Reshape(stft.CountBands(s.speechBinCount), 3*n, w.power.Cols)
	s.bandSums.Clear()
	stft.ForEachBin(ctx, s.speechBinCount, func(worker, f int) {
		if w := &s.workers[worker]; f >= firstBin && f%binStep == 0 {
			s.predictLeakage(w, f, 2, s.presence)
			kernel.DivElem(w.gain, w.power, w.leakage, 0)
			sums := s.bandSums.Group(f / stft.BinsPerBand)
			kernel.AddScaled(sums.SliceRows(0, n), binStep/float32(s.speechBinCount-firstBin)/presenceThresholdRatio, w.gain)
			kernel.AddScaled(sums.SliceRows(n, 2*n), 1, w.power)
			kernel.AddScaled(sums.SliceRows(2*n, 3*n), s.PresenceRatio, w.leakage)
		}
	})
	totals := series.NewBlock(3*n, w.power.Cols)
	kernel.SumRows(totals, s.bandSums.Block)
	w.gain.Copy(totals)
	for i := 0; i < n && s.PresenceRatio > 0; i++ {
		for t, meanRatio := range totals.Row(i) {
			w.gain.Row(i)[t] = max(meanRatio, totals.Row(n + i)[t]/(totals.Row(2*n + i)[t]+spatial.PowerFloor))
		}
	}
	w.shortSmoother.Apply(w.gain, w.gain)
	for i := range w.gain.Rows {
		leakageRatios := w.gain.Row(i)
		for t := range leakageRatios {
			odds := math.Pow(float64(slices.Max(leakageRatios[max(0, t-releaseFrames):min(t+attackFrames+1, len(leakageRatios))])), 4)
			s.presence.Row(i)[t] = float32(odds / (odds + 1))
		}
	}
	w.syllableSmoother.Apply(s.presence, s.presence)
}

// suppressBin sets w.output to bin f of the outputs after bleed suppression.
func (s *suppressor) suppressBin(w *worker, f int, stacked series.Block) {
	outputCoupling := s.predictLeakage(w, f, 1, s.presence)
	kernel.MatMul(w.bleed, w.microphoneCoupling, w.reverberantPower)

	// The filters cancel the bleed at a microphone, but distort a speaker who has moved. Interpolate between
	// the microphone and the filter output, weighting each inversely to its expected error power.
	for i := range outputCoupling.Rows {
		kernel.AddWeighted(kernel.RowView(w.gain, i), 1, kernel.RowView(w.bleed, i), distortionToLeakageRatio*float32(kernel.Sum(outputCoupling.Row(i))), kernel.RowView(w.power, i), 0)
	}
	kernel.DivElem(w.gain, w.bleed, w.gain, spatial.PowerFloor)
	xRe, yRe, xIm, yIm := splitStackedBin(stacked)
	if s.MaxFilterGain > 0 {
		w.limitFilterWeight(xRe, xIm, s.powers.Group(f), s.MaxFilterGain)
	}
	for part, pair := range [2][2]series.Block{{xRe, yRe}, {xIm, yIm}} {
		x, output := w.x.SliceRows(part*xRe.Rows, (part+1)*xRe.Rows), w.output.SliceRows(part*xRe.Rows, (part+1)*xRe.Rows)
		x.Copy(pair[0])
		kernel.AddWeighted(output, 1, pair[1], -1, x, 0)
		kernel.MulElem(output, output, w.gain)
		kernel.AddScaled(output, 1, x)
	}

	computeSuppressionGain(w.gain, w.power, w.leakage, w.noise, s.presence)
	re, im := stft.SplitComplex(w.output)
	kernel.MulElem(re, re, w.gain)
	kernel.MulElem(im, im, w.gain)
}

// limitFilterWeight scales w.gain, the weight of the filter output, by min(1, maxGain |x|²/filteredPower). Behind a
// closed gate or in a dropout there is no bleed to cancel, and the filters would add it.
func (w *worker) limitFilterWeight(xRe, xIm, filteredPower series.Block, maxGain float32) {
	excess, limit := stft.SplitComplex(w.output)
	kernel.SumProducts(limit, xRe, xRe, 1, xIm, xIm)
	kernel.Scale(limit, maxGain)
	kernel.AddWeighted(excess, 1, filteredPower, -1, limit, 0)
	w.shortSmoother.Apply(w.output, w.output)
	kernel.ClampMin(excess, 0)
	kernel.AddScaled(excess, 1, limit)
	kernel.DivElem(limit, limit, excess, spatial.PowerFloor)
	kernel.MulElem(w.gain, w.gain, limit)
}

// computeSuppressionGain sets gain to the spectral-subtraction gain of one frequency bin:
//
//	S = max(0, 1 - L / ((p + 1/absentThresholdRatio) P))
//	G = sqrt(S² + 2 comfortNoiseGain² N/(P+N) + minGain²)
//
// P is power, L leakage, N noise and p speech presence. The oversubtraction grows as p falls, so only
// bins far above the leakage pass while the speaker is absent. The second term of G keeps stationary
// comfort noise. Every block is [outputs x frames]. It overwrites power.
func computeSuppressionGain(gain, power, leakage, noise, presence series.Block) {
	subtraction := gain
	kernel.AddWeighted(subtraction, 1, presence, 0, presence, 1.0/absentThresholdRatio)
	kernel.MulElem(subtraction, subtraction, power)
	kernel.DivElem(subtraction, leakage, subtraction, spatial.PowerFloor)
	kernel.AffineInPlace(subtraction, -1, 1)
	kernel.ClampMin(subtraction, 0)

	noiseFraction := power
	kernel.AddScaled(noiseFraction, 1, noise)
	kernel.DivElem(noiseFraction, noise, noiseFraction, 0)

	kernel.MulElem(gain, subtraction, subtraction)
	kernel.AddWeighted(gain, 1, gain, 2*comfortNoiseGain*comfortNoiseGain, noiseFraction, minGain*minGain)
	kernel.Sqrt(gain, gain)
}
