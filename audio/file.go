// Package audio reads and writes recordings, both audio and sensor data such as EEG, in each of
// the [Formats].
//
// [Open] presents a file as a series.Reader, and [Write] encodes any series.Reader;
// the memory use of both is independent of the recording's length. [Decoder] and [Encoder]
// process streams of unknown length, such as pipes.
package audio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// File is an open recording. It is a series.Reader of the selected channels, which by
// default exclude time columns, trigger channels and other auxiliary signals.
type File struct {
	Path     string
	Format   Format
	Storage  string   // the sample encoding, such as "16-bit integer"
	Notes    []string // assumptions made and signals excluded
	Warnings []string // defects of the file
	// Companions are the paths of the sidecar files that are read, such as the data and marker files of a header.
	Companions []string

	file *format.File
}

// FileError is a failure to open or read a recording. Its message includes the path.
type FileError struct {
	Path string // "-" for standard input
	Err  error
}

func (e *FileError) Error() string {
	if e.Path == "-" {
		return "standard input: " + e.Err.Error()
	}
	return e.Path + ": " + e.Err.Error()
}

func (e *FileError) Unwrap() error { return e.Err }

// Open opens the recording at path, and detects its format from the content.
// "-" is standard input. Every error except that of [Options.Validate] is a [*FileError].
func Open(ctx context.Context, path string, opts Options) (*File, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	wrapError := func(err error) error {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
			err = pathErr.Err // so that the path appears only once
		}
		return &FileError{path, err}
	}
	if primaryPath := Owner(path); primaryPath != "" {
		return nil, wrapError(fmt.Errorf("is only a part of a recording: open %s", primaryPath))
	}
	f, err := format.Open(ctx, path, wrapError)
	if err != nil {
		return nil, wrapError(err)
	}
	fileFormat := detectFormat(f)
	err = f.Parse(ctx, fileFormat, format.Options{
		Rate: opts.Rate, Include: opts.Include, Exclude: opts.Exclude,
		Orientation: string(opts.Orientation), Decimal: string(opts.Decimal), Array: opts.Array, IsAudio: opts.Audio,
		HoldsSources: opts.Sources || opts.AllChannels, ModelChannels: opts.Fitted,
	})
	if err != nil {
		_ = f.Close() // the first error is the one to report
		return nil, wrapError(wrapUnknownFormat(err))
	}
	return &File{path, Format(fileFormat.Name), f.Storage, f.Notes, f.Warnings, f.SidecarPaths, f}, nil
}

// Info implements series.Reader.
func (f *File) Info() series.Info { return f.file.Info }

// ReadAt implements series.Reader. Its errors are of type [*FileError].
func (f *File) ReadAt(dst series.Block, startSample int) error {
	return f.file.ReadAt(dst, startSample)
}

// Subtract writes f minus delta in the format of f, preserving all other content.
// delta has the shape of f; its offsets are ignored, and a sample is unchanged where delta
// is missing (NaN). A nil delta copies the file byte for byte. The notes report any change
// made to avoid clipping. A multi-file recording needs [File.SubtractAll].
// [Media] is written as decoded WAV.
func (f *File) Subtract(ctx context.Context, w io.Writer, delta series.Reader) (notes []string, err error) {
	return f.file.Subtract(ctx, w, delta)
}

// Names returns the file names of a copy of f whose primary file is name. name is first,
// and the others must be in the same directory.
func (f *File) Names(name string) []string { return f.file.FileNames(name) }

// SubtractAll is Subtract for a recording of any number of files, with one writer for each of
// f.Names(name). The files refer to each other by those names.
func (f *File) SubtractAll(ctx context.Context, name string, writers []io.Writer, delta series.Reader) (notes []string, err error) {
	return f.file.SubtractAll(ctx, name, writers, delta)
}

// Close releases the file and any temporary copy.
func (f *File) Close() error { return f.file.Close() }
