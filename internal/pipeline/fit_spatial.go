package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/bleed"
	"github.com/bss/bss/internal/separator/cacgmm"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

func (s *selection) fitPanningMasks(ctx context.Context) (*Candidate, error) {
	directions := s.spatial.panDirections[:min(s.panDirectionCount, cacgmm.MaxSources)]
	c, err := s.evaluateSpatial(ctx, s.spatial.learner.NewPannedModel(directions), "masks for panned sources")
	c.IsConvolutive = false
	return c, err
}

func (s *selection) fitUnderdeterminedMasks(ctx context.Context) (*Candidate, error) {
	masks, err := s.spatial.learner.FitUnderdetermined(ctx, s.SourceCount, s.Method.Rule.Seed)
	if err != nil {
		return nil, err
	}
	return s.evaluateSpatial(ctx, masks, "masks for overlapping sources")
}

func (s *selection) fitSpeakerMasks(ctx context.Context) (*Candidate, error) {
	a := &s.spatial
	masks, err := a.learner.FitConversation(ctx, a.statistics, a.diarization, s.stationarySourceCount > 0)
	if err != nil {
		return nil, err
	}
	name := "masks for speakers who take turns"
	if masks.SourceCount() == 1 {
		name = "masks for one speaker in noise"
	}
	c, err := s.evaluateSpatial(ctx, masks, name)
	if err == nil && c.activeOutputCount() == 1 && s.SourceCount <= 1 && s.noiseFraction < maxNegligibleNoise {
		referenceChannel := c.ReferenceChannels()[pickStrongestOutputs(c.Quality.Sources, 1)[0]]
		return s.evaluateSpatial(ctx, a.learner.NewIdentityModel(referenceChannel), "one speaker without noise, unchanged")
	}
	c.count.sourceCount, c.count.mayBeTooLow = masks.SourceCount()-s.forcedSpeakerCount, a.diarization.CountUncertain && s.SourceCount == 0
	return c, err
}

// fitSpeakerFilters fits AuxIVA with the source count of diarization.
func (s *selection) fitSpeakerFilters(ctx context.Context) (*Candidate, error) {
	c, _, err := s.fitFilters(ctx, s.diarizedSourceCount())
	if err != nil {
		return nil, err
	}
	c.count.sourceCount, c.criterion = s.diarizedSourceCount()-s.forcedSpeakerCount, clean
	return c, nil
}

// fitMusicFilters fits AuxIVA with its own source count. If it separates more sources than diarization
// found, the speaker turns were notes.
func (s *selection) fitMusicFilters(ctx context.Context) (*Candidate, error) {
	c, dominantCount, err := s.fitFilters(ctx, 0)
	if err == nil {
		c, err = s.refitWithoutSurplus(ctx, c, max(dominantCount, s.speakerCount-s.forcedSpeakerCount))
	}
	if err != nil {
		return nil, err
	}
	if dominantCount <= s.speakerCount || c.Quality.Status != quality.Separated {
		c.criterion = notWorseBelowMaskLimit
	}
	return c, nil
}

// fitOverlapFilters fits AuxIVA with its own source count.
func (s *selection) fitOverlapFilters(ctx context.Context) (*Candidate, error) {
	c, dominantCount, err := s.fitFilters(ctx, 0)
	if err != nil {
		return nil, err
	}
	isSingleSpeaker := s.isSingleSpeaker(c, dominantCount)
	if c.count.isSingleSpeaker = isSingleSpeaker; s.needsDenoisingMasks(c) {
		return c, nil // the masks replace it
	}
	if c, err = s.refitWithoutSurplus(ctx, c, dominantCount); err == nil && isSingleSpeaker {
		c.count.sourceCount = 1 + s.stationarySourceCount
	}
	if err == nil && c.activeOutputCount() == s.microphoneCount { // with fewer sources, it replaces close filters
		c.criterion = clearlyBetter
	}
	return c, err
}

// refitWithoutSurplus takes filters with an output for each microphone, and fits them again for
// nonstationaryCount sources and the stationary ones, if that is fewer.
func (s *selection) refitWithoutSurplus(ctx context.Context, c *Candidate, nonstationaryCount int) (_ *Candidate, err error) {
	sourceCount := nonstationaryCount + c.stationaryOutputCount()
	if outputCount := max(sourceCount, s.SourceCount); outputCount < c.SourceCount() {
		if c, _, err = s.fitFilters(ctx, outputCount); err != nil {
			return nil, err
		}
	}
	c.count.sourceCount = min(sourceCount, c.SourceCount())
	return c, nil
}

// fitFilters fits AuxIVA for up to outputCount sources, or one for each microphone if that is zero.
// dominantCount is the number of outputs that dominate the others at times.
func (s *selection) fitFilters(ctx context.Context, outputCount int) (_ *Candidate, dominantCount int, err error) {
	return s.fitAuxIVA(ctx, auxiva.Settings{Sources: min(outputCount, s.spatial.subarray.X.Rows)})
}

// fitGuidedFilters fits AuxIVA for the sources in the directions of arrival, initialized from their masked estimates.
func (s *selection) fitGuidedFilters(ctx context.Context) (*Candidate, error) {
	a := &s.spatial
	x := a.viewSubarray()
	trainer := cacgmm.Trainer{Array: spatial.NewIdentityArray(x.Rows), Excerpts: x}
	masks, err := trainer.FitDirections(ctx, a.directions)
	if err != nil {
		return nil, err
	}
	masks.PowerIterations = 0 // the guides only initialize the filters, so unrefined powers suffice
	c, err := s.fitFromGuides(ctx, masks.Separate(x))
	if err != nil {
		return nil, err
	}
	c.Method += ", from the directions of arrival"
	c.count.sourceCount, c.count.isFromDirections, c.criterion = s.directionCount, true, notClearlyWorse
	if s.classifyScenario() == turnTaking {
		c.criterion = notWorseBelowMaskLimit
	}
	return c, nil
}

