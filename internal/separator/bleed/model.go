// Package bleed removes bleed from close microphones, for speech and for music. A dominance test finds the
// microphones that have a source (layout.go). Fixed filters cancel the other sources (filters.go). The leakage that
// remains, for example because heads move, is predicted from the power of the other outputs (fit.go), and attenuated
// by a spectral-subtraction gain that is gated by source presence (suppress.go). A microphone without bleed is bypassed.
package bleed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// Model holds the parameters of bleed suppression. It is safe for concurrent use, and marshals to JSON.
// Its tables have one row per frequency bin. There is one filter output per microphone of the array.
type Model struct {
	spatial.Array
	FFTSize int `json:"size"` // samples
	// Coupling holds two [microphones x microphones] matrices of power ratios per bin. Entry (i, j) is the power of
	// speaker j in filter output i (first matrix) or at microphone i (second), relative to filter output j.
	Coupling spatial.Floats `json:"leaks"`
	Noise    spatial.Floats `json:"noise"`  // stationary noise power in each filter output
	Outputs  []int          `json:"tracks"` // indices into Microphones of those that have a speaker

	// Zero turns each of these off. Format version 2 has neither.

	// PresenceRatio is the ratio of an output's total power to its total leakage at which presence is 0.5.
	PresenceRatio float32 `json:"presence_ratio,omitempty"`
	// MaxFilterGain is the power ratio of filter output to microphone above which the microphone is used instead.
	MaxFilterGain float32 `json:"max_filter_gain,omitempty"`
}

func (m *Model) binCount() int { return m.FFTSize/2 + 1 }

// couplingMatrices returns views of the two matrices of Coupling for bin f.
func (m *Model) couplingMatrices(f int) (outputCoupling, microphoneCoupling series.Block) {
	n := len(m.Microphones)
	matrices := kernel.View(m.Coupling.Row(f, m.binCount()), 2*n, n, n)
	return matrices.SliceRows(0, n), matrices.SliceRows(n, 2*n)
}

// Separate returns the separated outputs of the recording r. filtered is r after the fixed filters, with
// one channel per microphone of the array, or nil if there are no fixed filters.
func (m *Model) Separate(r, filtered series.Reader) series.Reader {
	return m.newOutputReader(r, filtered, len(m.Outputs), func(w *worker, dst series.Block) {
		for k, i := range m.Outputs {
			kernel.AddScaled(stft.ComplexRow(dst, k), 1/m.Gains[i], stft.ComplexRow(w.output, i))
		}
	})
}

// Images returns the sum of the given sources' images at every usable channel of r. The signal removed
// from a microphone is divided among the other speakers in proportion to their predicted bleed.
func (m *Model) Images(r, filtered series.Reader, sources []int) series.Reader {
	n, selected := len(m.Microphones), make([]float32, len(m.Microphones))
	for _, source := range sources {
		selected[m.Outputs[source]] = 1
	}
	return m.newOutputReader(r, filtered, len(r.Info().Channels), func(w *worker, dst series.Block) {
		for j := range n {
			kernel.Scale(kernel.RowView(w.reverberantPower, j), selected[j])
		}
		kernel.MatMul(w.gain, w.microphoneCoupling, w.reverberantPower)
		kernel.AddScaled(w.bleed, 1, w.noise)
		kernel.DivElem(w.gain, w.gain, w.bleed, spatial.PowerFloor)
		for i, channel := range m.Microphones {
			image, direct := stft.ComplexRow(dst, channel), stft.ComplexRow(w.output, i)
			kernel.AddWeighted(image, 1, stft.ComplexRow(w.x, i), -1, direct, 0)
			kernel.MulElem(image, image, kernel.RepeatRow(w.gain.Row(i), 2))
			kernel.AddWeighted(image, 1/m.Gains[i], image, selected[i]/m.Gains[i], direct, 0)
		}
	})
}

// newOutputReader returns a reader of outputCount channels. After suppression in each bin, writeOutput adds that bin of the outputs to dst.
func (m *Model) newOutputReader(r, filtered series.Reader, outputCount int, writeOutput func(w *worker, dst series.Block)) series.Reader {
	info := r.Info()
	info.Channels, info.Named = series.Numbered("source", outputCount), false
	return stft.Filter(m.stackInputs(r, filtered), info, m.FFTSize, newSuppressor(m, preprocess.SampleRateOrDefault(info), writeOutput).processChunk)
}

// stackInputs returns the microphones followed by the filter outputs, both scaled by the array's gains.
func (m *Model) stackInputs(r, filtered series.Reader) series.Reader {
	if filtered == nil {
		return series.Stack(m.Normalize(r), m.Normalize(r))
	}
	outputArray := spatial.Array{Microphones: series.Indices(len(m.Gains)), Means: make([]float32, len(m.Gains)), Gains: m.Gains}
	return series.Stack(m.Normalize(r), outputArray.Normalize(spool.NewCachedReader(filtered, fir.ChunkSamples, 4*fir.ChunkSamples*len(m.Gains))))
}

// Validate returns an error if the model cannot be applied to a recording of channelCount channels.
func (m *Model) Validate(channelCount int) error {
	if err := m.Array.Validate(channelCount); err != nil {
		return err
	}
	switch n := len(m.Microphones); {
	case !spatial.IsValidFFTSize(m.FFTSize):
		return fmt.Errorf("invalid FFT size: size is %d", m.FFTSize)
	case len(m.Coupling) != 2*n*n*m.binCount() || len(m.Noise) != n*m.binCount():
		return fmt.Errorf("leaks and noise must each have %d complete rows, one per frequency bin", m.binCount())
	case slices.Min(m.Coupling) < 0 || slices.Min(m.Noise) < 0:
		return errors.New("a power in leaks or noise is negative")
	case min(m.PresenceRatio, m.MaxFilterGain) < 0:
		return errors.New("presence_ratio or max_filter_gain is negative")
	case !spatial.IsIndexSubset(m.Outputs, n):
		return fmt.Errorf("tracks must be a non-empty, increasing list of microphone indices from 0 to %d", n-1)
	}
	return nil
}
