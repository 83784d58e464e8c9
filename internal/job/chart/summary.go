package chart

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// SignalSummary is the downsampled data that the charts of a signal need. Its size is
// independent of the signal's length.
type SignalSummary struct {
	r           series.Reader
	info        series.Info
	startSample int // the origin of the time axis
	resolution
	minima, maxima series.Block // [channels x time columns]; minimum > maximum where all samples are missing
	decimated      series.Block // evenly spaced samples, without anti-aliasing
	fftSize        int
	// power has a [time columns x frequency bands] block for each channel.
	power []series.Block
}

// resolution is the size of a SignalSummary.
type resolution struct{ columnCount, bandCount, maxDecimatedSamples int }

// NewSignalSummary reads the samples of r in the range [from, to).
func NewSignalSummary(ctx context.Context, r series.Reader, from, to int) (*SignalSummary, error) {
	const maxFullResolutionChannels = 64
	r = series.Section(r, from, to)
	s := &SignalSummary{r: r, info: r.Info(), startSample: from, resolution: resolution{480, 96, 1 << 15}}
	if len(s.info.Channels) > maxFullResolutionChannels {
		s.resolution = resolution{240, 56, 1 << 13}
	}
	s.columnCount = min(s.columnCount, s.info.Frames)
	return s, s.computeEnvelope(ctx)
}

// computeEnvelope fills s.minima, s.maxima and s.decimated.
func (s *SignalSummary) computeEnvelope(ctx context.Context) error {
	channelCount, sampleCount := len(s.info.Channels), s.info.Frames
	decimation := (sampleCount+s.maxDecimatedSamples-1)/s.maxDecimatedSamples | 1
	s.minima, s.maxima, s.decimated = series.NewBlock(channelCount, s.columnCount), series.NewBlock(channelCount, s.columnCount), series.NewBlock(channelCount, subsample.CountMultiples(sampleCount, decimation))
	kernel.Affine(s.minima.Data, s.minima.Data, 0, math.MaxFloat32)
	kernel.Affine(s.maxima.Data, s.maxima.Data, 0, -math.MaxFloat32)
	var mu sync.Mutex
	blocks := make([]series.Block, parallel.WorkerCount())
	return parallel.ForChunks(ctx, sampleCount, s.info.BlockFrames(), func(worker, from, to int) error {
		block := &blocks[worker]
		block.Resize(channelCount, to-from)
		if err := s.r.ReadAt(*block, from); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		s.accumulateBlock(*block, from, decimation)
		return nil
	})
}

// computeColumnStart returns the first sample of a time column.
func (s *SignalSummary) computeColumnStart(column int) int {
	return (column*s.info.Frames + s.columnCount - 1) / s.columnCount
}

// accumulateBlock adds block, which begins at startSample, to the envelope and the decimated samples.
func (s *SignalSummary) accumulateBlock(block series.Block, startSample, decimation int) {
	end := startSample + block.Cols
	for c := range block.Rows {
		row, minima, maxima := block.Row(c), s.minima.Row(c), s.maxima.Row(c)
		for k := startSample * s.columnCount / s.info.Frames; s.computeColumnStart(k) < end; k++ {
			minimum, maximum := findFiniteMinMax(row[max(s.computeColumnStart(k), startSample)-startSample : min(s.computeColumnStart(k+1), end)-startSample])
			minima[k], maxima[k] = min(minima[k], minimum), max(maxima[k], maximum)
		}
	}
	subsample.DecimateChunk(s.decimated, block, startSample, decimation)
}

// findFiniteMinMax returns the minimum and maximum of the finite values in x.
func findFiniteMinMax(x []float32) (minimum, maximum float32) {
	if minimum, maximum, sum := kernel.MinMaxSum(x); isFinite(sum) {
		return minimum, maximum
	}
	minimum, maximum = math.MaxFloat32, -math.MaxFloat32
	for _, v := range x {
		if isFinite(float64(v)) {
			minimum, maximum = min(minimum, v), max(maximum, v)
		}
	}
	return minimum, maximum
}

// sampleRate is in Hz, or 1 if the rate is unknown.
func (s *SignalSummary) sampleRate() float64 { return cmp.Or(s.info.Rate, 1) }

// The bins below lowestBin contain the window's spectral leakage from DC.
const lowestBin = 2

// computeBandEdge returns the fractional FFT bin index of the lower edge of band. Bands have
// equal width on a logarithmic frequency scale.
func (s *SignalSummary) computeBandEdge(band float64) float64 {
	return lowestBin * math.Pow(float64(s.fftSize)/2/lowestBin, band/float64(s.bandCount))
}

