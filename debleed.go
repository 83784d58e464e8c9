package bss

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/job/debleed"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// DebleedOptions adjust [Debleed]. The zero value works.
type DebleedOptions struct {
	// MaxReduction is the most by which bleed is attenuated, in dB. Zero means no limit.
	MaxReduction float64
	// Progress is as in [Options].
	Progress func(stage string, done float64)
}

// Validate reports options that are out of range.
func (o DebleedOptions) Validate() error { return debleed.ValidateMaxReduction(o.MaxReduction) }

// Debleed removes bleed from r, which is audio with a close microphone in each channel. It returns the same
// channels in memory, and a model whose Apply does the same to another take.
func Debleed(ctx context.Context, r series.Reader, o DebleedOptions) (series.Signal, *Model, *Result, error) {
	if err := o.Validate(); err != nil {
		return series.Signal{}, nil, nil, err
	}
	in, err := input.NewInMemory(ctx, r)
	if err != nil {
		return series.Signal{}, nil, nil, err
	}
	f, err := fitCloseMicrophones(ctx, in, Options{Progress: o.Progress}, o.MaxReduction)
	if err != nil {
		return series.Signal{}, nil, nil, err
	}
	outputs := debleed.LimitReduction(f.sources, in, o.MaxReduction)
	signal, err := series.Load(ctx, series.Lazy{Description: r.Info(), Read: outputs.ReadAt})
	return signal, f.model, f.result, err
}

// DebleedFiles is [SeparateFiles] with o.Debleed set.
func DebleedFiles(ctx context.Context, paths []string, directory string, o FileOptions) (*Result, error) {
	o.Debleed = true
	return SeparateFiles(ctx, paths, directory, o)
}

// validateDebleed reports options that need Debleed, or that contradict it.
func (o FileOptions) validateDebleed() error {
	method, _ := o.resolveMethod() // Options.Validate reports any error
	switch {
	case !o.Debleed && o.MaxReduction != 0:
		return option.Invalid("max-reduction", "a maximum reduction is only for debleed, or a model that it wrote")
	case !o.Debleed && o.Residual:
		return option.Invalid("residual", "a residual is only for debleed, or a model that it wrote")
	case !o.Debleed:
		return nil
	case o.Format != "" || o.Encoding != "" || o.Images:
		return option.Invalid("format", "with debleed, each output keeps the format and encoding of its input, and there are no images")
	case o.Track || o.Linear || o.Sources != 0 || o.Mixing == Instant || method.IsExplicit:
		return option.Invalid("debleed", "debleed has one method and one output for each channel, so it takes no source count, algorithm, mixing model, linear filters or tracking")
	}
	return debleed.ValidateMaxReduction(o.MaxReduction)
}

// fitCloseMicrophones fits bleed removal. The limit applies to the model and the result, and not to the outcome's sources.
func fitCloseMicrophones(ctx context.Context, in *input.Recording, o Options, maxReductionDB float64) (fitOutcome, error) {
	if err := debleed.ValidateInput(in.Info()); err != nil {
		return fitOutcome{}, err
	}
	settings := o.pipelineSettings()
	settings.CloseMicrophones = true
	f, err := fitRecording(ctx, in, settings)
	if err != nil {
		return f, err
	}
	f.model.Debleed, f.model.MaxReduction = true, maxReductionDB
	if maxReductionDB > 0 {
		f.result.limitReduction(maxReductionDB)
	}
	return f, nil
}

// limitReduction lowers the reduction and the distortion of each source to what remains with the limit.
func (r *Result) limitReduction(maxReductionDB float64) {
	r.MaxReduction = maxReductionDB
	for i := range r.Sources {
		s := &r.Sources[i]
		s.OthersFell = debleed.PredictReduction(s.OthersFell, maxReductionDB)
		if s.Distortion != 0 {
			s.Distortion = debleed.PredictDistortion(s.Distortion, maxReductionDB)
		}
	}
	r.Notes = append(r.Notes, "the bleed reduction is limited as requested; the status, the predicted SIR and the residual are those of the separation without the limit")
}

// debleed fits the input, and writes a copy of each file without its bleed, and the other outputs.
func (j *fileJob) debleed(ctx context.Context) (*Result, error) {
	f, err := fitCloseMicrophones(ctx, j.in, j.Options, j.MaxReduction)
	if err != nil {
		return nil, j.in.WrapError(err)
	}
	if f.sources, err = j.writeDebleeded(ctx, f.sources, series.Indices(len(f.model.Channels))); err != nil {
		return nil, err
	}
	f.result.Files, f.result.Residuals, f.result.Notes = j.tracks.Files, j.tracks.Residuals, append(f.result.Notes, j.tracks.Notes...)
	return f.result, j.writeDescriptions(ctx, f)
}

// applyDebleed is debleed with a saved model.
func (j *fileJob) applyDebleed(ctx context.Context, model *Model) (*Applied, error) {
	b, err := model.bindInput(j.in)
	if err != nil {
		return nil, j.in.WrapError(err)
	}
	if _, err := j.writeDebleeded(ctx, b.separateInput(), b.inputIndices); err != nil {
		return nil, err
	}
	return &Applied{
		Files: j.tracks.Files, Residuals: j.tracks.Residuals, Channels: b.input.Info().Names(),
		Notes: slices.Concat(j.in.Notes, j.tracks.Notes), Warnings: j.in.Warnings,
	}, nil
}

// writeDebleeded writes the copies and any activity. Source k is input channel inputIndices[k] with no
// limit on the reduction. It returns the sources with the limit.
func (j *fileJob) writeDebleeded(ctx context.Context, sources series.Reader, inputIndices []int) (_ series.Reader, err error) {
	microphones := series.Select(j.in, inputIndices)
	if j.bleed, err = debleed.Extract(ctx, microphones, progress.Func(j.Progress).WrapReader("removing bleed", sources)); err != nil {
		return nil, err
	}
	if err := j.tracks.Write(ctx, j.bleed, inputIndices, j.MaxReduction, j.Progress); err != nil {
		return nil, err
	}
	sources = j.bleed.Outputs()
	return debleed.LimitReduction(sources, microphones, j.MaxReduction), j.writeActivity(ctx, sources, microphones.Info().Names())
}
