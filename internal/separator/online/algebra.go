package online

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// matrix is a square matrix without row padding, so Data holds exactly its elements. Unlike
// gonum's mat, the operations in this file do not allocate.
type matrix = series.Matrix[float64]

func newMatrix(n int) matrix { return kernel.View(make([]float64, n*n), n, n, n) }

func setIdentity(m matrix) {
	clear(m.Data)
	for i := range m.Rows {
		m.Row(i)[i] = 1
	}
}

// mulTransposed sets dst = a b'.
func mulTransposed(dst, a, b matrix) {
	clear(dst.Data)
	kernel.MatMulAddT(dst, a, b)
}

// updateRunningMean sets mean = (1 - rate) mean + rate scale x.
func updateRunningMean(mean []float64, rate, scale float64, x []float64) {
	kernel.AddWeighted(kernel.RowVector(mean), 1-rate, kernel.RowVector(mean), rate*scale, kernel.RowVector(x), 0)
}

// convertPrecision copies src to dst, converting the element type.
func convertPrecision[D, S kernel.Float](dst series.Matrix[D], src series.Matrix[S]) {
	for i := range dst.Rows {
		out := dst.Row(i)
		for t, v := range src.Row(i)[:len(out)] {
			out[t] = D(v)
		}
	}
}

// workspace is scratch memory for matrices of one size.
type workspace struct {
	scratch matrix
	pivots  []int
}

func newWorkspace(n int) workspace { return workspace{newMatrix(n), make([]int, n)} }

// transformCovariance sets dst = w c w' for a symmetric c.
func (ws workspace) transformCovariance(dst, w, c matrix) {
	mulTransposed(ws.scratch, w, c)
	mulTransposed(dst, ws.scratch, w)
}

// computeGram sets dst = m' m. dst may alias m.
func (ws workspace) computeGram(dst, m matrix) {
	kernel.Transpose(ws.scratch, m)
	mulTransposed(dst, ws.scratch, ws.scratch)
}

// invertTransposed sets dst to the transposed inverse of w, and reports whether the result is finite.
func (ws workspace) invertTransposed(dst, w matrix) bool {
	kernel.Transpose(dst, w)
	if !lapack64.Getrf(asGeneral(dst), ws.pivots) || !lapack64.Getri(asGeneral(dst), ws.pivots, ws.scratch.Data, dst.Rows) {
		return false
	}
	sum := 0.0
	for _, v := range dst.Data {
		sum += v
	}
	return !math.IsNaN(sum) && !math.IsInf(sum, 0)
}

// solveCholesky multiplies each row of x by the inverse of v. It returns false, and leaves x
// unchanged, if v is not positive definite.
func (ws workspace) solveCholesky(x, v matrix) bool {
	copy(ws.scratch.Data, v.Data)
	factor, ok := lapack64.Potrf(blas64.Symmetric{N: v.Rows, Stride: v.Rows, Data: ws.scratch.Data, Uplo: blas.Lower})
	for i := 0; ok && i < x.Rows; i++ {
		row := blas64.Vector{N: x.Cols, Inc: 1, Data: x.Row(i)}
		blas64.Trsv(blas.NoTrans, factor, row)
		blas64.Trsv(blas.Trans, factor, row)
	}
	return ok
}

func asGeneral(m matrix) blas64.General {
	return blas64.General{Rows: m.Rows, Cols: m.Cols, Stride: m.Stride, Data: m.Data}
}

// dot returns the dot product of two single-row blocks.
func (ws workspace) dot(a, b series.Block) float64 {
	sum := ws.scratch.Data[:1]
	sum[0] = 0
	kernel.MatMulAddT(kernel.RowVector(sum), a, b)
	return sum[0]
}
