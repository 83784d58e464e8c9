package output

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/series"
)

// Write adds a file with the given content.
func (d *Dir) Write(name string, content []byte) error {
	w, err := d.Create(name)
	if err != nil {
		return err
	}
	return NewBytesWriteFunc(content)(w)
}

// CreateAll is Create for several files.
func (d *Dir) CreateAll(names []string) (writers []io.Writer, err error) {
	writers = make([]io.Writer, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		writers[i], err = d.Create(names[i])
	}
	return writers, err
}

// WriteResult adds result.json.
func (d *Dir) WriteResult(result any) error {
	data, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	return d.Write(ResultFile, append(data, '\n'))
}

// WriteModel adds model.json.
func (d *Dir) WriteModel(model json.Marshaler) error {
	data, err := model.MarshalJSON()
	if err != nil {
		return err
	}
	return d.Write(ModelFile, append(data, '\n'))
}

// WriteTable adds a CSV file.
func (d *Dir) WriteTable(name string, table [][]string) error {
	w, err := d.Create(name)
	if err != nil {
		return err
	}
	return csv.NewWriter(w).WriteAll(table)
}

// SignalWriter writes signals to a directory in one format, and collects the file names and notes.
type SignalWriter struct {
	Dir      *Dir
	Format   audio.WriteOptions // resolved
	Progress progress.Func
	Runs     []Run // if not nil, each run is written to separate files

	Files, Notes []string
}

// Run is the sample range of a signal that came from one input file, Template, whose metadata the output copies.
type Run struct {
	series.Span
	Template *audio.File
}

// Write stores r as one file or, given several stems, as one file per channel.
func (s *SignalWriter) Write(ctx context.Context, r series.Reader, stems ...string) error {
	if s.Runs == nil {
		return s.writeFiles(ctx, r, stems)
	}
	for i, name := range NewNumberedChannels("run", len(s.Runs)) {
		run, runStems := s.Runs[i], make([]string, len(stems))
		for k, stem := range stems {
			runStems[k] = stem + "_" + name.Name
		}
		s.Format.Like = run.Template
		if err := s.writeFiles(ctx, series.Section(r, run.From, run.To), runStems); err != nil {
			return err
		}
	}
	return nil
}

func (s *SignalWriter) writeFiles(ctx context.Context, r series.Reader, stems []string) (err error) {
	writers := make([]io.Writer, len(stems))
	for i, stem := range stems {
		name := fmt.Sprintf("%s.%s", stem, s.Format.Format)
		s.Files = append(s.Files, name)
		if writers[i], err = s.Dir.Create(name); err != nil {
			return err
		}
	}
	var notes []string
	r = s.Progress.WrapReader("writing", r)
	if len(writers) > 1 {
		notes, err = audio.WriteChannels(ctx, writers, r, s.Format)
	} else {
		notes, err = audio.Write(ctx, writers[0], r, s.Format)
	}
	s.Notes = append(s.Notes, notes...)
	return err
}

// WriteSources stores audio as one file per source, and non-audio signals as a single file.
// referenceChannels names the reference channel of each audio source, or is nil.
func (s *SignalWriter) WriteSources(ctx context.Context, sources series.Reader, referenceChannels []string) error {
	if s.Format.Format.IsAudio() {
		return s.Write(ctx, AddChannelTitles(sources, referenceChannels), sources.Info().Names()...)
	}
	return s.Write(ctx, sources, SourcesStem)
}

// AddChannelTitles gives the sources names such as "Boom (source_01)", which an audio editor displays.
func AddChannelTitles(sources series.Reader, referenceChannels []string) series.Reader {
	channels := slices.Clone(sources.Info().Channels)
	for i, channel := range referenceChannels {
		if channel != "" {
			channels[i].Name = fmt.Sprintf("%s (%s)", channel, channels[i].Name)
		}
	}
	return series.Renamed(sources, channels)
}

// WriteDecomposition stores a recording with its ICA weights.
func (s *SignalWriter) WriteDecomposition(ctx context.Context, decomposition audio.Decomposition) error {
	return decomposition.Write(ctx, DecompositionFile, func(name string) (io.Writer, error) {
		s.Files = append(s.Files, name)
		return s.Dir.Create(name)
	})
}

// WriteToStdout stores r as one file on standard output.
func (s *SignalWriter) WriteToStdout(ctx context.Context, guard *InputGuard, r series.Reader) error {
	out, err := OpenFile("-", false, guard)
	if err != nil {
		return err
	}
	return out.Commit(func(w io.Writer) (err error) {
		s.Notes, err = audio.Write(ctx, w, r, s.Format)
		return err
	})
}
