package bss

import (
	"cmp"
	"context"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/job/pages"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// FileOptions say how to read, separate and write files. The zero value works.
type FileOptions struct {
	Options
	Read audio.Options `json:"read"`
	// NoAlign states that several files are already synchronous, so that none is shifted.
	NoAlign bool `json:"no_align,omitempty"`
	// Format is by default WAV for audio, and otherwise that of the input.
	Format   audio.Format   `json:"format,omitempty"`
	Encoding audio.Encoding `json:"encoding,omitempty"`
	// Track follows time-varying mixing, as a [Stream] does. There is one source for each
	// channel, and the model is the one that holds at the end.
	Track bool `json:"track,omitempty"`
	// Images also writes each source projected back to every channel.
	Images bool `json:"images,omitempty"`
	// Debleed states that each channel is a close microphone. In place of numbered sources, each input
	// file gets an output with its name, format, channels and timeline.
	Debleed bool `json:"debleed,omitempty"`
	// MaxReduction, for Debleed, is the most by which bleed is attenuated, in dB. Zero means no limit,
	// or for [ApplyFiles] that of the model.
	MaxReduction float64 `json:"max_reduction_db,omitempty"`
	// Residual, for Debleed, also writes what was removed from each input file.
	Residual bool `json:"residual,omitempty"`
	// Activity also writes who speaks when, as activity.rttm and as Audacity labels in activity.txt.
	Activity bool `json:"activity,omitempty"`
	// Report also writes report.html.
	Report bool `json:"report,omitempty"`
	// NoSources writes the model and the result without the signals.
	NoSources bool `json:"no_sources,omitempty"`
	// Force replaces the outputs of an earlier run.
	Force bool `json:"-"`
}

// Validate reports options that are unknown, or that contradict each other.
func (o FileOptions) Validate() error {
	switch {
	case !o.Track && o.Memory != 0:
		return option.Invalid("track", "a memory is only for tracking")
	case o.NoSources && o.Images:
		return option.Invalid("images", "images are signals, and none are to be written")
	case o.Track && o.Images:
		return option.Invalid("images", "images need time-invariant mixing, and cannot be tracked")
	case o.Track:
		if err := (StreamOptions{Options: o.Options}).Validate(); err != nil {
			return err
		}
	}
	return cmp.Or(o.Options.Validate(), o.validateDebleed(), o.Read.Validate(), audio.WriteOptions{Format: o.Format, Encoding: o.Encoding}.Validate())
}

// SeparateFiles separates the recording in the given files, and writes the sources,
// model.json and result.json to directory. They are published atomically. If directory is "-",
// only the sources are written, as one file on standard output.
func SeparateFiles(ctx context.Context, paths []string, directory string, o FileOptions) (*Result, error) {
	j, err := o.startJob(ctx, output.NewInputGuard(paths...), paths, directory, output.Options{Names: o.listOutputNames(output.ModelFile, output.ResultFile)})
	if err != nil {
		return nil, err
	}
	defer j.close()
	result, err := j.separate(ctx)
	if err != nil {
		return nil, err
	}
	return result, j.commit()
}

// Applied describes what [ApplyFiles] wrote.
type Applied struct {
	Files []string `json:"files"` // in the output directory
	// Residuals has, if they were requested, what was removed from each of Files.
	Residuals []string `json:"residual_files,omitempty"`
	// Channels has, for each audio source, the reference channel whose level, sign and timing it has.
	Channels []string `json:"channels,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// ApplyFiles is [SeparateFiles] with a saved model in place of a fit. It writes
// only signals and any activity, and gives no verdict. The model determines o.Debleed.
func ApplyFiles(ctx context.Context, modelFile string, paths []string, directory string, o FileOptions) (*Applied, error) {
	guard := output.NewInputGuard(append([]string{resolveModelPath(modelFile)}, paths...)...)
	model, err := LoadModel(modelFile)
	if err != nil {
		return nil, err
	}
	o.Read.Fitted, o.Debleed, o.MaxReduction = model.Channels, model.Debleed, cmp.Or(o.MaxReduction, model.MaxReduction)
	j, err := o.startJob(ctx, guard, paths, directory, output.Options{Keep: resolveModelPath(modelFile)})
	if err != nil {
		return nil, err
	}
	defer j.close()
	apply := j.apply
	if j.Debleed {
		apply = j.applyDebleed
	}
	applied, err := apply(ctx, model)
	if err != nil {
		return nil, err
	}
	return applied, j.commit()
}

// apply writes the sources that model gives.
func (j *fileJob) apply(ctx context.Context, model *Model) (*Applied, error) {
	sources, err := model.Apply(j.in)
	if err != nil {
		return nil, j.in.WrapError(err)
	}
	referenceNames, err := model.findReferenceNames(j.in)
	if err != nil {
		return nil, err
	}
	if err := j.writeSources(ctx, model, sources, referenceNames); err != nil {
		return nil, err
	}
	return &Applied{Files: j.signals.Files, Channels: referenceNames, Notes: slices.Concat(j.in.Notes, j.signals.Notes), Warnings: j.in.Warnings}, nil
}

// separate fits the input, and writes all the outputs.
func (j *fileJob) separate(ctx context.Context) (*Result, error) {
	if j.Debleed {
		return j.debleed(ctx)
	}
	f, err := j.fitInput(ctx)
	if err != nil {
		return nil, err
	}
	sources, model, result := f.sources, f.model, f.result
	var referenceNames []string
	for _, source := range result.Sources {
		referenceNames = append(referenceNames, source.Channel)
	}
	switch {
	case j.NoSources:
	case j.out != nil && j.signals.Format.Format == audio.EEGLAB && !j.Track && model.Unmixing != nil:
		if err = j.writeDecomposition(ctx, model, result.Rank); err == nil {
			err = j.writeActivity(ctx, sources, referenceNames)
		}
	default:
		err = j.writeSources(ctx, model, sources, referenceNames)
	}
	result.Files, result.Notes = j.signals.Files, append(result.Notes, j.signals.Notes...)
	if err != nil || j.out == nil {
		return result, err
	}
	return result, j.writeDescriptions(ctx, f)
}

// writeDescriptions writes the model, the result and any report.
func (j *fileJob) writeDescriptions(ctx context.Context, f fitOutcome) error {
	if j.Report {
		if err := j.writeReport(ctx, f); err != nil {
			return err
		}
	}
	return cmp.Or(j.out.WriteModel(f.model), j.out.WriteResult(f.result))
}

func (j *fileJob) fitInput(ctx context.Context) (fitOutcome, error) {
	if j.Track {
		return j.trackInput(ctx)
	}
	settings := j.pipelineSettings()
	settings.Method.KeepHistory = j.Report
	f, err := fitRecording(ctx, j.in, settings)
	if err != nil {
		return f, j.in.WrapError(err)
	}
	return f, j.adviseTracking(ctx, f)
}

// writeSources writes the sources, and any activity and images.
func (j *fileJob) writeSources(ctx context.Context, model *Model, sources series.Reader, referenceNames []string) (err error) {
	if j.out == nil {
		return j.signals.WriteToStdout(ctx, j.guard, sources)
	}
	if j.Activity && !j.Track && model.Unmixing == nil { // filters and masks cost more than a temporary file
		spooled, spoolErr := format.SpoolSignal(ctx, progress.Func(j.Progress).WrapReader("separating", sources))
		if spoolErr != nil {
			return spoolErr
		}
		defer func() { err = cmp.Or(err, spooled.Close()) }()
		sources = spooled
	}
	if err := j.signals.WriteSources(ctx, sources, referenceNames); err != nil {
		return err
	}
	if err := j.writeActivity(ctx, sources, referenceNames); err != nil {
		return err
	}
	return j.writeImages(ctx, model)
}

// writeDecomposition writes the recording with its weights in place of the sources, and any images.
func (j *fileJob) writeDecomposition(ctx context.Context, model *Model, rank int) error {
	d := audio.Decomposition{Recording: j.in, Unmixing: model.Unmixing, Patterns: model.Patterns, Complete: model.Sources() == rank}
	if len(j.in.Files) == 1 {
		d.Like = j.in.Files[0]
	}
	if err := j.signals.WriteDecomposition(ctx, d); err != nil {
		return err
	}
	return j.writeImages(ctx, model)
}

func (j *fileJob) writeImages(ctx context.Context, model *Model) error {
	if !j.Images {
		return nil
	}
	for i, channel := range output.NewNumberedChannels(output.ImageStem, model.Sources()) {
		image, err := model.Image(j.in, i)
		if err == nil {
			err = j.signals.Write(ctx, image, channel.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *fileJob) writeReport(ctx context.Context, f fitOutcome) error {
	r, parameters, reporter := f.result, f.model.parameters(), progress.Func(j.Progress)
	s := pages.Separation{
		Title: j.in.Name(), BatchPath: j.batchReportPath, Input: reporter.WrapReader("drawing the input", j.in), Outputs: reporter.WrapReader("drawing the sources", f.sources),
		Status: quality.Status(r.Verdict), Reasons: r.Advice(j.Speller), Diagnostics: mirror.Convert[[]quality.Diagnostic](r.Doubts), Notes: r.Notes, Warnings: r.Warnings, Mixing: string(r.Mixing), Method: r.Method,
		MixingColumns: f.model.Patterns, HasMasks: parameters.Masks != nil, RemovesBleed: parameters.Bleed != nil, Sources: mirror.Convert[[]pages.Source](r.Sources),
		ResidualDB: r.Residual, Files: r.Files, IsOnline: j.Track, Converged: r.Converged, Passes: r.Passes, History: r.history, FlagFormatter: j.Speller,
	}
	if j.Debleed {
		s.IsDebleed, s.Files = true, j.tracks.ListChannelFiles()
	}
	page, err := s.Render(ctx)
	if err != nil {
		return err
	}
	return j.out.Write(output.ReportFile, page)
}
