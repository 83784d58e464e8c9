package compare

import (
	"context"
	"os"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
)

// Input is one recording, in one or more files, or the recordings of a directory.
type Input struct {
	Paths, References   []string
	Read, ReadReference audio.Options
	Guard               *output.InputGuard

	isDirectory        bool
	files              []batch.File // of the directory
	referenceDirectory batch.ReferenceDirectory
	sources            *input.Recording // the true sources of a single recording
}

// Open finds the recordings and their references, and adds them to in.Guard so that no output replaces
// them. It skips the files in outputDirectory, which may be empty. If it succeeds, call Close.
func (in *Input) Open(ctx context.Context, outputDirectory string) (err error) {
	in.sources = new(input.Recording)
	in.isDirectory = slices.ContainsFunc(in.Paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
	if in.isDirectory {
		return in.findRecordings(outputDirectory)
	}
	in.Guard.Add(in.Paths...)
	if len(in.References) > 0 {
		in.sources, err = input.OpenSources(ctx, in.Guard, in.References, in.ReadReference)
	}
	return err
}

// Close closes the references.
func (in *Input) Close() { in.sources.Close() }

// Rank ranks the methods on the recording, or over the recordings of the directory.
func (in *Input) Rank(ctx context.Context, o Options) (*Result, error) {
	if in.isDirectory {
		return o.rank(Synthetic{}, in.Read.Settings(), func(c condition) (*comparison, error) { return in.runOnDirectory(ctx, c) })
	}
	recording, err := input.Open(ctx, in.Guard, in.Paths, in.Read)
	if err != nil {
		return nil, err
	}
	defer recording.Close()
	result, err := o.rank(Synthetic{}, in.Read.Settings(), func(c condition) (*comparison, error) { return in.runOnOpenFiles(ctx, c, recording) })
	if err != nil {
		return nil, recording.WrapError(err)
	}
	return result, nil
}

func (in *Input) runOnOpenFiles(ctx context.Context, c condition, recording *input.Recording) (*comparison, error) {
	run, err := c.runOnRecording(ctx, recording.SliceOverlap(recording.Reader), recording.SliceOverlap(in.sources.Reader), recording.OverlapStart)
	if err != nil {
		return nil, err
	}
	run.Inputs = in.Paths
	run.Notes, run.Warnings = slices.Concat(recording.Notes, in.sources.Notes, run.Notes), slices.Concat(recording.Warnings, in.sources.Warnings, run.Warnings)
	return run, nil
}
