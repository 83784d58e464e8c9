package format

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Array is a matrix of encoded samples: the data of a WAV or NPY file, or of a spool.
type Array struct {
	Data         io.ReaderAt
	Start        int64 // byte offset of the first sample
	Type         SampleType
	Scale        float64 // the value of a stored 1
	ChannelCount int
	SampleCount  int       // per channel
	Stride       int       // samples from one channel to the next in a planar layout; zero if interleaved
	Gains        []float64 // an additional nonzero factor for each channel; nil if none
	offsets      []float64 // subtracted from each channel before rounding to float32; nil if none
}

// ByteOffset returns the offset in Data of one sample of a channel.
func (a *Array) ByteOffset(channel, sample int) int64 {
	index := int64(sample)*int64(a.ChannelCount) + int64(channel)
	if a.Stride > 0 {
		index = int64(channel)*int64(a.Stride) + int64(sample)
	}
	return a.Start + index*int64(a.Type.Size)
}

func (a *Array) gain(channel int) float64 {
	if a.Gains == nil {
		return 1
	}
	return a.Gains[channel]
}

// End returns the byte offset after the last sample.
func (a *Array) End() int64 {
	return a.ByteOffset(a.ChannelCount-1, a.SampleCount-1) + int64(a.Type.Size)
}

// interleavedChannelCount returns the number of channels in one contiguous chunk of the file.
func (a *Array) interleavedChannelCount() int {
	if a.Stride > 0 {
		return 1
	}
	return a.ChannelCount
}

// Read fills dst with the selected channels, whose indices are in increasing order.
func (a *Array) Read(dst series.Block, selected []int, startSample int) error {
	s := GetScratch()
	defer s.Release()
	chunkSamples := max(16, ChunkBytes/(a.interleavedChannelCount()*max(4, a.Type.Size))&^15)
	for start := 0; start < dst.Cols; start += chunkSamples {
		chunk := dst.Slice(start, min(start+chunkSamples, dst.Cols))
		if err := a.readSelected(s, chunk, selected, startSample+start); err != nil {
			return err
		}
		for i, c := range selected {
			if gain := a.gain(c); gain != 1 {
				kernel.Affine(chunk.Row(i), chunk.Row(i), float32(gain), 0)
			}
		}
	}
	return nil
}

func (a *Array) readSelected(s *Scratch, dst series.Block, selected []int, startSample int) (err error) {
	switch {
	case a.Stride > 0:
		for i := 0; i < len(selected) && err == nil; i++ {
			err = a.readChunk(s, dst.SliceRows(i, i+1), selected[i], startSample)
		}
	case len(selected) == a.ChannelCount:
		err = a.readChunk(s, dst, 0, startSample)
	default:
		s.Block.Resize(a.ChannelCount, dst.Cols)
		err = a.readChunk(s, s.Block, 0, startSample)
		for i, c := range selected {
			copy(dst.Row(i), s.Block.Row(c))
		}
	}
	return err
}

func (a *Array) readChunk(s *Scratch, dst series.Block, channel, startSample int) error {
	if dst.Rows == 1 && a.Type == nativeFloat32 {
		return ReadFull(a.Data, AsBytes(dst.Row(0)), a.ByteOffset(channel, startSample))
	}
	raw := s.Bytes(dst.Rows * dst.Cols * a.Type.Size)
	if err := ReadFull(a.Data, raw, a.ByteOffset(channel, startSample)); err != nil {
		return err
	}
	s.Deinterleave(dst, raw, a.Type, float32(a.Scale))
	for i := 0; i < dst.Rows && a.offsets != nil; i++ {
		if offset := a.offsets[channel+i]; offset != 0 {
			for t := range dst.Cols {
				dst.Row(i)[t] = float32(a.Type.DecodeValue(raw[(t*dst.Rows+i)*a.Type.Size:]) - offset)
			}
		}
	}
	return nil
}

// ReadExact fills dst with the values of one channel at float64 precision.
func (a *Array) ReadExact(dst []float64, channel, startSample int) error {
	s := GetScratch()
	defer s.Release()
	strideBytes := int(a.ByteOffset(0, 1) - a.ByteOffset(0, 0))
	for chunk := range slices.Chunk(dst, max(1, ChunkBytes/strideBytes)) {
		raw := s.Bytes((len(chunk)-1)*strideBytes + a.Type.Size)
		if err := ReadFull(a.Data, raw, a.ByteOffset(channel, startSample)); err != nil {
			return err
		}
		for t := range chunk {
			chunk[t] = a.gain(channel) * a.Type.DecodeValue(raw[t*strideBytes:])
		}
		startSample += len(chunk)
	}
	return nil
}

// EstimateRanges returns the range of each channel over a few short, evenly spaced blocks.
func (a *Array) EstimateRanges() ([]Range, error) {
	const blockCount = 8
	blockSamples := min(a.SampleCount, 16)
	ranges := makeEmptyRanges(a.ChannelCount)
	interleavedCount := a.interleavedChannelCount()
	raw := make([]byte, interleavedCount*blockSamples*a.Type.Size)
	for i := range blockCount {
		for c := 0; c < a.ChannelCount; c += interleavedCount {
			if err := ReadFull(a.Data, raw, a.ByteOffset(c, i*subsample.MaxHop(blockCount, blockSamples, a.SampleCount))); err != nil {
				return nil, err
			}
			for k := range interleavedCount * blockSamples {
				ranges[c+k%interleavedCount].Add(a.Type.DecodeValue(raw[k*a.Type.Size:]))
			}
		}
	}
	return ranges, nil
}

// FitToFloat32 sets the Offset of each channel of f whose DC level would cost too much float32
// precision, and rejects magnitudes outside the range of float32.
func (a *Array) FitToFloat32(f *File) error {
	if a.Type.Size < 4 || a.Type.Size == 4 && a.Type.Kind == Float {
		return nil
	}
	ranges, err := a.EstimateRanges()
	if err != nil {
		return err
	}
	channels := f.Info.Channels
	for i, c := range f.Selected {
		valueRange := ranges[c]
		if valueRange.Peak() > math.MaxFloat32 || valueRange.Peak() > 0 && valueRange.Peak() < 1e-36 {
			return fmt.Errorf("channel %s has values near %.0e, beyond the range of float32: change its unit", channels[i].Name, valueRange.Peak())
		}
		if offset := valueRange.chooseOffset(); offset != 0 {
			if a.offsets == nil {
				a.offsets = make([]float64, a.ChannelCount)
			}
			a.offsets[c], channels[i].Offset = offset, offset*a.gain(c)
		}
	}
	return nil
}
