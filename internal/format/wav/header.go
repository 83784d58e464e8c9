package wav

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-audio/riff"

	"github.com/bss/bss/internal/format"
)

// Format tags of the fmt chunk.
const (
	tagPCM        = 1
	tagFloat      = 3
	tagALaw       = 6
	tagMuLaw      = 7
	tagExtensible = 0xFFFE
)

// UnknownSize is the data size of a WAV file that was written to a pipe.
const UnknownSize = -1

// Header is the part of a WAV file that precedes the samples.
type Header struct {
	Type         format.SampleType
	validBits    int // the number of most significant bits in use
	ChannelCount int
	Rate         float64
	DataSize     int64 // of the samples in bytes, or UnknownSize

	rightJustified bool   // 24 bits in the low end of 32, as arecord stores them
	extensible     bool   // the fmt chunk is WAVE_FORMAT_EXTENSIBLE, which has the next two fields
	channelMask    uint32 // loudspeaker positions
	subformat      string // the GUID after the format tag; empty means standardSubformat
	dataStart      int64  // byte offset of the samples
	riffEnd        int64  // file size according to the RIFF header; zero if unknown
	chunks         []chunk
}

// chunk is a RIFF chunk other than the data chunk. Its extent includes its header and padding.
type chunk struct {
	id string
	format.Extent
}

// standardSubformat is the common suffix of the GUIDs that correspond to format tags.
const standardSubformat = "\x00\x00\x10\x00\x80\x00\x00\xAA\x00\x38\x9B\x71"

// defaultChannelMasks is the channel mask for each channel count, as in FLAC (RFC 9639,
// section 9.1.3). The flac program rejects a file that has no mask.
var defaultChannelMasks = [...]uint32{1: 0x4, 0x3, 0x7, 0x33, 0x607, 0x60F, 0x70F, 0x63F}

// maxChunks limits the number of chunks before the samples, and the number after them.
const maxChunks = 1000

var (
	errTruncated  = errors.New("the WAV file ends before its samples begin")
	errCompressed = errors.New("convert it to PCM or float")
)

// ReadHeader reads exactly up to the first sample, so that it also works on pipes.
func ReadHeader(r io.Reader) (h Header, err error) {
	var buffer [40]byte
	readBytes := func(n int) ([]byte, error) {
		h.dataStart += int64(n)
		_, err := io.ReadFull(r, buffer[:n])
		return buffer[:n], err
	}
	defer func() {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errTruncated
		}
	}()
	b, err := readBytes(12)
	if err != nil {
		return h, err
	}
	if !isRIFF(b) || [4]byte(b[8:]) != riff.WavFormatID {
		return h, errors.New("not a WAV file")
	}
	h.Type.BigEndian = string(b[:4]) == "RIFX"
	if size := h.Type.DecodeUint(b[4:8]); size != math.MaxUint32 {
		h.riffEnd = 8 + int64(size)
	}
	ds64DataSize := int64(0)
	for range maxChunks {
		if b, err = readBytes(8); err != nil {
			return h, err
		}
		id, size := [4]byte(b), int64(h.Type.DecodeUint(b[4:]))
		extent := format.Extent{Start: h.dataStart - 8, Size: 8 + size + size%2}
		if id == riff.DataFormatID {
			return h, h.setDataSize(size, ds64DataSize)
		}
		if b, err = readBytes(int(min(size, int64(len(buffer))))); err != nil {
			return h, err
		}
		switch {
		case id == riff.FmtID:
			err = h.parseFormat(b)
		case string(id[:]) == "ds64" && len(b) >= 16:
			h.riffEnd, ds64DataSize = 8+int64(h.Type.DecodeUint(b[:8])), int64(h.Type.DecodeUint(b[8:16]))
		default:
			h.chunks = append(h.chunks, chunk{string(id[:]), extent})
		}
		if err == nil {
			_, err = io.CopyN(io.Discard, r, extent.Start+extent.Size-h.dataStart)
		}
		h.dataStart = extent.Start + extent.Size
		if err != nil {
			return h, err
		}
	}
	return h, fmt.Errorf("the WAV file has no samples within its first %d chunks", maxChunks)
}

func isRIFF(head []byte) bool {
	return len(head) >= 4 && slices.Contains([]string{"RIFF", "RIFX", "RF64", "BW64"}, string(head[:4]))
}

func (h *Header) setDataSize(size, ds64DataSize int64) error {
	if h.ChannelCount == 0 {
		return errors.New("the WAV file has no fmt chunk before its samples")
	}
	const soxUnknownSize = 0x7FFFF000 // sox rounds this down to a multiple of the block alignment
	h.DataSize = size
	switch {
	case size == math.MaxUint32 && ds64DataSize > 0:
		h.DataSize = ds64DataSize
	case size == 0, size == math.MaxUint32, size == math.MaxInt32, size == 1<<31,
		size <= soxUnknownSize && size > soxUnknownSize-h.BlockAlign():
		h.DataSize, h.riffEnd = UnknownSize, 0
	}
	return nil
}

// BlockAlign returns the size in bytes of one sample of all channels (nBlockAlign).
func (h *Header) BlockAlign() int64 { return int64(h.ChannelCount * h.Type.Size) }

