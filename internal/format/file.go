package format

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// headBytes covers every file signature and the fixed part of an EDF header.
const headBytes = 256

// ErrNoSamples is the error for a file that has only a header.
var ErrNoSamples = errors.New("the file holds no samples")

// File is an open recording. Its bytes come from [Open], its signals from its Format,
// and its channels from [File.Parse].
type File struct {
	Path      string
	Source    *io.SectionReader
	Head      []byte            // the first bytes of Source; never empty
	WrapError func(error) error // wraps an error with the file name

	Signals    []Signal
	Content    Content
	Storage    string // the sample encoding, such as "16-bit integer"
	RateSource string // the origin of the sample rate, if the format has no field for it

	SidecarPaths []string // the other files that are read
	Events       []Event
	// EpochStartSeconds is the time of each epoch's first sample, relative to its time-locking event.
	EpochStartSeconds float64

	Info     series.Info
	Selected []int // the index in Signals of each channel, in increasing order

	Notes    []string // assumptions made and signals excluded
	Warnings []string // defects of the file

	closers []io.Closer
}

// Signal is a time series in a file, which may or may not be selected as a channel.
type Signal struct {
	series.Channel
	// ExclusionReason is why the signal is excluded unless it is requested, or empty.
	ExclusionReason string

	isAuxiliary bool // excluded by its name or statistics, but readable as a channel
}

// Parse parses f as fileFormat and selects its channels.
func (f *File) Parse(ctx context.Context, fileFormat *Format, opts Options) error {
	if err := fileFormat.Parse(ctx, f, opts); err != nil {
		return err
	}
	isAudio := fileFormat.Audio || opts.IsAudio
	if !isAudio {
		if err := f.excludeAuxiliaries(ctx, opts); err != nil {
			return err
		}
		if err := f.readSidecars(); err != nil {
			return err
		}
	}
	if err := f.selectChannels(opts); err != nil {
		return err
	}
	f.Info.Audio, f.Info.Rate = isAudio, cmp.Or(opts.Rate, f.Info.Rate)
	if isAudio && f.Info.Rate == 0 {
		return option.Needed("rate", "audio needs a sample rate, and the file gives none")
	}
	return f.Content.Prepare(ctx, f)
}

// ReadAt fills dst, [channels x samples], beginning at startSample.
func (f *File) ReadAt(dst series.Block, startSample int) error {
	if dst.Rows != len(f.Selected) || startSample < 0 || startSample+dst.Cols > f.Info.Frames {
		return f.WrapError(fmt.Errorf("cannot read %d x %d samples at sample %d of %d x %d", dst.Rows, dst.Cols, startSample, len(f.Selected), f.Info.Frames))
	}
	if err := f.Content.Read(dst, f.Selected, startSample); err != nil {
		return f.WrapError(err)
	}
	return nil
}

// WarnTruncated warns that the file has fewer samples or records (named by unit) than its header declares.
func (f *File) WarnTruncated(actualCount, declaredCount int64, unit string) {
	text.Appendf(&f.Warnings, "the file is truncated: read %d of the %d %s that its header declares", actualCount, declaredCount, unit)
}

// NewSpool returns an empty spool that is closed with f.
func (f *File) NewSpool() *spool.Bytes {
	s := new(spool.Bytes)
	f.closers = append(f.closers, s)
	return s
}

// Close releases the file and any temporary copy.
func (f *File) Close() error {
	var err error
	for _, c := range f.closers {
		err = errors.Join(err, c.Close())
	}
	f.closers = nil
	return err
}

// ContentAs returns f.Content if it is of type T. f may be nil.
func ContentAs[T Content](f *File) (c T, ok bool) {
	if f != nil {
		c, ok = f.Content.(T)
	}
	return c, ok
}
