package audio

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/brainvision"
	"github.com/bss/bss/internal/format/edf"
	"github.com/bss/bss/internal/format/eeglab"
	"github.com/bss/bss/internal/format/ffmpeg"
	"github.com/bss/bss/internal/format/fif"
	"github.com/bss/bss/internal/format/flac"
	"github.com/bss/bss/internal/format/matlab"
	"github.com/bss/bss/internal/format/npy"
	"github.com/bss/bss/internal/format/table"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/internal/text"
)

// formatTable lists every format, in detection order. All format properties in this package derive from it.
var formatTable = []*format.Format{
	&wav.Format,
	&flac.Format,
	&table.Format,
	&npy.Format,
	&npy.Archive,
	&edf.EDF,
	&edf.BDF,
	&brainvision.Format,
	&matlab.Format,
	&eeglab.Format,
	&fif.Format,
	&ffmpeg.Format,
}

// Format is a file format. Its value is also the default extension.
type Format string

// The formats that are read and written. CSV covers any delimited text table.
const (
	WAV  Format = "wav"
	FLAC Format = "flac"
	CSV  Format = "csv"
	NPY  Format = "npy"
	EDF  Format = "edf"
	BDF  Format = "bdf"

	EEGLAB Format = "set"
)

// These formats can be read and rewritten by [File.SubtractAll], but [Write] does not create them.
const (
	BrainVision Format = "vhdr"
	FIF         Format = "fif"
	NPZ         Format = "npz"
	MATLAB      Format = "mat"
)

// Media is compressed audio, or the audio stream of a video. It is read-only, and needs the ffmpeg program.
const Media Format = "media"

// Formats lists every Format that is both read and written.
var Formats = listWritableFormats()

func listWritableFormats() (names []Format) {
	for _, entry := range formatTable {
		if entry.Write != nil {
			names = append(names, Format(entry.Name))
		}
	}
	return names
}

// lookupEntry returns the entry of formatTable for f, or an empty entry.
func (f Format) lookupEntry() *format.Format {
	for _, entry := range formatTable {
		if entry.Name == string(f) {
			return entry
		}
	}
	return new(format.Format)
}

// IsAudio reports whether f is an audio format, as opposed to a format for sensor data.
func (f Format) IsAudio() bool { return f.lookupEntry().Audio }

// Cleaned returns the format that [File.Subtract] writes for an input in f: f itself, or WAV for Media.
func (f Format) Cleaned() Format {
	if f == Media {
		return WAV
	}
	return f
}

// FormatOf returns the element of [Formats] that has the extension of path. For "-" it returns WAV.
func FormatOf(path string) (Format, error) {
	if path == "-" {
		return WAV, nil
	}
	extension := strings.ToLower(filepath.Ext(path))
	for _, f := range Formats {
		if slices.Contains(f.lookupEntry().Extensions, extension) {
			return f, nil
		}
	}
	return "", fmt.Errorf("%s: the extension must be one of %s", path, text.FormatList(Formats))
}

// Extensions returns the extensions of the files that Open reads, with the dot and in lower case.
// An unambiguous one always denotes a recording; an ambiguous one, such as .txt, may have other content.
func Extensions() (unambiguous, ambiguous []string) {
	for _, entry := range formatTable {
		unambiguous, ambiguous = append(unambiguous, entry.Extensions...), append(ambiguous, entry.AmbiguousExtensions...)
	}
	return unambiguous, ambiguous
}

// Owner returns the primary file to open instead of path if path is a sidecar file of a
// multi-file recording, as x.eeg is of x.vhdr. Otherwise it returns "".
func Owner(path string) (primaryPath string) {
	for _, entry := range formatTable {
		if entry.FindPrimaryFile != nil && primaryPath == "" {
			primaryPath = entry.FindPrimaryFile(path)
		}
	}
	return primaryPath
}

// detectFormat returns the first format whose signature matches f, or else the fallback format.
func detectFormat(f *format.File) (fallback *format.Format) {
	for _, entry := range formatTable {
		if entry.Detect == nil {
			fallback = entry
		} else if entry.Detect(f) {
			return entry
		}
	}
	return fallback
}

// ErrUnknownFormat is wrapped by the error that Open returns for content in no supported format.
var ErrUnknownFormat error = unknownFormatError{}

type unknownFormatError struct{}

func (unknownFormatError) Error() string {
	var displayNames []string
	var fallback string
	for _, entry := range formatTable {
		if entry.Detect == nil {
			fallback = entry.DisplayName
		} else {
			displayNames = append(displayNames, entry.DisplayName)
		}
	}
	last := len(displayNames) - 1
	return fmt.Sprintf("not a %s or %s file, or a %s", strings.Join(displayNames[:last], ", "), displayNames[last], fallback)
}

// wrapUnknownFormat converts a format.MismatchError to ErrUnknownFormat, keeping any reason.
// It returns other errors unchanged.
func wrapUnknownFormat(err error) error {
	switch mismatch, ok := errors.AsType[*format.MismatchError](err); {
	case !ok:
		return err
	case mismatch.Reason == "":
		return ErrUnknownFormat
	}
	return fmt.Errorf("%w: %w", ErrUnknownFormat, err)
}
