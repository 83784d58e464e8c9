// Package format defines the interfaces that a file format implements, and the code
// that the implementations have in common.
//
// A format is a subpackage that exports a [Format], plus an entry in the format table of
// package audio. It lists the signals in a file. This package selects which of them
// become channels, by the same rules for all formats.
package format

import (
	"cmp"
	"context"
	"io"

	"github.com/bss/bss/series"
)

// Format describes a file format to the rest of bss.
type Format struct {
	Name        string // the option value, and the extension of written files
	DisplayName string // the name in messages
	// Extensions always denote a recording; a file with one of AmbiguousExtensions may have
	// other content. Each includes the dot and is in lower case.
	Extensions, AmbiguousExtensions []string
	// Audio is true for audio samples (full scale 1), and false for sensor data in physical units.
	Audio bool

	// Detect reports whether f is in this format, usually from f.Head. It is nil for the
	// fallback format, which has no signature and is tried if no other format matches.
	Detect func(f *File) bool
	// FindPrimaryFile returns the file to open instead of path if path is a sidecar file, or else "". It may be nil.
	FindPrimaryFile func(path string) string
	// Parse sets f's Signals, Content and Storage, and the Frames, Rate and Named of its Info.
	Parse func(ctx context.Context, f *File, opts Options) error

	// Write encodes r, which is not empty. It is nil if the format is read-only.
	Write func(ctx context.Context, out Output, r series.Reader) (notes []string, err error)
	// MinRate and MaxRate bound the sample rate that Write accepts, in Hz. They are zero if it needs no rate.
	MinRate, MaxRate float64
}

// Content is the format-specific part of a File.
type Content interface {
	// Prepare is called after the channels of f are selected. It does the work and validation
	// that depend on the selection, or that are too slow to precede a selection error.
	Prepare(ctx context.Context, f *File) error
	// Read fills dst, [len(selected) x samples], with the selected signals. Calls may run concurrently.
	Read(dst series.Block, selected []int, startSample int) error
	// Subtract writes f minus delta, which has the shape of f and no missing samples.
	Subtract(ctx context.Context, w io.Writer, f *File, delta series.Reader) (notes []string, err error)
}

// Multirate is a Content whose signals may differ in sample rate and length.
type Multirate interface {
	// Signal returns a reader of File.Signals[i].
	Signal(i int) series.Reader
}

// The values of Options.Orientation and Options.Decimal.
const (
	Columns, Rows = "columns", "rows"
	Point, Comma  = "point", "comma"
)

// Options mirror audio.Options, after validation.
type Options struct {
	Rate                 float64
	Include, Exclude     []string
	Orientation, Decimal string
	Array                string
	IsAudio              bool
	HoldsSources         bool
	ModelChannels        []string
}

// Output specifies the destination and encoding of a signal.
type Output struct {
	// Writers each receive an equal number of consecutive channels. Only an audio format gets more than one.
	Writers []io.Writer
	// Type is the requested sample type, for audio formats.
	Type SampleType
	// Template is the file, in any format, that the signal was derived from, or nil.
	Template *File
}

// MismatchError reports that a file is not in the format that was tried on it.
type MismatchError struct {
	Reason string // empty if the content does not resemble the format
}

func (e *MismatchError) Error() string { return cmp.Or(e.Reason, "the content is of another format") }
