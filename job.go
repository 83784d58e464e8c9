package bss

import (
	"context"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/debleed"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/option"
)

// fileJob is an open input with its output directory.
type fileJob struct {
	FileOptions
	guard           *output.InputGuard
	in              *input.Recording
	out             *output.Dir // nil if there is no directory
	signals         output.SignalWriter
	trackedSources  *spool.Signal
	tracks          *debleed.Writer // in place of signals, if Debleed is set
	bleed           *debleed.Bleed
	batchReportPath string // relative to the output directory; empty outside a batch
}

// listOutputNames adds the report and the activity, if they are requested, to the names of the other outputs.
func (o FileOptions) listOutputNames(others ...string) []string {
	if o.Activity {
		others = append(others, output.RTTMFile, output.LabelsFile)
	}
	if o.Report {
		return append(others, output.ReportFile)
	}
	return others
}

// startJob validates everything that it can before the fit. If directory is "-" there is no output directory.
func (o FileOptions) startJob(ctx context.Context, guard *output.InputGuard, paths []string, directory string, outputOptions output.Options) (j *fileJob, err error) {
	var out *output.Dir
	switch err = o.Validate(); {
	case err != nil:
	case directory != "-":
		outputOptions.Overwrite = output.ChooseOverwritePolicy(o.Force)
		out, err = output.OpenDir(directory, guard, outputOptions)
	case o.NoSources:
		err = option.Invalid("output", "without the sources there is nothing to write to standard output")
	case o.Images || o.Report:
		err = option.Invalid("output", "images and reports need an output directory")
	case o.Debleed || o.Activity:
		err = option.Invalid("output", "debleed and activity need an output directory")
	}
	if err == nil {
		j, err = o.openJob(ctx, guard, paths, out)
	}
	if err != nil {
		out.Discard()
	}
	return j, err
}

// openJob opens the input of a job whose output directory is already open.
func (o FileOptions) openJob(ctx context.Context, guard *output.InputGuard, paths []string, out *output.Dir) (*fileJob, error) {
	in, err := input.Timeline{NoAlign: o.NoAlign, UseMaxRate: o.Debleed}.Open(ctx, guard, paths, o.Read)
	if err != nil {
		return nil, err
	}
	j := &fileJob{FileOptions: o, guard: guard, in: in, out: out}
	if err := j.prepareWriter(); err != nil {
		in.Close()
		return nil, err
	}
	return j, nil
}

// prepareWriter sets up the writer of the signals, and reports an input that the requested outputs do not suit.
func (j *fileJob) prepareWriter() (err error) {
	info := j.in.Info()
	if j.Activity && !(info.Audio && info.Rate > 0) {
		return j.in.WrapError(option.Needed("activity", "who speaks when is found only in audio"))
	}
	if j.Debleed {
		j.tracks, err = debleed.NewWriter(j.in, j.out, j.Residual)
		return err
	}
	j.signals = output.SignalWriter{Dir: j.out, Progress: j.Progress}
	for i, run := range j.in.Runs {
		j.signals.Runs = append(j.signals.Runs, output.Run{Span: run.Span, Template: j.in.Files[i]})
	}
	j.signals.Format, err = audio.WriteOptions{Format: j.Format, Encoding: j.Encoding, Like: j.in.Files[0]}.Resolve(info)
	return j.in.WrapError(err)
}

// commit publishes the outputs atomically.
func (j *fileJob) commit() error {
	if j.out == nil {
		return j.guard.VerifyUnchanged()
	}
	return j.out.Commit()
}

// closeInput does not close the output directory.
func (j *fileJob) closeInput() {
	if j.trackedSources != nil {
		_ = j.trackedSources.Close() // only a temporary file
	}
	if j.bleed != nil {
		_ = j.bleed.Close() // only a temporary file
	}
	j.in.Close()
}

func (j *fileJob) close() {
	j.closeInput()
	j.out.Discard()
}
