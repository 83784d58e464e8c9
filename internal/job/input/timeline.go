package input

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/analysis/clocksync"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// Timeline says how simultaneous files are combined. By default they are aligned, at the first file's sample rate.
type Timeline struct {
	NoAlign    bool // the files are synchronous
	UseMaxRate bool // resample to the highest rate, so that no file loses bandwidth
}

// Alignment describes how a file was synchronized with the first file's timeline.
type Alignment struct {
	File string `json:"file"`
	// Offset is the file's start time relative to the first file's, in seconds.
	Offset float64 `json:"offset_s"`
	// Drift is how much faster its sample clock ran than the first file's, in parts per million.
	Drift float64 `json:"drift_ppm"`
	// Drops lists the positions at which it dropped or repeated samples.
	Drops []clocksync.Drop `json:"drops,omitempty"`
}

// resampleToCommonRate returns the files at one sample rate. Only audio is
// resampled; any other rate mismatch is an error.
func (in *Recording) resampleToCommonRate(useMaxRate bool) ([]series.Reader, error) {
	target, targetName, readers := in.Files[0], "the first file's", make([]series.Reader, len(in.Files))
	for _, f := range in.Files {
		if useMaxRate && f.Info().Rate > target.Info().Rate {
			target, targetName = f, "the highest rate,"
		}
	}
	for i, f := range in.Files {
		fileInfo, rate := f.Info(), target.Info().Rate
		readers[i] = f
		err := checkSameRate(target, f)
		if err != nil && fileInfo.Audio && target.Info().Audio {
			if readers[i], err = clocksync.Resample(f, rate); err != nil {
				return nil, &audio.FileError{Path: f.Path, Err: err}
			}
			text.Appendf(&in.Notes, "%s: resampled from %g Hz to %s %g Hz", f.Path, fileInfo.Rate, targetName, rate)
		}
		if err != nil {
			return nil, err
		}
	}
	return readers, nil
}

// stackSynchronized synchronizes the files with the first, and stacks their channels under unique names.
func (in *Recording) stackSynchronized(ctx context.Context, timeline Timeline) error {
	readers, err := in.resampleToCommonRate(timeline.UseMaxRate)
	if err != nil {
		return err
	}
	var joined series.Reader
	corrections := make([]clocksync.Correction, len(readers))
	if timeline.NoAlign {
		joined = clocksync.Stack(readers, corrections)
	} else if joined, corrections, err = clocksync.Align(ctx, readers); err != nil {
		return err
	}
	in.corrections, in.repairedLength = corrections, joined.Info().Frames
	joined = restoreFirstFileDrops(joined, corrections)
	info := joined.Info()
	info.Channels, in.overlapEnd = nil, info.Frames
	for i, f := range in.Files {
		correction, fileInfo := corrections[i], readers[i].Info()
		in.resampledLengths = append(in.resampledLengths, fileInfo.Frames)
		in.OverlapStart, in.overlapEnd = max(in.OverlapStart, correction.From), min(in.overlapEnd, correction.To)
		if correction.IsNeeded() {
			in.Alignments = append(in.Alignments, Alignment{f.Path, correction.Offset, correction.Drift, correction.Drops})
			in.Notes = append(in.Notes, prefixWithPath(f.Path, describeCorrection(correction, i == 0))...)
		}
		for _, misfit := range correction.Mismatches {
			text.Appendf(&in.Warnings, "%s: could not be synchronized with the first file from %.1f s to %.1f s, though their audio is correlated; the sources may not be separated in that interval", f.Path, misfit.From, misfit.To)
		}
		if uncoveredSamples := info.Frames - (correction.To - correction.From); uncoveredSamples > info.Frames/1000+int(math.Abs(correction.Drift)*1e-6*float64(info.Frames)) { // more than clock drift alone accounts for
			in.Warnings = append(in.Warnings, fmt.Sprintf("%s: covers only samples %d to %d of the recording's %d; outside them the sources are not separated", f.Path, correction.From, correction.To-1, info.Frames))
		}
		if headSeconds := -correction.Offset; headSeconds > 0 {
			text.Appendf(&in.Notes, "%s: its first %.3f s precede the first file, and are not processed; name it first to include them", f.Path, headSeconds)
		}
		info.Named = info.Named && fileInfo.Named
		for _, channel := range fileInfo.Channels {
			if !fileInfo.Named && len(fileInfo.Channels) == 1 {
				channel.Name = filepath.Base(f.Path)
			} else if !fileInfo.Named {
				channel.Name = filepath.Base(f.Path) + ":" + channel.Name
			}
			if slices.Contains(info.Names(), channel.Name) {
				channel.Name += fmt.Sprintf("#%d", i+1)
			}
			info.Channels = append(info.Channels, channel)
		}
	}
	in.Reader = series.Lazy{Description: info, Read: joined.ReadAt}
	return nil
}

