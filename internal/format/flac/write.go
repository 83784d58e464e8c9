package flac

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/mewkiz/flac"
	"github.com/mewkiz/flac/frame"
	"github.com/mewkiz/flac/meta"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	blockSize   = 4096
	maxChannels = 8
	maxRate     = 1<<20 - 1
)

// writer encodes into a buffer. This prevents the library from seeking in or closing
// the destination, and passes the destination's errors through unchanged.
type writer struct {
	encoder *flac.Encoder
	buffer  bytes.Buffer
	samples []int32
}

func writeFLAC(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	if !out.Type.IsInteger() {
		out.Type = format.Int24LE
	}
	info := r.Info()
	r, gain, notes, err := format.PrepareAudio(ctx, r, out.Type)
	if err != nil {
		return nil, err
	}
	metadata := make([][]io.Reader, len(out.Writers))
	for i := range metadata {
		var comments []string
		if names := out.ChannelNames(info, i); len(names) == 1 {
			comments = append(comments, "TITLE="+names[0])
		}
		if timeReference, ok := wav.GetTimeReference(out.Template, info.Rate); ok {
			comments = append(comments, fmt.Sprint("TIME_REFERENCE=", timeReference))
		}
		if comments != nil {
			metadata[i] = []io.Reader{bytes.NewReader(encodeCommentBlock(comments))}
		}
	}
	return notes, encodeFiles(ctx, out.Writers, r, 8*out.Type.Size, gain, metadata)
}

// encodeCommentBlock returns a Vorbis comment block, flagged as the last metadata block (RFC 9639, section 8.6).
func encodeCommentBlock(comments []string) []byte {
	appendString := func(b []byte, s string) []byte {
		return append(binary.LittleEndian.AppendUint32(b, uint32(len(s))), s...)
	}
	block := binary.LittleEndian.AppendUint32(appendString(make([]byte, 4), "bss"), uint32(len(comments)))
	for _, comment := range comments {
		block = appendString(block, comment)
	}
	binary.BigEndian.PutUint32(block, uint32(len(block)-4))
	block[0] = lastBlockFlag | byte(meta.TypeVorbisComment)
	return block
}

func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	allChannels := format.MakeIndices(c.ChannelCount)
	original := series.Lazy{
		Description: series.Info{Channels: series.Numbered("ch", c.ChannelCount), Frames: c.SampleCount, Rate: float64(c.streamInfo.SampleRate)},
		Read:        func(dst series.Block, startSample int) error { return c.Read(dst, allChannels, startSample) },
	}
	var metadata []io.Reader
	for i, block := range c.preservedBlocks {
		var blockType [1]byte
		if err := format.ReadFull(f.Source, blockType[:], block.Start); err != nil {
			return nil, err
		}
		blockType[0] &^= lastBlockFlag
		if i == len(c.preservedBlocks)-1 {
			blockType[0] |= lastBlockFlag
		}
		metadata = append(metadata, bytes.NewReader(blockType[:]), f.Section(format.Extent{Start: block.Start + 1, Size: block.Size - 1}))
	}
	bitDepth := max(8, (int(c.streamInfo.BitsPerSample)+3)&^3) // the bit depths that the library supports
	result := format.SubtractRows(original, delta, f.Selected)
	gain, notes, err := format.ComputeOutputGain(ctx, result, bitDepth)
	if err != nil {
		return nil, err
	}
	if gain > 1 { // a low-level residual must not be amplified
		gain, notes = 1, nil
	}
	if err := format.CopyContext(ctx, w, f.Section(format.Extent{Size: format.ID3Size(f.Head)})); err != nil {
		return nil, err
	}
	if err := encodeFiles(ctx, []io.Writer{w}, result, bitDepth, gain, [][]io.Reader{metadata}); err != nil {
		return nil, err
	}
	return notes, format.CopyContext(ctx, w, f.SectionFrom(c.trailerOffset))
}

