package audio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// WriteOptions specify the output format of a signal.
type WriteOptions struct {
	// Format defaults to WAV for audio, otherwise to the format of Like, otherwise to NPY.
	Format Format
	// Encoding applies to WAV and FLAC. It defaults to Float32, which FLAC
	// does not support and replaces with PCM24.
	Encoding Encoding
	// Like is the open file that the signal was derived from, if any; its metadata is copied.
	// CSV copies the time columns; EDF and BDF the header, annotations and excluded signals;
	// WAV and FLAC the timecode; and WAV the bext and iXML metadata of the take.
	Like *File
}

// Encoding is a sample encoding for audio files.
type Encoding string

// The encodings that are written.
const (
	Float32 Encoding = "float32"
	PCM16   Encoding = "pcm16"
	PCM24   Encoding = "pcm24"
)

// Encodings lists every Encoding.
var Encodings = []Encoding{Float32, PCM16, PCM24}

func (e Encoding) sampleType() format.SampleType {
	switch e {
	case PCM16:
		return format.Int16LE
	case PCM24:
		return format.Int24LE
	}
	return format.Float32LE
}

// Validate returns an [*option.Error] if o is invalid regardless of the signal.
func (o WriteOptions) Validate() error {
	return cmp.Or(option.OneOf("format", o.Format, Formats), option.OneOf("encoding", o.Encoding, Encodings))
}

// Resolve sets the default format for a signal described by info, and returns the
// validation error that Write would return, so that a caller can fail before a long computation.
func (o WriteOptions) Resolve(info series.Info) (WriteOptions, error) {
	if err := o.Validate(); err != nil {
		return o, err
	}
	switch {
	case o.Format != "":
	case info.Audio:
		o.Format = WAV
	case o.Like != nil && slices.Contains(Formats, o.Like.Format):
		o.Format = o.Like.Format
	default:
		o.Format = NPY
	}
	switch entry := o.Format.lookupEntry(); {
	case entry.MaxRate == 0:
	case !(info.Rate > 0):
		return o, option.Needed("rate", "%s needs a sample rate, and the input has none", o.Format)
	case info.Rate < entry.MinRate || info.Rate > entry.MaxRate:
		return o, option.Needed("rate", "%s does not support a sample rate of %g Hz", o.Format, info.Rate)
	}
	return o, format.CheckChannelCount(len(info.Channels))
}

// Write encodes r as one file. Missing samples are preserved in CSV and NPY, and become zero
// in other formats. The output never clips: the notes report any gain that was applied.
func Write(ctx context.Context, w io.Writer, r series.Reader, opts WriteOptions) (notes []string, err error) {
	return writeFiles(ctx, []io.Writer{w}, r, opts)
}

// WriteChannels writes each channel of r as a mono audio file, in a single pass.
// Each file's title is its channel name. Any gain is the same for all files.
func WriteChannels(ctx context.Context, writers []io.Writer, r series.Reader, opts WriteOptions) (notes []string, err error) {
	if channelCount := len(r.Info().Channels); channelCount != len(writers) {
		return nil, fmt.Errorf("cannot write %d channels to %d files", channelCount, len(writers))
	}
	opts.Format = cmp.Or(opts.Format, WAV)
	if !opts.Format.IsAudio() {
		audioFormats := slices.DeleteFunc(slices.Clone(Formats), func(f Format) bool { return !f.IsAudio() })
		return nil, option.Invalid("format", "a file for each channel must be in an audio format (%s), not %s", text.FormatList(audioFormats), opts.Format)
	}
	return writeFiles(ctx, writers, r, opts)
}

func writeFiles(ctx context.Context, writers []io.Writer, r series.Reader, opts WriteOptions) (notes []string, err error) {
	info := r.Info()
	if opts, err = opts.Resolve(info); err != nil {
		return nil, err
	}
	if info.Frames == 0 {
		return nil, errors.New("there are no samples to write")
	}
	out := format.Output{Writers: writers, Type: opts.Encoding.sampleType()}
	if opts.Like != nil {
		out.Template = opts.Like.file
	}
	return opts.Format.lookupEntry().Write(ctx, out, r)
}
