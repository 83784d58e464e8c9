package bss

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/job/debleed"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/room"
	"github.com/bss/bss/series"
)

// Model is a fitted separation. It marshals to the JSON of model.json.
//
// It holds a matrix (Unmixing and Patterns), or else filters (Room), time-frequency masks, or both.
// The parameters of masks are opaque; [Model.IsLinear] tells whether there are any.
type Model struct {
	Mixing   Mixing   `json:"mixing"` // Instant or Room
	Audio    bool     `json:"audio"`
	Rate     float64  `json:"rate"` // in Hz; zero if unknown
	Channels []string `json:"channels"`
	// Named is whether the channel names came with the data, and so identify the channels.
	Named bool      `json:"named"`
	Mean  []float64 `json:"mean"`
	// If one matrix separates the signal, sources = Unmixing (x - Mean), and row i of Patterns is the mixing
	// vector (in EEG, the topography) of source i. Both are [sources x channels], with zeros for
	// channels that were excluded from the fit.
	Unmixing *mat.Dense `json:"-"`
	Patterns *mat.Dense `json:"-"`
	// Room holds the filters for convolutive mixing.
	Room *room.Model `json:"-"`
	// Delays, unless nil, has the samples by which each channel is delayed before the filters or masks.
	Delays []int `json:"-"`
	// Debleed is whether the model is from [Debleed] or [DebleedFiles], so that source i is channel i without its bleed.
	Debleed bool `json:"debleed,omitempty"`
	// MaxReduction, for such a model, is the most by which Apply attenuates bleed, in dB. Zero means no limit.
	MaxReduction float64 `json:"max_reduction_db,omitempty"`

	opaque pipeline.Parameters // those that have no field above
}

// newModel returns a model that describes the channels, and has no parameters yet.
func newModel(info series.Info) *Model {
	return &Model{Mixing: Instant, Audio: info.Audio, Rate: info.Rate, Channels: info.Names(), Named: info.Named}
}

func newFittedModel(chosen *pipeline.Result) *Model {
	set := chosen.TrainingSet
	m := newModel(set.Info)
	if m.Mean = set.ChannelMeans(set.Whitener.Mean); chosen.IsConvolutive {
		m.Mixing = Room
	}
	m.setParameters(pipeline.ParametersOf(chosen.Separator))
	return m
}

func (m *Model) setParameters(p pipeline.Parameters) {
	if p.Matrix != nil {
		m.Unmixing, m.Patterns, m.Mean = p.Matrix.Unmixing, p.Matrix.Patterns, p.Matrix.Mean
	}
	m.Room, m.Delays = (*room.Model)(p.Filters), p.Delays
	p.Matrix, p.Filters, p.Delays = nil, nil, nil
	m.opaque = p
}

func (m *Model) parameters() pipeline.Parameters {
	p := m.opaque
	if m.Unmixing != nil || m.Patterns != nil {
		p.Matrix = &instantaneous.Matrix{Unmixing: m.Unmixing, Patterns: m.Patterns, Mean: m.Mean}
		if m.Audio && m.Patterns != nil {
			p.Matrix.References = instantaneous.FindReferences(m.Patterns)
		}
	}
	p.Filters, p.Delays = (*auxiva.Model)(m.Room), m.Delays
	return p
}

// buildSeparator validates the model, and returns the separator that applies it.
func (m *Model) buildSeparator() (separator.Separator, error) {
	n, p := len(m.Channels), m.parameters()
	switch {
	case n == 0 || n > series.MaxChannels || len(m.Mean) != n:
		return nil, fmt.Errorf("the model has %d channels and %d means; it needs as many of each, from 1 to %d", n, len(m.Mean), series.MaxChannels)
	case !(dense.MaxAbs(mat.NewDense(1, n, m.Mean)) <= math.MaxFloat32 && m.Rate >= 0 && m.Rate <= math.MaxFloat32):
		return nil, errors.New("the model's mean or rate is out of range")
	}
	s, err := p.Separator(n)
	matchesMixing := m.Mixing == Instant && (p.Matrix != nil || p.Masks != nil) || m.Mixing == Room && p.Matrix == nil
	if err == nil && !matchesMixing {
		err = fmt.Errorf("the model's mixing is %q; it must be %s for a matrix, and %s for filters", m.Mixing, Instant, Room)
	}
	if err == nil && (m.Debleed || m.MaxReduction != 0) {
		if !m.Debleed || !slices.Equal(s.ReferenceChannels(), series.Indices(n)) {
			return nil, errors.New("a model with a maximum reduction must have debleed set, and one with debleed a source for each channel, in order")
		}
		err = debleed.ValidateMaxReduction(m.MaxReduction)
	}
	return s, err
}

