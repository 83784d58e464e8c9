package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/bleed"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// closeFeatures tell close microphones from an array and from an instantaneous mixture.
type closeFeatures struct {
	// instantaneousCrosstalk is the highest interference-to-target power ratio that the baseline matrix removes from a channel.
	instantaneousCrosstalk float64
	closeMicrophoneCount   int     // microphones with a source of their own
	meanDominance          float64 // see bleed.Layout
	// isEveryMicrophoneSeparated is whether a method for an array was fitted first, and has separated a source for each microphone.
	isEveryMicrophoneSeparated bool
}

// needsDominanceTest reports whether the recording may come from close microphones. Their bleed arrives with a
// delay, so a matrix removes almost none of it, and an instantaneous mixture never pays for the test.
func (f *features) needsDominanceTest() bool {
	const (
		maxNegligibleCrosstalk = 3e-4 // -35 dB: the matrix is the identity, up to its estimation error
		maxAcousticCrosstalk   = 0.05 // -13 dB: the lowest frequencies of bleed are in phase
	)
	switch {
	case f.CloseMicrophones:
		return true
	case !f.countsSources || f.InstantaneousOnly || f.hasTooManyMicrophones || f.isPiecewiseSeparable || f.isUnderdetermined():
		return false
	case f.allowsFilters():
		return true
	case !f.hasReducibleCrosstalk:
		return f.instantaneousCrosstalk < maxNegligibleCrosstalk
	}
	return f.instantaneousCrosstalk < maxAcousticCrosstalk
}

func (f *features) needsBleedRemoval(*Candidate) bool {
	return f.CloseMicrophones || f.closeMicrophoneCount > 1 && f.meanDominance >= bleed.MinCloseDominance && f.classifyScenario() != pannedMix
}

// needsEveryMicrophone holds if strong bleed may hide a source from the dominance test. Then either first, the bleed removal
// for the dominant microphones, leaves a microphone out, or the microphones are too far apart for directions of arrival.
func (f *features) needsEveryMicrophone(first *Candidate) bool {
	if first != nil {
		return f.closeMicrophoneCount < f.microphoneCount && (first.SourceCount() < f.microphoneCount || first.Quality.HasDiagnostic(quality.Dependent))
	}
	return f.closeMicrophoneCount > 0 && f.isConvolutive && !f.rulesOutArray() && f.directionCount < 2 && !f.isEveryMicrophoneSeparated && cmp.Or(f.SourceCount, f.microphoneCount) == f.microphoneCount
}

// rulesOutArray reports whether the microphones are too dominant for a spaced array. Reflections and a head's shadow
// give each of a pair a dominance of up to 0.4, and it falls with about the square of the microphone count.
func (f *features) rulesOutArray() bool {
	return f.CloseMicrophones || f.meanDominance >= 2/float64(f.microphoneCount*f.microphoneCount)
}

// allowsSingleSignal reports whether err, from measureInput, says only that stated close microphones have rank 1. They are passed through.
func (s *selection) allowsSingleSignal(err error) bool {
	return s.CloseMicrophones && inapplicable.Ignore(err) == nil && s.trainingSet != nil && s.trainingSet.Whitener != nil
}

// fitCloseFamily returns bleed removal with its final sources, or nil if the microphones are not close.
// err is that of measureDominance.
func (s *selection) fitCloseFamily(ctx context.Context, err error) (*Candidate, error) {
	var c *Candidate
	switch {
	case err == nil:
		c, err = s.fitFamily(ctx, closeFamily, nil)
	case s.CloseMicrophones && inapplicable.Ignore(err) == nil && s.spatial.signal != nil: // too little signal to hold bleed
		c, err = s.evaluateBleedRemoval(ctx, nil, series.Indices(len(s.signal.Info().Channels)), "")
	}
	if s.CloseMicrophones {
		return c, err
	}
	if c == nil || err != nil {
		return nil, inapplicable.Ignore(err)
	}
	if s.SourceCount > 0 && s.SourceCount != c.SourceCount() {
		c.selectSources(s.SourceCount)
	}
	return c, nil
}

