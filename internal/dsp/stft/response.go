package stft

import (
	"math"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// ImpulseResponse returns the impulse responses of r, which must have t.BinCount() bins. The result is
// [N*N x FFTSize], one row per matrix element, with lag zero at column FFTSize/2.
func (t *Transform) ImpulseResponse(r cmat.FrequencyResponse) series.Block {
	taps := series.NewBlock(r.N*r.N, t.FFTSize)
	t.forEachBatch(taps.Rows, func(plan *fft.Plan[float32], from, to int, re, im series.Block) {
		for f := range r.BinCount {
			for j, v := range r.Bin(f).Data[from:to] {
				re.Data[f*re.Stride+j], im.Data[f*im.Stride+j] = halfFrameDelay(f)*float32(real(v)), halfFrameDelay(f)*float32(imag(v))
			}
		}
		plan.Inverse(taps.SliceRows(from, to), re, im, nil)
	})
	return taps
}

// FrequencyResponse is the inverse of ImpulseResponse, for n x n filters. Filters shorter than FFTSize are zero-padded.
func (t *Transform) FrequencyResponse(n int, taps series.Block) cmat.FrequencyResponse {
	r, padded := cmat.NewFrequencyResponse(n, t.BinCount()), series.NewBlock(taps.Rows, t.FFTSize)
	padded.Slice((t.FFTSize-taps.Cols)/2, (t.FFTSize+taps.Cols)/2).Copy(taps)
	t.forEachBatch(taps.Rows, func(plan *fft.Plan[float32], from, to int, re, im series.Block) {
		plan.Forward(re, im, padded.SliceRows(from, to), nil)
		for f := range r.BinCount {
			for j := range to - from {
				r.Bin(f).Data[from+j] = complex128(complex(halfFrameDelay(f)*re.Data[f*re.Stride+j], halfFrameDelay(f)*im.Data[f*im.Stride+j]))
			}
		}
	})
	return r
}

// forEachBatch splits rows into FFT batches, and calls job with scratch space for the spectra of each.
func (t *Transform) forEachBatch(rows int, job func(plan *fft.Plan[float32], from, to int, re, im series.Block)) {
	batchSize := fft.BatchSize[float32]()
	t.forEach((rows+batchSize-1)/batchSize, func(w *worker, i int) {
		from, to := i*batchSize, min(rows, (i+1)*batchSize)
		re, im := SplitComplex(kernel.View(w.scratch.Data, 2*t.BinCount(), to-from, to-from))
		job(w.plan, from, to, re, im)
	})
}

// halfFrameDelay returns (-1)^f, the factor in bin f that circularly delays a frame by half its length.
func halfFrameDelay(f int) float32 { return float32(1 - f&1*2) }

// TaperFilters applies a sine window to filters from ImpulseResponse, which approximates the effect of overlapping frames.
func TaperFilters(taps series.Block) {
	window := make([]float32, taps.Cols)
	for t := range window {
		window[t] = float32(math.Sin(math.Pi * float64(t) / float64(taps.Cols)))
	}
	kernel.MulElem(taps, taps, kernel.RepeatRow(window, taps.Rows))
}
