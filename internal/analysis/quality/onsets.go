package quality

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	// The onset frames are a quarter as long as those of spectra, 32 ms. The first of each excerpt only fill the memory of onsetDecay.
	onsetFrameDivisor, onsetWarmUpFrames = 4, 8
	onsetDecay                           = 0.77 // per frame, of the power that an onset exceeds: a time constant of 60 ms
)

// onsetStats describes the onsets of the outputs in each band.
type onsetStats struct {
	flux stft.Groups // for each band, [outputs x frames]: the rise of the log power, centred and with unit norm
	// levels has, for each band, the power in dB of the onsets of output i (row) at the reference channel of output j (column).
	levels stft.Groups
}

// onsetScratch holds the buffers of one worker.
type onsetScratch struct {
	stft.FrameTransform
	power, weights series.Block // [outputs x frames]
	memory         fir.Smoother
}

// analyzeOnsets measures the onsets of the excerpts y. Row references[i] of x holds those of the reference channel of output i.
func analyzeOnsets(y, x series.Block, references []int, plan excerptPlan) onsetStats {
	n, fftSize := y.Rows, max(2*bandCount, plan.fftSize/onsetFrameDivisor)
	binsPerBand, frameCount := fftSize/2/bandCount, framesPerExcerpt*plan.fftSize/fftSize
	o := onsetStats{stft.NewGroups(bandCount, n, len(plan.Starts)*frameCount), stft.NewGroups(bandCount, n, n)}
	workers := make([]onsetScratch, parallel.WorkerCount())
	for i := range workers {
		workers[i] = onsetScratch{stft.NewFrameTransform(fftSize), series.NewBlock(n, frameCount), series.NewBlock(n, frameCount), fir.NewExponentialDecay(1, onsetDecay)}
	}
	var outputs, microphones stft.Spectra
	outputs.Reshape(n, fftSize/2+1, frameCount)
	microphones.Reshape(n, fftSize/2+1, frameCount)
	products := series.NewMatrix[float64](fftSize/2*2*n, 2*n)
	productsAt := func(f int) series.Matrix[float64] { return products.SliceRows(f*2*n, (f+1)*2*n) }
	for k := range plan.Starts {
		parallel.For(n, func(worker, i int) {
			transformRow := func(dst *stft.Spectra, row []float32) {
				re, im := dst.Channel(i)
				workers[worker].Forward(re, im, kernel.View(row[k*plan.Length:], frameCount, fftSize, fftSize/2))
			}
			transformRow(&outputs, y.Row(i))
			transformRow(&microphones, x.Row(references[i]))
		})
		parallel.For(bandCount, func(worker, band int) {
			for f := band * binsPerBand; f < (band+1)*binsPerBand; f++ {
				workers[worker].addProducts(productsAt(f), outputs.Bin(1+f), microphones.Bin(1+f))
				kernel.AddScaled(o.flux.Group(band).Slice(k*frameCount, (k+1)*frameCount), 1, workers[worker].power)
			}
		})
	}
	parallel.For(bandCount, func(_, band int) {
		convertToFlux(o.flux.Group(band), frameCount)
		for i := range n {
			for j := range n {
				amplitude := kernel.Epsilon
				for f := band * binsPerBand; f < (band+1)*binsPerBand; f++ {
					re, im := productsAt(f).Row(i), productsAt(f).Row(n+i)
					amplitude += math.Hypot(re[j]+im[n+j], im[j]-re[n+j])
				}
				o.levels.Group(band).Row(i)[j] = float32(20 * math.Log10(amplitude))
			}
		}
	})
	return o
}

// addProducts adds Σ w y xᵀ to sums, for the stacked real and imaginary parts of one bin, where w selects
// the onsets of y. It sets s.power to the power of y, and overwrites y.
func (s *onsetScratch) addProducts(sums series.Matrix[float64], y, x series.Block) {
	stft.Power(s.power, y)
	weightOnsets(s.weights, s.power, &s.memory)
	re, im := stft.SplitComplex(y)
	kernel.MulElem(re, re, s.weights)
	kernel.MulElem(im, im, s.weights)
	kernel.MatMulAddT(sums, y, x)
}

// weightOnsets sets weights to (P / (P + 4 M))⁴, where P is power and M the memory of the earlier frames plus a floor. Both are [outputs x frames].
func weightOnsets(weights, power series.Block, memory *fir.Smoother) {
	const riseRatio, relativeFloor = 4, 0.01
	weights.Slice(1, power.Cols).Copy(power)
	weights.Slice(0, 1).Clear()
	memory.Apply(weights, weights)
	for i := range power.Rows {
		floor := relativeFloor*kernel.Sum(power.Row(i))/float64(power.Cols) + kernel.Epsilon
		kernel.AddWeighted(kernel.RowView(weights, i), riseRatio, kernel.RowView(weights, i), 1, kernel.RowView(power, i), riseRatio*float32(floor))
	}
	kernel.DivElem(weights, power, weights, 0)
	kernel.MulElem(weights, weights, weights)
	kernel.MulElem(weights, weights, weights)
	weights.Slice(0, onsetWarmUpFrames).Clear()
}

// convertToFlux replaces powers, [outputs x frames] in excerpts of frameCount frames, by the positive
// change of their logarithm over one frame length, centred and with unit norm.
func convertToFlux(powers series.Block, frameCount int) {
	const relativeFloor = 0.03
	for i := range powers.Rows {
		row := powers.Row(i)
		floor := float32(relativeFloor*kernel.Sum(row)/float64(len(row)) + kernel.Epsilon)
		for excerpt := range slices.Chunk(row, frameCount) {
			for t := len(excerpt) - 1; t >= advanceFrames; t-- {
				// The bits of a float32 are its logarithm to within 0.3 dB.
				excerpt[t] = float32(max(0, int32(math.Float32bits(excerpt[t]+floor)-math.Float32bits(excerpt[t-advanceFrames]+floor))))
			}
			clear(excerpt[:advanceFrames])
		}
		kernel.Affine(row, row, 1, float32(-kernel.Sum(row)/float64(len(row))))
	}
	kernel.SetRowNorms(powers, 1)
}
