package bss

import (
	"cmp"
	"context"
	"encoding/json"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/bids"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/job/pages"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/option"
)

// BatchOptions say what to do with each file of a batch. The zero value separates them.
// Progress is that of the whole batch, Observe is not called, and Force redoes every file.
type BatchOptions struct {
	FileOptions
	// Clean, if set, cleans each file in place of separating it.
	Clean *Removal
	// Match keeps, of the files in directories, those whose names match one of these
	// patterns, such as "*.edf". By default it keeps all that hold signals.
	Match []string
	// Reference, if set, is a directory of true sources under the recordings' names, against which each file is scored.
	Reference string
	// BIDS takes the one path as the root of a BIDS study, and writes its cleaned recordings as a derivative.
	BIDS bool
	// Jobs is the number of files that are processed concurrently. By default it is one for each core,
	// and fewer when files are large, so that memory is that of one large file.
	Jobs int
	// Shard, counted from 1, selects one of Shards disjoint subsets of the files.
	// Shards may run concurrently, with the same output directory.
	Shard, Shards int
}

// Validate reports options that are unknown, or that contradict each other.
func (o BatchOptions) Validate() error {
	for _, pattern := range o.Match {
		if _, err := filepath.Match(pattern, ""); err != nil || strings.Contains(pattern, "/") {
			return option.Invalid("match", "%q is not a pattern for a file's name, such as *.edf", pattern)
		}
	}
	switch {
	case o.Jobs < 0:
		return option.Invalid("jobs", "cannot run %d jobs", o.Jobs)
	case (o.Shard != 0 || o.Shards != 0) && (o.Shard < 1 || o.Shard > o.Shards):
		return option.Invalid("shard", "there is no shard %d of %d: they are numbered from 1", o.Shard, o.Shards)
	case o.Clean == nil && o.BIDS:
		return option.Invalid("remove", "a BIDS derivative holds cleaned recordings, so say what to remove")
	case o.Clean == nil:
		return o.FileOptions.Validate()
	case o.Reference != "":
		return option.Invalid("reference", "a cleaned recording has no sources to score against references")
	case o.Debleed || o.MaxReduction != 0 || o.Residual || o.Activity:
		return option.Invalid("remove", "removing sources cannot be combined with debleed or activity")
	case o.Track:
		return option.Invalid("track", "cleaning needs time-invariant mixing, and cannot track it")
	case o.Format != "" || o.Encoding != "" || o.Images || o.NoSources:
		return option.Invalid("format", "a cleaned recording keeps its format and encoding, and has no images")
	}
	return o.cleanOptions().Validate()
}

func (o BatchOptions) cleanOptions() CleanOptions {
	return CleanOptions{Options: o.Options, Read: o.Read, Remove: *o.Clean, Report: o.Report}
}

// Batch separates or cleans every recording in the given files, directories and globs.
// Each gets a subdirectory of directory, and a row in summary.csv there. A file that
// cannot be processed is not an error: see its row.
//
// Files whose outputs are up to date are not redone, so a batch that was stopped can
// be run again. Only outputs that Batch wrote are replaced, unless o.Force is set.
func Batch(ctx context.Context, paths []string, directory string, o BatchOptions) (*BatchResult, error) {
	b, err := newBatchJob(directory, o)
	if err != nil {
		return nil, err
	}
	find := batch.FindFiles
	if o.BIDS {
		find = bids.FindFiles
	}
	files, err := find(paths, o.Match, directory)
	if err == nil {
		files, err = batch.ReferenceDirectory(o.Reference).SelectRecordings(files)
	}
	if err == nil {
		files, err = b.state.PlanFiles(files, paths, o.Shard, o.Shards)
	}
	if err != nil {
		return nil, err
	}
	summary, err := batch.OpenSummary(directory, o.Shard, o.Shards, o.Report, o.Force)
	if err != nil {
		return nil, err
	}
	defer summary.Discard()
	result := batch.ProcessFiles(ctx, files, o.Jobs, b.state, func(file batch.File, out *output.Dir) (batch.Row, error) {
		return b.processFile(ctx, file, out)
	}, o.Progress)
	o.scoreRows(ctx, result, directory)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(result.Rows) == 0 && o.Shards == 0:
		return nil, batch.NewNoRecordingsError(paths)
	}
	err = summary.Commit(result, func() []byte { return pages.RenderBatch(result, strings.Join(paths, ", ")) })
	return mirror.Convert[*BatchResult](result), err
}

// batchJob holds what all the files of a batch share.
type batchJob struct {
	BatchOptions
	savedModel *Model
	state      batch.State[batch.Row]
}

