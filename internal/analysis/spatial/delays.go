package spatial

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// MaxDelaySamples is the maximum delay of a channel.
const MaxDelaySamples = 1 << 20

// EstimateDelays returns the delay to apply to each channel of r, in samples, so that a source whose
// time difference of arrival is too long to be acoustic (as in a call recording) is aligned across channels.
// It returns nil if no channel needs a delay. It picks the peaks of the generalized cross-correlation
// with phase transform (GCC-PHAT).
func EstimateDelays(ctx context.Context, r series.Reader) ([]int, error) {
	const windowSeconds, frameCount, analysisRateHz = 2, 32, 2000
	const maxAcousticDelaySeconds = 0.03 // ten metres through air
	const minPeakZScore = 10             // peak height over the RMS of the cross-correlation
	info := r.Info()
	channelCount, decimation := len(info.Channels), max(1, int(preprocess.SampleRateOrDefault(info)/analysisRateHz))
	fftSize := max(minFFTSize, min(stft.NearestFFTSize(windowSeconds*preprocess.SampleRateOrDefault(info)/float64(decimation)), stft.NearestFFTSize(float64(info.Frames/decimation)/4)))
	var spectra stft.Spectra
	transform := stft.New(fftSize, max(1, info.Frames/decimation/frameCount))
	if err := transform.Read(ctx, &spectra, subsample.Decimate(r, decimation), 0, frameCount); err != nil {
		return nil, err
	}
	correlations := transform.ImpulseResponse(computePHATSpectra(ctx, &spectra))
	findPeak := func(i, j int) (zScore float64, lag int) { // lag is positive if channel i lags channel j
		row := correlations.Row(i*channelCount + j)
		minimum, peak, _ := kernel.MinMaxSum(row)
		if -minimum > peak {
			peak = minimum
		}
		return math.Abs(float64(peak)) / math.Sqrt(kernel.Energy(row)/float64(fftSize)+kernel.Epsilon), (slices.Index(row, peak) - fftSize/2) * decimation
	}
	// Maximum spanning tree: align each channel to the aligned channel that it is most correlated with.
	delays, aligned := make([]int, channelCount), []int{0}
	for len(aligned) < channelCount {
		var bestZScore float64
		var nextChannel, delay int
		for i := range channelCount {
			for _, j := range aligned {
				if zScore, lag := findPeak(i, j); !slices.Contains(aligned, i) && zScore >= bestZScore {
					if bestZScore, nextChannel, delay = zScore, i, delays[j]; zScore > minPeakZScore && math.Abs(float64(lag)) > maxAcousticDelaySeconds*preprocess.SampleRateOrDefault(info) {
						delay -= lag
					}
				}
			}
		}
		delays[nextChannel], aligned = delay, append(aligned, nextChannel)
	}
	minDelay := slices.Min(delays)
	for c := range delays {
		delays[c] -= minDelay
	}
	if slices.Max(delays) == 0 {
		return nil, ctx.Err()
	}
	return delays, ctx.Err()
}

// computePHATSpectra returns the cross-spectral matrix of each bin, with every entry scaled to unit magnitude.
func computePHATSpectra(ctx context.Context, spectra *stft.Spectra) cmat.FrequencyResponse {
	crossSpectra, covariances := cmat.NewFrequencyResponse(spectra.ChannelCount, spectra.BinCount), series.NewMatrix[float64](spectra.BinCount, spectra.ChannelCount*spectra.ChannelCount)
	AddCovariances(ctx, covariances, spectra)
	stft.ForEachBin(ctx, spectra.BinCount, func(_, f int) {
		cmat.Unpack(crossSpectra.Bin(f), covariances.Row(f))
		for k, v := range crossSpectra.Bin(f).Data {
			crossSpectra.Bin(f).Data[k] = cmat.MulReal(v, 1/math.Sqrt(cmat.Abs2(v)+kernel.Epsilon))
		}
	})
	return crossSpectra
}

// DelayChannels returns a reader of sampleCount samples in which channel c of r is delayed by delays[c]
// samples. A negative delay advances the channel. Samples outside r are zero.
func DelayChannels(r series.Reader, delays []int, sampleCount int) series.Reader {
	info := r.Info()
	info.Frames = sampleCount
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		input := series.NewBlock(dst.Rows, dst.Cols)
		for c, delay := range delays {
			if c == 0 || delay != delays[c-1] {
				if err := series.ReadPadded(r, input, startSample-delay); err != nil {
					return err
				}
			}
			copy(dst.Row(c), input.Row(c))
		}
		return nil
	}}
}
