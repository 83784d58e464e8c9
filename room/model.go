package room

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/series"
)

// Model is a matrix of FIR demixing filters. It comes from [Fit], [NewModel] or JSON, and is safe for
// concurrent use. It has an output for each of its n microphones; the outputs that are not sources hold the
// background, which Images needs.
type Model struct {
	Rate          float64   `json:"rate"`        // of the recording, in Hz; zero if unknown
	Channels      int       `json:"channels"`    // of the recording
	Microphones   []int     `json:"microphones"` // the channels that are used, from 0
	Means         []float32 `json:"means"`       // subtracted from those channels
	SourceOutputs []int     `json:"tracks"`      // the outputs that are sources
	TapCount      int       `json:"frame"`       // the length of each filter
	Steps         []float32 `json:"steps"`       // the quantization step of each filter
	Taps          []byte    `json:"taps"`        // [n outputs x n microphones x TapCount] little-endian int16, lag 0 in the middle
}

// Filters holds the parameters of [NewModel].
type Filters struct {
	Rate        float64
	Channels    int
	Microphones []int     // the n channels that are used, from 0
	Means       []float32 // subtracted from those channels
	// Taps has the impulse response from microphone j to output i in row i*n+j, with lag zero in the middle.
	Taps series.Block
	// Gains, unless nil, are those that the microphones had while Taps was fitted.
	Gains  []float32
	Tracks []int // the outputs that are sources
}

// NewModel returns the model that applies the filters.
func NewModel(f Filters) (*Model, error) {
	m, err := auxiva.NewModel(f.Rate, f.Channels, spatial.Array{Microphones: f.Microphones, Means: f.Means, Gains: f.Gains}, f.Taps, f.Tracks)
	return (*Model)(m), err
}

func (m *Model) internal() *auxiva.Model { return (*auxiva.Model)(m) }

// Filters returns the impulse responses, in the layout of [Filters.Taps].
func (m *Model) Filters() series.Block { return m.internal().ImpulseResponses() }

// Sources is the number of sources.
func (m *Model) Sources() int { return len(m.SourceOutputs) }

// Microphone is the reference channel of a source, from 0. The source has the level and timing of its image there.
func (m *Model) Microphone(source int) int { return m.internal().ReferenceChannels()[source] }

// Keep returns the model with only the given sources, which are in ascending order.
func (m *Model) Keep(sources []int) *Model {
	return (*Model)(m.internal().SelectSources(sources).(*auxiva.Model))
}

// Separate returns the sources of r. They are computed as they are read, fastest in blocks of 32768 samples
// that start at multiples of that.
func (m *Model) Separate(r series.Reader) (series.Reader, error) {
	if err := m.checkInput(r.Info()); err != nil {
		return nil, err
	}
	return m.internal().Convolve(r), nil
}

// Images returns the sum of the images of the given sources, counted from 0, at every channel of r. It is zero
// in channels that were flat or duplicates when the model was fitted.
func (m *Model) Images(r series.Reader, sources ...int) (series.Reader, error) {
	if err := m.checkInput(r.Info()); err != nil {
		return nil, err
	}
	for _, source := range sources {
		if source < 0 || source >= m.Sources() {
			return nil, fmt.Errorf("there is no source %d among %d", source+1, m.Sources())
		}
	}
	return m.internal().Images(r, slices.Compact(slices.Sorted(slices.Values(sources)))), nil
}

func (m *Model) checkInput(info series.Info) error {
	switch {
	case len(info.Channels) != m.Channels:
		return fmt.Errorf("the model is for %d channels, and the recording has %d", m.Channels, len(info.Channels))
	case info.Rate > 0 && m.Rate > 0 && info.Rate != m.Rate:
		return fmt.Errorf("the model is for %g Hz, and the recording is at %g Hz", m.Rate, info.Rate)
	}
	return m.internal().Validate(m.Channels)
}

// MarshalJSON implements json.Marshaler.
func (m Model) MarshalJSON() ([]byte, error) { return json.Marshal(m.internal()) }

// UnmarshalJSON implements json.Unmarshaler. It rejects an inconsistent model.
func (m *Model) UnmarshalJSON(data []byte) error {
	var decoded auxiva.Model
	err := json.Unmarshal(data, &decoded)
	if err == nil {
		err = decoded.Validate(decoded.Channels)
	}
	if err != nil {
		return fmt.Errorf("room model: %w", err)
	}
	*m = Model(decoded)
	return nil
}
