package bss

import (
	"cmp"
	"context"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/job/pages"
	"github.com/bss/bss/internal/job/pca"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// PCA finds the principal or minor components of r, in bounded memory. Missing samples and flat
// channels are excluded, and a long signal is subsampled evenly.
func PCA(ctx context.Context, r series.Reader, o PCAOptions) (*PCAResult, error) {
	if err := r.Info().Validate(); err != nil {
		return nil, err
	}
	fit, err := pca.Fit(ctx, r, pca.Options(o))
	if err != nil {
		return nil, err
	}
	result := mirror.Convert[PCAResult](*fit)
	result.fit = fit
	return &result, nil
}

// PCAFileOptions adjust [PCAFile].
type PCAFileOptions struct {
	PCAOptions
	Read audio.Options
	// Format is that of the projected signals. Default: WAV for audio, else the input's.
	Format audio.Format
	// Report also writes report.html.
	Report bool
	// Force replaces the outputs of an earlier run.
	Force bool
}

// Validate reports options that are unknown, or that contradict each other.
func (o PCAFileOptions) Validate() error {
	return cmp.Or(o.PCAOptions.Validate(), o.fileOptions().Validate())
}

func (o PCAFileOptions) fileOptions() FileOptions {
	return FileOptions{Progress: o.Progress, Read: o.Read, Format: o.Format, Report: o.Report, Force: o.Force}
}

// PCAFileResult is the result of [PCAFile], which it saves as result.json.
type PCAFileResult struct {
	*PCAResult
	Input    string   `json:"input"`
	Warnings []string `json:"warnings,omitempty"` // about corruption of the input
}

// PCAFile runs [PCA] on the file at path. Unless directory is empty it writes there,
// atomically: the projected signals, components.csv, curve.csv and result.json.
func PCAFile(ctx context.Context, path, directory string, o PCAFileOptions) (*PCAFileResult, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	if directory == "-" {
		return nil, option.Invalid("output", "the output is a directory, and cannot be standard output")
	}
	outputOptions := output.Options{Names: o.fileOptions().listOutputNames(output.ComponentsFile, output.CurveFile, output.ResultFile)}
	j, err := o.fileOptions().startJob(ctx, output.NewInputGuard(path), []string{path}, cmp.Or(directory, "-"), outputOptions)
	if err != nil {
		return nil, err
	}
	defer j.close()
	components, err := PCA(ctx, j.in, o.PCAOptions)
	if err != nil {
		return nil, j.in.WrapError(err)
	}
	components.Notes = slices.Concat(j.in.Notes, components.Notes)
	result := &PCAFileResult{components, path, j.in.Warnings}
	if j.out != nil {
		if err := j.writePCA(ctx, result); err != nil {
			return nil, err
		}
	}
	return result, j.commit()
}

func (j *fileJob) writePCA(ctx context.Context, r *PCAFileResult) error {
	projected, err := r.Project(j.in)
	if err == nil {
		err = j.signals.Write(ctx, projected, output.ProjectedStem)
	}
	r.Notes = append(r.Notes, j.signals.Notes...)
	if err == nil && j.Report {
		err = j.out.Write(output.ReportFile, pages.RenderPCA(mirror.Convert[*pca.Result](r.PCAResult), r.Input, r.Warnings))
	}
	return cmp.Or(err, j.out.WriteTable(output.ComponentsFile, r.ComponentTable()), j.out.WriteTable(output.CurveFile, r.CurveTable()), j.out.WriteResult(r))
}
