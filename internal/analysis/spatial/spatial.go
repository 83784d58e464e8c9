// Package spatial is the microphone-array front end of the spatial separation methods. It selects and
// normalizes the usable microphones, estimates inter-channel delays, pan angles and noise floors, and
// reduces the dimension of each frequency bin by principal component analysis.
package spatial

import (
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// MaxMicrophones is the maximum channel count of a recording.
const MaxMicrophones = cmat.MaxSize

// Array identifies the usable microphones of a recording, and their normalization.
type Array struct {
	Microphones []int     `json:"microphones"` // zero-based channel indices
	Means       []float32 `json:"means"`       // subtracted from each microphone
	Gains       []float32 `json:"gains"`       // applied after the mean is subtracted, for unit power
}

// NewIdentityArray returns the array of a recording whose n channels are normalized already.
func NewIdentityArray(n int) Array {
	return Array{series.Indices(n), make([]float32, n), slices.Repeat([]float32{1}, n)}
}

// Normalize returns a reader of the array's channels of r, at zero mean and unit power.
// Samples that are NaN, or whose normalized magnitude exceeds 1e6, are set to zero.
func (a Array) Normalize(r series.Reader) series.Reader {
	const maxMagnitude = 1e6
	microphones := series.Select(r, a.Microphones)
	return series.Lazy{Description: microphones.Info(), Read: func(dst series.Block, startSample int) error {
		err := microphones.ReadAt(dst, startSample)
		for i, gain := range a.Gains {
			kernel.AffineInPlace(kernel.RowView(dst, i), 1, -a.Means[i])
			kernel.Scale(kernel.RowView(dst, i), gain)
		}
		kernel.ZeroOutOfRange(dst, maxMagnitude)
		return err
	}}
}

// Validate returns an error if the array is invalid for a recording of channelCount channels.
func (a Array) Validate(channelCount int) error {
	switch n := len(a.Microphones); {
	case channelCount < 2 || channelCount > MaxMicrophones:
		return fmt.Errorf("the channel count is %d, expected 2 to %d", channelCount, MaxMicrophones)
	case !IsIndexSubset(a.Microphones, channelCount):
		return fmt.Errorf("microphones must be a non-empty, increasing list of channel indices from 0 to %d", channelCount-1)
	case len(a.Means) != n || len(a.Gains) != n:
		return fmt.Errorf("means has %d values and gains has %d, expected %d each (one per microphone)", len(a.Means), len(a.Gains), n)
	case slices.Min(a.Gains) < minSampleRange:
		return fmt.Errorf("a microphone gain is %g, expected at least %g", slices.Min(a.Gains), minSampleRange)
	}
	return nil
}

// IsIndexSubset reports whether indices is non-empty, strictly increasing and within [0, limit).
func IsIndexSubset(indices []int, limit int) bool {
	previous := -1
	for _, i := range indices {
		if i <= previous {
			return false
		}
		previous = i
	}
	return previous >= 0 && previous < limit
}

// The range of FFT sizes, in samples.
const minFFTSize, maxFFTSize = 64, 1 << 14

// ChooseFFTSize returns the power of two nearest to a window of windowSeconds, clamped to [minFFTSize, maxFFTSize].
func ChooseFFTSize(windowSeconds float64, info series.Info) int {
	return min(max(stft.NearestFFTSize(windowSeconds*preprocess.SampleRateOrDefault(info)), minFFTSize), maxFFTSize)
}

// IsValidFFTSize reports whether [ChooseFFTSize] can return fftSize.
func IsValidFFTSize(fftSize int) bool {
	return fftSize >= minFFTSize && fftSize <= maxFFTSize && fftSize&(fftSize-1) == 0
}

// ShortWindowSeconds is an STFT window length at which speakers rarely overlap in a time-frequency bin.
const ShortWindowSeconds = 0.064

// speechBandwidthHz is the upper edge of the band that holds nearly all the power of speech.
const speechBandwidthHz = 4100

// CountSpeechBins returns the number of frequency bins below speechBandwidthHz, or one band's bins if that is more.
func CountSpeechBins(fftSize int, sampleRate float64) int {
	return max(stft.BinsPerBand, min(fftSize/2, int(speechBandwidthHz/sampleRate*float64(fftSize))))
}
