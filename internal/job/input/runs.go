package input

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// Run is one of several files that hold the same channels at different times.
type Run struct {
	File string `json:"file"`
	// Span is the run's sample range in the concatenated recording.
	series.Span
}

// findCommonRunChannels returns the channel names common to all files if the files are runs, and
// otherwise nil. Runs are non-audio files with named channels, of which at least two, and at least
// 3/4 of the largest file's, are common: a run may omit a few channels or mark them as bad.
func (in *Recording) findCommonRunChannels() []string {
	common, maxChannelCount := in.Files[0].Info().Names(), 0
	for _, f := range in.Files {
		info := f.Info()
		if info.Audio || !info.Named {
			return nil
		}
		common, maxChannelCount = slices.DeleteFunc(common, func(name string) bool { return findChannelIndex(info.Names(), name) < 0 }), max(maxChannelCount, len(info.Channels))
	}
	if len(common) < 2 || 4*len(common) < 3*maxChannelCount {
		return nil
	}
	return common
}

// concatenateRuns concatenates the named channels of the files in time. Each run is shifted to the
// first run's channel means; otherwise the steps at the boundaries would be separated as a source.
func (in *Recording) concatenateRuns(ctx context.Context, names []string) error {
	var runs []series.Reader
	var info series.Info
	var firstMeans []float64
	for i, f := range in.Files {
		fileInfo := f.Info()
		indices, _ := MatchChannels(names, true, fileInfo)
		run, notes, err := preprocess.MaskFills(ctx, series.Select(f, indices))
		if err != nil {
			return err
		}
		means, err := estimateMeans(ctx, run)
		if err != nil {
			return err
		}
		if i == 0 {
			info, firstMeans = run.Info(), means
			info.Frames, info.Bad = 0, nil
		}
		if err := checkRunCompatible(info, run.Info()); err != nil {
			return fmt.Errorf("%s has the channels of %s, and so is treated as another run, but %w", f.Path, in.Files[0].Path, err)
		}
		if excluded := slices.DeleteFunc(fileInfo.Names(), func(name string) bool { return findChannelIndex(names, name) >= 0 }); len(excluded) > 0 {
			text.Appendf(&notes, "excluded %s, which not every run has", text.FormatList(excluded))
		}
		runs = append(runs, series.Map(run, run.Info(), func(dst, src series.Block) {
			for c := range dst.Rows {
				kernel.Affine(dst.Row(c), src.Row(c), 1, float32(firstMeans[c]-means[c]))
			}
		}))
		for _, badSpan := range fileInfo.Bad {
			info.Bad = append(info.Bad, series.Span{From: info.Frames + badSpan.From, To: info.Frames + badSpan.To})
		}
		in.Runs, in.Notes = append(in.Runs, Run{f.Path, series.Span{From: info.Frames, To: info.Frames + fileInfo.Frames}}), append(in.Notes, prefixWithPath(f.Path, notes)...)
		info.Frames += fileInfo.Frames
	}
	text.Appendf(&in.Notes, "the %d files have the same channel names, so they are concatenated as runs with one separation model", len(runs))
	in.overlapEnd, in.Reader = info.Frames, series.Lazy{Description: info, Read: func(dst series.Block, startSample int) (err error) {
		for i, run := range in.Runs {
			if from, to := max(run.From, startSample), min(run.To, startSample+dst.Cols); from < to && err == nil {
				err = runs[i].ReadAt(dst.Slice(from-startSample, to-startSample), from-run.From)
			}
		}
		return err
	}}
	return nil
}

// checkRunCompatible returns an error if run differs from first in sample rate, epoch length or units.
func checkRunCompatible(first, run series.Info) error {
	if run.Rate != first.Rate {
		return fmt.Errorf("its rate is %g, not %g", run.Rate, first.Rate)
	}
	if run.Epoch != first.Epoch {
		return errors.New("its epoch length differs")
	}
	for c, channel := range run.Channels {
		microNormalizer := strings.NewReplacer("µ", "u", "μ", "u")
		if unit, firstUnit := microNormalizer.Replace(channel.Unit), microNormalizer.Replace(first.Channels[c].Unit); unit != "" && firstUnit != "" && unit != firstUnit {
			return fmt.Errorf("its %s is in %s, not %s", channel.Name, channel.Unit, first.Channels[c].Unit)
		}
	}
	return nil
}

// estimateMeans returns the mean of each channel, excluding Channel.Offset, over the training set.
func estimateMeans(ctx context.Context, r series.Reader) ([]float64, error) {
	trainingSet, err := preprocess.BuildTrainingSet(ctx, r, preprocess.Options{})
	if err != nil {
		return nil, err
	}
	means := make([]float64, len(trainingSet.Info.Channels))
	for k, c := range trainingSet.Channels {
		means[c] = kernel.Sum(trainingSet.X.Row(k)) / float64(max(1, trainingSet.X.Cols))
	}
	return means, nil
}
