package auxiva

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// Model is a square matrix of FIR demixing filters, quantized to 16 bits. It has the fields of room.Model,
// which documents them, so that a pointer converts between the two.
type Model struct {
	Rate          float64   `json:"rate"`
	Channels      int       `json:"channels"`
	Microphones   []int     `json:"microphones"`
	Means         []float32 `json:"means"`
	SourceOutputs []int     `json:"tracks"`
	TapCount      int       `json:"frame"`
	Steps         []float32 `json:"steps"`
	Taps          []byte    `json:"taps"`
}

// NewModel quantizes filters that were fitted to the given microphones of a recording with channelCount channels.
// Row i*n+j of taps is the impulse response from microphone j to output i, with lag zero in the middle.
// microphones.Gains may be nil. sourceOutputs lists the outputs that are sources.
func NewModel(sampleRate float64, channelCount int, microphones spatial.Array, taps series.Block, sourceOutputs []int) (*Model, error) {
	n, gains := len(microphones.Microphones), microphones.Gains
	if taps.Rows != n*n || gains != nil && len(gains) != n {
		return nil, fmt.Errorf("%d microphones need %d filters, and %d gains or none", n, n*n, n)
	}
	m := &Model{
		Rate: sampleRate, Channels: channelCount, Microphones: microphones.Microphones, Means: microphones.Means,
		SourceOutputs: sourceOutputs, TapCount: taps.Cols, Taps: make([]byte, 0, 2*taps.Rows*taps.Cols),
	}
	for k := range taps.Rows {
		low, high, _ := kernel.MinMaxSum(taps.Row(k))
		step := max(-low, high, 1e-20) / math.MaxInt16
		for _, tap := range taps.Row(k) {
			m.Taps = binary.LittleEndian.AppendUint16(m.Taps, uint16(int16(math.RoundToEven(float64(tap/step)))))
		}
		if gains != nil {
			step *= gains[k%n] / gains[k/n]
		}
		m.Steps = append(m.Steps, step)
	}
	return m, m.Validate(channelCount)
}

// ImpulseResponses returns all n*n filters, in the layout that [NewModel] takes.
func (m *Model) ImpulseResponses() series.Block {
	return m.decodeTaps(series.Indices(len(m.Microphones)))
}

// SourceCount implements [separator.Separator].
func (m *Model) SourceCount() int { return len(m.SourceOutputs) }

// ReferenceChannels implements [separator.Separator].
func (m *Model) ReferenceChannels() []int {
	return dense.SelectElements(m.Microphones, m.SourceOutputs)
}

// SelectSources implements [separator.Separator].
func (m *Model) SelectSources(sources []int) separator.Separator {
	selected := *m
	selected.SourceOutputs = dense.SelectElements(m.SourceOutputs, sources)
	return &selected
}

// Separate implements [separator.Separator]. It caches the latest chunks, so reads of any size are efficient.
func (m *Model) Separate(r series.Reader) series.Reader {
	return spool.NewCachedReader(m.Convolve(r), fir.ChunkSamples, 0)
}

// Convolve is Separate without the cache. It is efficient in aligned blocks of [fir.ChunkSamples] samples.
func (m *Model) Convolve(r series.Reader) series.Reader {
	return m.applyTaps(r, m.decodeTaps(m.SourceOutputs), series.Numbered("source", m.SourceCount()))
}

// Images implements [separator.Separator]. Channels that are not among the microphones are zero.
func (m *Model) Images(r series.Reader, sources []int) series.Reader {
	n := len(m.Microphones)
	taps := series.NewBlock(m.Channels*n, m.TapCount)
	for _, source := range sources {
		imageTaps := m.computeImageTaps(m.SourceOutputs[source])
		for i, c := range m.Microphones {
			kernel.AddScaled(taps.SliceRows(c*n, (c+1)*n), 1, imageTaps.SliceRows(i*n, (i+1)*n))
		}
	}
	return m.applyTaps(r, taps, series.Numbered("ch", m.Channels))
}

