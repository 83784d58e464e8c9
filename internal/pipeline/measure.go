package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/diarize"
	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/cacgmm"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// matrixMethod returns the method for instantaneous mixing. Where sources are counted among the outputs, PCA keeps every dimension.
func (f *features) matrixMethod() instantaneous.Method {
	m := f.Method
	if f.countsSources {
		m.Sources = 0
	}
	return m
}

// measureInput reads the training set, and fills in the inputFeatures.
func (s *selection) measureInput(ctx context.Context) (err error) {
	s.isAudio = s.signal.Info().Audio
	s.countsSources = s.ConvolutiveOnly || s.CloseMicrophones || s.isAudio && !s.Method.IsExplicit && s.Method.PCA == lmser.Eig
	if s.trainingSet, err = instantaneous.Prepare(ctx, s.signal, s.matrixMethod(), s.Method.SamplingStrategy()); err != nil {
		return err
	}
	if s.rank = s.trainingSet.Z.Rows; s.countsSources {
		return nil
	}
	if s.components, err = prepareBiosignal(ctx, s.signal, s.trainingSet.TrainingSet, s.AssumeBiosignal); s.components != nil {
		s.isBiosignal, s.mayBeCleanMixture, s.hasLineNoise = true, s.components.MayBeDetermined(), s.components.LineFrequenciesHz != nil
	}
	return err
}

// measureBaseline fills in the baselineFeatures. The costly ones are measured only if a decision depends on them.
func (s *selection) measureBaseline(ctx context.Context, baseline *Candidate) (err error) {
	report, set := baseline.Quality, baseline.Solution.TrainingSet
	if s.countsSources && len(set.Info.Channels) > spatial.MaxMicrophones {
		s.hasTooManyMicrophones, err = spatial.IsConvolutive(ctx, set.Z, set.Info.Rate)
		return err
	}
	isNonstationary := slices.ContainsFunc(report.Sources, func(source quality.Source) bool { return !source.IsStationary() })
	s.baselineFeatures = baselineFeatures{
		hasReducibleCrosstalk: report.HasCrosstalk() && quality.MayBeAudio(set.Info) && isNonstationary,
		hasLateCrosstalk:      report.HasDelayedCrosstalk(),
		isNoisy:               s.countsSources && report.IsNoisy() && isNonstationary,
		baselineIsClean:       baseline.isClean(),
		baselineSourceCount:   baseline.activeOutputCount(),
		baselineSIRDB:         report.MeanSIR(quality.MaxResolvableSIR),
	}
	if s.isNoisy || s.hasReducibleCrosstalk {
		s.isConvolutive, err = IsConvolutive(ctx, set)
	}
	if err == nil && report.HasDiagnostic(quality.TransientCrosstalk) && !s.isConvolutive && s.needsSpatialMethod() {
		s.isPiecewiseSeparable, err = s.isSeparableAround(ctx, report.Diagnostics[0])
	}
	return err
}

// IsConvolutive reports whether a training set may be audio, and is a convolutive mixture.
func IsConvolutive(ctx context.Context, set *instantaneous.TrainingSet) (bool, error) {
	if !quality.MayBeAudio(set.Info) {
		return false, nil
	}
	return spatial.IsConvolutive(ctx, set.Z, set.Info.Rate)
}

// isSeparableAround reports whether an interval of transient crosstalk, and the longer of the intervals before
// and after it, are each separated by a matrix of their own.
func (s *selection) isSeparableAround(ctx context.Context, transient quality.Diagnostic) (bool, error) {
	from, to, sampleCount := transient.From-s.Origin, transient.To-s.Origin, s.signal.Info().Frames
	other := series.Span{From: to + (sampleCount-to)/4, To: sampleCount}
	if from > sampleCount-to {
		other = series.Span{To: from * 3 / 4}
	}
	m := s.matrixMethod()
	m.Observe, m.Progress = nil, nil
	for _, span := range []series.Span{{From: from, To: to}, other} {
		length := span.To - span.From
		set, err := instantaneous.Prepare(ctx, series.Section(s.signal, span.From+length/4, span.To-length/8), m, m.SamplingStrategy())
		if err != nil {
			return false, inapplicable.Ignore(err)
		}
		fit, err := FitMatrix(ctx, set, m, 0)
		if err != nil || fit.Quality.HasDiagnostic(quality.Dependent) || fit.Quality.HasDiagnostic(quality.TransientCrosstalk) {
			return false, inapplicable.Ignore(err)
		}
	}
	return true, nil
}

// spatialAnalysis holds the intermediate results that the spatial methods share.
type spatialAnalysis struct {
	signal        series.Reader    // the whole recording, marked as audio
	delays        []int            // for each channel, in samples; nil if none is needed
	excerpts      spatial.Excerpts // of the recording with those delays
	set           spatial.TrainingSet
	subarray      spatial.TrainingSet // set, with no more microphones than filters take
	directions    []spatial.Direction // of arrival at subarray
	learner       cacgmm.Trainer
	statistics    *spatial.Statistics
	diarization   diarize.Result
	panDirections [][]float64
}

func (a *spatialAnalysis) maxDelaySeconds() float64 {
	return float64(slices.Max(a.delays)) / preprocess.SampleRateOrDefault(a.signal.Info())
}

// viewSubarray returns the training set of the subarray as audio.
func (a *spatialAnalysis) viewSubarray() series.Signal {
	return series.Signal{Block: a.subarray.X, Rate: preprocess.SampleRateOrDefault(a.signal.Info()), Audio: true}
}

