package debleed

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// Writer writes one output for each file of a recording.
type Writer struct {
	Files     []string // the name of each input file's output
	Residuals []string // likewise, if residuals are written
	Notes     []string

	recording                *input.Recording
	writers, residualWriters []io.Writer
}

// NewWriter creates the output files in directory, so that a conflict is reported before the fit.
func NewWriter(recording *input.Recording, directory *output.Dir, writeResiduals bool) (w *Writer, err error) {
	for _, f := range recording.Files {
		if !f.Info().Audio {
			return nil, &audio.FileError{Path: f.Path, Err: errNotAudio}
		}
	}
	w = &Writer{recording: recording}
	w.chooseNames(writeResiduals)
	if w.writers, err = directory.CreateAll(w.Files); err != nil {
		return nil, err
	}
	w.residualWriters, err = directory.CreateAll(w.Residuals)
	return w, err
}

// chooseNames names each output after its input. A name that is taken gets a number. Names are compared
// without case, as on Windows and macOS.
func (w *Writer) chooseNames(writeResiduals bool) {
	taken := []string{output.ModelFile, output.ResultFile, output.ReportFile, output.RTTMFile, output.LabelsFile, output.ManifestFile}
	contains := func(names []string, name string) bool {
		return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
	}
	var preferred []string
	for _, f := range w.recording.Files {
		preferred = append(preferred, derivePreferredName(f))
	}
	for i, name := range preferred {
		extension := filepath.Ext(name)
		isAvailable := func() bool {
			isResidualTaken := writeResiduals && contains(slices.Concat(taken, preferred), output.DeriveResidualName(name))
			return !contains(taken, name) && !isResidualTaken && (name == preferred[i] || !contains(preferred, name))
		}
		for number := 2; !isAvailable(); number++ {
			name = fmt.Sprintf("%s_%d%s", strings.TrimSuffix(preferred[i], extension), number, extension)
		}
		if name != preferred[i] {
			text.Appendf(&w.Notes, "%s: its output is %s, because its name conflicts with that of another output", w.recording.Files[i].Path, name)
		}
		w.Files, taken = append(w.Files, name), append(taken, name)
		if writeResiduals {
			w.Residuals, taken = append(w.Residuals, output.DeriveResidualName(name)), append(taken, output.DeriveResidualName(name))
		}
	}
}

// derivePreferredName returns the base name of f, with another extension if its output has another format.
func derivePreferredName(f *audio.File) string {
	name, format := filepath.Base(f.Path), f.Format.Cleaned()
	switch {
	case f.Path == "-":
		return output.CleanedStem + "." + string(format)
	case format != f.Format:
		return strings.TrimSuffix(name, filepath.Ext(name)) + "." + string(format)
	}
	return name
}

// ListChannelFiles returns the name of the output that holds each channel of the recording.
func (w *Writer) ListChannelFiles() (names []string) {
	for i, f := range w.recording.Files {
		names = append(names, slices.Repeat(w.Files[i:i+1], len(f.Info().Channels))...)
	}
	return names
}

// Write subtracts bleed from each file. Channel k of bleed belongs to channel inputIndices[k] of the
// recording, and the other channels are copied.
func (w *Writer) Write(ctx context.Context, bleed *Bleed, inputIndices []int, maxReductionDB float64, reporter progress.Func) error {
	firstChannel := 0
	for i, f := range w.recording.Files {
		channels := make([]int, len(f.Info().Channels))
		for c := range channels {
			channels[c] = slices.Index(inputIndices, firstChannel+c)
		}
		firstChannel += len(channels)
		removed, err := w.recording.MapToFile(bleed.selectChannels(channels, computeRemovedFraction(maxReductionDB)), i)
		if err == nil {
			err = w.writeFile(ctx, i, reporter.WrapReader("writing "+w.Files[i], series.Lazy{Description: f.Info(), Read: removed.ReadAt}))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) writeFile(ctx context.Context, index int, removed series.Reader) error {
	f := w.recording.Files[index]
	notes, err := f.Subtract(ctx, w.writers[index], removed)
	for _, note := range notes {
		text.Appendf(&w.Notes, "%s: %s", w.Files[index], note)
	}
	if err == nil && w.Residuals != nil {
		_, err = audio.Write(ctx, w.residualWriters[index], removed, audio.WriteOptions{Format: audio.WAV, Like: f}) // float32 needs no gain, so there are no notes
	}
	return err
}
