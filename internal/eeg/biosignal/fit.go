package biosignal

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
)

// Fit estimates the unmixing matrix from training. raw is the training set of the unfiltered recording: the components
// are scaled to zero mean and unit variance on it, its samples are released, and the rejected segments are
// recorded in it. origin is added to every sample index that is reported.
func (rec *Recording) Fit(ctx context.Context, training *TrainingSet, raw *instantaneous.TrainingSet, method instantaneous.Method, origin int) (*instantaneous.Separation, error) {
	raw.X, raw.Z = series.Block{}, series.Block{}
	rec.RejectNoisyChannels(training)
	preprocessed, err := preprocess.BuildTrainingSet(ctx, training, preprocess.Options{})
	if err != nil {
		return nil, err
	}
	preprocessed.MapToParent(rec.Info(), training.RecordingIndex)
	whitened, err := instantaneous.Whiten(ctx, preprocessed, method)
	if err != nil {
		return nil, err
	}
	method.IsBiosignal, method.Rule.Damped = true, true
	solution, err := whitened.Solve(ctx, method)
	if err != nil {
		return nil, err
	}
	separation, err := solution.Evaluate(ctx, origin)
	if err != nil {
		return nil, err
	}
	usedUnmixing := dense.FromFunc(len(separation.Outputs), len(raw.Channels), func(i, k int) float64 { return separation.Unmixing.At(i, raw.Channels[k]) })
	variances := dense.OutputVariances(usedUnmixing, raw.Covariance())
	dense.ScaleRows(separation.Unmixing, func(i int) float64 { return 1 / math.Sqrt(variances[i]) })
	dense.ScaleRows(separation.Patterns, func(i int) float64 { return math.Sqrt(variances[i]) })
	separation.Mean = raw.ChannelMeans(raw.Whitener.Mean)

	omitCause := func(cause preprocess.Cause, spans []preprocess.Span) []preprocess.Span {
		return slices.DeleteFunc(spans, func(span preprocess.Span) bool { return span.Cause == cause })
	}
	raw.BadSegments = slices.Concat(omitCause(preprocess.Spike, raw.BadSegments), omitCause(preprocess.MarkedBad, slices.Clone(training.Rejected)), omitCause(preprocess.Missing, preprocessed.BadSegments))
	return separation, nil
}
