// Package biosignal preprocesses EEG and similar recordings for independent component analysis. Drift, line noise and
// movement artifacts would each dominate the fit, so the training set is high-passed at 1 Hz, has the line noise
// subtracted, and excludes bad segments and bad channels.
package biosignal

import (
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// FitNote describes the preprocessing of [Recording.Fit] to the user.
const FitNote = "detected EEG or a similar biosignal: fitted after a 1 Hz high-pass and line noise removal; the sources are not filtered"

// Below minSampleRateHz, artifacts cannot be distinguished from brain activity. maxSampleRateHz bounds the filters' memory use.
const minSampleRateHz, maxSampleRateHz = 60, 50_000

// ValidateInfo returns an error if a signal with this description cannot be processed as a biosignal.
func ValidateInfo(info series.Info) error {
	switch {
	case info.Audio:
		return option.Needed("remove", "artifact detection applies to EEG and similar biosignals; for audio, specify the sources to remove")
	case info.Rate == 0:
		return option.Needed("rate", "artifact detection needs a sampling rate, and the input has none")
	case !(info.Rate >= minSampleRateHz && info.Rate <= maxSampleRateHz):
		return option.Needed("remove", "artifact detection needs a sampling rate of %d to %d Hz, and the input has %g Hz; specify the sources to remove", minSampleRateHz, maxSampleRateHz, info.Rate)
	}
	return nil
}

// CountChannels returns the number of channels whose type is one of kinds.
func CountChannels(channels []series.Channel, kinds ...series.Kind) (n int) {
	for _, c := range channels {
		if slices.Contains(kinds, montage.InferKind(c)) {
			n++
		}
	}
	return n
}

// IsEEGOrMEG reports whether the majority of the channels are known to be EEG or MEG.
func IsEEGOrMEG(channels []series.Channel) bool {
	isUnambiguous := func(c series.Channel) bool { return !montage.IsNumberedSequence(c, channels) }
	return 2*CountChannels(channels, series.EEG, series.Magnetometer, series.Gradiometer) > len(channels) && slices.ContainsFunc(channels, isUnambiguous)
}

// Recording is a biosignal, with the line noise frequencies detected in it.
type Recording struct {
	series.Reader
	// LineFrequenciesHz lists the fundamental of the line noise, and any harmonics and aliases.
	LineFrequenciesHz []float64

	preprocessed *preprocess.TrainingSet
}

// MayBeDetermined reports whether the recording could be a noise-free mixture of as many sources as
// channels. A full EEG montage never is, but a few electrode names are weak evidence of one.
func (rec *Recording) MayBeDetermined() bool {
	const maxAmbiguousChannels = 8
	channels := rec.Info().Channels
	return len(channels) <= maxAmbiguousChannels || !IsEEGOrMEG(channels)
}

// EstimateLineNoise returns the line noise in r, which is the recording or a linear combination of its channels.
func (rec *Recording) EstimateLineNoise(r series.Reader) series.Reader {
	return newLocalRegression(r, rec.LineFrequenciesHz).newReader(false)
}

// HighPass returns r high-passed at about 1 Hz, with the line noise subtracted. Missing samples stay NaN.
func (rec *Recording) HighPass(r series.Reader) series.Reader {
	return newLocalRegression(r, rec.LineFrequenciesHz).newReader(true)
}

// FillAndRemoveOffset replaces each missing sample of x with the previous one (zero-order hold), then
// subtracts x[0] from all samples, since a DC offset would exhaust the precision of float32 sums.
func FillAndRemoveOffset(x []float32) {
	if !kernel.IsFinite(x) {
		last := float32(0)
		if first := slices.IndexFunc(x, func(v float32) bool { return v-v == 0 }); first >= 0 {
			last = x[first]
		}
		for t, v := range x {
			if v-v == 0 {
				last = v
			}
			x[t] = last
		}
	}
	kernel.Affine(x, x, 1, -x[0])
}
