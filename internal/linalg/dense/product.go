package dense

import (
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

type matrix = series.Matrix[float64]

const (
	// vectorWidth is the number of columns that the kernels process at a time. Operands are zero-padded to a multiple of it.
	vectorWidth = 16
	// panelWidth is the number of columns of a tall matrix that stay in cache during an operation.
	panelWidth = 2 * vectorWidth
	// minParallelWork is the number of multiplications that amortizes the cost of starting another worker.
	minParallelWork = 1 << 21
	// scalarWork is the number of vectorized multiplications that take as long as a scalar operation on one element.
	scalarWork = 64
)

func padColumns(cols int) int { return (cols + vectorWidth - 1) / vectorWidth * vectorWidth }

// forEachPanel runs job on each panel of n rows or columns, in parallel if work, in multiplications, reaches minParallelWork.
func forEachPanel(n, work int, job func(worker, from, to int)) {
	panelCount := (n + panelWidth - 1) / panelWidth
	runPanel := func(worker, k int) { job(worker, k*panelWidth, min(n, (k+1)*panelWidth)) }
	if work < minParallelWork {
		parallel.ForLimit(1, panelCount, runPanel)
	} else {
		parallel.ForShort(panelCount, runPanel)
	}
}

// Mul returns a b.
func Mul(a, b *mat.Dense) *mat.Dense {
	right := View(b)
	if right.Cols%vectorWidth == 0 && right.Cols <= 2*panelWidth { // b needs no packing
		out := mat.NewDense(a.RawMatrix().Rows, right.Cols, nil)
		kernel.MatMul(View(out), View(a), right)
		return out
	}
	return multiplyPacked(View(a), right.Rows, right.Cols, func(dst matrix, from, to int) { dst.Copy(right.Slice(from, to)) })
}

// MulT returns a b'.
func MulT(a, b *mat.Dense) *mat.Dense {
	right := View(b)
	return multiplyPacked(View(a), right.Cols, right.Rows, func(dst matrix, from, to int) { transpose(dst, right.SliceRows(from, to)) })
}

// multiplyPacked returns a b for a rows x cols matrix b. pack copies columns [from, to) of b to dst.
func multiplyPacked(a matrix, rows, cols int, pack func(dst matrix, from, to int)) *mat.Dense {
	out, scratch := mat.NewDense(a.Rows, cols, nil), make([][]float64, parallel.WorkerCount())
	forEachPanel(cols, a.Rows*rows*cols, func(worker, from, to int) {
		width := padColumns(to - from)
		if scratch[worker] == nil {
			scratch[worker] = make([]float64, rows*min(panelWidth, padColumns(cols)))
		}
		b, dst := kernel.View(scratch[worker], rows, width, width), View(out).Slice(from, to)
		pack(b.Slice(0, to-from), from, to)
		if width == to-from {
			kernel.MatMul(dst, a, b)
			return
		}
		paddedProduct := kernel.View(make([]float64, a.Rows*width), a.Rows, width, width)
		kernel.MatMul(paddedProduct, a, b)
		dst.Copy(paddedProduct)
	})
	return out
}

// gramBlockRows is the number of rows of samples that stay in cache while the other rows are streamed.
const gramBlockRows = 128

// AddGram adds the lower triangle of x x' to sum, and leaves the upper triangle undefined until
// [kernel.MirrorLower]. Blocks of rows run in parallel. x should have at most a few thousand columns.
func AddGram[T kernel.Float](sum *mat.Dense, x series.Matrix[T]) {
	forEachGramBlock(sum, x, kernel.AddGram[T])
}

// AddApproxGram is [AddGram] with the precision of [kernel.FixedPoint], for any number of columns.
func AddApproxGram(sum *mat.Dense, x series.Block) {
	const tileCols = 512
	forEachGramBlock(sum, x, func(dst matrix, rows series.Block) {
		multiplier := kernel.AcquireFixedPoint()
		defer multiplier.Release()
		for from := 0; from < x.Cols; from += tileCols {
			multiplier.AddGram(dst, rows.Slice(from, min(from+tileCols, x.Cols)))
		}
	})
}

// forEachGramBlock calls addGram in parallel on each block of columns of sum, from the diagonal down, with those rows of x.
func forEachGramBlock[T kernel.Float](sum *mat.Dense, x series.Matrix[T], addGram func(dst matrix, rows series.Matrix[T])) {
	n := x.Rows
	parallel.ForShort((n+gramBlockRows-1)/gramBlockRows, func(_, k int) {
		first := k * gramBlockRows
		addGram(View(sum).SliceRows(first, n).Slice(first, min(n, first+gramBlockRows)), x.SliceRows(first, n))
	})
}

// T returns a copy of m'.
func T(m *mat.Dense) *mat.Dense {
	src := View(m)
	out := mat.NewDense(src.Cols, src.Rows, nil)
	transpose(View(out), src)
	return out
}

// transpose sets dst = src', a cache line of dst at a time.
func transpose(dst, src matrix) {
	const cacheLineLen = 8
	for from := 0; from < src.Rows; from += cacheLineLen {
		rows := src.SliceRows(from, min(from+cacheLineLen, src.Rows))
		for j := range src.Cols {
			out := dst.Data[j*dst.Stride+from:][:rows.Rows]
			for i := range out {
				out[i] = rows.Data[i*rows.Stride+j]
			}
		}
	}
}

// dot returns the dot product of two slices of equal length.
func dot(a, b []float64) float64 {
	var sum [1]float64
	kernel.MatMulAddT(kernel.RowVector(sum[:]), kernel.RowVector(a), kernel.RowVector(b))
	return sum[0]
}

// columnVector returns a len(x) x 1 view of x.
func columnVector(x []float64) matrix { return kernel.View(x, len(x), 1, 1) }
