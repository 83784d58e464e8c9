package quality

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/prediction"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// maxLagFrames is one second in STFT frames.
const maxLagFrames = 16

// phaseCoherence measures how well the inter-frame phase advances of the outputs agree.
type phaseCoherence struct {
	// significant is 1 for the pairs of outputs whose coherence is statistically significant, and otherwise 0.
	significant *mat.Dense
	dependence  []float64
	// One [outputs x outputs] matrix per excerpt: the power of output i that is coherent with output j where j is
	// the stronger, divided by the mean power of i per excerpt; and the variance of that under independence.
	crosstalk, variances []*mat.Dense
	// phasors has the layout of spectra.phaseAdvance. Each magnitude is the square root of the output's fraction of the bin.
	phasors series.Block
}

// computeCoherence computes the phasors and the pairwise crosstalk. Call testPairs on the result next.
func (s *spectra) computeCoherence() *phaseCoherence {
	excerptCount := s.frameCount / framesPerExcerpt
	c := &phaseCoherence{phasors: series.NewBlock(s.outputCount, s.phaseAdvance.Cols), crosstalk: make([]*mat.Dense, excerptCount), variances: make([]*mat.Dense, excerptCount)}
	noise, magnitudeSums := make([]float32, phaseBinCount), mat.NewDense(excerptCount, s.outputCount, nil)
	for k := range noise {
		for i := range s.outputCount {
			noise[k] += minPowerToFloorRatio * s.noiseFloors.Row(i)[k*bandCount/phaseBinCount]
		}
	}
	scratch := make([]stft.Groups, parallel.WorkerCount())
	parallel.For(excerptCount, func(worker, k int) {
		const binCount = framesPerExcerpt * phaseBinCount
		scratch[worker].Reshape(4, s.outputCount, 2*binCount)
		scratchRows := func(group int) series.Block { return scratch[worker].Group(group).Slice(0, binCount) }
		asFrames := func(x series.Block, i int) series.Block {
			return kernel.View(x.Row(i), framesPerExcerpt, phaseBinCount, phaseBinCount)
		}
		magnitude, weight, masked, total, gain := scratchRows(0), scratchRows(1), scratch[worker].Group(2), kernel.RowView(scratchRows(3), 0), kernel.RowView(scratchRows(3), 1)
		for i := range s.outputCount {
			advance := s.viewExcerpt(s.phaseAdvance.Row(i), k)
			kernel.SumProducts(asFrames(magnitude, i), realParts(advance), realParts(advance), 1, imaginaryParts(advance), imaginaryParts(advance))
		}
		kernel.Sqrt(magnitude, magnitude)
		kernel.SumRows(total, magnitude)
		kernel.DivElem(asFrames(gain, 0), kernel.RepeatRow(noise, framesPerExcerpt), asFrames(total, 0), kernel.Epsilon)
		kernel.AffineInPlace(gain, -1, 1)
		kernel.ClampMin(gain, 0)
		kernel.DivElem(gain, gain, total, spatial.PowerFloor)
		kernel.DivElem(weight, kernel.Broadcast(gain, magnitude), magnitude, spatial.PowerFloor)
		kernel.Sqrt(weight, weight)
		for i := range s.outputCount {
			magnitudeSums.Set(k, i, kernel.Sum(magnitude.Row(i)))
			for _, part := range []func(series.Block) series.Block{realParts, imaginaryParts} {
				advance := part(s.viewExcerpt(s.phaseAdvance.Row(i), k))
				kernel.MulElem(part(s.viewExcerpt(c.phasors.Row(i), k)), advance, asFrames(weight, i))
				kernel.MulElem(part(s.viewExcerpt(masked.Row(i), 0)), advance, asFrames(gain, 0))
			}
		}
		c.crosstalk[k], c.variances[k] = mat.NewDense(s.outputCount, s.outputCount, nil), mat.NewDense(s.outputCount, s.outputCount, nil)
		kernel.MatMulAddT(dense.View(c.crosstalk[k]), s.phaseAdvance.Slice(2*k*binCount, 2*(k+1)*binCount), masked)
		kernel.MulElem(weight, magnitude, kernel.Broadcast(gain, magnitude))
		kernel.MulElem(weight, weight, weight)
		kernel.MulElem(magnitude, magnitude, magnitude)
		kernel.MatMulAddT(dense.View(c.variances[k]), magnitude, weight)
	})
	for k := range excerptCount {
		dense.ScaleRows(c.crosstalk[k], func(i int) float64 {
			return float64(excerptCount) / (mat.Sum(magnitudeSums.ColView(i)) + kernel.Epsilon)
		})
		dense.ScaleRows(c.variances[k], func(i int) float64 {
			return math.Pow(float64(excerptCount)/(mat.Sum(magnitudeSums.ColView(i))+kernel.Epsilon), 2) / 2
		})
	}
	return c
}

