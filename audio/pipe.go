package audio

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Raw is a sample encoding for interleaved PCM with no header.
type Raw string

// The raw sample types.
const (
	F32LE Raw = "f32le"
	S16LE Raw = "s16le"
)

// Raws lists every Raw.
var Raws = []Raw{F32LE, S16LE}

// Stream describes an audio stream.
type Stream struct {
	Raw      Raw // empty for WAV
	Channels int
	Rate     float64
}

// makeHeader validates s and returns the equivalent WAV header. A WAV stream is written as float32.
func (s Stream) makeHeader() (wav.Header, error) {
	h := wav.Header{Type: format.Float32LE, ChannelCount: s.Channels, Rate: math.Round(s.Rate), DataSize: wav.UnknownSize}
	if err := option.OneOf("raw", s.Raw, Raws); err != nil {
		return h, err
	}
	if s.Raw == S16LE {
		h.Type = format.Int16LE
	}
	if !(h.Rate >= 1 && h.Rate <= math.MaxInt32) {
		return h, fmt.Errorf("a stream cannot have a sample rate of %g Hz", s.Rate)
	}
	return h, format.CheckChannelCount(s.Channels)
}

// Decoder reads an audio stream sequentially. It does not allocate after its first Read.
type Decoder struct {
	Stream
	// Truncated is set if the input ended in the middle of a multichannel sample, or before the length in its header.
	Truncated bool

	dataReader io.Reader
	header     wav.Header
	scratch    format.Scratch
}

// NewDecoder returns a Decoder of the raw samples that s describes or, if s.Raw is empty, of WAV
// of known or unknown length, whose header it reads immediately. Samples beyond the length in
// the header are also read.
func NewDecoder(r io.Reader, s Stream) (*Decoder, error) {
	h, err := s.makeHeader()
	if s.Raw == "" {
		h, err = wav.ReadHeader(r)
		s.Channels, s.Rate = h.ChannelCount, h.Rate
	}
	if err != nil {
		return nil, err
	}
	return &Decoder{Stream: s, dataReader: h.NewDataReader(r), header: h}, nil
}

// Read blocks until it has filled dst, [channels x samples], and returns the number of samples
// per channel. A read is short only at the end of the stream; the next returns 0 and io.EOF.
func (d *Decoder) Read(dst series.Block) (sampleCount int, err error) {
	h := &d.header
	if dst.Rows != h.ChannelCount {
		return 0, fmt.Errorf("cannot read %d channels from a stream of %d", dst.Rows, h.ChannelCount)
	}
	if dst.Cols == 0 {
		return 0, nil
	}
	raw := d.scratch.Bytes(dst.Cols * int(h.BlockAlign()))
	n, err := d.dataReader.Read(raw)
	isUnexpectedEOF := errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && !isUnexpectedEOF && !errors.Is(err, io.EOF) {
		return 0, err
	}
	d.Truncated = d.Truncated || isUnexpectedEOF || int64(n)%h.BlockAlign() != 0
	sampleCount = n / int(h.BlockAlign())
	if sampleCount == 0 {
		return 0, io.EOF
	}
	d.scratch.Deinterleave(dst.Slice(0, sampleCount), raw, h.Type, float32(1/h.Type.FullScale()))
	return sampleCount, nil
}

// Encoder writes an audio stream sequentially, with one write for each block. It does not
// allocate after its first Write.
type Encoder struct {
	// Clipped counts the samples that exceeded the full scale of S16LE. A stream cannot be
	// normalized in advance, so the caller should report them.
	Clipped int

	w            io.Writer
	header       wav.Header
	headerOffset int64 // of a WAV header that can be rewritten, or -1
	bytesWritten int64
	scratch      format.Scratch
}

// NewEncoder returns an Encoder of raw samples or, if s.Raw is empty, of float32 WAV of unknown
// length, whose header it writes immediately.
func NewEncoder(w io.Writer, s Stream) (*Encoder, error) {
	h, err := s.makeHeader()
	if err != nil {
		return nil, err
	}
	e := &Encoder{w: w, header: h, headerOffset: -1}
	if s.Raw != "" {
		return e, nil
	}
	if _, offset, ok := format.AsSeekableFile(w); ok {
		e.headerOffset = offset
	}
	_, err = w.Write(h.Encode(nil, 0))
	return e, err
}

// Write encodes src, [channels x samples]. Missing (non-finite) samples become zero.
func (e *Encoder) Write(src series.Block) error {
	if src.Rows != e.header.ChannelCount {
		return fmt.Errorf("cannot write %d channels to a stream of %d", src.Rows, e.header.ChannelCount)
	}
	block, sampleType := &e.scratch.Block, e.header.Type
	block.Resize(src.Rows, src.Cols)
	block.Copy(src)
	for i := range block.Rows {
		format.ZeroNonFinite(block.Row(i))
		for t := 0; t < block.Cols && sampleType.IsInteger(); t++ {
			if v := block.Row(i)[t]; v < -1 || v > 1 {
				e.Clipped++
			}
		}
	}
	n, err := e.w.Write(e.scratch.Interleave(*block, sampleType, sampleType.FullScale()))
	e.bytesWritten += int64(n)
	return err
}

// Close updates the length in the WAV header, if the writer is a regular file and the
// length fits in a RIFF header. It does not close the writer.
func (e *Encoder) Close() error {
	finalHeader := e.header
	finalHeader.DataSize = e.bytesWritten
	header := finalHeader.Encode(nil, 0)
	if e.headerOffset < 0 || len(header) != len(e.header.Encode(nil, 0)) {
		return nil
	}
	_, err := e.w.(*os.File).WriteAt(header, e.headerOffset)
	return err
}
