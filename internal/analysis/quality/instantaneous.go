package quality

import (
	"math"
	"slices"
	"sync"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/blockpool"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const (
	runLength  = kernel.RunLength // consecutive samples over which the envelope is assumed constant
	blockCount = 32               // time blocks, whose variance gives the standard error
	// tanhGain puts the saturation of tanh within the range of super-Gaussian sources, so that their crosstalk shows in the fluctuations.
	tanhGain = 1.2
	// powerRegularizer is the fraction of an output's power below which a run or a time-frequency bin gains no more weight.
	powerRegularizer = 0.025
)

// sampleStats holds the results of the tests for instantaneous dependence. Its slices have one element per output.
type sampleStats struct {
	kurtosis, nonstationarity []float64
	contrast                  []float64 // non-Gaussianity; see [nlpca.Result]
	dependence                []float64
	// crosstalk is estimated from feature correlations, and undetectableCrosstalk is the standard error of that estimate.
	crosstalk, undetectableCrosstalk []float64
	// testsPerPair scales the number of tests in the Bonferroni correction.
	testsPerPair float64
	// maxSignificance is the largest ratio of a significant statistic to its critical value, or 0.
	maxSignificance float64
	timeline        crosstalkTimeline
}

func newSampleStats(n int) sampleStats {
	zeros := func() []float64 { return make([]float64, n) }
	return sampleStats{kurtosis: zeros(), nonstationarity: zeros(), contrast: zeros(), dependence: zeros(), crosstalk: zeros(), undetectableCrosstalk: zeros(), testsPerPair: 1}
}

// subsampleRuns returns evenly spaced runs of runLength samples of x: sampleMultiplier times the default number.
func subsampleRuns(x series.Block, sampleMultiplier int) series.Block {
	const maxSamples, minSamples, valueBudget = 1 << 16, 1 << 12, 1 << 17
	runCount := min(x.Cols, sampleMultiplier*max(min(maxSamples, valueBudget/x.Rows), minSamples)) / runLength
	if runCount*runLength > x.Cols-runLength {
		return x.Clone()
	}
	runs, starts := blockpool.Get(x.Rows, runCount*runLength), subsample.NewSpanningBlocks(runCount, runLength, x.Cols).Starts
	for i := range x.Rows {
		src, dst := x.Row(i), runs.Row(i)
		for k, start := range starts {
			run := [runLength]float32(src[start:]) // a copy through a variable needs no call of memmove
			*(*[runLength]float32)(dst[k*runLength:]) = run
		}
	}
	return runs
}

// subsampleSTFT returns STFT coefficients of x: sampleMultiplier times the default number.
func subsampleSTFT(x series.Block, sampleMultiplier int) series.Block {
	const fftSize, maxCoefficients, valueBudget = 512, 1 << 16, 1 << 17
	coefficients, _ := stft.SubsampleCoefficients(x, fftSize, sampleMultiplier*min(maxCoefficients, valueBudget/x.Rows))
	return coefficients
}

