// Package fir implements FIR filters: a matrix of long filters that is applied to a signal as it is
// read, and short smoothing filters.
package fir

import (
	"sync"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Long filters are applied by uniformly partitioned overlap-save convolution.
const (
	partitionSize  = 1024 // in taps
	partitionBins  = partitionSize + 1
	blocksPerChunk = 32 // output blocks that are computed together, one per SIMD lane
	// ChunkSamples is the number of samples that are computed together. Reads of whole chunks are fastest.
	ChunkSamples = blocksPerChunk * partitionSize
)

// Apply returns r convolved with a matrix of filters, as the signal that info describes. Row i*n+j of
// taps is the impulse response from input j of n to output i, and column zeroLagIndex is lag zero.
// Non-finite samples are treated as zero.
func Apply(r series.Reader, info series.Info, taps series.Block, zeroLagIndex int) series.Reader {
	inputCount := len(r.Info().Channels)
	c := &convolution{source: r, inputCount: inputCount, outputCount: taps.Rows / inputCount, partitionCount: (taps.Cols + partitionSize - 1) / partitionSize, zeroLagIndex: zeroLagIndex}
	c.getWeights = sync.OnceValue(func() series.Block { return c.transformTaps(taps) })
	c.scratch.New = func() any { return &convolutionScratch{plan: fft.New[float32](2 * partitionSize)} }
	return series.Lazy{Description: info, Read: c.readAt}
}

type convolution struct {
	source                       series.Reader
	inputCount, outputCount      int
	partitionCount, zeroLagIndex int
	getWeights                   func() series.Block
	scratch                      sync.Pool
}

type convolutionScratch struct {
	plan                         *fft.Plan[float32]
	in, history, frames, product series.Block
	x, y                         series.Block // input and output spectra, [real parts, then imaginary parts x bins * frames]
}

// transformTaps returns the filter spectra, one row per bin. A row holds, for each output, the real
// and then the imaginary parts of the partitions of each input, last partition first.
func (c *convolution) transformTaps(taps series.Block) series.Block {
	width := c.inputCount * c.partitionCount
	weights := series.NewBlock(partitionBins, 2*c.outputCount*width)
	plan, frames := fft.New[float32](2*partitionSize), series.NewBlock(width, 2*partitionSize)
	for i := range c.outputCount {
		for k := range width {
			row := taps.Row(i*c.inputCount + k/c.partitionCount)
			copy(frames.Row(k)[:partitionSize], row[(c.partitionCount-1-k%c.partitionCount)*partitionSize:])
		}
		plan.Forward(weights.Slice(2*i*width, (2*i+1)*width), weights.Slice((2*i+1)*width, (2*i+2)*width), frames, nil)
	}
	return weights
}

// readAt computes whole chunks at fixed positions, so that the output does not depend on read boundaries.
func (c *convolution) readAt(dst series.Block, startSample int) error {
	s := c.scratch.Get().(*convolutionScratch)
	defer c.scratch.Put(s)
	for start := startSample / ChunkSamples * ChunkSamples; start < startSample+dst.Cols; start += ChunkSamples {
		if err := c.multiplySpectra(s, start); err != nil {
			return err
		}
		s.frames.Resize(blocksPerChunk, 2*partitionSize)
		for i := range c.outputCount {
			s.plan.Inverse(s.frames, viewByBin(s.y, i), viewByBin(s.y, c.outputCount+i), nil)
			for k := range blocksPerChunk {
				valid, out := Intersect(s.frames.Row(k)[partitionSize:], dst.Row(i), start+k*partitionSize-startSample)
				copy(out, valid)
			}
		}
	}
	return nil
}

// viewByBin returns a [bins x frames] view of one row of spectra.
func viewByBin(spectra series.Block, row int) series.Block {
	frameCount := spectra.Cols / partitionBins
	return kernel.View(spectra.Row(row), partitionBins, frameCount, frameCount)
}

// multiplySpectra sets s.y to the output spectra of the chunk that begins at sample index start.
func (c *convolution) multiplySpectra(s *convolutionScratch, start int) error {
	frameCount := (blocksPerChunk + c.partitionCount + 14) &^ 15
	s.in.Resize(c.inputCount, (frameCount+1)*partitionSize)
	if err := ReadFinite(c.source, s.in, start+c.zeroLagIndex-c.partitionCount*partitionSize); err != nil {
		return err
	}
	s.x.Resize(2*c.inputCount, partitionBins*frameCount)
	for j := range c.inputCount {
		s.plan.Forward(viewByBin(s.x, j), viewByBin(s.x, c.inputCount+j), kernel.View(s.in.Row(j), frameCount, 2*partitionSize, partitionSize), nil)
	}
	weights, width, n := c.getWeights(), c.inputCount*c.partitionCount, c.outputCount
	s.y.Resize(2*n, partitionBins*blocksPerChunk)
	s.history.Resize(width, 2*blocksPerChunk)
	s.product.Resize(2*n, 2*blocksPerChunk)
	realWeightProducts := kernel.View(s.product.Data, n, 2*blocksPerChunk, 2*s.product.Stride)
	imagWeightProducts := kernel.View(s.product.Data[s.product.Stride:], n, 2*blocksPerChunk, 2*s.product.Stride)
	for f := range partitionBins {
		// Each row of history is one input at one delay: real parts, then imaginary parts.
		x := s.x.Slice(f*frameCount, (f+1)*frameCount)
		for row := range x.Rows {
			j, colOffset := row%c.inputCount, row/c.inputCount*blocksPerChunk
			delayed := kernel.View(x.Row(row), c.partitionCount, blocksPerChunk, 1)
			kernel.AddWeighted(s.history.SliceRows(j*c.partitionCount, (j+1)*c.partitionCount).Slice(colOffset, colOffset+blocksPerChunk), 1, delayed, 0, delayed, 0)
		}
		kernel.MatMul(s.product, kernel.View(weights.Row(f), 2*n, width, width), s.history)
		y := s.y.Slice(f*blocksPerChunk, (f+1)*blocksPerChunk)
		re, im := y.SliceRows(0, n), y.SliceRows(n, 2*n)
		kernel.AddWeighted(re, 1, realWeightProducts.Slice(0, blocksPerChunk), -1, imagWeightProducts.Slice(blocksPerChunk, 2*blocksPerChunk), 0)
		kernel.AddWeighted(im, 1, realWeightProducts.Slice(blocksPerChunk, 2*blocksPerChunk), 1, imagWeightProducts.Slice(0, blocksPerChunk), 0)
	}
	return nil
}

// Intersect returns the overlapping parts of frame and signal, where frame begins at sample
// index start of signal.
func Intersect(frame, signal []float32, start int) (frameView, signalView []float32) {
	from, to := max(start, 0), min(start+len(frame), len(signal))
	if from >= to {
		return nil, nil
	}
	return frame[from-start : to-start], signal[from:to]
}

// maxSampleMagnitude exceeds any valid sample, and is small enough that sums of squares cannot overflow.
const maxSampleMagnitude = 1e15

// ReadFinite is [series.ReadPadded] with zeros for samples that are NaN or reach maxSampleMagnitude.
func ReadFinite(r series.Reader, dst series.Block, startSample int) error {
	err := series.ReadPadded(r, dst, startSample)
	kernel.ZeroOutOfRange(dst, maxSampleMagnitude)
	return err
}
