package instantaneous

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Separation is a solution with its permutation, sign and scale ambiguities resolved, and its quality report.
type Separation struct {
	*Solution
	*Matrix
	Outputs           []int     // the row of W that each source is
	ExplainedVariance []float64 // each source's fraction of the signal's variance
	Quality           quality.Report

	interferenceRatios []float64 // for audio: the interference-to-signal ratio at each source's reference channel
}

// Evaluate normalizes the outputs and estimates their quality. origin is added to sample indices in diagnostics.
func (s *Solution) Evaluate(ctx context.Context, origin int) (*Separation, error) {
	if err := s.restoreSamples(ctx, s.method); err != nil {
		return nil, err
	}
	original := cmp.Or(s.original, s.TrainingSet)
	result, err := s.normalizeOutputs(original)
	if err != nil {
		return nil, err
	}
	order := result.Outputs
	fit := s.describeFit(dense.FromFunc(len(order), len(order), func(k, j int) float64 { return s.W.At(order[k], j) }))
	// Each output is evaluated at its total power over all channels, so that no one channel's unit matters.
	unmixing := selectColumns(result.Unmixing, original.Channels)
	powers := dense.OutputVariances(unmixing, original.Covariance())
	dense.ScaleRows(unmixing, func(k int) float64 { return math.Sqrt(result.ExplainedVariance[k] / powers[k]) })
	for k, i := range order {
		fit.SamplingCrosstalk = append(fit.SamplingCrosstalk, s.SamplingError(i))
		fit.NoiseGains = append(fit.NoiseGains, floats.Dot(unmixing.RawRowView(k), unmixing.RawRowView(k)))
	}
	if fit.HasTimeStructure = dense.SelectElements(s.HasTimeStructure, order); !s.IsRestarted {
		fit.Contrast = dense.SelectElements(s.Initial.Contrast, order)
	}
	fit.Converged, fit.InterferenceRatios = s.Converged, result.interferenceRatios
	input := quality.Case{Fit: fit, Origin: origin, HintSamples: original.ExcerptStarts()}
	if original.signal != nil {
		input.Outputs = Apply(series.Select(original.signal, original.Channels), unmixing, dense.SelectElements(result.Mean, original.Channels), series.Numbered("source", len(order)))
	}
	result.Quality, err = input.Evaluate(ctx)
	return result, err
}

// EvaluateOn estimates the quality of the solution from the samples of set alone. set has the same channels
// as the solution's own training set, and may be that set.
func (s *Solution) EvaluateOn(ctx context.Context, set *TrainingSet) (quality.Report, error) {
	w := s.W
	if set != s.TrainingSet {
		dewhitening := dense.MulT(set.Covariance(), set.Whitener.Matrix)
		w = dense.Mul(dense.Mul(s.W, s.Whitener.Matrix), dewhitening)
	}
	return quality.Case{Fit: set.describeFit(w)}.Evaluate(ctx)
}

// describeFit returns the quality estimator's view of the outputs w Z.
func (s *TrainingSet) describeFit(w *mat.Dense) *quality.Fit {
	return &quality.Fit{TrainingSet: s.Z, Unmixing: dense.ToFloat32(w), HasSpectrum: s.HasSpectrum(), SampleAt: s.SampleAt, Info: s.Info}
}

// outputScaling is the normalization of one row of W.
type outputScaling struct {
	output, referenceChannel int
	scale, explainedVariance float64
}

// normalizeOutputs makes the result independent of the random initialization. Audio sources are projected back to
// the channel that they dominate, and sorted by that channel. Other sources get unit variance on the original
// set, which includes any drift, and are sorted by descending explained variance.
func (s *Solution) normalizeOutputs(original *TrainingSet) (*Separation, error) {
	inverse, err := dense.Inverse(s.W)
	if err != nil {
		return nil, inapplicable.Errorf("the fit collapsed to a singular unmixing matrix: %w", err)
	}
	unmixing := dense.Mul(s.W, s.Whitener.Matrix)
	patterns := dense.Mul(dense.T(inverse), dense.Mul(s.Whitener.Matrix, s.Covariance()))
	powers := dense.OutputVariances(unmixing, original.Covariance())
	scalings := make([]outputScaling, len(powers))
	for i := range scalings {
		pattern := patterns.RawRowView(i)
		scalings[i] = outputScaling{
			output:            i,
			scale:             math.Copysign(1/math.Sqrt(powers[i]), floats.Max(pattern)+floats.Min(pattern)),
			explainedVariance: powers[i] * floats.Dot(pattern, pattern) / mat.Trace(original.Whitener.Covariance),
		}
	}
	if s.Info.Audio {
		logPowerFraction := dense.FromFunc(len(scalings), len(s.Channels), func(i, c int) float64 {
			return math.Log(math.Pow(patterns.At(i, c), 2)/s.Whitener.Covariance.At(c, c) + 1e-12)
		})
		for i, c := range assign.MaximizeScore(logPowerFraction) {
			scalings[i].referenceChannel, scalings[i].scale = s.Channels[c], patterns.At(i, c)
		}
	}
	slices.SortFunc(scalings, func(a, b outputScaling) int {
		return cmp.Or(a.referenceChannel-b.referenceChannel, cmp.Compare(b.explainedVariance, a.explainedVariance))
	})
	n, channelCount := unmixing.Dims()
	result := &Separation{Solution: s, Matrix: &Matrix{
		Unmixing: s.ExpandColumns(dense.FromFunc(n, channelCount, func(i, c int) float64 { return unmixing.At(scalings[i].output, c) * scalings[i].scale })),
		Patterns: s.ExpandColumns(dense.FromFunc(n, channelCount, func(i, c int) float64 { return patterns.At(scalings[i].output, c) / scalings[i].scale })),
		Mean:     s.ChannelMeans(original.Whitener.Mean),
	}}
	for _, scaling := range scalings {
		result.Outputs, result.ExplainedVariance = append(result.Outputs, scaling.output), append(result.ExplainedVariance, scaling.explainedVariance)
		if s.Info.Audio {
			c := slices.Index(s.Channels, scaling.referenceChannel)
			result.References = append(result.References, scaling.referenceChannel)
			result.interferenceRatios = append(result.interferenceRatios, max(0, s.Whitener.Covariance.At(c, c)/(scaling.scale*scaling.scale)-1))
		}
	}
	return result, nil
}
