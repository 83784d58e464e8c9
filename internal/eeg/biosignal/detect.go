package biosignal

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// Detect analyzes the spectrum of r, whose training set is preprocessed. It returns nil unless r resembles a biosignal
// or force is set: other sensor data may have sources below 1 Hz, and has no physiological artifacts.
func Detect(ctx context.Context, r series.Reader, preprocessed *preprocess.TrainingSet, force bool) (*Recording, error) {
	if ValidateInfo(r.Info()) != nil {
		return nil, nil
	}
	r = maskOutliers(r, preprocessed)
	spectra, err := estimateSpectra(ctx, r)
	if err != nil {
		return nil, err
	}
	rec, channels := &Recording{Reader: r, preprocessed: preprocessed}, r.Info().Channels
	for _, nominalHz := range []float64{50, 60} {
		rec.LineFrequenciesHz = spectra.appendLineFrequencies(rec.LineFrequenciesHz, nominalHz)
	}
	// Much sensor data has a 1/f spectrum, so a second indicator is required: microvolts, line noise or an alpha peak.
	const minAlphaHz, maxAlphaHz = 7, 13
	lowPassCount, alphaCount := 0, 0
	for c := range spectra.Rows {
		if spectra.MeanDensity(c, 2, 8) > 2*spectra.MeanDensity(c, 20, 28) {
			lowPassCount++
		}
		if peakHz := spectra.FindPeakFrequency(c); peakHz >= minAlphaHz && peakHz <= maxAlphaHz {
			alphaCount++
		}
	}
	isMicrovolts := slices.Contains([]string{"uV", "µV", "μV"}, channels[0].Unit)
	if force || IsEEGOrMEG(channels) || 2*lowPassCount > spectra.Rows && (isMicrovolts || len(rec.LineFrequenciesHz) > 0 && mayBeElectrodeArray(preprocessed) || 4*alphaCount > spectra.Rows) {
		return rec, nil
	}
	return nil, nil
}

// mayBeElectrodeArray reports whether the signal could be the voltages of an EEG montage. Any sensor can pick up line
// noise, but the smallest headsets have four electrodes, and an intensity, as in photometry, is never negative.
func mayBeElectrodeArray(preprocessed *preprocess.TrainingSet) bool {
	const minElectrodeCount = 4
	isNegative := func(row int) bool { low, _ := preprocessed.Range(row); return low < 0 }
	return len(preprocessed.Channels) >= minElectrodeCount && slices.ContainsFunc(series.Indices(len(preprocessed.Channels)), isNegative)
}

// estimateSpectra returns the spectra of a subset of r's channels, from evenly spaced frames of about 4 s.
func estimateSpectra(ctx context.Context, r series.Reader) (Spectra, error) {
	const frameSeconds, maxFrameCount, maxChannelCount = 4, 32, 32
	info := r.Info()
	r, epochLength := series.Select(r, subsample.Indices(len(info.Channels), maxChannelCount)), cmp.Or(info.Epoch, info.Frames)
	fftSize := max(4, min(stft.NearestFFTSize(frameSeconds*info.Rate), stft.NearestFFTSize(float64(epochLength)/math.Sqrt2), 1<<16))
	frameCount := min(maxFrameCount, max(1, info.Frames/epochLength*(epochLength/fftSize)))
	x := series.NewBlock(len(r.Info().Channels), frameCount*fftSize)
	frames := subsample.NewLeadingBlocks(frameCount, fftSize, info.Frames)
	err := parallel.TryFor(ctx, frameCount, func(_, k int) error {
		start, frame := frames.Starts[k], x.Slice(k*fftSize, (k+1)*fftSize)
		err := series.ReadPadded(r, frame, start/epochLength*epochLength+max(0, min(start%epochLength, epochLength-fftSize)))
		for c := range frame.Rows {
			FillAndRemoveOffset(frame.Row(c))
		}
		return err
	})
	return ComputeWelchPSD(x, info.Rate, fftSize, fftSize), err
}

// maskOutliers sets to NaN the samples that lie far outside the range that preprocessing retained. Otherwise
// filtering would spread them in time, and unmixing across the channels.
func maskOutliers(r series.Reader, preprocessed *preprocess.TrainingSet) series.Reader {
	const margin = 2 // in multiples of the range
	bounds := map[int][2]float32{}
	for k, c := range preprocessed.Channels {
		if low, high := preprocessed.Range(k); low < high {
			bounds[c] = [2]float32{low - margin*(high-low), high + margin*(high-low)}
		}
	}
	return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
		err := r.ReadAt(dst, startSample)
		for c, bound := range bounds {
			if low, high, _ := kernel.MinMaxSum(dst.Row(c)); low >= bound[0] && high <= bound[1] {
				continue
			}
			for t, v := range dst.Row(c) {
				if v < bound[0] || v > bound[1] {
					dst.Row(c)[t] = float32(math.NaN())
				}
			}
		}
		return err
	}}
}
