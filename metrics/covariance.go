package metrics

import (
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
)

// errorCovariance is the covariance matrix of a prediction error, with its Cholesky factor U.
type errorCovariance struct {
	matrix
	factor        matrix // U
	negatedFactor matrix // -U above the diagonal and -U' below it, for forward and back substitution
	scratch       matrix
}

func (c *errorCovariance) initialize(lagZero matrix, diagonalLoading float64) {
	n := lagZero.Rows
	c.matrix = lagZero.Clone()
	kernel.MirrorLower(c.matrix)
	for i := range n {
		c.Row(i)[i] += diagonalLoading
	}
	c.factor.Resize(n, padToVectorWidth(n))
	c.negatedFactor.Resize(n, n)
}

// factorize computes the Cholesky factor, and reports whether the covariance is positive definite.
func (c *errorCovariance) factorize() bool {
	n := c.Rows
	for k := range n {
		row := c.factor.Row(k)
		clear(row)
		copy(row, c.Row(k))
		u := c.factor.Slice(k/vectorWidth*vectorWidth, c.factor.Cols)
		c.substitute(u, k, 0, k)
		if !(row[k] > 0) {
			return false
		}
		kernel.Scale(u.SliceRows(k, k+1), 1/math.Sqrt(row[k]))
		for j := k + 1; j < n; j++ {
			c.negatedFactor.Row(k)[j], c.negatedFactor.Row(j)[k] = -row[j], -row[j]
		}
	}
	return true
}

// substitute is one step of triangular substitution: it eliminates the solved rows [from, to) from row k of x.
func (c *errorCovariance) substitute(x matrix, k, from, to int) {
	if from < to {
		kernel.MatMulAdd(x.SliceRows(k, k+1), kernel.RowVector(c.negatedFactor.Row(k)[from:to]), x.SliceRows(from, to))
	}
}

// computeGain sets dst = -correlation c⁻¹: the negated coefficients of a regression on the prediction error.
func (c *errorCovariance) computeGain(dst, correlation matrix) {
	n, x := c.Rows, &c.scratch
	x.Resize(n, padToVectorWidth(correlation.Rows))
	x.Clear()
	kernel.Transpose(x.Slice(0, correlation.Rows), correlation)
	for k := range n {
		c.substitute(*x, k, 0, k)
		kernel.Scale(x.SliceRows(k, k+1), 1/c.factor.Row(k)[k])
	}
	kernel.Scale(*x, -1)
	for k := n - 1; k >= 0; k-- {
		c.substitute(*x, k, k+1, n)
		kernel.Scale(x.SliceRows(k, k+1), 1/c.factor.Row(k)[k])
	}
	kernel.Transpose(dst, x.Slice(0, correlation.Rows))
}
