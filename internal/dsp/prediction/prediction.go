// Package prediction fits vector autoregressive models: multichannel linear prediction.
package prediction

import (
	"cmp"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// CorrelateAtLag returns the matrix of the sums over t of x[i][t+lag] x[j][t].
func CorrelateAtLag(x series.Block, lag int) *mat.Dense {
	const chunkSize = 1 << 11
	products := mat.NewDense(x.Rows, x.Rows, nil)
	for from := lag; from < x.Cols; from += chunkSize {
		to := min(from+chunkSize, x.Cols)
		kernel.MatMulAddT(dense.View(products), x.Slice(from, to), x.Slice(from-lag, to-lag))
	}
	return products
}

// FitErrorFilter returns the filter that leaves the innovations of x, [channels x samples]: the errors of predicting each channel
// from the previous order samples of all. It is the row of matrices [I A₁ … A_order], where A_k multiplies x(t-k).
// errorProducts is the covariance of the innovations, times the number of samples.
// noiseFraction is the white noise added to each channel, relative to its power. The method is the recursion of Whittle (1963).
func FitErrorFilter(x series.Block, order int, noiseFraction float64) (filter, errorProducts *mat.Dense, err error) {
	n, width := x.Rows, x.Rows*(order+1)
	const minRelativePower = 1e-9 // keeps the errors' covariance invertible if a channel is silent
	forwardError := CorrelateAtLag(x, 0)
	floor := minRelativePower*mat.Trace(forwardError) + kernel.Epsilon
	for i := range n {
		forwardError.Set(i, i, forwardError.At(i, i)*(1+noiseFraction)+floor)
	}
	backwardError := mat.DenseCopyOf(forwardError)
	// These are stored from the right, so that a new lag extends them to the left, which delays the backward filter.
	backward, correlations := series.NewMatrix[float64](n, width), series.NewMatrix[float64](n, width)
	forward := mat.NewDense(n, width, nil)
	for i := range n {
		forward.Set(i, i, 1)
		backward.Row(i)[width-n+i] = 1
	}
	steps := series.NewMatrix[float64](2*n, width)
	for lag := 1; lag <= order; lag++ {
		f, b, r := dense.View(forward).Slice(0, n*(lag+1)), backward.Slice(width-n*(lag+1), width), correlations.Slice(width-n*lag, width)
		kernel.Transpose(r.Slice(0, n), dense.View(CorrelateAtLag(x, lag)))
		partial := mat.NewDense(n, n, nil) // the correlation of the forward errors with x(t-lag)
		kernel.MatMulAddT(dense.View(partial), f.Slice(0, n*lag), r)
		forwardPrecision, err1 := dense.Inverse(forwardError)
		backwardPrecision, err2 := dense.Inverse(backwardError)
		if err := cmp.Or(err1, err2); err != nil {
			return nil, nil, err
		}
		transposed := dense.T(partial)
		forwardGain, backwardGain := dense.Mul(partial, backwardPrecision), dense.Mul(transposed, forwardPrecision)
		forwardError.Sub(forwardError, dense.Mul(forwardGain, transposed))
		backwardError.Sub(backwardError, dense.Mul(backwardGain, partial))
		forwardStep, backwardStep := steps.SliceRows(0, n).Slice(0, f.Cols), steps.SliceRows(n, 2*n).Slice(0, f.Cols)
		kernel.MatMul(forwardStep, dense.View(forwardGain), b)
		kernel.MatMul(backwardStep, dense.View(backwardGain), f)
		kernel.AddScaled(f, -1, forwardStep)
		kernel.AddScaled(b, -1, backwardStep)
	}
	return forward, forwardError, nil
}
