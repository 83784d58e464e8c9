package stft

import (
	"math"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// MinSampleCount is the minimum signal length for [SubsampleCoefficients].
const MinSampleCount = 1 << 12

// SubsampleCoefficients returns up to about maxCoefficients STFT coefficients of each row of x, at
// the scale of x, from frames of at most fftSize samples that are spaced evenly over x. Each row has
// the layout [batches x binCount x 2 x kernel.BatchLanes]: bins in ascending frequency, real and then
// imaginary parts, and one frame per lane. An instantaneous unmixing matrix applies to the
// coefficients as it does to the signals.
func SubsampleCoefficients(x series.Block, fftSize, maxCoefficients int) (coefficients series.Block, binCount int) {
	for fftSize*kernel.BatchLanes > min(x.Cols, max(maxCoefficients, MinSampleCount)) {
		fftSize /= 2
	}
	batchLen := fftSize * kernel.BatchLanes // coefficients per batch of frames
	batchCount := max(1, min(x.Cols*3/2, maxCoefficients)/batchLen)
	hop := subsample.MaxHop(batchCount*kernel.BatchLanes, fftSize, x.Cols)
	window := make([]float32, fftSize)
	for i := range window { // a sine window uses the few frames more efficiently than a Hann window
		window[i] = float32(2 / math.Sqrt(float64(fftSize)) * math.Sin(math.Pi*(float64(i)+0.5)/float64(fftSize)))
	}
	// Each row is padded for the Nyquist bin of its last batch; that of any other batch is overwritten by the next.
	coefficients, t := series.NewBlock(x.Rows, batchCount*batchLen+2*kernel.BatchLanes), New(fftSize, hop)
	t.forEach(x.Rows, func(w *worker, row int) {
		for b := range batchCount {
			viewPart := func(offset int) series.Block {
				return kernel.View(coefficients.Row(row)[b*batchLen+offset:], fftSize/2+1, kernel.BatchLanes, 2*kernel.BatchLanes)
			}
			w.plan.Forward(viewPart(0), viewPart(kernel.BatchLanes), kernel.View(x.Row(row)[b*kernel.BatchLanes*hop:], kernel.BatchLanes, fftSize, hop), window)
		}
	})
	return coefficients.Slice(0, batchCount*batchLen), fftSize / 2
}
