package quality

import (
	"math"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// regressionSums holds weighted sums over an interval, [outputs x outputs]. products/norms is the least-squares
// coefficient of output j (column) in output i (row).
type regressionSums struct{ products, norms *mat.Dense }

func newRegressionSums(outputCount int) regressionSums {
	return regressionSums{mat.NewDense(outputCount, outputCount, nil), mat.NewDense(outputCount, outputCount, nil)}
}

func (r regressionSums) setSum(terms []regressionSums) {
	r.products.Zero()
	r.norms.Zero()
	for _, term := range terms {
		kernel.AddScaled(dense.View(r.products), 1, dense.View(term.products))
		kernel.AddScaled(dense.View(r.norms), 1, dense.View(term.norms))
	}
}

// estimateByRegression fills t by weighted least-squares regression of each output on every other in each window,
// which detects a change in the mixing. Each run is weighted by the inverse of the output's power, so intervals in
// which its source is inactive dominate. The null distribution comes from regressors shifted by half the length of y.
// y is [outputs x samples] with unit power, in blocks of blockLength samples.
func (t crosstalkTimeline) estimateByRegression(y series.Block, blockLength int) {
	n, totalBlocks := y.Rows, y.Cols/blockLength
	// Each block's runs are padded with zero powers to whole vectors.
	const vectorLength = 16
	runCount := blockLength / runLength
	paddedCount := (runCount + vectorLength - 1) / vectorLength * vectorLength
	runPowers, weights, weighted := series.NewBlock(n, totalBlocks*paddedCount), series.NewBlock(n, totalBlocks*paddedCount), series.NewBlock(n, blockLength)
	sliceSamples := func(block int) series.Block { return y.Slice(block*blockLength, (block+1)*blockLength) }
	sliceRuns := func(x series.Block, block int) series.Block { return x.Slice(block*paddedCount, (block+1)*paddedCount) }
	for block := range totalBlocks {
		for i := range n {
			kernel.ComputeRunPowers(sliceRuns(runPowers, block).Row(i), sliceSamples(block).Row(i))
		}
	}
	kernel.Reciprocal(weights, runPowers, powerRegularizer)
	computeSums := func(r regressionSums, block, regressorBlock, length int) {
		r.products.Zero()
		r.norms.Zero()
		for k := range length {
			blockWeights := sliceRuns(weights, block+k)
			for i := range n {
				kernel.ScaleRuns(weighted.Row(i), sliceSamples(block+k).Row(i), blockWeights.Row(i))
			}
			kernel.MatMulAddT(dense.View(r.products), weighted, sliceSamples(regressorBlock+k))
			kernel.MatMulAddT(dense.View(r.norms), blockWeights, sliceRuns(runPowers, regressorBlock+k))
		}
		kernel.Scale(dense.View(r.norms), runLength)
	}
	_, positionCount := t.crosstalk.Dims()
	windowSums, thresholds, surrogateCount := make([]regressionSums, t.blocksPerWindow), mat.NewDense(n, n, nil), (positionCount+t.blocksPerWindow-1)/t.blocksPerWindow
	for k := range windowSums {
		windowSums[k] = newRegressionSums(n)
	}
	scale := math.Pow(criticalValue(positionCount*countPairs(n), surrogateCount), 2) / float64(surrogateCount)
	for k := 0; k < positionCount; k += t.blocksPerWindow {
		computeSums(windowSums[0], k, (k+totalBlocks/2)%positionCount, t.blocksPerWindow)
		for e, product := range windowSums[0].products.RawMatrix().Data {
			thresholds.RawMatrix().Data[e] += scale * product * product / (windowSums[0].norms.RawMatrix().Data[e] + kernel.Epsilon)
		}
	}
	powers, total := mat.NewDense(t.blocksPerWindow, n, nil), newRegressionSums(n)
	for block := range totalBlocks {
		computeSums(windowSums[block%t.blocksPerWindow], block, block, 1)
		blockPowers := powers.RawRowView(block % t.blocksPerWindow)
		clear(blockPowers)
		kernel.AddRowSums(blockPowers, runLength/float64(t.blocksPerWindow*blockLength), sliceRuns(runPowers, block))
		total.setSum(windowSums)
		for i := 0; i < n && block+1 >= t.blocksPerWindow; i++ {
			t.crosstalk.Set(i, block+1-t.blocksPerWindow, sumSignificantCrosstalk(i, windowSums, total, powers, thresholds.RawRowView(i)))
		}
	}
}

// sumSignificantCrosstalk sums, over the blocks of one window, the crosstalk into output i from each output j that exceeds thresholds[j].
// total is the sum of windowSums.
func sumSignificantCrosstalk(i int, windowSums []regressionSums, total regressionSums, powers *mat.Dense, thresholds []float64) (crosstalk float64) {
	for j, norm := range total.norms.RawRowView(i) {
		if product := total.products.RawRowView(i)[j]; i == j || product*product <= thresholds[j]*norm {
			continue
		}
		for k, r := range windowSums {
			coefficient := r.products.At(i, j) / (r.norms.At(i, j) + kernel.Epsilon)
			crosstalk += min(coefficient*coefficient, 1/(coefficient*coefficient)) * powers.At(k, j) // a coefficient above 1 is crosstalk in the other direction
		}
	}
	return crosstalk
}