// measureDominance fills in the closeFeatures, by the dominance test if that is needed. baseline may be nil.
func (s *selection) measureDominance(ctx context.Context, baseline *Candidate) (err error) {
	if baseline != nil {
		for _, source := range baseline.Quality.Sources {
			s.instantaneousCrosstalk = max(s.instantaneousCrosstalk, source.InterferenceRatio)
		}
	}
	if !s.needsDominanceTest() {
		return nil
	}
	if err := s.prepareMicrophones(ctx); err != nil {
		return err
	}
	if s.layout, err = bleed.MeasureLayout(ctx, s.spatial.set.Array, s.spatial.excerpts); err != nil {
		return err
	}
	s.microphoneCount, s.closeMicrophoneCount, s.meanDominance = len(s.layout.Dominance), len(s.layout.Sources), s.layout.MeanDominance()
	if s.CloseMicrophones || !s.hasReducibleCrosstalk || !s.needsBleedRemoval(nil) {
		return nil
	}
	return s.measurePanning(ctx)
}

func (s *selection) fitBleedRemoval(ctx context.Context) (*Candidate, error) {
	return s.fitLayout(ctx, *s.layout)
}

func (s *selection) fitEveryMicrophone(ctx context.Context) (*Candidate, error) {
	layout := *s.layout
	layout.Sources = series.Indices(s.microphoneCount)
	c, err := s.fitLayout(ctx, layout)
	if err == nil && !s.CloseMicrophones {
		c.criterion = keepsEveryMicrophone
	}
	return c, err
}

// fitLayout cancels the bleed of the sources of layout by filters, and suppresses the residual by masks. A channel without bleed stays unchanged.
func (s *selection) fitLayout(ctx context.Context, layout bleed.Layout) (*Candidate, error) {
	a := &s.spatial
	cancellation, err := bleed.EstimateFilters(ctx, a.excerpts, &layout)
	if err != nil {
		return nil, err
	}
	filters, err := a.newFilterModel(spatial.TrainingSet{Array: layout.Array}, cancellation.Taps, series.Indices(s.microphoneCount))
	if err != nil {
		return nil, err
	}
	var fitted separator.Separator = filters
	name := nameFilters(filters)
	if s.allowsMasks() {
		suppressor, err := cancellation.FitSuppressor(ctx, a.excerpts, filters.Convolve(a.excerpts))
		if err != nil {
			return nil, err
		}
		fitted, name = bleed.Separator{Filters: filters, Suppressor: suppressor}, name+" and bleed removal"
	}
	channels := series.Indices(len(s.signal.Info().Channels))
	if !s.CloseMicrophones {
		fitted, channels = fitted.SelectSources(layout.Sources), dense.SelectElements(a.set.Microphones, layout.Sources)
	}
	unchanged := slices.DeleteFunc(slices.Clone(channels), func(channel int) bool {
		i := slices.Index(a.set.Microphones, channel)
		return i >= 0 && cancellation.HasBleed[i]
	})
	if len(unchanged) == len(channels) {
		fitted = nil
	}
	return s.evaluateBleedRemoval(ctx, fitted, unchanged, name)
}

// evaluateBleedRemoval makes a candidate of the stages in fitted, which name describes, and of the unchanged channels.
// fitted is nil if there are no other outputs.
func (s *selection) evaluateBleedRemoval(ctx context.Context, fitted separator.Separator, unchanged []int, name string) (*Candidate, error) {
	if fitted == nil {
		name = "no change"
	}
	c, err := s.evaluateSpatial(ctx, bleed.WithBypass(fitted, unchanged), name+" for close microphones")
	if len(unchanged) > 0 {
		text.Appendf(&c.Notes, "no removable bleed was found in %s; the signal is unchanged there", text.FormatList(dense.SelectElements(s.signal.Info().Names(), unchanged)))
	}
	if channels := c.ReferenceChannels(); len(channels) < s.microphoneCount {
		text.Appendf(&c.Notes, "%s held only bleed, and got no track", text.FormatCount(s.microphoneCount-len(channels), "microphone"))
	}
	if fitted != nil {
		s.noteDelay(c)
	}
	return c, err
}
