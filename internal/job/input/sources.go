package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// OpenSources opens files, and directories of files, as a set of source signals. Unlike
// Open it does not synchronize them, and it zero-pads each to the length of the longest.
func OpenSources(ctx context.Context, guard *output.InputGuard, paths []string, options audio.Options) (*Recording, error) {
	options.Sources = true
	recording := new(Recording)
	err := errors.New("there is no input")
	for _, path := range paths {
		if err = recording.addSourceFiles(ctx, guard, path, options); err != nil {
			break
		}
	}
	if err == nil {
		err = recording.stackSourceFiles()
	}
	if err != nil {
		recording.Close()
		return nil, err
	}
	return recording, nil
}

// addSourceFiles opens the file at path, or the source files in the directory at path.
func (in *Recording) addSourceFiles(ctx context.Context, guard *output.InputGuard, path string, options audio.Options) error {
	files, err := listSourceFiles(path)
	for _, file := range files {
		opened, err := Open(ctx, guard, []string{file}, options)
		if err != nil {
			return err
		}
		in.Files, in.Notes, in.Warnings = append(in.Files, opened.Files...), append(in.Notes, opened.Notes...), append(in.Warnings, opened.Warnings...)
	}
	return err
}

// stackSourceFiles stacks the channels of all files into in.Reader.
func (in *Recording) stackSourceFiles() error {
	longest := slices.MaxFunc(in.Files, func(a, b *audio.File) int { return cmp.Compare(a.Info().Frames, b.Info().Frames) })
	info := longest.Info()
	// series.Stack takes its length from its first reader, which here has no channels.
	readers := []series.Reader{series.Signal{Block: series.NewBlock(0, info.Frames)}}
	info.Channels = nil
	for _, f := range in.Files {
		fileInfo := f.Info()
		if err := checkSameRate(longest, f); err != nil {
			return err
		}
		if fileInfo.Frames < info.Frames {
			in.Notes = append(in.Notes, fmt.Sprintf("%s: padded with %d samples of silence, to the length of %s", f.Path, info.Frames-fileInfo.Frames, longest.Path))
		}
		readers = append(readers, f)
		for _, channel := range fileInfo.Channels {
			channel.Name = in.formatChannelName(f, channel.Name)
			info.Channels = append(info.Channels, channel)
		}
	}
	if len(info.Channels) > series.MaxChannels {
		return fmt.Errorf("the files have %d channels together, and the limit is %d", len(info.Channels), series.MaxChannels)
	}
	in.Reader = series.Lazy{Description: info, Read: series.Stack(readers...).ReadAt}
	return nil
}

// ChannelsPerFile returns the channel count if there are several files and all have the same count, and otherwise 1.
func (in *Recording) ChannelsPerFile() int {
	channelCount := len(in.Files[0].Info().Channels)
	if len(in.Files) == 1 || slices.ContainsFunc(in.Files, func(f *audio.File) bool { return len(f.Info().Channels) != channelCount }) {
		return 1
	}
	return channelCount
}

// AsSources returns the stacked signals. If each file is one multichannel source of
// channelsPerSource channels, every channel is named after its file.
func (in *Recording) AsSources(channelsPerSource int) series.Reader {
	if channelsPerSource == 1 || channelsPerSource != in.ChannelsPerFile() {
		return in
	}
	renamed := slices.Clone(in.Info().Channels)
	for c := range renamed {
		renamed[c].Name = in.formatFileName(in.Files[c/channelsPerSource])
	}
	return series.Renamed(in, renamed)
}

// formatFileName returns the base name of f, or its full path if another file has the same base name.
func (in *Recording) formatFileName(f *audio.File) string {
	name := filepath.Base(f.Path)
	if slices.ContainsFunc(in.Files, func(g *audio.File) bool { return g != f && filepath.Base(g.Path) == name }) {
		return f.Path
	}
	return name
}

// formatChannelName returns the shortest of "file", "channel" and "file:channel" that identifies a channel of f.
func (in *Recording) formatChannelName(f *audio.File, channel string) string {
	name := in.formatFileName(f)
	switch {
	case len(f.Info().Channels) == 1:
		return name
	case len(in.Files) == 1:
		return channel
	}
	return name + ":" + channel
}

// ExpandImagePaths replaces each directory in paths with the source image files that a separation wrote there, if any.
func ExpandImagePaths(paths []string) (expanded []string) {
	for _, path := range paths {
		signalPaths, _ := listSignalFiles(path) // opening it reports any error
		if images := filterByStem(signalPaths, output.ImageStem); len(images) > 0 {
			expanded = append(expanded, images...)
		} else {
			expanded = append(expanded, path)
		}
	}
	return expanded
}

// listSourceFiles expands path to a list of files. A directory expands to its separated sources
// if it holds the output of a separation, and otherwise to all its signal files, except the residuals of others.
func listSourceFiles(path string) ([]string, error) {
	if stat, err := os.Stat(path); err != nil || !stat.IsDir() {
		return []string{path}, nil // opening it reports any error
	}
	signalPaths, err := listSignalFiles(path)
	var residualPaths []string
	for _, signalPath := range signalPaths {
		residualPaths = append(residualPaths, output.DeriveResidualName(signalPath))
	}
	signalPaths = slices.DeleteFunc(signalPaths, func(signalPath string) bool { return slices.Contains(residualPaths, signalPath) })
	if sources := filterByStem(signalPaths, output.SourcesStem, output.SourceStem); len(sources) > 0 {
		return sources, err
	}
	return signalPaths, err
}

// listSignalFiles returns the non-hidden files in directory that have the extension of a signal format.
func listSignalFiles(directory string) (paths []string, err error) {
	entries, err := os.ReadDir(directory)
	extensions, _ := audio.Extensions()
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) && !entry.IsDir() && name[0] != '.' {
			paths = append(paths, filepath.Join(directory, name))
		}
	}
	if err == nil && paths == nil {
		err = fmt.Errorf("%s contains no file with the extension of a signal format: %s", directory, text.FormatList(extensions))
	}
	return paths, err
}

// filterByStem returns the paths whose [output.ParseStem] is one of stems, in numeric order.
func filterByStem(paths []string, stems ...string) []string {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !slices.Contains(stems, output.ParseStem(filepath.Base(path))) })
	slices.SortStableFunc(paths, func(a, b string) int { return len(a) - len(b) }) // 99 before 100
	return paths
}
