// Package flac reads and writes FLAC.
package flac

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/mewkiz/flac/meta"

	"github.com/bss/bss/internal/format"
)

// Format is FLAC.
var Format = format.Format{
	Name: "flac", DisplayName: "FLAC", Extensions: []string{".flac"}, Audio: true,
	Detect: func(f *format.File) bool { return findMetadataStart(f) >= 0 }, Parse: parseFLAC,
	Write: writeFLAC, MinRate: format.MinAudioRate, MaxRate: maxRate,
}

const (
	magic         = "fLaC"
	lastBlockFlag = 0x80 // marks the last metadata block
	maxBitDepth   = 24
)

// content is a FLAC file's samples, decoded into a spool.
type content struct {
	format.Array
	streamInfo       meta.StreamInfo
	preservedBlocks  []format.Extent // metadata blocks that remain valid when the samples change
	firstFrameOffset int64           // in bytes
	trailerOffset    int64           // byte offset of any tag after the last frame
}

// findMetadataStart returns the offset after the signature, which may follow an ID3 tag, or -1.
func findMetadataStart(f *format.File) int64 {
	start := format.ID3Size(f.Head)
	var signature [len(magic)]byte
	if format.ReadFull(f.Source, signature[:], start) != nil || string(signature[:]) != magic {
		return -1
	}
	return start + int64(len(magic))
}

func parseFLAC(_ context.Context, f *format.File, _ format.Options) (err error) {
	defer recoverPanic(&err)
	c := new(content)
	if c.firstFrameOffset, err = c.readMetadata(f, findMetadataStart(f)); err != nil {
		return fmt.Errorf("cannot read the FLAC header: %w", err)
	}
	bitDepth := int(c.streamInfo.BitsPerSample)
	if bitDepth > maxBitDepth {
		return fmt.Errorf("FLAC with %d bits per sample is not supported; the limit is %d", bitDepth, maxBitDepth)
	}
	c.Array = format.Array{Type: format.Int16LE, Scale: math.Ldexp(1, 1-bitDepth), ChannelCount: int(c.streamInfo.NChannels)}
	if bitDepth > 16 {
		c.Type = format.Int24LE
	}
	f.Signals, f.Content, f.Storage = format.NewNumberedSignals(c.ChannelCount, c.Scale), c, fmt.Sprintf("%d-bit integer", bitDepth)
	f.Info.Rate = float64(c.streamInfo.SampleRate)
	return nil
}

// Prepare decodes the whole file, which is the only reliable way to find its length.
func (c *content) Prepare(ctx context.Context, f *format.File) error {
	samples := f.NewSpool()
	if err := c.decodeFrames(ctx, samples, f, c.firstFrameOffset); err != nil {
		return err
	}
	if c.SampleCount == 0 {
		return format.ErrNoSamples
	}
	c.Data, f.Info.Frames = samples, c.SampleCount
	return nil
}

// recoverPanic is deferred around calls into the library, which can panic on invalid input.
func recoverPanic(err *error) {
	if panicValue := recover(); panicValue != nil {
		*err = fmt.Errorf("the FLAC data is corrupt: %v", panicValue)
	}
}

// readMetadata returns the offset of the first frame. It parses only STREAMINFO and skips the
// other blocks, because the library panics on unknown block types.
func (c *content) readMetadata(f *format.File, position int64) (int64, error) {
	const maxBlocks = 1000
	for i := range maxBlocks {
		var blockHeader [4]byte
		if err := format.ReadFull(f.Source, blockHeader[:], position); err != nil {
			return 0, err
		}
		block := format.Extent{Start: position, Size: 4 + int64(blockHeader[1])<<16 + int64(blockHeader[2])<<8 + int64(blockHeader[3])}
		switch blockType := meta.Type(blockHeader[0] &^ lastBlockFlag); {
		case (i == 0) != (blockType == meta.TypeStreamInfo):
			return 0, errors.New("STREAMINFO must come first, and once")
		case i == 0:
			parsed, err := meta.Parse(f.SectionFrom(position))
			if err != nil {
				return 0, err
			}
			c.streamInfo = *parsed.Body.(*meta.StreamInfo)
		case blockType != meta.TypeSeekTable:
			c.preservedBlocks = append(c.preservedBlocks, block)
		}
		position += block.Size
		if blockHeader[0]&lastBlockFlag != 0 {
			return position, nil
		}
	}
	return 0, fmt.Errorf("more than %d metadata blocks", maxBlocks)
}
