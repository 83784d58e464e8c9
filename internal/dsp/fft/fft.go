// Package fft computes real FFTs of many frames at once, one frame per SIMD lane.
package fft

import (
	"math"
	"math/bits"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Plan holds the twiddle factors and scratch space for one FFT size. It is not safe for concurrent use.
//
// A partial batch costs as much as a full one. Half of the frames of a batch form the real
// part of a complex FFT, and the other half its imaginary part.
type Plan[T kernel.Float] struct {
	fftSize  int
	twiddles [][]T // for each radix-4 stage
	work     series.Matrix[T]
	scratch  series.Matrix[T]
}

// BatchSize returns the number of frames that are transformed together: 32 for float32, 16 for float64.
func BatchSize[T kernel.Float]() int { return kernel.FFTRowLen[T]() }

// New returns a Plan for frames of fftSize samples. fftSize must be a power of two, and at least 4.
func New[T kernel.Float](fftSize int) *Plan[T] {
	batchSize := BatchSize[T]()
	p := &Plan[T]{fftSize: fftSize}
	p.work = kernel.View(make([]T, fftSize*batchSize), fftSize, batchSize, batchSize)
	p.scratch = kernel.View(make([]T, (fftSize+16)*batchSize), fftSize+16, batchSize, batchSize)
	for groupSize := fftSize; groupSize >= 4; groupSize /= 4 {
		stage := make([]T, 0, 6*groupSize/4)
		for j := range groupSize / 4 {
			sin, cos := math.Sincos(-2 * math.Pi * float64(j) / float64(groupSize))
			w := complex(cos, sin)
			for _, z := range [3]complex128{w * w, w, w * w * w} {
				stage = append(stage, T(real(z)), T(imag(z)))
			}
		}
		p.twiddles = append(p.twiddles, stage)
	}
	return p
}

// Hann returns the periodic Hann window.
func Hann[T kernel.Float](length int) []T {
	window := make([]T, length)
	for i := range window {
		window[i] = T(0.5 - 0.5*math.Cos(2*math.Pi*float64(i)/float64(length)))
	}
	return window
}

// Forward transforms each row of frames, multiplied by window unless window is nil.
// frames is [frames x fftSize]; re and im are [fftSize/2+1 bins x frames].
func (p *Plan[T]) Forward(re, im, frames series.Matrix[T], window []T) {
	batchSize, binCount := p.work.Cols, p.fftSize/2+1
	positive, negative := p.scratch.SliceRows(0, binCount), p.scratch.SliceRows(binCount, 2*binCount)
	for from := 0; from < frames.Rows; from += batchSize {
		frameCount := min(batchSize, frames.Rows-from)
		in := frames.SliceRows(from, from+frameCount)
		if window != nil {
			windowed := kernel.View(p.scratch.Data, frameCount, p.fftSize, p.fftSize+16)
			applyWindow(windowed, in, window)
			in = windowed
		}
		if frameCount < batchSize {
			clear(p.work.Data)
		}
		kernel.Transpose(p.work.Slice(0, frameCount), in)
		p.transformColumns()
		for k := range binCount {
			copy(positive.Row(k), p.outputRow(k))
			copy(negative.Row(k), p.outputRow((p.fftSize-k)&(p.fftSize-1)))
		}
		// With Z = A + iB, A = (Z[k] + conj Z[-k]) / 2 and B = (Z[k] - conj Z[-k]) / 2i.
		halfBatch := batchSize / 2
		firstHalfCount := min(frameCount, halfBatch)
		kernel.AddWeighted(re.Slice(from, from+frameCount), 0.5, positive.Slice(0, frameCount), 0.5, negative.Slice(0, frameCount), 0)
		kernel.AddWeighted(im.Slice(from, from+firstHalfCount), 0.5, positive.Slice(halfBatch, halfBatch+firstHalfCount), -0.5, negative.Slice(halfBatch, halfBatch+firstHalfCount), 0)
		kernel.AddWeighted(im.Slice(from+firstHalfCount, from+frameCount), -0.5, positive.Slice(0, frameCount-firstHalfCount), 0.5, negative.Slice(0, frameCount-firstHalfCount), 0)
	}
}

// Inverse is the inverse of Forward. It then multiplies each frame by window, unless window
// is nil. The rows of frames must not overlap.
func (p *Plan[T]) Inverse(frames, re, im series.Matrix[T], window []T) {
	batchSize, binCount, scale := p.work.Cols, p.fftSize/2+1, 1/T(p.fftSize)
	imagTerm, positive := p.scratch.SliceRows(0, binCount), p.scratch.SliceRows(binCount, 2*binCount)
	for from := 0; from < frames.Rows; from += batchSize {
		frameCount, halfBatch := min(batchSize, frames.Rows-from), batchSize/2
		firstHalfCount, negative := min(frameCount, halfBatch), p.work.SliceRows(0, binCount)
		if frameCount < batchSize {
			clear(p.scratch.Data)
			clear(p.work.Data)
		}
		// The forward transform of Z[-k] is the inverse of Z = A + iB.
		firstHalf, secondHalf := im.Slice(from, from+firstHalfCount), im.Slice(from+firstHalfCount, from+frameCount)
		kernel.AddWeighted(imagTerm.Slice(0, frameCount-firstHalfCount), -scale, secondHalf, 0, secondHalf, 0)
		kernel.AddWeighted(imagTerm.Slice(halfBatch, halfBatch+firstHalfCount), scale, firstHalf, 0, firstHalf, 0)
		clear(imagTerm.Row(0))
		clear(imagTerm.Row(binCount - 1))
		kernel.AddWeighted(negative.Slice(0, frameCount), scale, re.Slice(from, from+frameCount), 0, re.Slice(from, from+frameCount), 0)
		kernel.AddWeighted(positive, 1, negative, 1, imagTerm, 0)
		kernel.AddWeighted(negative, 1, negative, -1, imagTerm, 0)
		for k := 1; k < binCount-1; k++ {
			copy(p.work.Row(p.fftSize-k), positive.Row(k))
		}
		p.transformColumns()
		for t := range p.fftSize {
			copy(p.scratch.Row(t), p.outputRow(t))
		}
		out := frames.SliceRows(from, from+frameCount)
		kernel.Transpose(out, p.scratch.SliceRows(0, p.fftSize).Slice(0, frameCount))
		if window != nil {
			applyWindow(out, out, window)
		}
	}
}

// transformColumns computes the FFT of each column of p.work in place, in bit-reversed order.
func (p *Plan[T]) transformColumns() {
	for _, stage := range p.twiddles {
		kernel.ApplyButterflies(p.work.Data, stage)
	}
	if batchSize := p.work.Cols; bits.TrailingZeros(uint(p.fftSize))%2 == 1 {
		even := kernel.View(p.work.Data, p.fftSize/2, batchSize, 2*batchSize)
		odd := kernel.View(p.work.Data[batchSize:], p.fftSize/2, batchSize, 2*batchSize)
		kernel.AddWeighted(even, 1, even, 1, odd, 0)
		kernel.AddWeighted(odd, 1, even, -2, odd, 0)
	}
}

// outputRow returns element k of the transforms, from its bit-reversed row of p.work.
func (p *Plan[T]) outputRow(k int) []T {
	return p.work.Row(int(bits.Reverse(uint(k)) >> (bits.LeadingZeros(uint(p.fftSize)) + 1)))
}

func applyWindow[T kernel.Float](dst, frames series.Matrix[T], window []T) {
	if out, ok := any(&dst).(*series.Block); ok {
		kernel.MulElem(*out, *any(&frames).(*series.Block), kernel.RepeatRow(*any(&window).(*[]float32), dst.Rows))
		return
	}
	for i := range dst.Rows {
		out := dst.Row(i)
		for t, v := range frames.Row(i) {
			out[t] = v * window[t]
		}
	}
}
