package clean

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/internal/sidecar"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// MarkBad makes Write store the bad channels and the bad segments of the output in file, where its format can hold them.
func (removal *Removal) MarkBad(ctx context.Context, file *audio.File) (notes []string, err error) {
	if removal.Assessment == nil {
		return []string{"nothing was marked: bad channels and bad segments are detected only in EEG and similar biosignals"}, nil
	}
	segments, err := removal.Assessment.FindBadSegments(ctx)
	if err != nil {
		return nil, err
	}
	channels := slices.Sorted(maps.Keys(removal.Assessment.BadChannels))
	if len(channels)+len(segments) == 0 {
		return []string{"there is no bad channel or bad segment to mark"}, nil
	}
	if len(segments) > 0 {
		sampleCount := 0
		for _, segment := range segments {
			sampleCount += segment.To - segment.From
		}
		text.Appendf(&notes, "the output has %s, %.1f s in total", text.FormatCount(len(segments), "bad segment"), float64(sampleCount)/file.Info().Rate)
	}
	if len(sidecar.FindTables(file.Path)) > 0 {
		notes = append(notes, "the BIDS tables do not get the marks, and MNE-BIDS reads them in place of the recording's")
	}
	if removal.Removed == nil { // without a signal to subtract, the file would be copied byte for byte
		removal.Removed = series.Lazy{Description: file.Info(), Read: func(dst series.Block, _ int) error { dst.Clear(); return nil }}
	}
	formatNotes, err := file.MarkBad(channels, segments)
	return append(notes, formatNotes...), err
}

// Write writes file less the removed signal to writers, one for each file of the output called name.
func (removal *Removal) Write(ctx context.Context, file *audio.File, name string, writers []io.Writer, reporter progress.Func) (notes, warnings []string, err error) {
	var watched series.Reader
	var hasMissingSamples atomic.Bool
	if removed := removal.Removed; removed != nil {
		watched = reporter.WrapReader("writing", series.Lazy{Description: removed.Info(), Read: func(dst series.Block, startSample int) error {
			err := removed.ReadAt(dst, startSample)
			for row := 0; row < dst.Rows && !hasMissingSamples.Load(); row++ {
				hasMissingSamples.CompareAndSwap(false, !kernel.IsFinite(dst.Row(row)))
			}
			return err
		}})
	}
	notes, err = file.SubtractAll(ctx, name, writers, watched)
	if hasMissingSamples.Load() {
		warnings = append(warnings, "where one channel has a gap or a glitch, the others are left as they were")
	}
	return notes, warnings, err
}

// CheckOutputName returns an error if the extension of outputPath names another format than the one in
// which a cleaned copy of the input is written.
func CheckOutputName(outputPath, inputPath string, inputFormat audio.Format) error {
	extension, outputFormat := filepath.Ext(outputPath), inputFormat.Cleaned()
	requested, err := audio.FormatOf(outputPath)
	if outputFormat != inputFormat && requested != outputFormat && extension != "" {
		return fmt.Errorf("%s: what ffmpeg decodes is not compressed again, so name the cleaned audio .%s", outputPath, outputFormat)
	}
	if named := audio.Format(strings.ToLower(strings.TrimPrefix(extension, "."))); slices.Contains([]audio.Format{audio.BrainVision, audio.FIF, audio.NPZ, audio.MATLAB}, named) {
		requested, err = named, nil
	}
	if err == nil && outputPath != "-" && requested != outputFormat && !strings.EqualFold(extension, filepath.Ext(inputPath)) {
		return fmt.Errorf("%s: a cleaned recording keeps its format, so name it .%s", outputPath, inputFormat)
	}
	return nil
}