// testPairs sets c.significant and c.dependence. The correlations of the phasors at nonzero lags up to maxLagFrames form
// the null distribution. If a pair correlates significantly, and better, at a nonzero lag, it returns the leading
// output and that lag in STFT frames. It overwrites c.phasors.
func (c *phaseCoherence) testPairs() (leadingOutput, lag int) {
	n, frameStride := c.phasors.Rows, 2*phaseBinCount
	lagCount := min(maxLagFrames, c.phasors.Cols/frameStride/2)
	products := make([]*mat.Dense, lagCount+1) // of output i, lag frames later, with output j
	parallel.For(len(products), func(_, lag int) { products[lag] = prediction.CorrelateAtLag(c.phasors, lag*frameStride) })
	// The same bins have weight in all outputs, so more of them coincide at lag 0. Random signs would give this variance.
	kernel.MulElem(c.phasors, c.phasors, c.phasors)
	variances := prediction.CorrelateAtLag(c.phasors, 0)
	c.significant, c.dependence = mat.NewDense(n, n, nil), make([]float64, n)
	const madPerStdDev = 0.6745
	zeroLagThreshold, laggedThreshold := criticalValue(countPairs(n), lagCount), criticalValue(2*lagCount*countPairs(n), lagCount) // the median has about half the degrees of freedom
	for i := range n {
		for j := range i {
			var null []float64
			for _, p := range products[1:] {
				null = append(null, p.At(i, j), p.At(j, i))
			}
			best, nullMedian := floats.MaxIdx(null), statistics.Median(null)
			deviations := slices.Clone(null)
			for k, v := range null {
				deviations[k] = math.Abs(v - nullMedian)
			}
			stdDev, zeroLag := statistics.Median(deviations)/madPerStdDev+kernel.Epsilon, products[0].At(i, j)
			if z := (null[best] - nullMedian) / stdDev; z > laggedThreshold && null[best] > zeroLag {
				laggedThreshold, leadingOutput, lag = z, []int{j, i}[best%2], 1+best/2
			}
			if zeroLag-nullMedian > zeroLagThreshold*max(stdDev, math.Sqrt(variances.At(i, j))) {
				r := (zeroLag - nullMedian) / math.Sqrt(products[0].At(i, i)*products[0].At(j, j))
				c.dependence[i], c.dependence[j] = max(c.dependence[i], r), max(c.dependence[j], r)
				c.significant.Set(i, j, 1)
				c.significant.Set(j, i, 1)
			}
		}
	}
	return leadingOutput, lag
}

// meanCrosstalk returns the mean crosstalk into output i from the significantly coherent outputs, over the excerpts
// [from, to), and its standard deviation under independence.
func (c *phaseCoherence) meanCrosstalk(i, from, to int) (crosstalk, stdDev float64) {
	var variance float64
	for k := from; k < to; k++ {
		crosstalk += floats.Dot(c.crosstalk[k].RawRowView(i), c.significant.RawRowView(i))
		variance += floats.Dot(c.variances[k].RawRowView(i), c.significant.RawRowView(i))
	}
	return crosstalk / float64(to-from), math.Sqrt(variance) / float64(to-from)
}