func newBatchJob(directory string, o BatchOptions) (b *batchJob, err error) {
	if directory == "" || directory == "-" {
		return nil, option.Invalid("output", "the output of a batch is a directory, and needs a name")
	}
	if err := o.Validate(); err != nil {
		return nil, err
	}
	b = &batchJob{BatchOptions: o, state: batch.State[batch.Row]{Dir: directory, Force: o.Force}}
	b.Progress, b.Observe = nil, nil
	if o.Clean != nil {
		b.state.Inputs = []string{resolveModelPath(o.Clean.Model)}
		if b.savedModel, err = o.cleanOptions().loadModel(); err != nil {
			return nil, err
		}
	}
	if b.savedModel != nil {
		b.Read.Fitted = b.savedModel.Channels
	}
	b.state.Settings, err = b.encodeSettings()
	return b, err
}

// encodeSettings returns JSON for everything that determines a file's outputs, other than the file itself.
func (b *batchJob) encodeSettings() ([]byte, error) {
	s := struct {
		FileOptions
		Custom string   `json:"custom,omitempty"`
		Clean  *Removal `json:"clean,omitempty"`
		Model  uint32   `json:"model_checksum,omitempty"`
		BIDS   bool     `json:"bids,omitempty"`
	}{FileOptions: b.FileOptions, Custom: b.Custom.Name, Clean: b.Clean, BIDS: b.BIDS}
	if b.savedModel != nil {
		encoded, err := b.savedModel.MarshalJSON()
		if err != nil {
			return nil, err
		}
		s.Model = crc32.ChecksumIEEE(encoded)
	}
	return json.Marshal(s)
}

// processFile writes the outputs for one file.
func (b *batchJob) processFile(ctx context.Context, file batch.File, out *output.Dir) (batch.Row, error) {
	if file.Kind == batch.Sidecar {
		return batch.Row{}, bids.CopyMetadata(ctx, file.Path, out)
	}
	j, err := b.openJob(ctx, out.Guard, []string{file.Path}, out)
	if err != nil {
		return batch.Row{}, err
	}
	defer j.closeInput()
	j.batchReportPath = file.ResolveReportLink(b.Shards > 0)
	if b.Clean != nil {
		name := output.CleanedStem + "." + string(j.in.Files[0].Format.Cleaned())
		if file.Partition != nil {
			name = file.Partition.Name
		}
		c := &cleanJob{CleanOptions: b.cleanOptions(), model: b.savedModel}
		return c.writeBatchOutputs(ctx, j, name)
	}
	result, err := j.separate(ctx)
	if err != nil {
		return batch.Row{}, err
	}
	return result.toBatchRow(), nil
}

// writeBatchOutputs writes the cleaned recording, the model that was used, and result.json.
func (c *cleanJob) writeBatchOutputs(ctx context.Context, j *fileJob, name string) (row batch.Row, err error) {
	c.in = j.in
	if err := c.plan(ctx); err != nil {
		return row, j.in.WrapError(err)
	}
	writers, err := j.out.CreateAll(j.in.Files[0].Names(name))
	if err == nil {
		err = c.writeCleaned(ctx, name, writers)
	}
	if err == nil && c.model != nil {
		err = j.out.WriteModel(c.model)
	}
	if err == nil && c.Report {
		var page []byte
		if page, err = c.renderReport(ctx, j.out.Path(output.ModelFile), j.out.Path(name), j.batchReportPath); err == nil {
			err = j.out.Write(output.ReportFile, page)
		}
	}
	info := j.in.Info()
	row = batch.Row{Verdict: batch.StatusNotEvaluated, Channels: len(info.Channels), Frames: info.Frames, Rate: info.Rate}
	if c.result.Separation != nil {
		row = c.result.Separation.toBatchRow()
	}
	if c.result.Artifacts != nil {
		row.Verdict, row.Reasons, row.Artifacts = quality.Status(c.result.Verdict), c.result.Reasons, &c.removal.Cleaning.Summary
	}
	row.Removed, row.Warnings, row.Notes = c.result.Removed, c.result.Warnings, c.result.Notes
	return row, cmp.Or(err, j.out.WriteResult(c.result))
}

func (r *Result) toBatchRow() batch.Row {
	worst := slices.MinFunc(r.Sources, func(a, b Source) int { return cmp.Compare(a.PredictedSIR, b.PredictedSIR) })
	return batch.Row{
		Verdict: quality.Status(r.Verdict), Reasons: r.Reasons, Warnings: r.Warnings, Notes: r.Notes,
		Channels: r.Channels, Frames: r.Frames, Rate: r.Rate, Sources: len(r.Sources), WorstSIR: worst.PredictedSIR,
	}
}