// encodeFiles divides the channels of gain times r, which has no missing samples, evenly among destinations.
// metadata holds, for each file, any complete blocks to write after STREAMINFO.
func encodeFiles(ctx context.Context, destinations []io.Writer, r series.Reader, bitDepth int, gain float64, metadata [][]io.Reader) (err error) {
	info := r.Info()
	channelsPerFile := len(info.Channels) / len(destinations)
	if channelsPerFile > maxChannels {
		return fmt.Errorf("a FLAC file holds at most %d channels, not %d", maxChannels, channelsPerFile)
	}
	writers := make([]writer, len(destinations))
	for i := range writers {
		fw := &writers[i]
		fw.encoder, err = flac.NewEncoder(&fw.buffer, &meta.StreamInfo{
			BlockSizeMin: blockSize, BlockSizeMax: blockSize, SampleRate: uint32(math.Round(info.Rate)),
			NChannels: uint8(channelsPerFile), BitsPerSample: uint8(bitDepth), NSamples: uint64(info.Frames),
		})
		if err != nil {
			return err
		}
		fw.encoder.EnablePredictionAnalysis(false)
		if metadata[i] != nil {
			fw.buffer.Bytes()[len(magic)] &^= lastBlockFlag
		}
		if err := format.CopyContext(ctx, destinations[i], io.MultiReader(&fw.buffer, io.MultiReader(metadata[i]...))); err != nil {
			return err
		}
	}
	return format.VisitOrdered(ctx, r, max(1, info.BlockFrames()/blockSize)*blockSize, nil, func(s *format.Scratch, _ int) error {
		return parallel.TryFor(ctx, len(destinations), func(_, i int) error {
			return writers[i].writeBlock(destinations[i], s.Block.SliceRows(i*channelsPerFile, (i+1)*channelsPerFile), gain)
		})
	})
}

func (fw *writer) writeBlock(w io.Writer, block series.Block, gain float64) error {
	streamInfo := fw.encoder.Info
	fullScale := math.Ldexp(1, int(streamInfo.BitsPerSample)-1)
	for start := 0; start < block.Cols; start += blockSize {
		n := min(blockSize, block.Cols-start)
		flacFrame := frame.Frame{
			HasFixedBlockSize: true, BlockSize: uint16(n), Channels: frame.Channels(block.Rows - 1), BitsPerSample: streamInfo.BitsPerSample}
		if streamInfo.SampleRate <= math.MaxUint16 || streamInfo.SampleRate%10 == 0 && streamInfo.SampleRate/10 <= math.MaxUint16 {
			flacFrame.SampleRate = streamInfo.SampleRate // other rates do not fit in a frame's header
		}
		fw.samples = format.Resize(fw.samples, block.Rows*n)
		for i := range block.Rows {
			samples := fw.samples[i*n:][:n]
			for t, v := range block.Row(i)[start:][:n] {
				samples[t] = format.Quantize(gain*fullScale*float64(v), -fullScale, fullScale-1)
			}
			flacFrame.Subframes = append(flacFrame.Subframes, newSubframe(samples, int(streamInfo.BitsPerSample)))
		}
		if err := fw.encoder.WriteFrame(&flacFrame); err != nil {
			return err
		}
	}
	_, err := fw.buffer.WriteTo(w)
	return err
}

// newSubframe chooses a fixed predictor and its Rice parameter in one pass. The library's
// search takes 75 passes, and has no Rice parameter large enough for 24-bit samples.
func newSubframe(samples []int32, bitDepth int) *frame.Subframe {
	subframe := &frame.Subframe{Pred: frame.PredVerbatim, Samples: samples, NSamples: len(samples)}
	const orderCount = 4
	if slices.Min(samples) == slices.Max(samples) {
		subframe.Pred = frame.PredConstant
		return subframe
	}
	var previous, cost [orderCount]int64 // for each order of difference
	for _, v := range samples {
		difference := int64(v)
		for k := range orderCount {
			cost[k] += max(difference, -difference)
			difference, previous[k] = difference-previous[k], difference
		}
	}
	minCost := slices.Min(cost[:])
	riceParameter := bits.Len64(uint64(minCost) / uint64(len(samples)))
	if len(samples) > orderCount && riceParameter+2 < bitDepth {
		subframe.Pred, subframe.Order = frame.PredFixed, slices.Index(cost[:], minCost)
		subframe.RiceSubframe = &frame.RiceSubframe{Partitions: []frame.RicePartition{{Param: uint(riceParameter)}}}
		if riceParameter >= 15 {
			subframe.ResidualCodingMethod = frame.ResidualCodingMethodRice2
		}
	}
	return subframe
}
