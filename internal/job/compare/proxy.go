package compare

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/series"
)

// A neighborhood is the real parts, or the imaginary parts, of neighborhoodBins adjacent frequency bins of one STFT frame.
// kernel.BatchLanes real parts followed by as many imaginary parts hold one bin of neighborhoodsPerRow neighborhoods.
const (
	neighborhoodBins    = 8
	neighborhoodsPerRow = 2 * kernel.BatchLanes
)

// timeBlockCount is the number of time blocks whose between-block variance estimates the sampling error.
const timeBlockCount = 32

// cancelCrosstalk corrects an initial unmixing of the whitened audio z for the crosstalk left in its outputs.
// The result is a proxy for the true unmixing that, unlike every compared method, is not biased by sensor noise.
//
// If output i contains source j with gain e_ij, the product of the two outputs has, in each
// time-frequency neighborhood, the mean
//
//	c_ij = e_ij p_j + e_ji p_i + constant,
//
// where p are the outputs' local powers, and the constant absorbs all stationary noise. This regression is weighted
// by 1 / (p_i p_j). The weights for real parts come from the imaginary parts of the same bins, and vice
// versa, so that noise cannot bias them.
func cancelCrosstalk(ctx context.Context, z series.Block, initial refine.Estimate) (refine.Estimate, error) {
	// A method's predicted crosstalk excludes its bias. With noise at -30 dB, the bias is up to this factor larger.
	const maxBiasRatio = 16
	n := z.Rows
	blocks := make([]regressionSums, timeBlockCount)
	for k := range blocks {
		newSquareMatrix := func() *mat.Dense { return mat.NewDense(n, n, nil) }
		blocks[k] = regressionSums{newSquareMatrix(), newSquareMatrix(), newSquareMatrix(), newSquareMatrix(), newSquareMatrix(), make([]float64, n)}
	}
	for _, fftSize := range []int{512, 2048} { // short frames resolve the silence between notes, and long frames resolve harmonics
		spectra, _ := stft.SubsampleCoefficients(z, fftSize, min(1<<18, 1<<22/n))
		if err := accumulateSums(ctx, blocks, spectra, initial.W); err != nil {
			return initial, err
		}
	}
	crosstalkGains, crosstalk := dense.Identity(n), mat.DenseCopyOf(initial.Crosstalk)
	for i := range n {
		for j := range n {
			if i == j {
				continue
			}
			// Stationary sources do not determine the regression. The variance is then large, and initial is kept.
			crosstalkGain, variance := regressCrosstalkGain(blocks, i, j)
			priorVariance := maxBiasRatio * crosstalk.At(i, j)
			if shrinkage := priorVariance / (priorVariance + variance); shrinkage > 0 {
				crosstalkGains.Set(i, j, shrinkage*crosstalkGain)
				crosstalk.Set(i, j, min(crosstalk.At(i, j), shrinkage*variance))
			}
		}
	}
	correction, err := dense.Inverse(crosstalkGains)
	if err != nil {
		return initial, err
	}
	w := dense.Mul(correction, initial.W)
	dense.NormalizeRows(w)
	return refine.Estimate{W: w, Crosstalk: crosstalk}, nil
}

// regressionSums are sums over the neighborhoods of one time block, with weights u = 1 / p.
// Element (i, j) of each matrix is the sum of the product in its name: uiPj sums u_i p_j.
type regressionSums struct {
	uiC, uiUjC       *mat.Dense
	uiPj, uiUj, uiUp *mat.Dense // uiUp sums u_i u_j p_j
	u                []float64
}

