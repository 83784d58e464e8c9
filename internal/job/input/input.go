// Package input opens the files that a job reads, and registers them with the job's
// [output.InputGuard] so that no output overwrites them.
package input

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/analysis/clocksync"
	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Recording is a signal in one file or in several. Several files hold either simultaneous
// channels, or consecutive runs of the same channels.
type Recording struct {
	series.Reader
	Files      []*audio.File
	Alignments []Alignment
	Runs       []Run    // nil unless the files are concatenated in time
	Notes      []string // assumptions made and corrections applied
	Warnings   []string // defects found in the files

	OverlapStart, overlapEnd int // the half-open sample range that every file covers
	referenceFiles           []*audio.File

	// These are set if simultaneous files were stacked.
	corrections      []clocksync.Correction
	resampledLengths []int // of each file, at the recording's sample rate
	repairedLength   int   // of the recording, without the first file's drops
}

// Open opens the files at paths as one recording. Audio from separate recorders is resampled to
// the first file's rate and timeline, with start offsets, clock drift and dropped samples corrected.
// Fill values in non-audio signals become missing samples (NaN).
func Open(ctx context.Context, guard *output.InputGuard, paths []string, options audio.Options) (*Recording, error) {
	return Timeline{}.Open(ctx, guard, paths, options)
}

// Open is like the function [Open], with the settings in timeline.
func (timeline Timeline) Open(ctx context.Context, guard *output.InputGuard, paths []string, options audio.Options) (_ *Recording, err error) {
	if len(paths) == 0 {
		return nil, errors.New("there is no input")
	}
	guard.Add(paths...)
	in := new(Recording)
	defer func() {
		if err != nil {
			in.Close()
		}
	}()
	for _, path := range paths {
		f, err := audio.Open(ctx, path, options)
		if err != nil {
			return nil, err
		}
		guard.Add(f.Companions...)
		in.Files, in.Reader = append(in.Files, f), f
		in.Notes, in.Warnings = append(in.Notes, prefixWithPath(path, f.Notes)...), append(in.Warnings, prefixWithPath(path, f.Warnings)...)
	}
	if commonChannels := in.findCommonRunChannels(); len(paths) > 1 && commonChannels != nil {
		err = in.concatenateRuns(ctx, commonChannels)
	} else if len(paths) > 1 {
		err = in.stackSynchronized(ctx, timeline)
	}
	if err != nil {
		return nil, err
	}
	masked, notes, err := preprocess.MaskFills(ctx, in.Reader)
	if err != nil {
		return nil, err
	}
	in.Reader, in.Notes = masked, append(in.Notes, prefixWithPath(in.Name(), notes)...)
	return in, nil
}

// checkSameRate returns an error if the sample rate of f differs from that of first.
func checkSameRate(first, f *audio.File) error {
	switch rate, expectedRate := f.Info().Rate, first.Info().Rate; {
	case rate == expectedRate:
		return nil
	case rate == 0 || expectedRate == 0:
		return option.Needed("rate", "only one of %s and %s gives a sampling rate, which is %g Hz", first.Path, f.Path, max(rate, expectedRate))
	default:
		return fmt.Errorf("%s has a sample rate of %g Hz, but %s has %g Hz; resample one of them", f.Path, rate, first.Path, expectedRate)
	}
}

// prefixWithPath returns lines, each prefixed with "path: ".
func prefixWithPath(path string, lines []string) (prefixed []string) {
	for _, line := range lines {
		prefixed = append(prefixed, path+": "+line)
	}
	return prefixed
}

// SliceOverlap returns the interval of r, a signal on the recording's timeline, that every file covers.
func (in *Recording) SliceOverlap(r series.Reader) series.Reader {
	if len(in.Files) <= 1 || r == nil {
		return r
	}
	sampleCount := r.Info().Frames
	return series.Section(r, min(in.OverlapStart, sampleCount), min(max(in.OverlapStart, in.overlapEnd), sampleCount))
}

// WrapError wraps err with the file names, unless it is nil or is an [audio.FileError] already.
func (in *Recording) WrapError(err error) error {
	if _, hasPath := errors.AsType[*audio.FileError](err); hasPath || err == nil {
		return err
	}
	return &audio.FileError{Path: in.Name(), Err: err}
}

// Name returns the file paths, separated by commas.
func (in *Recording) Name() string { return strings.Join(in.Paths(), ", ") }

// Paths returns the path of each file.
func (in *Recording) Paths() (paths []string) {
	for _, f := range in.Files {
		paths = append(paths, f.Path)
	}
	return paths
}

// Close closes the files.
func (in *Recording) Close() {
	for _, f := range slices.Concat(in.Files, in.referenceFiles) {
		_ = f.Close() // read-only
	}
}