// restoreFirstFileDrops applies the first file's sample drops to every channel of repaired, so that the
// outputs stay aligned with that file as stored. It shifts From and To of corrections to match.
func restoreFirstFileDrops(repaired series.Reader, corrections []clocksync.Correction) series.Reader {
	drops := corrections[0].Drops
	if len(drops) == 0 {
		return repaired
	}
	spans, shift := []series.Span{{}}, 0
	for _, drop := range drops {
		spans[len(spans)-1].To = drop.Frame + shift
		shift += drop.Frames
		spans = append(spans, series.Span{From: max(0, drop.Frame+shift)})
		for i := range corrections {
			for _, bound := range []*int{&corrections[i].From, &corrections[i].To} {
				if *bound > drop.Frame {
					*bound = max(drop.Frame, *bound-drop.Frames)
				}
			}
		}
	}
	spans[len(spans)-1].To = repaired.Info().Frames
	return subsample.ConcatSpans(repaired, spans, 0)
}

// describeCorrection returns a note for each correction that was applied to a file.
func describeCorrection(correction clocksync.Correction, isFirstFile bool) (notes []string) {
	if correction.Offset != 0 || correction.Drift != 0 {
		text.Appendf(&notes, "corrected a start offset of %+.3f s and clock drift of %+.1f ppm", correction.Offset, correction.Drift)
		if len(correction.Mismatches) > 0 {
			notes[0] += ", which fits only part of the file"
		}
	}
	for _, drop := range correction.Drops {
		amount := fmt.Sprintf("%s (%.1f ms)", text.FormatCount(max(drop.Frames, -drop.Frames), "sample"), 1000*math.Abs(drop.Length))
		if !drop.Exact {
			amount = "about " + amount
		}
		if isFirstFile {
			text.Appendf(&notes, "slipped by %s at %.2f s; the other files were shifted to match", amount, drop.Time)
		} else if drop.Frames > 0 {
			text.Appendf(&notes, "lost %s at %.2f s; they were replaced with silence", amount, drop.Time)
		} else {
			text.Appendf(&notes, "had %s too many at %.2f s; they were removed", amount, drop.Time)
		}
	}
	return notes
}

// MapToFile maps r, a signal on the recording's timeline, to the sample rate, timeline and length of Files[index].
// It is zero where the file has samples that the recording does not.
func (in *Recording) MapToFile(r series.Reader, index int) (series.Reader, error) {
	if in.corrections == nil {
		return r, nil
	}
	info := in.Files[index].Info()
	if index > 0 { // the recording has the first file's drops
		first := clocksync.Correction{Drops: in.corrections[0].Drops, To: in.repairedLength}
		r = in.corrections[index].Revert(first.Apply(r, in.repairedLength), in.resampledLengths[index])
	}
	r, err := clocksync.Resample(r, info.Rate)
	if err != nil {
		return nil, err
	}
	return clocksync.Correction{To: info.Frames}.Apply(r, info.Frames), nil
}