// ComputeSpectra estimates the power spectrum around the center of each time column, from
// half-overlapping STFT frames. Call it before RenderSpectrogram and RenderSpectrum.
func (s *SignalSummary) ComputeSpectra(ctx context.Context) error {
	channelCount, sampleCount := len(s.info.Channels), s.info.Frames
	targetFFTSize := 2 * cmp.Or(s.info.Rate, 128)
	if s.info.Audio {
		targetFFTSize = s.info.Rate / 20
	}
	s.fftSize = 1 << bits.Len(uint(max(16, min(targetFFTSize, 4096, float64(sampleCount/8), float64(s.info.BlockFrames()))-1)))
	intervalLength := max(s.fftSize, min(sampleCount/s.columnCount, 4*s.fftSize, s.info.BlockFrames()))
	for range channelCount {
		s.power = append(s.power, kernel.View(make([]float32, s.columnCount*s.bandCount), s.columnCount, s.bandCount, s.bandCount))
	}
	type scratch struct {
		stft.FrameTransform
		block, re, im series.Block
	}
	scratches := make([]scratch, parallel.WorkerCount())
	return parallel.TryFor(ctx, s.columnCount, func(worker, k int) error {
		w := &scratches[worker]
		if w.block.Rows == 0 {
			*w = scratch{stft.NewFrameTransform(s.fftSize), series.NewBlock(channelCount, intervalLength), series.NewBlock(s.fftSize/2+1, channelCount), series.NewBlock(s.fftSize/2+1, channelCount)}
		}
		startSample := max(0, min((s.computeColumnStart(k)+s.computeColumnStart(k+1)-intervalLength)/2, sampleCount-intervalLength))
		if err := series.ReadPadded(s.r, w.block, startSample); err != nil {
			return err
		}
		s.normalizeBlock(w.block)
		for offset := 0; offset+s.fftSize <= intervalLength; offset += s.fftSize / 2 {
			w.Forward(w.re, w.im, w.block.Slice(offset, offset+s.fftSize))
			kernel.SumProducts(w.re, w.re, w.re, 1, w.im, w.im)
			s.accumulateBandPower(k, w.re)
		}
		return nil
	})
}

// normalizeBlock zeroes missing samples, and scales the channels to a common range: they are transformed
// together, so the rounding error of a high-level channel would otherwise mask a low-level one.
func (s *SignalSummary) normalizeBlock(block series.Block) {
	for c := range block.Rows {
		row, peakToPeak := block.Row(c), float64(slices.Max(s.maxima.Row(c)))-float64(slices.Min(s.minima.Row(c)))
		minimum, maximum := findFiniteMinMax(row)
		midpoint := float64(minimum)/2 + float64(maximum)/2
		for t, v := range row {
			row[t] = 0
			if peakToPeak > 0 && isFinite(float64(v)) {
				row[t] = float32((float64(v) - midpoint) / peakToPeak)
			}
		}
	}
}

// accumulateBandPower adds the mean power of each band to a time column. bins is [FFT bins x channels].
func (s *SignalSummary) accumulateBandPower(column int, bins series.Block) {
	for band := range s.bandCount {
		from := int(math.Round(s.computeBandEdge(float64(band))))
		to := max(from+1, int(math.Round(s.computeBandEdge(float64(band+1)))))
		for bin := from; bin < to; bin++ {
			for c, power := range bins.Row(bin) {
				s.power[c].Row(column)[band] += power / float32(to-from)
			}
		}
	}
}

// FindMostActiveInterval returns the start of the interval of sampleCount samples that maximizes
// the product, over the channels, of the summed peak-to-peak amplitude.
func (s *SignalSummary) FindMostActiveInterval(sampleCount int) int {
	columnSpan := max(1, sampleCount*s.columnCount/s.info.Frames)
	bestColumn, bestScore := 0, math.Inf(-1)
	for k := 0; k+columnSpan <= s.columnCount; k++ {
		score := 0.0
		for c := range s.info.Channels {
			activity := 1e-30
			for j := k; j < k+columnSpan; j++ {
				activity += max(0, float64(s.maxima.Row(c)[j])-float64(s.minima.Row(c)[j]))
			}
			score += math.Log(activity)
		}
		if score > bestScore {
			bestColumn, bestScore = k, score
		}
	}
	return max(0, min(s.computeColumnStart(bestColumn), s.info.Frames-sampleCount))
}