// accumulateSums adds to each time block the sums over its neighborhoods, in the outputs w * spectra.
func accumulateSums(ctx context.Context, blocks []regressionSums, spectra series.Block, w *mat.Dense) error {
	const groupSize = neighborhoodBins * neighborhoodsPerRow
	const powerFloor = 1e-7 // relative to an output's power: the rounding error of float32
	n, groupCount, weights := spectra.Rows, spectra.Cols/groupSize, dense.ToFloat32(w)
	return parallel.TryFor(ctx, len(blocks), func(_, k int) error {
		sums := blocks[k]
		y, uy := series.NewBlock(n, groupSize), series.NewBlock(n, groupSize)
		p, u, up := series.NewBlock(n, neighborhoodsPerRow), series.NewBlock(n, neighborhoodsPerRow), series.NewBlock(n, neighborhoodsPerRow)
		viewBins := func(x series.Block, i int) series.Block {
			return kernel.View(x.Row(i), neighborhoodBins, neighborhoodsPerRow, neighborhoodsPerRow)
		}
		for g := k * groupCount / len(blocks); g < (k+1)*groupCount/len(blocks); g++ {
			kernel.MatMul(y, weights, spectra.Slice(g*groupSize, (g+1)*groupSize))
			kernel.MulElem(uy, y, y)
			for i := range n {
				kernel.SumRows(kernel.RowView(p, i), viewBins(uy, i))
				kernel.Reciprocal(kernel.RowView(u, i), kernel.RowView(p, i), powerFloor*neighborhoodBins)
				kernel.SwapSlices(u.Row(i)[:kernel.BatchLanes], u.Row(i)[kernel.BatchLanes:])
				kernel.MulElem(viewBins(uy, i), viewBins(y, i), kernel.RepeatRow(u.Row(i), neighborhoodBins))
				sums.u[i] += kernel.Sum(u.Row(i))
			}
			kernel.MulElem(up, u, p)
			kernel.MatMulAddT(dense.View(sums.uiC), uy, y)
			kernel.MatMulAddT(dense.View(sums.uiUjC), uy, uy)
			kernel.MatMulAddT(dense.View(sums.uiPj), u, p)
			kernel.MatMulAddT(dense.View(sums.uiUj), u, u)
			kernel.MatMulAddT(dense.View(sums.uiUp), u, up)
		}
		return nil
	})
}

// buildEquations returns h and c, such that h (e_ij, e_ji, constant)' = c. The rows are weighted by u_i, u_j and u_i u_j.
func (s regressionSums) buildEquations(i, j int) (h, c *mat.Dense) {
	h = mat.NewDense(3, 3, []float64{
		s.uiPj.At(i, j), s.uiPj.At(i, i), s.u[i],
		s.uiPj.At(j, j), s.uiPj.At(j, i), s.u[j],
		s.uiUp.At(i, j), s.uiUp.At(j, i), s.uiUj.At(i, j),
	})
	return h, mat.NewDense(3, 1, []float64{s.uiC.At(i, j), s.uiC.At(j, i), s.uiUjC.At(i, j)})
}

// regressCrosstalkGain returns e_ij and its sampling variance, which is NaN if the equations are singular.
func regressCrosstalkGain(blocks []regressionSums, i, j int) (crosstalkGain, variance float64) {
	h, c := mat.NewDense(3, 3, nil), mat.NewDense(3, 1, nil)
	for _, block := range blocks {
		blockH, blockC := block.buildEquations(i, j)
		h.Add(h, blockH)
		c.Add(c, blockC)
	}
	// Low-power neighborhoods make the last row and column far larger than the rest, so equilibrate h.
	scale := mat.NewDiagDense(3, []float64{1, 1, 1 / math.Sqrt(h.At(2, 2))})
	h.Product(scale, mat.DenseCopyOf(h), scale)
	scaledInverse, err := dense.Inverse(h)
	if err != nil {
		return 0, math.NaN()
	}
	var inverse, solution, residual mat.Dense
	inverse.Product(scale, scaledInverse, scale)
	solution.Mul(&inverse, c)
	for _, block := range blocks {
		blockH, blockC := block.buildEquations(i, j)
		residual.Mul(blockH, &solution)
		residual.Sub(blockC, &residual)
		influence := mat.Dot(inverse.RowView(0), residual.ColView(0))
		variance += influence * influence
	}
	return solution.At(0, 0), variance
}