// decodeTaps returns the n impulse responses of each of the outputs.
func (m *Model) decodeTaps(outputs []int) series.Block {
	n := len(m.Microphones)
	taps := series.NewBlock(len(outputs)*n, m.TapCount)
	for row := range taps.Rows {
		k := outputs[row/n]*n + row%n
		kernel.ConvertInt16(taps.Row(row), m.Taps[2*k*m.TapCount:], m.Steps[k])
	}
	return taps
}

// computeImageTaps returns the n*n projection-back filters of one output: in each bin, the output's column
// of the inverse demixing matrix times its row of the demixing matrix.
func (m *Model) computeImageTaps(output int) series.Block {
	n := len(m.Microphones)
	transform := stft.New(m.TapCount, m.TapCount)
	response, demixing, mixing := transform.FrequencyResponse(n, m.ImpulseResponses()), cmat.New(n), cmat.New(n)
	for f := range response.BinCount {
		image := response.Bin(f)
		copy(demixing.Data, image.Data)
		copy(mixing.Data, image.Data)
		mixing.Invert()
		clear(image.Data)
		for i := range n {
			cmat.AddScaled(image.Row(i), mixing.Row(i)[output], demixing.Row(output))
		}
		copy(image.Row(output), demixing.Row(output))
	}
	taps := transform.ImpulseResponse(response)
	stft.TaperFilters(taps.SliceRows(0, output*n))
	stft.TaperFilters(taps.SliceRows((output+1)*n, n*n))
	return taps
}

// applyTaps centres the microphones of r, and convolves them with taps, which has n rows for each output channel.
func (m *Model) applyTaps(r series.Reader, taps series.Block, outputChannels []series.Channel) series.Reader {
	microphones := series.Select(r, m.Microphones)
	info := microphones.Info()
	centred := series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		err := microphones.ReadAt(dst, startSample)
		for i, mean := range m.Means {
			kernel.Affine(dst.Row(i), dst.Row(i), 1, -mean)
		}
		return err
	}}
	info.Channels, info.Named = outputChannels, false
	return fir.Apply(centred, info, taps, m.TapCount/2)
}

// IsValidTapCount reports whether a filter can have that length.
func IsValidTapCount(n int) bool { return n >= MinTaps && n <= MaxTaps && n&(n-1) == 0 }

// Validate implements [separator.Separator].
func (m *Model) Validate(channelCount int) error {
	const maxStep = 1e12 // keeps the outputs within the range of float32
	n := len(m.Microphones)
	switch {
	case m.Channels != channelCount:
		return fmt.Errorf("the filters are for %d channels, not %d", m.Channels, channelCount)
	case m.Rate < 0:
		return errors.New("the sample rate is negative")
	case m.Channels < 2 || m.Channels > spatial.MaxMicrophones:
		return fmt.Errorf("the channel count %d is not from 2 to %d", m.Channels, spatial.MaxMicrophones)
	case !spatial.IsIndexSubset(m.Microphones, m.Channels):
		return fmt.Errorf("the microphones must be some of the %d channels, in ascending order", m.Channels)
	case len(m.Means) != n:
		return fmt.Errorf("there must be %d means", n)
	case !spatial.IsIndexSubset(m.SourceOutputs, n):
		return fmt.Errorf("the tracks must be indices of the %d outputs, in ascending order", n)
	case !IsValidTapCount(m.TapCount):
		return fmt.Errorf("the filter length (frame) %d is not a power of two from %d to %d", m.TapCount, MinTaps, MaxTaps)
	case len(m.Steps) != n*n || len(m.Taps) != 2*n*n*m.TapCount:
		return fmt.Errorf("there must be %d filters of %d taps", n*n, m.TapCount)
	case slices.Min(m.Steps) < 0 || slices.Max(m.Steps) > maxStep:
		return fmt.Errorf("the quantization step of a filter is not from 0 to %g", maxStep)
	}
	return nil
}