// analyzeSamples runs the time-domain tests on y, [outputs x samples], which it releases to the block pool. sampleAt maps a fraction of
// the length of y to a sample index of the signal.
func analyzeSamples(y series.Block, sampleAt func(fraction float64) int) sampleStats {
	n, blockLength := y.Rows, max(y.Cols/blockCount/runLength*runLength, min(runLength, y.Cols/2))
	y = y.Slice(0, min(blockCount, y.Cols/blockLength)*blockLength)
	defer blockpool.Release(&y)
	s := newSampleStats(n)
	fluctuations, residuals := blockpool.Get(n, y.Cols), blockpool.Get(n, y.Cols)
	defer blockpool.Release(&fluctuations)
	defer blockpool.Release(&residuals)
	parallel.For(n, func(_, i int) {
		s.computeFeatures(i, kernel.RowView(y, i), kernel.RowView(fluctuations, i), kernel.RowView(residuals, i), blockLength)
	})
	spans := make([]series.Span, y.Cols/blockLength)
	for k := range spans {
		spans[k] = series.Span{From: sampleAt(float64(k) / float64(len(spans))), To: sampleAt(float64(k+1) / float64(len(spans)))}
	}
	s.timeline = newCrosstalkTimeline(n, spans, 1)
	parallel.For(2, func(_, test int) {
		if test == 0 {
			s.timeline.estimateByRegression(y, blockLength)
		} else {
			// The closer two outputs are to Gaussian, the less their crosstalk shows in the features.
			const minContrast = 0.02
			const residualSensitivity = 2 // relative to that of the fluctuations; see bench/calibration
			sensitivity := func(i int) float64 { return s.contrast[i] + minContrast }
			s.testFeatureCorrelation(fluctuations, blockLength, sensitivity)
			s.testFeatureCorrelation(residuals, blockLength, func(i int) float64 { return residualSensitivity * sensitivity(i) })
		}
	})
	return s
}

// computeFeatures standardizes y, the row of output i, and records its kurtosis, nonstationarity and contrast. With
// g = tanh(tanhGain y), it sets fluctuations to g² minus its mean in each run, and residuals to g minus its
// linear regression on y. Both get unit norm.
func (s *sampleStats) computeFeatures(i int, y, fluctuations, residuals series.Block, blockLength int) {
	sampleCount, tanhEnergy := float64(y.Cols), []float64{0}
	kernel.AffineInPlace(y, 1, float32(-kernel.Sum(y.Row(0))/sampleCount))
	kernel.SetRowNorms(y, float32(math.Sqrt(sampleCount)))
	kernel.MulElem(fluctuations, y, y)
	s.kurtosis[i] = kernel.Energy(fluctuations.Row(0))/sampleCount - 3
	for block := range slices.Chunk(fluctuations.Row(0), blockLength) {
		s.nonstationarity[i] += math.Pow(kernel.Sum(block)/float64(blockLength)-1, 2) * float64(blockLength) / sampleCount
	}
	s.nonstationarity[i] = math.Sqrt(s.nonstationarity[i])
	g, scratch := residuals, blockpool.Get(1, y.Cols)
	defer blockpool.Release(&scratch)
	kernel.Tanh(g, y, tanhGain, tanhEnergy)
	slope, power := kernel.Dot(g.Row(0), y.Row(0))/sampleCount, tanhEnergy[0]/sampleCount
	stability := slope - tanhGain*(1-power)
	s.contrast[i] = stability * stability / max(power-slope*slope, kernel.Epsilon)
	kernel.MulElem(scratch, g, g)
	subtractRunMeans(fluctuations.Row(0), scratch.Row(0))
	kernel.SetRowNorms(fluctuations, 1)
	kernel.AddWeighted(residuals, 1, g, float32(-slope), y, float32(-kernel.Sum(g.Row(0))/sampleCount))
	kernel.SetRowNorms(residuals, 1)
}

// subtractRunMeans sets each whole run of dst to that of x minus its mean, and the rest of dst to zero. They must not overlap.
func subtractRunMeans(dst, x []float32) {
	viewRuns := func(x []float32) series.Block { return kernel.View(x, len(x)/runLength, runLength, runLength) }
	kernel.MatMul(viewRuns(dst), viewRuns(x), getCenteringMatrix())
	clear(dst[len(x)/runLength*runLength:])
}

var getCenteringMatrix = sync.OnceValue(func() series.Block {
	m := kernel.View(slices.Repeat([]float32{-1.0 / runLength}, runLength*runLength), runLength, runLength, runLength)
	for k := range runLength {
		m.Row(k)[k]++
	}
	return m
})

