package flac

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/mewkiz/flac/frame"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// chunkBytes is the number of compressed bytes that one worker decodes at a time.
const chunkBytes = 1 << 17

// frameRun holds the decoded samples of consecutive FLAC frames.
type frameRun struct {
	start, end int64 // byte offsets in the file
	encoded    []byte
	format.Scratch
}

// decodeFrames writes the PCM samples of the frames from firstFrameOffset on. Frame boundaries are not
// indexed, so each chunk is decoded speculatively, and again if the previous chunk ends at another offset.
func (c *content) decodeFrames(ctx context.Context, w io.Writer, f *format.File, firstFrameOffset int64) error {
	runs, position := make([]frameRun, parallel.WorkerCount()), firstFrameOffset
	var stopErr error // the error that ended decoding
	decodeSpeculatively := func(worker, start, end int) error {
		c.readSpeculativeRun(&runs[worker], f, firstFrameOffset+int64(start), firstFrameOffset+int64(end))
		return nil
	}
	consume := func(worker, _, end int) error {
		for run := &runs[worker]; position < firstFrameOffset+int64(end) && stopErr == nil; position = run.end {
			if run.start != position || run.end == position {
				stopErr = c.readRun(run, f, position, firstFrameOffset+int64(end))
			}
			c.SampleCount += len(run.encoded) / (c.ChannelCount * c.Type.Size)
			if _, err := w.Write(run.encoded); err != nil {
				return err
			}
		}
		return stopErr
	}
	if err := parallel.ForChunksOrdered(ctx, int(f.SectionFrom(firstFrameOffset).Size()), chunkBytes, decodeSpeculatively, consume); err != nil && !errors.Is(err, stopErr) {
		return err
	}
	declaredSamples := int64(c.streamInfo.NSamples)
	c.trailerOffset = f.Source.Size()
	switch isTruncated := errors.Is(stopErr, io.EOF) || errors.Is(stopErr, io.ErrUnexpectedEOF); {
	case (isTruncated || stopErr == nil) && declaredSamples > int64(c.SampleCount):
		f.WarnTruncated(int64(c.SampleCount), declaredSamples, "samples")
	case stopErr == nil || declaredSamples == int64(c.SampleCount): // a tag may follow the last frame
		c.trailerOffset = position
	case isTruncated:
		text.Appendf(&f.Warnings, "the file is truncated: read %d samples", c.SampleCount)
	default:
		return fmt.Errorf("the FLAC file is corrupt after sample %d: %w", c.SampleCount, stopErr)
	}
	return nil
}

// readSpeculativeRun decodes a run from the first offset that has a frame sync code and valid checksums.
func (c *content) readSpeculativeRun(run *frameRun, f *format.File, start, limit int64) {
	run.start, run.end = -1, -1
	head := make([]byte, limit-start)
	if format.ReadFull(f.Source, head, start) != nil {
		return
	}
	for i, attemptsLeft := 1, 64; i < len(head) && attemptsLeft > 0 && run.start == run.end; i++ {
		if head[i-1] == 0xff && head[i]&^1 == 0xf8 {
			_ = c.readRun(run, f, start+int64(i-1), limit) // a real error recurs in the sequential pass
			attemptsLeft--
		}
	}
}

// readRun decodes the frames that begin before limit, until the output size limit or an error.
func (c *content) readRun(run *frameRun, f *format.File, start, limit int64) (err error) {
	defer recoverPanic(&err)
	run.start, run.end, run.encoded = start, start, run.encoded[:0]
	section := f.SectionFrom(start)
	for r := bufio.NewReaderSize(section, 1<<14); run.end < limit && len(run.encoded) < 16*chunkBytes; {
		if err := c.readFrame(r, &run.Block); err != nil {
			return err
		}
		bytesRead, _ := section.Seek(0, io.SeekCurrent) // cannot fail on a SectionReader
		run.end, run.encoded = start+bytesRead-int64(r.Buffered()), append(run.encoded, run.Interleave(run.Block, c.Type, 1)...)
	}
	return nil
}

func (c *content) readFrame(r io.Reader, dst *series.Block) error {
	flacFrame, err := frame.New(r)
	if err != nil {
		return err
	}
	if flacFrame.BitsPerSample == 0 {
		flacFrame.BitsPerSample = c.streamInfo.BitsPerSample
	}
	if flacFrame.BitsPerSample != c.streamInfo.BitsPerSample || flacFrame.Channels.Count() != c.ChannelCount ||
		flacFrame.SampleRate != 0 && flacFrame.SampleRate != c.streamInfo.SampleRate {
		return errors.New("the sample rate, bit depth or channel count changes")
	}
	if err := flacFrame.Parse(); err != nil {
		return err
	}
	dst.Resize(c.ChannelCount, int(flacFrame.BlockSize))
	for i, subframe := range flacFrame.Subframes {
		row := dst.Row(i)
		for t := range row {
			row[t] = float32(subframe.Samples[t])
		}
	}
	return nil
}
