package input

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// MatchChannels returns the index in info of each of modelChannels, or -1 for one that is absent.
// Channels are matched by name if hasNames and info.Named are both set, and otherwise by position.
func MatchChannels(modelChannels []string, hasNames bool, info series.Info) ([]int, error) {
	names := info.Names()
	if !hasNames || !info.Named {
		if len(names) != len(modelChannels) {
			return nil, fmt.Errorf("the model has %d channels and the input %d, and there are no channel names to match them by", len(modelChannels), len(names))
		}
		return series.Indices(len(names)), nil
	}
	indices := make([]int, len(modelChannels))
	for c, name := range modelChannels {
		indices[c] = findChannelIndex(names, name)
	}
	return indices, nil
}

// findChannelIndex returns the index of name in names or, failing that, of its only
// case-insensitive match. It returns -1 if there is no match, or an ambiguous one.
func findChannelIndex(names []string, name string) int {
	if exact := slices.Index(names, name); exact >= 0 {
		return exact
	}
	equalsIgnoringCase := func(other string) bool { return strings.EqualFold(other, name) }
	if first := slices.IndexFunc(names, equalsIgnoringCase); !slices.ContainsFunc(names[first+1:], equalsIgnoringCase) {
		return first
	}
	return -1
}

// OpenReferences returns the reference channels that selectors match, on the recording's timeline.
// It reopens the file for patterns, channel numbers and excluded channels; Close closes those handles.
func (in *Recording) OpenReferences(ctx context.Context, selectors []string, options audio.Options) (series.Reader, error) {
	var readers []series.Reader
	info, path := in.Info(), in.Name()
	for _, selector := range selectors {
		if channel := slices.Index(info.Names(), selector); channel >= 0 {
			readers = append(readers, series.Select(in, []int{channel}))
			continue
		}
		if stat, err := os.Stat(path); path == "-" || err != nil || !stat.Mode().IsRegular() {
			channels := slices.DeleteFunc(series.Indices(len(info.Channels)), func(c int) bool { return !montage.Matches(selector, info.Channels[c].Name) })
			if len(channels) == 0 {
				return nil, option.Needed("like", "on a pipe or in memory, %q must be the name of a channel in the fit: %s", selector, text.FormatList(info.Names()))
			}
			readers = append(readers, series.Select(in, channels))
			continue
		}
		options.Include, options.Exclude = []string{selector}, nil
		f, err := audio.Open(ctx, path, options)
		if optionErr, ok := errors.AsType[*option.Error](err); ok && optionErr.Name == "include" {
			optionErr.Name = "like"
		}
		if err != nil {
			return nil, err
		}
		in.referenceFiles, readers = append(in.referenceFiles, f), append(readers, resampleNearest(f, info.Frames))
	}
	return series.Stack(readers...), nil
}

// resampleNearest resamples r to sampleCount samples by nearest-neighbour interpolation, which
// is accurate enough to correlate an EDF signal that has a different sample rate.
func resampleNearest(r series.Reader, sampleCount int) series.Reader {
	info := r.Info()
	if info.Frames == sampleCount {
		return r
	}
	ratio, lastSample := float64(info.Frames)/float64(sampleCount), info.Frames-1
	findNearestSample := func(sample int) int { return min(lastSample, int(math.Round(float64(sample)*ratio))) }
	info.Frames = sampleCount
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		sourceStart := findNearestSample(startSample)
		source := series.NewBlock(dst.Rows, findNearestSample(startSample+dst.Cols-1)-sourceStart+1)
		err := r.ReadAt(source, sourceStart)
		for i := range dst.Rows {
			for t := range dst.Cols {
				dst.Row(i)[t] = source.Row(i)[findNearestSample(startSample+t)-sourceStart]
			}
		}
		return err
	}}
}
