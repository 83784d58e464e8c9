package bss

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"

	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/clean"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Clean returns r without some of its sources, in memory. If remove selects none, it means [Artifacts].
// Its Like takes only names of r's channels.
func Clean(ctx context.Context, r series.Reader, remove Removal, o Options) (series.Signal, *Cleaned, error) {
	if remove.isEmpty() {
		remove.Kinds = []Label{Artifacts}
	}
	c := &cleanJob{Options: o, Remove: remove}
	var err error
	if c.model, err = c.loadModel(); err != nil {
		return series.Signal{}, nil, err
	}
	if c.in, err = input.NewInMemory(ctx, r); err != nil {
		return series.Signal{}, nil, err
	}
	if err := c.plan(ctx); err != nil {
		return series.Signal{}, nil, err
	}
	signal, err := series.Load(ctx, artifact.Subtract(r, c.removal.Removed))
	return signal, &c.result, err
}

// CleanFile writes the recording at path to outputPath, in its own format, without some
// sources. All else is preserved, and with no source to remove the file is copied byte for byte.
// If outputPath is what a [Batch] wrote for path, its other outputs for path are updated, and the batch keeps them.
func CleanFile(ctx context.Context, path, outputPath string, o CleanOptions) (*Cleaned, error) {
	guard := output.NewInputGuard(path, resolveModelPath(o.Remove.Model))
	savedModel, err := o.loadModel()
	if err != nil {
		return nil, err
	}
	file, err := output.OpenFile(outputPath, o.Force, guard)
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	if savedModel != nil {
		o.Read.Fitted = savedModel.Channels
	}
	if override := batch.FindOverride(path, outputPath); override != nil && o.Force {
		file.Discard()
		return o.overrideBatchFile(ctx, override, outputPath, savedModel)
	}
	reportPaths, err := o.listReportPaths(outputPath)
	if err != nil {
		return nil, err
	}
	in, err := input.Open(ctx, guard, []string{path}, o.Read)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	if err := clean.CheckOutputName(outputPath, path, in.Files[0].Format); err != nil {
		return nil, err
	}
	names := in.Files[0].Names(filepath.Base(outputPath))
	recordingFileCount := len(names)
	for _, reportPath := range reportPaths {
		names = append(names, filepath.Base(reportPath))
	}
	if err := file.AddSidecars(names); err != nil {
		return nil, err
	}
	c := &cleanJob{CleanOptions: o, in: in, model: savedModel}
	if err := c.plan(ctx); err != nil {
		return nil, in.WrapError(err)
	}
	err = file.CommitAll(func(writers []io.Writer) error {
		if err := c.writeCleaned(ctx, names[0], writers[:recordingFileCount]); err != nil || !o.Report {
			return err
		}
		return c.writeReport(ctx, outputPath, reportPaths, writers[recordingFileCount:])
	})
	if err != nil {
		return nil, err
	}
	return &c.result, nil
}

// listReportPaths returns the path of the page, if one is requested, and then that of the model, unless a saved one is used.
func (o CleanOptions) listReportPaths(outputPath string) ([]string, error) {
	switch stem := strings.TrimSuffix(outputPath, filepath.Ext(outputPath)); {
	case !o.Report:
		return nil, nil
	case outputPath == "-":
		return nil, option.Invalid("output", "a report needs an output file to be written beside")
	case outputPath == stem+".html":
		return nil, option.Invalid("output", "%s is the name that the report needs", outputPath)
	case o.Remove.Model != "":
		return []string{stem + ".html"}, nil
	default:
		return []string{stem + ".html", stem + "." + output.ModelFile}, nil
	}
}

// writeReport writes the files of listReportPaths.
func (c *cleanJob) writeReport(ctx context.Context, outputPath string, paths []string, writers []io.Writer) error {
	c.result.Report = paths[0]
	page, err := c.renderReport(ctx, cmp.Or(c.Remove.Model, paths[len(paths)-1]), outputPath, "")
	if err == nil && len(writers) > 1 {
		err = json.NewEncoder(writers[1]).Encode(c.model)
	}
	if err == nil {
		_, err = writers[0].Write(page)
	}
	return err
}