// Sources is the number of sources that the model gives. It is zero if the model is invalid.
func (m *Model) Sources() int {
	s, err := m.buildSeparator()
	if err != nil {
		return 0
	}
	return s.SourceCount()
}

// IsLinear reports whether the model is linear and time-invariant: a matrix or filters, without masks.
func (m *Model) IsLinear() bool { return m.opaque.Bleed == nil && m.opaque.Masks == nil }

// Apply returns the sources of r. They are computed as they are read.
//
// Channels are matched by name if both the model and r have names, and otherwise by position.
// A sample that is missing in any channel that the model uses is missing in all sources.
func (m *Model) Apply(r series.Reader) (series.Reader, error) {
	b, err := m.bindInput(r)
	if err != nil {
		return nil, err
	}
	return debleed.LimitReduction(b.separateInput(), b.input, m.MaxReduction), nil
}

// Image returns the sum of the given sources, counted from 0, projected back to each
// channel of r. It is zero in channels that the model does not use.
func (m *Model) Image(r series.Reader, sources ...int) (series.Reader, error) {
	b, err := m.bindInput(r)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if source < 0 || source >= b.SourceCount() {
			return nil, fmt.Errorf("there is no source %d: the model has %d", source+1, b.SourceCount())
		}
	}
	info := r.Info()
	info.Channels = slices.Clone(info.Channels)
	for c := range info.Channels {
		info.Channels[c].Offset, info.Channels[c].Step = 0, 0
	}
	images := b.Images(b.input, slices.Compact(slices.Sorted(slices.Values(sources))))
	if slices.Equal(b.inputIndices, series.Indices(len(info.Channels))) {
		return series.Lazy{Description: info, Read: images.ReadAt}, nil
	}
	permutation := mat.NewDense(len(info.Channels), len(b.inputIndices), nil)
	for c, index := range b.inputIndices {
		if index >= 0 {
			permutation.Set(index, c, 1)
		}
	}
	return instantaneous.Mix(images, permutation, info), nil
}

// binding is a model's separator with an input signal.
type binding struct {
	separator.Separator
	input        series.Reader // has the model's channels, in the model's order
	inputIndices []int         // of each of those in the signal; -1 if the model does not use it
}

// separateInput returns the sources of the input, under their names.
func (b binding) separateInput() series.Reader {
	return series.Renamed(b.Separate(b.input), output.NewNumberedChannels(output.SourceStem, b.SourceCount()))
}

// bindInput validates the model, and matches its channels to those of r.
func (m *Model) bindInput(r series.Reader) (b binding, err error) {
	info := r.Info()
	if err := info.Validate(); err != nil {
		return b, err
	}
	if b.Separator, err = m.buildSeparator(); err != nil {
		return b, err
	}
	matrix, isMatrix := b.Separator.(*instantaneous.Matrix)
	if !isMatrix && info.Rate != m.Rate {
		return b, fmt.Errorf("the model is for %g Hz, and the input has %g Hz", m.Rate, info.Rate)
	}
	if b.inputIndices, err = input.MatchChannels(m.Channels, m.Named, info); err != nil {
		return b, err
	}
	selected := make([]int, len(b.inputIndices))
	for c, index := range b.inputIndices {
		selected[c] = max(index, 0) // any channel can stand in for one that is not used
		if isMatrix && !matrix.UsesChannel(c) {
			b.inputIndices[c] = -1
		} else if index < 0 {
			return b, fmt.Errorf("the model needs channel %q, and the input has only %s", m.Channels[c], text.FormatList(info.Names()))
		}
	}
	b.input = series.Select(r, selected)
	return b, nil
}

// findReferenceNames returns the name in r of each source's reference channel. It returns nil for
// non-audio signals, and for sources that are scaled to no channel.
func (m *Model) findReferenceNames(r series.Reader) (names []string, err error) {
	b, err := m.bindInput(r)
	if err != nil || !m.Audio {
		return nil, err
	}
	for _, channel := range b.ReferenceChannels() {
		if b.inputIndices[channel] < 0 {
			return nil, nil
		}
		names = append(names, r.Info().Channels[b.inputIndices[channel]].Name)
	}
	return names, nil
}
