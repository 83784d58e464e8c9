package npy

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
)

const (
	// minEpochLength is in samples. A shorter axis is more likely to be colors or channels than time.
	minEpochLength = 16
	// A Fortran-order array is converted to C order in blocks of transposeBlockBytes, with one pass over the file per block.
	transposeBlockBytes, maxFortranBytes = 32 << 20, 1 << 30
)

// mapEpochArray concatenates the epochs of an [epochs x channels x samples] or
// [epochs x samples x channels] array.
func (c *content) mapEpochArray(ctx context.Context, f *format.File, opts format.Options) error {
	shape, channelsInRows := c.effectiveHeader.shape, opts.Orientation != format.Columns
	channelCount, epochLength := shape[1], shape[2]
	if !channelsInRows {
		channelCount, epochLength = epochLength, channelCount
	}
	shapeDescription := fmt.Sprintf("%s x %s x %s", text.FormatCount(shape[0], "epoch"), text.FormatCount(channelCount, "channel"), text.FormatCount(epochLength, "sample"))
	if err := format.CheckChannelCount(channelCount); err != nil {
		return option.Needed("orientation", "the 3-D array was interpreted as %s: %v", shapeDescription, err)
	}
	if epochLength < minEpochLength {
		return option.Needed("orientation", "the 3-D array was interpreted as %s, but an epoch needs at least %d samples", shapeDescription, minEpochLength)
	}
	text.Appendf(&f.Notes, "interpreted the array as %s", shapeDescription)
	if presentCount := (f.Source.Size() - c.Start) / int64(channelCount*c.Type.Size) / int64(epochLength); presentCount < int64(shape[0]) {
		if presentCount == 0 || c.effectiveHeader.fortranOrder {
			return errors.New("the file is truncated, and contains no complete epoch")
		}
		f.WarnTruncated(presentCount, int64(shape[0]), "epochs")
		shape[0] = int(presentCount)
	}
	c.ChannelCount, c.SampleCount, f.Info.Epoch = channelCount, shape[0]*epochLength, epochLength
	dataBytes := c.End() - c.Start
	c.Data, c.Start = io.NewSectionReader(f.Source, c.Start, dataBytes), 0
	if c.effectiveHeader.fortranOrder {
		if dataBytes > maxFortranBytes {
			return fmt.Errorf("epochs in Fortran order are limited to %d GiB: convert them with numpy.ascontiguousarray before saving", maxFortranBytes>>30)
		}
		copied := f.NewSpool()
		if err := writeInCOrder(ctx, copied, c.Data, c.effectiveHeader, transposeBlockBytes/c.Type.Size); err != nil {
			return err
		}
		c.Data, c.effectiveHeader.fortranOrder = copied, false
	}
	if channelsInRows {
		c.Data, c.Stride = channelMajorReader{c.Data, int64(shape[0]), int64(channelCount), int64(epochLength * c.Type.Size)}, c.SampleCount
	}
	return nil
}

// channelMajorReader presents [epochs x channels x samples] as [channels x epochs x samples].
type channelMajorReader struct {
	data                     io.ReaderAt
	epochCount, channelCount int64
	runBytes                 int64 // size of one channel in one epoch
}

func (r channelMajorReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		runIndex, offsetInRun := offset/r.runBytes, offset%r.runBytes
		channel, epoch := runIndex/r.epochCount, runIndex%r.epochCount
		if channel >= r.channelCount {
			return n, io.EOF
		}
		var readCount int
		readCount, err = r.data.ReadAt(p[n:][:min(int64(len(p)-n), r.runBytes-offsetInRun)], (epoch*r.channelCount+channel)*r.runBytes+offsetInRun)
		n, offset = n+readCount, offset+int64(readCount)
	}
	return n, err
}

// writeInCOrder converts a 3-D array from Fortran order to C order, blockLength elements per pass.
func writeInCOrder(ctx context.Context, w io.Writer, r io.ReaderAt, h header, blockLength int) error {
	elementBytes, elementCount := h.sampleType.Size, h.shape[0]*h.shape[1]*h.shape[2]
	readBuffer, block := make([]byte, min(elementCount*elementBytes, format.ChunkBytes)), make([]byte, min(elementCount, blockLength)*elementBytes)
	for blockStart := 0; blockStart < elementCount; blockStart += blockLength {
		count := min(blockLength, elementCount-blockStart)
		for chunkStart := 0; chunkStart < elementCount; chunkStart += len(readBuffer) / elementBytes {
			chunk := readBuffer[:min(len(readBuffer), (elementCount-chunkStart)*elementBytes)]
			if err := cmp.Or(ctx.Err(), format.ReadFull(r, chunk, int64(chunkStart*elementBytes))); err != nil {
				return err
			}
			i, j, k := chunkStart%h.shape[0], chunkStart/h.shape[0]%h.shape[1], chunkStart/h.shape[0]/h.shape[1]
			for element := range slices.Chunk(chunk, elementBytes) {
				if dstIndex := (i*h.shape[1]+j)*h.shape[2] + k - blockStart; dstIndex >= 0 && dstIndex < count {
					copy(block[dstIndex*elementBytes:], element)
				}
				i++
				if i == h.shape[0] {
					i, j = 0, j+1
				}
				if j == h.shape[1] {
					j, k = 0, k+1
				}
			}
		}
		if _, err := w.Write(block[:count*elementBytes]); err != nil {
			return err
		}
	}
	return nil
}
