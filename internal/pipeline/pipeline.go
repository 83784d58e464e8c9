// Package pipeline makes every choice of separation method and of source count, and nothing else.
//
// It measures the recording's features once (measure.go). Each row of the method table (methods.go) has a
// predicate on those features (features.go) and a fit function. One comparison picks among the candidates
// (compare.go), and the source counts are reconciled on the winner (count.go).
package pipeline

import (
	"cmp"
	"context"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/bleed"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
)

// Settings are the user's requests. They are never overwritten with findings. The zero value works, with a resolved Method.
type Settings struct {
	Method instantaneous.Method // for instantaneous mixing
	// SourceCount is the number of outputs. Zero means as many as are found.
	SourceCount int
	// InstantaneousOnly and ConvolutiveOnly each allow only that mixing model.
	InstantaneousOnly, ConvolutiveOnly bool
	LinearOnly                         bool // allows no time-frequency masks
	AssumeBiosignal                    bool // treat the signal as EEG, ECG or EMG whatever its spectrum
	Origin                             int  // added to the sample indices in diagnostics
	// CloseMicrophones states that each channel is a close microphone. Only bleed removal is tried, and
	// output i is channel i, also if that is silent or a duplicate.
	CloseMicrophones bool
}

// Candidate is a fitted separator and its blind quality estimate.
type Candidate struct {
	separator.Separator
	// Outputs are the sources of the recording. They cache what quality estimation has read.
	Outputs       series.Reader
	Quality       quality.Report
	Method        string
	IsConvolutive bool
	Converged     bool
	Notes         []string
	// OutputNotes concern the separated signals, and so do not apply to a job that does not write them.
	OutputNotes []string

	// These are set only if the separator is a matrix.
	Solution          *instantaneous.Solution
	ExplainedVariance []float64

	count     countEstimate
	criterion criterion // what it must meet to replace the best candidate of its family
}

// Score summarizes a candidate, so that the choice can be explained.
type Score struct {
	Method       string  `json:"method"`
	Outputs      int     `json:"outputs"`
	PredictedSIR float64 `json:"predicted_sir_db"`
	Chosen       bool    `json:"chosen,omitempty"`
}

// Result is the chosen candidate.
type Result struct {
	*Candidate
	TrainingSet *instantaneous.TrainingSet
	Scores      []Score
	// Components is nil unless the signal is a biosignal recording that a matrix separates.
	Components *artifact.Decomposition
	// EstimatedSourceCount is the number of sources above the noise floor of sensor data, or zero.
	EstimatedSourceCount int
}

// selection is the state of one call of Fit.
type selection struct {
	features
	signal      series.Reader
	trainingSet *instantaneous.TrainingSet
	components  *artifact.Decomposition // nil unless the signal is a biosignal recording
	spatial     spatialAnalysis
	layout      *bleed.Layout // nil unless the dominance test ran
	candidates  []*Candidate
	scores      []Score // of the candidates, before any sources are dropped
}

// selectMethod fits the methods that apply to r, and returns the best.
func selectMethod(ctx context.Context, r series.Reader, settings Settings) (*Result, error) {
	s := &selection{Settings: settings, signal: r}
	if err := s.measureInput(ctx); err != nil && !s.allowsSingleSignal(err) {
		return nil, err
	}
	best, err := s.fitFamily(ctx, matrixFamily, nil)
	if err == nil && best != nil {
		err = s.measureBaseline(ctx, best)
	}
	if err != nil {
		return nil, err
	}
	if best, err = s.chooseMixingModel(ctx, best); err != nil {
		return nil, err
	}
	if best, err = s.fitFamily(ctx, biosignalFamily, best); err != nil {
		return nil, err
	}
	result := &Result{Candidate: best, TrainingSet: s.trainingSet, Scores: s.scores}
	for i, c := range s.candidates {
		result.Scores[i].Chosen = c == best
	}
	if matrix, isMatrix := best.Separator.(*instantaneous.Matrix); isMatrix && s.components != nil {
		result.Components = s.components
		err = labelComponents(ctx, s.components, matrix)
	}
	return result, cmp.Or(err, result.estimateSourceCount(), ctx.Err())
}

// chooseMixingModel returns bleed removal for close microphones, and otherwise the result of challengeBaseline.
// If the dominance test cannot tell, it returns the better of the two, or the latter if that is clean. baseline may be nil.
func (s *selection) chooseMixingModel(ctx context.Context, baseline *Candidate) (*Candidate, error) {
	dominanceErr := s.measureDominance(ctx, baseline)
	if s.rulesOutArray() || inapplicable.Ignore(dominanceErr) != nil {
		if bleedRemoval, err := s.fitCloseFamily(ctx, dominanceErr); bleedRemoval != nil || err != nil {
			return bleedRemoval, err
		}
		return s.challengeBaseline(ctx, baseline)
	}
	other, otherErr := s.challengeBaseline(ctx, baseline)
	if inapplicable.Ignore(otherErr) != nil || other != nil && other.needsNoBleedRemoval(s.closeMicrophoneCount) {
		return other, otherErr
	}
	s.isEveryMicrophoneSeparated = other != nil && other.Quality.Status == quality.Separated && other.SourceCount() >= s.microphoneCount
	bleedRemoval, err := s.fitCloseFamily(ctx, dominanceErr)
	if err != nil || bleedRemoval != nil && s.prefersBleedRemoval(bleedRemoval, other) {
		return bleedRemoval, err
	}
	return other, otherErr
}

// challengeBaseline tries the spatial methods if the features call for them, and returns the winner with its
// final sources. baseline is nil if no plain matrix was fitted.
func (s *selection) challengeBaseline(ctx context.Context, baseline *Candidate) (*Candidate, error) {
	if s.needsSpatialMethod() {
		challenger, err := s.fitSpatialFamily(ctx)
		switch {
		case err != nil && (s.requiresSpatialMethod() || inapplicable.Ignore(err) != nil):
			return nil, err
		case err != nil:
		case !s.countsSources: // the status of the final sources is the evidence that the signal is audio
			if challenger.selectSources(s.SourceCount); challenger.replaces(baseline, s.criterionOverBaseline(challenger)) {
				return challenger, nil
			}
		case challenger.replaces(baseline, s.criterionOverBaseline(challenger)):
			challenger.selectSources(s.SourceCount)
			return challenger, nil
		}
	}
	if baseline != nil {
		if s.countsSources {
			baseline.selectSources(s.SourceCount)
		}
		s.diagnoseMixingModel(baseline)
	}
	return baseline, nil
}