// applyDelays delays each channel of r as the given channel of the recording is delayed.
func (a *spatialAnalysis) applyDelays(r series.Reader, channels []int) series.Reader {
	if a.delays == nil {
		return r
	}
	return spatial.DelayChannels(r, dense.SelectElements(a.delays, channels), r.Info().Frames)
}

// prepareMicrophones reads the excerpts and compensates their delays, unless an earlier call did.
func (s *selection) prepareMicrophones(ctx context.Context) error {
	a, info := &s.spatial, s.signal.Info()
	if a.set.Microphones != nil {
		return nil
	}
	if n := len(info.Channels); n > spatial.MaxMicrophones {
		return inapplicable.Errorf("convolutive separation takes at most %d microphones, and this recording has %d", spatial.MaxMicrophones, n)
	}
	if a.signal = s.signal; !info.Audio {
		info.Audio = true
		a.signal = series.Lazy{Description: info, Read: s.signal.ReadAt}
	}
	if err := s.readExcerpts(ctx, a.signal); err != nil {
		return err
	}
	return s.compensateDelays(ctx)
}

// measureSpatial runs the spatial analysis, and fills in the spatialFeatures.
func (s *selection) measureSpatial(ctx context.Context) (err error) {
	const minSourceNoiseFraction = 1e-3 // stationary noise under this fraction of the power is not a source
	a, info := &s.spatial, s.signal.Info()
	if err := s.prepareMicrophones(ctx); err != nil {
		return err
	}
	excerpts := a.learner.Excerpts
	if a.statistics, err = spatial.ComputeStatistics(ctx, excerpts, spatial.ChooseFFTSize(spatial.ShortWindowSeconds, info)); err != nil {
		return err
	}
	if s.noiseFraction = a.statistics.NoiseFraction(); s.noiseFraction > minSourceNoiseFraction {
		if isDirectional, err := a.statistics.IsNoiseDirectional(ctx, excerpts); err != nil {
			return err
		} else if isDirectional {
			s.stationarySourceCount = 1
		}
	}
	if err := s.measureDirections(ctx); err != nil {
		return err
	}
	if a.diarization, err = diarize.FindSpeakers(ctx, excerpts, a.statistics, cmp.Or(s.SourceCount, s.directionCount)-s.stationarySourceCount); err != nil {
		return err
	}
	s.microphoneCount = a.set.X.Rows
	s.speakerCount, s.forcedSpeakerCount = a.diarization.SpeakerCount, a.diarization.ForcedCount
	if err := s.checkSourceCount(); err != nil {
		return err
	}
	return s.measurePanning(ctx)
}

// measureDirections selects the subarray, and counts the directions of arrival at it.
func (s *selection) measureDirections(ctx context.Context) (err error) {
	a := &s.spatial
	a.subarray = a.set.SelectMicrophones(subsample.Indices(a.set.X.Rows, auxiva.MaxMicrophones))
	a.directions, err = spatial.FindDirections(ctx, a.subarray.Normalize(a.excerpts))
	s.directionCount = len(a.directions)
	return err
}

// readExcerpts selects the excerpts of r, and its usable microphones.
func (s *selection) readExcerpts(ctx context.Context, r series.Reader) (err error) {
	a := &s.spatial
	if a.excerpts, err = spatial.SelectExcerpts(ctx, s.Method.Progress.WrapMultipassReader("learning the room", r)); err != nil {
		return err
	}
	if a.set, err = spatial.BuildTrainingSet(ctx, a.excerpts); err != nil {
		return err
	}
	glitches, err := preprocess.FindGlitches(ctx, series.Select(a.excerpts, a.set.Microphones))
	a.excerpts.Reader = preprocess.Mute(a.excerpts.Reader, glitches.Spans())
	a.learner = cacgmm.Trainer{Array: a.set.Array, Excerpts: a.set.Normalize(a.excerpts)}
	return err
}

// compensateDelays looks for crosstalk with a long delay, and reads the excerpts again with that compensated.
func (s *selection) compensateDelays(ctx context.Context) error {
	a, info := &s.spatial, s.signal.Info()
	if a.set.X.Rows > auxiva.MaxMicrophones {
		return nil
	}
	delays, err := spatial.EstimateDelays(ctx, a.learner.Excerpts)
	if err != nil || delays == nil {
		return err
	}
	s.hasDelayedCrosstalk, a.delays = true, make([]int, len(info.Channels))
	for i, channel := range a.set.Microphones {
		a.delays[channel] = delays[i]
	}
	return s.readExcerpts(ctx, spatial.DelayChannels(a.signal, a.delays, info.Frames))
}

// measurePanning counts the amplitude-panned sources of a stereo mix.
func (s *selection) measurePanning(ctx context.Context) error {
	if s.microphoneCount != 2 || !s.allowsMasks() || s.allowsFilters() {
		return nil
	}
	panning, err := spatial.AnalyzePanning(ctx, s.spatial.learner.Excerpts)
	if err == nil && !panning.IsConvolutive() {
		s.spatial.panDirections = panning.FindDirections(s.SourceCount)
		s.panDirectionCount = len(s.spatial.panDirections)
	}
	return err
}

// checkSourceCount returns an inapplicable error if no spatial method can give the requested number of sources.
func (f *features) checkSourceCount() error {
	switch {
	case !f.allowsMasks() && f.SourceCount > f.maxFilterOutputs():
		return inapplicable.Mark(option.Needed("sources", "linear filters need a microphone for each source, and cannot find %d with %d", f.SourceCount, f.maxFilterOutputs()))
	case f.SourceCount > cacgmm.MaxSources:
		return inapplicable.Mark(option.Needed("sources", "convolutive separation finds at most %d sources", cacgmm.MaxSources))
	}
	return nil
}