func (h *Header) parseFormat(b []byte) error {
	if len(b) < 16 {
		return fmt.Errorf("the fmt chunk has %d bytes; the minimum is 16", len(b))
	}
	readField := func(offset, size int) int { return int(h.Type.DecodeUint(b[offset : offset+size])) }
	tag, blockAlign := readField(0, 2), readField(12, 2)
	h.ChannelCount, h.Rate, h.validBits = readField(2, 2), float64(h.Type.DecodeUint(b[4:8])), readField(14, 2)
	if err := format.CheckChannelCount(h.ChannelCount); err != nil {
		return err
	}
	h.Type.Size = (h.validBits + 7) / 8
	if containerSize := blockAlign / h.ChannelCount; blockAlign%h.ChannelCount == 0 && containerSize > h.Type.Size && containerSize <= 8 {
		h.Type.Size = containerSize
	}
	h.rightJustified = tag == tagPCM && h.validBits == 24 && h.Type.Size == 4 && !h.Type.BigEndian
	if tag == tagExtensible && len(b) >= 28 {
		if declaredBits := readField(18, 2); declaredBits > 0 && declaredBits < h.validBits {
			h.validBits = declaredBits
		}
		// In RIFX, sox byte-swaps each half of the GUID's first field, and other writers swap the whole field.
		tag, h.channelMask, h.extensible = readField(24, 2)|readField(26, 2), uint32(readField(20, 4)), true
		if len(b) == 28+len(standardSubformat) && !h.Type.BigEndian {
			h.subformat = string(b[28:])
		}
	}
	switch size := h.Type.Size; {
	case h.Rate == 0:
		return errors.New("the WAV header declares a sample rate of zero")
	case tag == tagPCM && size == 1:
		h.Type.Kind = format.OffsetBinary
	case tag == tagPCM && size >= 2 && size <= 8:
		h.Type.Kind = format.Signed
	case tag == tagFloat && (size == 4 || size == 8):
		h.Type.Kind = format.Float
	case tag == tagALaw && size == 1:
		h.Type.Kind = format.ALaw
	case tag == tagMuLaw && size == 1:
		h.Type.Kind = format.MuLaw
	default:
		return fmt.Errorf("WAV encoding %#04x with %d bits is not supported: %w", tag, h.validBits, errCompressed)
	}
	return nil
}

// quantizationStep returns the spacing of the stored values at full scale 1, or zero for floats.
func (h *Header) quantizationStep() float64 {
	switch h.Type.Kind {
	case format.Float:
		return 0
	case format.MuLaw, format.ALaw:
		return 1.0 / (1 << 12) // the finest step, near zero
	}
	return math.Ldexp(1, 1-max(1, h.validBits))
}

// Encode returns the header of a little-endian file. extraChunks are complete chunks to put
// before the samples, and trailerSize is the number of bytes after the samples.
func (h *Header) Encode(extraChunks []byte, trailerSize int64) []byte {
	le := binary.LittleEndian
	sampleCount, chunks := h.DataSize/h.BlockAlign(), appendChunk(nil, "fmt ", h.encodeFormat())
	if h.Type.Kind == format.Float {
		chunks = appendChunk(chunks, "fact", le.AppendUint32(nil, uint32(min(sampleCount, math.MaxUint32))))
	}
	chunks = append(append(chunks, extraChunks...), "data"...)
	id, riffSize, size := "RIFF", int64(len(chunks))+8+h.DataSize+trailerSize, h.DataSize
	if h.DataSize == UnknownSize {
		riffSize, size = math.MaxUint32, math.MaxUint32
	} else if riffSize >= math.MaxUint32 {
		const ds64Size = 36
		sizes := le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, uint64(riffSize+ds64Size)), uint64(size)), uint64(sampleCount))
		chunks = append(appendChunk(nil, "ds64", le.AppendUint32(sizes, 0)), chunks...)
		id, riffSize, size = "RF64", math.MaxUint32, math.MaxUint32
	}
	return le.AppendUint32(slices.Concat(le.AppendUint32([]byte(id), uint32(riffSize)), []byte("WAVE"), chunks), uint32(size))
}

// encodeFormat returns the body of the fmt chunk. Integer PCM needs the extensible form above two
// channels or 16 bits. Float uses it only to preserve a channel mask, because sox warns about it.
func (h *Header) encodeFormat() []byte {
	le, bitDepth, tag := binary.LittleEndian, uint16(8*h.Type.Size), uint16(tagPCM)
	if h.Type.Kind == format.Float {
		tag = tagFloat
	}
	b := le.AppendUint16(le.AppendUint16(nil, tag), uint16(h.ChannelCount))
	b = le.AppendUint32(le.AppendUint32(b, uint32(h.Rate)), uint32(min(h.Rate*float64(h.BlockAlign()), math.MaxUint32)))
	b = le.AppendUint16(le.AppendUint16(b, uint16(h.BlockAlign())), bitDepth)
	switch {
	case h.extensible, tag == tagPCM && (h.ChannelCount > 2 || bitDepth > 16):
		const extensionSize = 22
		channelMask := h.channelMask
		if !h.extensible && h.ChannelCount < len(defaultChannelMasks) {
			channelMask = defaultChannelMasks[h.ChannelCount]
		}
		le.PutUint16(b, tagExtensible)
		b = le.AppendUint16(le.AppendUint16(b, extensionSize), bitDepth)
		b = le.AppendUint32(le.AppendUint32(b, channelMask), uint32(tag))
		return append(b, cmp.Or(h.subformat, standardSubformat)...)
	case tag == tagFloat:
		return le.AppendUint16(b, 0) // an empty extension
	}
	return b
}

func appendChunk(b []byte, id string, body []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, id...), uint32(len(body)))
	return append(append(b, body...), make([]byte, len(body)%2)...)
}
