package pipeline

import (
	"context"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
)

// fitBaseline fits one matrix. A rarely active source looks like noise in most of a long recording, so a
// noise-only output is believed only after a second fit on the excerpts that differ most.
func (s *selection) fitBaseline(ctx context.Context) (*Candidate, error) {
	c, err := s.fitMatrixCandidate(ctx, s.trainingSet)
	if err != nil || !s.countsSources || !s.trainingSet.Subsampled || c.activeOutputCount() == c.SourceCount() || c.Quality.HasCrosstalk() {
		return c, err
	}
	set, err := instantaneous.Prepare(ctx, s.signal, s.matrixMethod(), preprocess.Excerpts)
	if err != nil {
		return nil, err
	}
	return s.fitMatrixCandidate(ctx, set)
}

func (s *selection) fitMatrixCandidate(ctx context.Context, set *instantaneous.TrainingSet) (*Candidate, error) {
	fit, err := FitMatrix(ctx, set, s.matrixMethod(), s.Origin)
	if err != nil {
		return nil, err
	}
	return s.newMatrixCandidate(fit), nil
}

func (s *selection) newMatrixCandidate(fit *instantaneous.Separation) *Candidate {
	return &Candidate{
		Separator: fit.Matrix, Outputs: fit.Separate(s.signal), Quality: fit.Quality, Method: fit.MethodName(),
		Converged: fit.Converged, Solution: fit.Solution, ExplainedVariance: fit.ExplainedVariance,
	}
}

// FitMatrix fits and evaluates an unmixing matrix. origin is added to the sample indices in diagnostics.
//
// A weak but predictable interferer, such as line noise, can dominate the entropy rate. If the outputs of that
// source model are still dependent, the density model is fitted too, and the better result is returned.
func FitMatrix(ctx context.Context, set *instantaneous.TrainingSet, m instantaneous.Method, origin int) (*instantaneous.Separation, error) {
	fit, err := fitWithOrWithoutDrift(ctx, set, m, origin)
	if err != nil || m.Refinement != "" || fit.Kind != refine.EntropyRate || !fit.Quality.HasDiagnostic(quality.Dependent) {
		return fit, err
	}
	m.Refinement, m.Refine, m.Observe = refine.Density, false, nil
	alternative, err := fitWithOrWithoutDrift(ctx, set, m, origin)
	if err == nil && alternative.Quality.ExceedsByMargin(fit.Quality, quality.MaxResolvableSIR) {
		return alternative, nil
	}
	return fit, inapplicable.Ignore(err)
}

// fitWithOrWithoutDrift fits on the training set, or on the same without its slow drift.
func fitWithOrWithoutDrift(ctx context.Context, set *instantaneous.TrainingSet, m instantaneous.Method, origin int) (*instantaneous.Separation, error) {
	const minDriftFraction = 0.02 // of the variance
	solution, err := set.Solve(ctx, m)
	if err != nil {
		return nil, err
	}
	if preprocess.LowFrequencyFraction(set.Z) >= minDriftFraction {
		if better, err := refitWithoutDrift(ctx, solution, m); err == nil {
			solution = better
		} else if inapplicable.Ignore(err) != nil {
			return nil, err
		}
	}
	return solution.Evaluate(ctx, origin)
}

// refitWithoutDrift returns the better of a solution and one on the detrended training set. Trends may be drift,
// which biases a fit, or sources, which it needs. Either way they are no evidence, so both are evaluated without them.
func refitWithoutDrift(ctx context.Context, original *instantaneous.Solution, m instantaneous.Method) (*instantaneous.Solution, error) {
	m.Observe = nil
	set, err := original.Detrend(ctx, m)
	if err != nil {
		return nil, err
	}
	originalQuality, err := original.EvaluateOn(ctx, set)
	if err != nil || !originalQuality.HasCrosstalk() {
		return original, err
	}
	detrended, err := set.Solve(ctx, m)
	if err != nil {
		return nil, err
	}
	detrendedQuality, err := detrended.EvaluateOn(ctx, set)
	if detrendedQuality.ExceedsByMargin(originalQuality, quality.MaxResolvableSIR) {
		return detrended, err
	}
	return original, err
}
