package stft

import (
	"context"
	"sync"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// OverlapFactor is the number of frames that overlap each sample in [Filter].
const OverlapFactor = 4

// FramesPerChunk returns the number of frames of channelCount channels to hold in memory at once.
func (t *Transform) FramesPerChunk(channelCount int) int {
	const maxFrames, targetValueCount = 256, 1 << 22
	return min(max(NearestFFTSize(targetValueCount/float64(channelCount*t.FFTSize)), fft.BatchSize[float32]()), maxFrames)
}

// Read sets dst to the spectra of frameCount frames of r, from index firstFrame on. frameCount is rounded
// up to a multiple of [FrameAlignment]. Samples that are missing or outside r are treated as zero.
func (t *Transform) Read(ctx context.Context, dst *Spectra, r series.Reader, firstFrame, frameCount int) error {
	info, start := r.Info(), t.frameStart(firstFrame)
	dst.Reshape(len(info.Channels), t.BinCount(), alignFrameCount(frameCount))
	t.samples.Resize(dst.ChannelCount, (dst.FrameCount-1)*t.Hop+t.FFTSize)
	blockSamples := info.BlockFrames()
	blockOffset := (start%blockSamples + blockSamples) % blockSamples // aligns the reads with the blocks of r
	err := parallel.ForChunks(ctx, blockOffset+t.samples.Cols, blockSamples, func(_, from, to int) error {
		from = max(0, from-blockOffset)
		return fir.ReadFinite(r, t.samples.Slice(from, to-blockOffset), start+from)
	})
	t.transformBatches(dst, func(_ series.Block, c, from, to int) series.Block {
		return kernel.View(t.samples.Row(c)[from*t.Hop:], to-from, t.FFTSize, t.Hop)
	})
	return err
}

// Scan calls job with the spectra of each consecutive chunk of r, and the index of its first frame.
func (t *Transform) Scan(ctx context.Context, r series.Reader, job func(x *Spectra, firstFrame int)) error {
	frameCount, chunkFrames := t.FrameCount(r.Info().Frames), t.FramesPerChunk(len(r.Info().Channels))
	for firstFrame := 0; firstFrame < frameCount; firstFrame += chunkFrames {
		if err := t.Read(ctx, &t.chunk, r, firstFrame, min(chunkFrames, frameCount-firstFrame)); err != nil {
			return err
		}
		job(&t.chunk, firstFrame)
	}
	return ctx.Err()
}

// Filter returns r filtered in the STFT domain, with frames of fftSize samples, as the signal that info
// describes. modify is called on one chunk at a time, and should itself run in parallel. It must fill
// dst from src; an output frame may depend on up to 28 input frames on each side.
func Filter(r series.Reader, info series.Info, fftSize int, modify func(dst, src *Spectra)) series.Reader {
	const leadingFrames, marginFrames = 33, 64 // aligns the first frame that overlaps the output with an FFT batch
	t := New(fftSize, fftSize/OverlapFactor)
	var mu sync.Mutex
	var out Spectra
	read := func(dst series.Block, startSample int) error {
		mu.Lock()
		defer mu.Unlock()
		if err := t.Read(context.Background(), &t.chunk, r, startSample/t.Hop-leadingFrames, dst.Cols/t.Hop+marginFrames); err != nil {
			return err
		}
		out.Reshape(dst.Rows, t.chunk.BinCount, t.chunk.FrameCount)
		modify(&out, &t.chunk)
		t.overlapAdd(dst, &out, -leadingFrames)
		return nil
	}
	return spool.NewCachedReader(series.Lazy{Description: info, Read: read}, t.Hop*max(marginFrames, t.FramesPerChunk(len(r.Info().Channels))), 0)
}