// testFeatureCorrelation detects a source that two uncorrelated outputs share. Their features then correlate, while the
// envelopes of independent outputs change too slowly to have that effect. The variance between blocks gives
// the standard error.
func (s *sampleStats) testFeatureCorrelation(features series.Block, blockLength int, sensitivity func(i int) float64) {
	n, count := features.Rows, features.Cols/blockLength
	sums, squares, gram := mat.NewDense(n, n, nil), mat.NewDense(n, n, nil), mat.NewDense(n, n, nil)
	for k := range count {
		gram.Zero()
		kernel.AddGram(dense.View(gram), features.Slice(k*blockLength, (k+1)*blockLength))
		kernel.AddScaled(dense.View(sums), 1, dense.View(gram))
		floats.Mul(gram.RawMatrix().Data, gram.RawMatrix().Data)
		kernel.AddScaled(dense.View(squares), 1, dense.View(gram))
	}
	threshold, estimates := criticalValue(s.testsPerPair*float64(countPairs(n)), count-1), make([]float64, n)
	for i := range n {
		for j, r := range sums.RawRowView(i)[:i] {
			stdError := math.Sqrt(max(0, squares.At(i, j)*float64(count)-r*r) / float64(count-1))
			weight := 1 / math.Sqrt(sensitivity(i)*sensitivity(j))
			for _, k := range []int{i, j} {
				s.undetectableCrosstalk[k] = max(s.undetectableCrosstalk[k], weight*stdError)
				if r := math.Abs(r); r > threshold*stdError {
					estimates[k], s.dependence[k] = estimates[k]+weight*r, max(s.dependence[k], r)
					s.maxSignificance = max(s.maxSignificance, r/(threshold*stdError))
				}
			}
		}
	}
	for i, estimate := range estimates {
		s.crosstalk[i] = max(s.crosstalk[i], estimate)
	}
}

// testSTFTBins tests the STFT coefficients of the outputs, in the layout of [stft.SubsampleCoefficients]. A source that two outputs of
// instantaneous unmixing share has the same or the opposite phase in both, so their squared coefficients correlate.
func (s *sampleStats) testSTFTBins(coefficients series.Block) {
	lineCount := coefficients.Cols / (2 * kernel.BatchLanes)
	part := func(x series.Block, i, imaginary int) series.Block {
		return kernel.View(x.Row(i)[imaginary*kernel.BatchLanes:], lineCount, kernel.BatchLanes, 2*kernel.BatchLanes)
	}
	features, scratch := series.NewBlock(coefficients.Rows, coefficients.Cols), series.NewBlock(2, coefficients.Cols/2)
	total, weight := kernel.View(scratch.Row(0), lineCount, kernel.BatchLanes, kernel.BatchLanes), kernel.View(scratch.Row(1), lineCount, kernel.BatchLanes, kernel.BatchLanes)
	for i := range coefficients.Rows {
		kernel.SumProducts(weight, part(coefficients, i, 0), part(coefficients, i, 0), 1, part(coefficients, i, 1), part(coefficients, i, 1))
		kernel.AddScaled(total, 1, weight)
	}
	floor := outlierPowerRatio*minPowerToFloorRatio*statistics.EstimateNoiseFloor(scratch.Row(0), statistics.AudioLevel) + powerRegularizer*float32(coefficients.Rows)
	kernel.DivElem(weight, total, total, floor)
	kernel.DivElem(weight, weight, total, floor) // power / (power + floor)²
	for i := range coefficients.Rows {
		re, im := part(coefficients, i, 0), part(coefficients, i, 1)
		kernel.SumProducts(part(features, i, 0), re, re, -1, im, im)
		kernel.SumProducts(part(features, i, 1), re, im, 1, re, im)
		kernel.MulElem(part(features, i, 0), part(features, i, 0), weight)
		kernel.MulElem(part(features, i, 1), part(features, i, 1), weight)
	}
	kernel.SetRowNorms(features, 1)
	s.testFeatureCorrelation(features, features.Cols/blockCount, func(int) float64 { return 1 / coherentCrosstalkScale })
}