// fitCloseFilters fits AuxIVA for a source at each microphone, initialized from the outputs of bleed cancellation.
func (s *selection) fitCloseFilters(ctx context.Context) (*Candidate, error) {
	x := s.spatial.viewSubarray()
	layout, err := bleed.MeasureLayout(ctx, spatial.NewIdentityArray(x.Rows), x)
	if err != nil {
		return nil, err
	}
	layout.Sources = series.Indices(x.Rows)
	cancellation, err := bleed.EstimateFilters(ctx, x, layout)
	if err != nil {
		return nil, err
	}
	filters, err := auxiva.NewModel(x.Rate, x.Rows, layout.Array, cancellation.Taps, layout.Sources)
	if err != nil {
		return nil, inapplicable.Mark(err)
	}
	return s.fitFromGuides(ctx, filters.Convolve(x))
}

// fitFromGuides fits AuxIVA from a rough estimate of each source in the training set of the subarray.
func (s *selection) fitFromGuides(ctx context.Context, estimates series.Reader) (*Candidate, error) {
	guides, err := series.Load(ctx, estimates)
	if err != nil {
		return nil, err
	}
	c, _, err := s.fitAuxIVA(ctx, auxiva.Settings{Sources: guides.Rows, Guides: guides.Block})
	return c, err
}

// fitResidualFilters fits AuxIVA with its own source count, to find a source that has no direction of arrival.
func (s *selection) fitResidualFilters(ctx context.Context) (*Candidate, error) {
	c, dominantCount, err := s.fitFilters(ctx, 0)
	if err == nil {
		c, err = s.refitWithoutSurplus(ctx, c, max(dominantCount, s.directionCount))
	}
	if err != nil {
		return nil, err
	}
	c.criterion = separatesMoreSources
	return c, nil
}

// fitDirectionMasks fits masks for the sources in the directions of arrival.
func (s *selection) fitDirectionMasks(ctx context.Context) (*Candidate, error) {
	a := &s.spatial
	masks, err := cacgmm.Trainer{Array: a.subarray.Array, Excerpts: a.subarray.Normalize(a.excerpts)}.FitDirections(ctx, a.directions)
	if err != nil {
		return nil, err
	}
	c, err := s.evaluateSpatial(ctx, masks, "masks for overlapping sources, from the directions of arrival")
	c.count.isFromDirections, c.criterion = true, notClearlyWorse
	return c, err
}

func (s *selection) fitAuxIVA(ctx context.Context, settings auxiva.Settings) (_ *Candidate, dominantCount int, err error) {
	a, set := &s.spatial, s.spatial.subarray
	settings.SampleRate = preprocess.SampleRateOrDefault(a.signal.Info())
	fit, err := auxiva.Fit(ctx, set.X, settings)
	if err != nil {
		return nil, 0, err
	}
	filters, err := a.newFilterModel(set, fit.Taps, fit.Sources)
	if err != nil {
		return nil, 0, err
	}
	c, err := s.evaluateSpatial(ctx, filters, nameFilters(filters))
	if c.Converged = fit.Converged; set.X.Rows < s.microphoneCount {
		text.Appendf(&c.Notes, "the filters use %d of the microphones; images are silent at the others", set.X.Rows)
	}
	return c, fit.EstimatedSourceCount, err
}

func nameFilters(filters *auxiva.Model) string {
	return fmt.Sprintf("filters of %d taps", filters.TapCount)
}

// newFilterModel returns an inapplicable error if the fit gave filters that are out of range.
func (a *spatialAnalysis) newFilterModel(set spatial.TrainingSet, taps series.Block, sourceOutputs []int) (*auxiva.Model, error) {
	info := a.signal.Info()
	model, err := auxiva.NewModel(info.Rate, len(info.Channels), set.Array, taps, sourceOutputs)
	return model, inapplicable.Mark(err)
}

// evaluateSpatial makes a candidate, never nil, of a separator that was fitted to the delay-compensated excerpts.
func (s *selection) evaluateSpatial(ctx context.Context, fitted separator.Separator, name string) (_ *Candidate, err error) {
	const maxCachedValues = 8 << 20 // so that a short recording is separated only once
	a := &s.spatial
	c := &Candidate{Separator: separator.WithDelays(fitted, a.delays), Method: name, IsConvolutive: true, Converged: true, count: countEstimate{directionCount: s.directionCount}}
	c.Outputs = spool.NewCachedReader(c.Separate(a.signal), fir.ChunkSamples, maxCachedValues)
	input := quality.Case{Outputs: a.applyDelays(c.Outputs, c.ReferenceChannels()), Filtered: true, IsLinear: ParametersOf(fitted).Masks == nil, Origin: s.Origin}
	channels := slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.set.Microphones, c.ReferenceChannels()))))
	input.Input = a.applyDelays(series.Select(a.signal, channels), channels)
	for _, channel := range c.ReferenceChannels() {
		input.References = append(input.References, slices.Index(channels, channel))
	}
	for speaker := range s.speakerCount {
		input.HintSamples = append(input.HintSamples, a.excerpts.OriginalIndex(a.diarization.FindLongestTurn(speaker)))
	}
	c.Quality, err = input.Evaluate(ctx)
	return c, err
}
