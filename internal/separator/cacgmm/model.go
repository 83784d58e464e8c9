// Package cacgmm separates audio by spatial clustering of time-frequency bins, so it also handles
// underdetermined mixtures, which have more sources than microphones.
//
// In each frequency bin, every class has a spatial covariance R and a time-varying power v. The covariances
// are fitted once, by EM on a complex angular central Gaussian mixture model (cACGMM; Ito, Araki and Nakatani
// 2016). The powers are estimated as the recording is read, and define a multichannel Wiener filter (Duong,
// Vincent and Gribonval 2010).
package cacgmm

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/series"
)

// MaxSources is the maximum number of sources in a model.
const MaxSources = 15

// Model is a fitted mixture. It is safe for concurrent use, and marshals to JSON. Its tables have one row per
// frequency bin or, for two panned channels, a single row that applies to all bins.
type Model struct {
	spatial.Array
	spatial.Reduction
	FFTSize  int `json:"size"` // samples
	BinCount int `json:"bins"`
	// ClassCount is the number of sources, plus one if there is a noise class.
	ClassCount  int            `json:"classes"`
	Covariances spatial.Floats `json:"covariances"` // per class: packed Hermitian, with determinant 1
	// Noise is the stationary noise power of each bin. If it is not empty, the last class is the noise class.
	Noise spatial.Floats `json:"noise,omitempty"`
	// BandRadius is the number of bands on either side over which source activity is pooled.
	BandRadius int `json:"reach"`
	// PowerIterations is the number of multiplicative updates of the class powers.
	PowerIterations int      `json:"sweeps"`
	Outputs         []Output `json:"tracks"`
}

// Output is the image of one class at one microphone, which is an index into the array's Microphones.
type Output struct {
	Class      int `json:"class"`
	Microphone int `json:"microphone"`
}

const (
	maxDimensions      = 8
	maxPowerIterations = 16
	maxBandRadius      = 1 << 10 // pools activity over all bands
)

// hasNoiseClass reports whether the model is of a conversation, whose silences reveal the background noise.
func (m *Model) hasNoiseClass() bool { return len(m.Noise) > 0 }

// sourceClassCount returns the number of classes, excluding the noise class.
func (m *Model) sourceClassCount() int { return m.ClassCount - min(1, len(m.Noise)) }

// Separate returns the separated outputs of the recording r. They are computed lazily.
func (m *Model) Separate(r series.Reader) series.Reader {
	var routes []route
	for k, output := range m.Outputs {
		routes = append(routes, route{output, k})
	}
	return m.newOutputReader(r, routes, len(routes))
}

// Images returns the sum of the given sources' images at every usable channel of r.
func (m *Model) Images(r series.Reader, sources []int) series.Reader {
	var routes []route
	for _, source := range sources {
		for i, channel := range m.Microphones {
			routes = append(routes, route{Output{m.Outputs[source].Class, i}, channel})
		}
	}
	return m.newOutputReader(r, routes, len(r.Info().Channels))
}

func (m *Model) newOutputReader(r series.Reader, routes []route, outputCount int) series.Reader {
	info := r.Info()
	info.Channels, info.Named = series.Numbered("source", outputCount), false
	return stft.Filter(m.Normalize(r), info, m.FFTSize, newWienerFilter(m, routes, preprocess.SampleRateOrDefault(info)).processChunk)
}

// Validate returns an error if the model cannot be applied to a recording of channelCount channels.
func (m *Model) Validate(channelCount int) error {
	if err := m.Array.Validate(channelCount); err != nil {
		return err
	}
	d, n := m.Dimensions, len(m.Microphones)
	isOutOfRange := func(output Output) bool {
		return output.Class < 0 || output.Class >= m.ClassCount || output.Microphone < 0 || output.Microphone >= n
	}
	switch {
	case !spatial.IsValidFFTSize(m.FFTSize) || m.BinCount != m.FFTSize/2+1 && (m.BinCount != 1 || n != 2):
		return fmt.Errorf("invalid FFT size or bin count: size is %d and bins is %d", m.FFTSize, m.BinCount)
	case d < 1 || d > min(n, maxDimensions) || m.sourceClassCount() < 1 || m.sourceClassCount() > MaxSources:
		return fmt.Errorf("dimensions is %d and classes is %d, expected 1 to %d dimensions and 1 to %d source classes", d, m.ClassCount, min(n, maxDimensions), MaxSources)
	case len(m.Axes) != 2*m.BinCount*d*n || len(m.Covariances) != m.BinCount*m.ClassCount*d*d || len(m.Noise) != 0 && len(m.Noise) != m.BinCount:
		return fmt.Errorf("axes, covariances and noise must each have %d complete rows, one per frequency bin", m.BinCount)
	case m.BandRadius < 0 || m.BandRadius > maxBandRadius || m.PowerIterations < 0 || m.PowerIterations > maxPowerIterations:
		return fmt.Errorf("reach is %d and sweeps is %d, expected 0 to %d and 0 to %d", m.BandRadius, m.PowerIterations, maxBandRadius, maxPowerIterations)
	case len(m.Outputs) == 0 || len(m.Outputs) > m.ClassCount || slices.ContainsFunc(m.Outputs, isOutOfRange):
		return fmt.Errorf("tracks must have 1 to %d entries, each with a class index below %[1]d and a microphone index below %d", m.ClassCount, n)
	case !m.hasValidCovariances():
		return errors.New("a noise power is negative, or a covariance is not positive definite with a determinant of 1")
	}
	return nil
}

// hasValidCovariances reports whether every covariance is positive definite with determinant 1, and no noise power is negative.
func (m *Model) hasValidCovariances() bool {
	const determinantTolerance = 0.1
	r, column := cmat.New(m.Dimensions), make([]complex128, m.Dimensions)
	for packed := range slices.Chunk(m.Covariances, len(r.Data)) {
		cmat.Unpack(r, packed)
		determinant := r.Invert()
		if math.Abs(determinant-1) > determinantTolerance || !r.SolveHermitian(column) {
			return false
		}
	}
	return !slices.ContainsFunc(m.Noise, func(power float32) bool { return power < 0 })
}
