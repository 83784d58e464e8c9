package bss

import (
	"context"

	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/series"
)

// Separate returns the sources of r in memory, a row for each, with the result of the fit.
func Separate(ctx context.Context, r series.Reader, o Options) (series.Signal, *Result, error) {
	f, err := o.fitSignal(ctx, r)
	if err != nil {
		return series.Signal{}, nil, err
	}
	signal, err := series.Load(ctx, f.sources)
	return signal, f.result, err
}

// Fit estimates a model that separates r, in memory that does not grow with its length. A poor
// separation is not an error: see Result.Verdict.
func Fit(ctx context.Context, r series.Reader, o Options) (*Model, *Result, error) {
	f, err := o.fitSignal(ctx, r)
	return f.model, f.result, err
}

// fitOutcome holds the products of a fit.
type fitOutcome struct {
	sources series.Reader
	model   *Model
	result  *Result
	chosen  *pipeline.Result // nil after tracking
}

// fitSignal validates the options, and fits a signal that does not come from files.
func (o Options) fitSignal(ctx context.Context, r series.Reader) (fitOutcome, error) {
	if err := o.Validate(); err != nil {
		return fitOutcome{}, err
	}
	in, err := input.NewInMemory(ctx, r)
	if err != nil {
		return fitOutcome{}, err
	}
	return fitRecording(ctx, in, o.pipelineSettings())
}

// fitRecording fits the interval that all files of the recording cover, and returns the sources of the whole.
func fitRecording(ctx context.Context, in *input.Recording, settings pipeline.Settings) (f fitOutcome, err error) {
	settings.Origin = in.OverlapStart
	if f.chosen, err = pipeline.Fit(ctx, in.SliceOverlap(in.Reader), settings); err != nil {
		return fitOutcome{}, err
	}
	f.model = newFittedModel(f.chosen)
	f.result = newFitResult(f.chosen, f.model, in.OverlapStart)
	f.result.addInputMetadata(in)
	f.sources = series.Renamed(f.chosen.Outputs, output.NewNumberedChannels(output.SourceStem, f.chosen.SourceCount()))
	if f.sources.Info().Frames < in.Info().Frames {
		f.sources, err = f.model.Apply(in)
	}
	return f, err
}
