// Package stft implements the short-time Fourier transform with a Hann window, and its
// inverse by weighted overlap-add.
package stft

import (
	"math"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// FrameAlignment is the multiple to which frame counts are rounded up, so that the kernels run fully vectorized.
const FrameAlignment = 16

// MinOverlapFactor is the minimum ratio of FFT size to hop at which squared Hann windows sum to a constant.
const MinOverlapFactor = 3

// NearestFFTSize returns the power of two that is nearest to sampleCount on a logarithmic scale.
func NearestFFTSize(sampleCount float64) int {
	return 1 << int(math.Round(math.Log2(max(sampleCount, 1))))
}

// Spectra holds STFT coefficients, [2*ChannelCount x BinCount*FrameCount]. The rows are the real parts of all
// channels and then their imaginary parts. Column f*FrameCount+t is bin f of frame t.
type Spectra struct {
	series.Block
	ChannelCount, BinCount, FrameCount int
}

// Reshape resizes s. The contents are undefined.
func (s *Spectra) Reshape(channelCount, binCount, frameCount int) {
	s.Resize(2*channelCount, binCount*frameCount)
	s.ChannelCount, s.BinCount, s.FrameCount = channelCount, binCount, frameCount
}

// Bin returns a [2*ChannelCount x FrameCount] view of bin f.
func (s *Spectra) Bin(f int) series.Block { return s.Slice(f*s.FrameCount, (f+1)*s.FrameCount) }

// Channel returns [BinCount x FrameCount] views of channel c.
func (s *Spectra) Channel(c int) (re, im series.Block) {
	return kernel.View(s.Row(c), s.BinCount, s.FrameCount, s.FrameCount), kernel.View(s.Row(s.ChannelCount+c), s.BinCount, s.FrameCount, s.FrameCount)
}

// SplitComplex returns the two halves of z, a block of real rows stacked on imaginary rows.
func SplitComplex(z series.Block) (re, im series.Block) {
	return z.SliceRows(0, z.Rows/2), z.SliceRows(z.Rows/2, z.Rows)
}

// ComplexRow returns a two-row view of the real and imaginary parts of signal i of z, which is stacked as for [SplitComplex].
func ComplexRow(z series.Block, i int) series.Block {
	return kernel.View(z.Data[i*z.Stride:], 2, z.Cols, z.Rows/2*z.Stride)
}

// Power sets dst to the squared magnitudes of z.
func Power(dst, z series.Block) {
	re, im := SplitComplex(z)
	kernel.SumProducts(dst, re, re, 1, im, im)
}

// FrameTransform computes Hann-windowed FFTs of individual frames. It is not safe for concurrent use.
type FrameTransform struct {
	plan   *fft.Plan[float32]
	window []float32
}

// NewFrameTransform returns a FrameTransform for frames of fftSize samples, a power of two.
func NewFrameTransform(fftSize int) FrameTransform {
	return FrameTransform{fft.New[float32](fftSize), fft.Hann[float32](fftSize)}
}

// Forward sets re and im, [bins x frames], to the spectra of the rows of frames.
func (w FrameTransform) Forward(re, im, frames series.Block) {
	w.plan.Forward(re, im, frames, w.window)
}

// Inverse is the inverse FFT followed by the synthesis window, which is also a Hann window.
func (w FrameTransform) Inverse(frames, re, im series.Block) {
	w.plan.Inverse(frames, re, im, w.window)
}

// computeOverlapAddGain returns the gain that normalizes overlap-add. The mean of the squared Hann window is 3/8.
func computeOverlapAddGain(fftSize, hop int) float32 {
	return float32(hop) / (0.375 * float32(fftSize))
}

// Transform computes the STFT of whole signals, with the channels in parallel. It is not
// safe for concurrent use.
type Transform struct {
	FFTSize, Hop int // in samples
	workers      []worker
	samples      series.Block // scratch space for reading
	chunk        Spectra
}

type worker struct {
	FrameTransform
	scratch series.Block // one FFT batch of frames
}

// New returns a Transform with frames of fftSize samples, a power of two, that start every hop samples.
func New(fftSize, hop int) *Transform {
	// A worker's scratch space takes about 400 * fftSize bytes.
	return &Transform{FFTSize: fftSize, Hop: hop, workers: make([]worker, max(1, min(parallel.WorkerCount(), 1<<16/fftSize)))}
}

// BinCount returns the number of frequency bins, from 0 Hz to the Nyquist frequency.
func (t *Transform) BinCount() int { return t.FFTSize/2 + 1 }

// FrameCount returns the number of frames that cover sampleCount samples, rounded up to a multiple of [FrameAlignment].
func (t *Transform) FrameCount(sampleCount int) int {
	return alignFrameCount((sampleCount+t.Hop-1)/t.Hop + 1)
}

func alignFrameCount(frameCount int) int {
	return (frameCount + FrameAlignment - 1) / FrameAlignment * FrameAlignment
}

// frameStart returns the index of the first sample of a frame. Frame 0 is centred on sample 0.
func (t *Transform) frameStart(frame int) int { return frame*t.Hop - t.FFTSize/2 }

func (t *Transform) forEach(n int, job func(w *worker, i int)) {
	parallel.ForLimit(len(t.workers), n, func(k, i int) {
		w := &t.workers[k]
		if w.plan == nil {
			w.FrameTransform = NewFrameTransform(t.FFTSize)
			w.scratch.Resize(fft.BatchSize[float32](), t.FFTSize)
		}
		job(w, i)
	})
}

// transformBatches fills dst one FFT batch at a time, from the frames that extractFrames returns.
func (t *Transform) transformBatches(dst *Spectra, extractFrames func(scratch series.Block, channel, from, to int) series.Block) {
	batchSize := fft.BatchSize[float32]()
	batchCount := (dst.FrameCount + batchSize - 1) / batchSize
	t.forEach(dst.ChannelCount*batchCount, func(w *worker, i int) {
		c, from := i/batchCount, i%batchCount*batchSize
		to := min(from+batchSize, dst.FrameCount)
		re, im := dst.Channel(c)
		w.Forward(re.Slice(from, to), im.Slice(from, to), extractFrames(w.scratch, c, from, to))
	})
}

// Analyze sets dst to the STFT of x.
func (t *Transform) Analyze(dst *Spectra, x series.Block) {
	dst.Reshape(x.Rows, t.BinCount(), t.FrameCount(x.Cols))
	t.transformBatches(dst, func(scratch series.Block, c, from, to int) series.Block {
		padded := scratch.Data[:(to-from-1)*t.Hop+t.FFTSize]
		clear(padded)
		copy(fir.Intersect(padded, x.Row(c), t.frameStart(from)))
		return kernel.View(padded, to-from, t.FFTSize, t.Hop)
	})
}

// Synthesize is the inverse of Analyze, with an error of a few percent in the first and last hop. The frames must overlap.
func (t *Transform) Synthesize(dst series.Block, src *Spectra) { t.overlapAdd(dst, src, 0) }

// overlapAdd is Synthesize for a src whose first frame is frame firstFrame of dst.
func (t *Transform) overlapAdd(dst series.Block, src *Spectra, firstFrame int) {
	t.forEach(dst.Rows, func(w *worker, c int) {
		re, im := src.Channel(c)
		clear(dst.Row(c))
		for from := 0; from < src.FrameCount && t.frameStart(firstFrame+from) < dst.Cols; from += w.scratch.Rows {
			to := min(from+w.scratch.Rows, src.FrameCount)
			if t.frameStart(firstFrame+to-1)+t.FFTSize <= 0 {
				continue
			}
			frames := w.scratch.SliceRows(0, to-from)
			w.Inverse(frames, re.Slice(from, to), im.Slice(from, to))
			for k := range frames.Rows {
				frame, out := fir.Intersect(frames.Row(k), dst.Row(c), t.frameStart(firstFrame+from+k))
				kernel.AddScaled(kernel.RowVector(out), computeOverlapAddGain(t.FFTSize, t.Hop), kernel.RowVector(frame))
			}
		}
	})
}
