package bss

import (
	"cmp"
	"context"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/job/pages"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Compare ranks methods of instantaneous unmixing on r, which is read and whitened once. Each
// trial has its own random initialization. reference holds the true sources; if it is nil, the
// ranking is by prediction alone. A method that diverges is a failed row, not an error.
func Compare(ctx context.Context, r, reference series.Reader, o CompareOptions) (*Comparison, error) {
	if err := r.Info().Validate(); err != nil {
		return nil, err
	}
	c, err := compare.RankOnRecording(ctx, r, reference, o.toInternal())
	return mirror.Convert[*Comparison](c), err
}

// CompareFamilies is [Compare] on generated signals. Each trial has new sources, and a
// new mixing matrix.
func CompareFamilies(ctx context.Context, s Synthetic, o CompareOptions) (*Comparison, error) {
	c, err := compare.RankOnSynthetic(ctx, compare.Synthetic(s), o.toInternal())
	return mirror.Convert[*Comparison](c), err
}

// CompareFileOptions adjust [CompareFiles]. The zero value works.
type CompareFileOptions struct {
	CompareOptions
	// References are files, or directories of files, each channel of which is a true source. For
	// a directory of recordings it is one directory, with the references under the recordings' names.
	References []string
	Read       audio.Options // its choice of channels applies to the input alone
	Synthetic  Synthetic     // used if there is no input
	Report     bool          // also write report.html
	Force      bool          // replace the outputs of an earlier run
}

// Validate reports options that are unknown or out of range.
func (o CompareFileOptions) Validate() error {
	return cmp.Or(o.CompareOptions.Validate(), o.Read.Validate(), o.Synthetic.Validate())
}

// CompareFiles is [Compare] on the recording in the given files or, if there are none,
// [CompareFamilies]. If a path is a directory, it ranks over all the recordings in paths, and one that
// fails is not an error: see Files. Unless directory is empty it writes there, atomically, ranking.csv,
// result.json and, for a directory of recordings, files.csv.
func CompareFiles(ctx context.Context, paths []string, directory string, o CompareFileOptions) (c *Comparison, err error) {
	switch err := o.Validate(); {
	case err != nil:
		return nil, err
	case o.Report && directory == "":
		return nil, option.Invalid("output", "a report needs an output directory")
	case len(paths) == 0 && len(o.References) > 0:
		return nil, option.Invalid("reference", "a reference needs an input to go with it")
	}
	in := compare.Input{Paths: paths, References: o.References, Read: o.Read, ReadReference: deriveReferenceOptions(o.Read), Guard: new(output.InputGuard)}
	if err := in.Open(ctx, directory); err != nil {
		return nil, err
	}
	defer in.Close()
	var out *output.Dir
	if directory != "" {
		names := FileOptions{Report: o.Report}.listOutputNames(output.RankingFile, output.ResultFile)
		if out, err = output.OpenDir(directory, in.Guard, output.Options{Overwrite: output.ChooseOverwritePolicy(o.Force), Names: names}); err != nil {
			return nil, err
		}
		defer out.Discard()
	}
	var result *compare.Result
	if len(paths) > 0 {
		result, err = in.Rank(ctx, o.toInternal())
	} else {
		result, err = compare.RankOnSynthetic(ctx, compare.Synthetic(o.Synthetic), o.toInternal())
	}
	if c = mirror.Convert[*Comparison](result); err != nil || out == nil {
		return c, cmp.Or(err, in.Guard.VerifyUnchanged())
	}
	if o.Report {
		err = out.Write(output.ReportFile, pages.RenderComparison(result, o.Speller))
	}
	if err == nil && len(c.Files) > 0 {
		err = out.WriteTable(output.RecordingsFile, result.FileTable())
	}
	if err := cmp.Or(err, out.WriteTable(output.RankingFile, result.Table()), out.WriteResult(c)); err != nil {
		return nil, err
	}
	return c, out.Commit()
}
