package subsample

import (
	"sync"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Decimate returns every factor-th sample of r. It drops an incomplete last group of factor samples.
func Decimate(r series.Reader, factor int) series.Reader {
	info := r.Info()
	chunkLength := max(1, info.BlockFrames()/4/factor)
	info.Frames, info.Rate = info.Frames/factor, info.Rate/float64(factor)
	scratchPool := sync.Pool{New: func() any { return new(series.Block) }}
	return series.InPieces(series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		scratch := scratchPool.Get().(*series.Block)
		defer scratchPool.Put(scratch)
		return ReadDecimated(r, dst, startSample*factor, factor, scratch)
	}}, chunkLength)
}

// ReadDecimated fills dst with every factor-th sample of r, from startSample on. It resizes
// scratch to at most max(factor, [series.Info.BlockFrames]) samples.
func ReadDecimated(r series.Reader, dst series.Block, startSample, factor int, scratch *series.Block) error {
	if factor == 1 {
		return r.ReadAt(dst, startSample)
	}
	info := r.Info()
	chunkLength := max(1, info.BlockFrames()/factor)
	for from := 0; from < dst.Cols; from += chunkLength {
		chunk := dst.Slice(from, min(from+chunkLength, dst.Cols))
		chunkStart := startSample + from*factor
		scratch.Resize(dst.Rows, min(chunk.Cols*factor, info.Frames-chunkStart)) // the last group of factor samples may be incomplete
		if err := r.ReadAt(*scratch, chunkStart); err != nil {
			return err
		}
		kernel.Decimate(chunk, *scratch, factor)
	}
	return nil
}

// CountMultiples returns the number of multiples of factor in [0, n).
func CountMultiples(n, factor int) int { return (n + factor - 1) / factor }

// DecimateChunk copies to dst, whose column k is sample k*factor of a signal, the samples that
// chunk has of it. chunk begins at startSample of that signal.
func DecimateChunk(dst, chunk series.Block, startSample, factor int) {
	if from, to := CountMultiples(startSample, factor), CountMultiples(startSample+chunk.Cols, factor); from < to {
		kernel.Decimate(dst.Slice(from, to), chunk.Slice(from*factor-startSample, chunk.Cols), factor)
	}
}
