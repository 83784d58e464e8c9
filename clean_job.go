package bss

import (
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/job/clean"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/pages"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/option"
)

// cleanJob is the cleaning of one recording.
type cleanJob struct {
	CleanOptions
	in         *input.Recording
	model      *Model                  // saved or fitted; nil until one is needed
	components *artifact.Decomposition // nil unless the input is a biosignal recording
	removal    clean.Removal
	result     Cleaned
}

// plan fits or adapts the model, and determines the signal that is to be subtracted.
func (c *cleanJob) plan(ctx context.Context) (err error) {
	c.result = Cleaned{Removed: []int{}, Notes: c.in.Notes, Warnings: c.in.Warnings}
	if c.Remove.isEmpty() {
		return nil
	}
	request := clean.Request{Sources: c.Remove.Sources, Keep: c.Remove.Keep, Kinds: mirror.Convert[[]artifact.Kind](c.Remove.Kinds), Threshold: c.Remove.Threshold}
	removesArtifacts := len(request.Kinds) > 0
	if removesArtifacts {
		if err := biosignal.ValidateInfo(c.in.Info()); err != nil {
			return err
		}
	}
	if len(c.Remove.Like) > 0 {
		if request.References, err = c.in.OpenReferences(ctx, c.Remove.Like, c.Read); err != nil {
			return err
		}
	}
	prepareModel := c.adaptSavedModel
	if c.model == nil {
		prepareModel = c.fitModel
	}
	assumeBiosignal := removesArtifacts
	if !assumeBiosignal {
		if assumeBiosignal, err = pipeline.NeedsBiosignalFit(ctx, c.in, request.References); err != nil {
			return err
		}
	}
	model, err := prepareModel(ctx, assumeBiosignal)
	if err != nil {
		return err
	}
	request.SeparationFailed = c.result.Verdict == Failed
	if c.removal, err = clean.Plan(ctx, c.in, model, c.components, request); err != nil {
		return err
	}
	c.result.setRemoval(c.removal, c.components)
	return nil
}

func (c *cleanJob) fitModel(ctx context.Context, assumeBiosignal bool) (*Model, error) {
	settings := c.pipelineSettings()
	settings.AssumeBiosignal = assumeBiosignal
	f, err := fitRecording(ctx, c.in, settings)
	if err != nil {
		return nil, err
	}
	c.model, c.components = f.model, f.chosen.Components
	c.result.Separation, c.result.Verdict, c.result.Reasons = f.result, f.result.Verdict, f.result.Reasons
	c.result.Notes = slices.Clone(f.result.Notes[:len(f.result.Notes)-len(f.chosen.OutputNotes)]) // no sources are written
	return f.model, nil
}

// adaptSavedModel returns the saved model for the usable channels of the recording.
func (c *cleanJob) adaptSavedModel(ctx context.Context, assumeBiosignal bool) (*Model, error) {
	matrix := c.model.parameters().Matrix
	if c.in.Info().Audio || matrix == nil {
		return c.model, nil
	}
	indices, err := input.MatchChannels(c.model.Channels, c.model.Named, c.in.Info())
	if err != nil {
		return nil, err
	}
	adapted, err := pipeline.AdaptMatrix(ctx, c.in, pipeline.SavedMatrix{Matrix: matrix, ChannelNames: c.model.Channels, InputIndices: indices}, assumeBiosignal)
	if err != nil {
		return nil, err
	}
	c.components, c.result.Notes = adapted.Components, slices.Concat(c.result.Notes, adapted.Notes)
	model := newModel(c.in.Info())
	model.setParameters(pipeline.ParametersOf(adapted.Separator))
	return model, nil
}

// writeCleaned writes the recording to the files that make up the output called name.
func (c *cleanJob) writeCleaned(ctx context.Context, name string, writers []io.Writer) error {
	if c.Remove.MarkBad {
		notes, err := c.removal.MarkBad(ctx, c.in.Files[0])
		if c.result.Notes = append(c.result.Notes, notes...); err != nil {
			return c.in.WrapError(err)
		}
	}
	notes, warnings, err := c.removal.Write(ctx, c.in.Files[0], name, writers, c.Progress)
	c.result.Notes, c.result.Warnings = append(c.result.Notes, notes...), append(c.result.Warnings, warnings...)
	return err
}

// renderReport returns the HTML page. Its commands name modelPath and outputPath, as absolute paths.
func (c *cleanJob) renderReport(ctx context.Context, modelPath, outputPath, batchReportPath string) ([]byte, error) {
	paths := []string{c.in.Name(), outputPath, modelPath}
	for i, path := range paths {
		if absolutePath, err := filepath.Abs(path); err != nil {
			return nil, err
		} else if path != "-" {
			paths[i] = absolutePath
		}
	}
	files := []option.Setting{{Value: paths[0]}, option.Set("output", paths[1]), {Name: "force"}, {Name: "report"}, option.Set("model", paths[2])}
	page := pages.Cleaning{
		Title: c.in.Name(), BatchPath: batchReportPath, Before: progress.Func(c.Progress).WrapReader("drawing", c.in), After: artifact.Subtract(c.in, c.removal.Removed),
		Status: quality.Status(c.result.Verdict), Reasons: c.result.Reasons, Notes: c.result.Notes, Warnings: c.result.Warnings,
		Removed: c.result.Removed, Assessment: c.removal.Assessment, Selection: c.Remove.listSettings(),
		FormatCommand: func(selection ...option.Setting) string {
			return "bss clean " + c.Speller.Spell(slices.Concat(files, c.Read.Settings(), selection)...)
		},
	}
	if c.removal.Cleaning != nil {
		page.Summary = &c.removal.Cleaning.Summary
	}
	return page.Render(ctx)
}
