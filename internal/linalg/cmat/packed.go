package cmat

import (
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// A Hermitian n x n matrix is packed into n² real numbers: the diagonal, and then for each row the
// real and the imaginary parts of its strictly lower triangular elements. A block of n² rows holds
// one packed matrix per column, so a weighted sum of the matrices is one matrix product.

// lowerOffset returns the packed index of the first strictly lower triangular element of row i.
func lowerOffset(n, i int) int { return n + i*(i-1) }

// Unpack sets m from its packed form.
func Unpack[T kernel.Float](m Matrix, packed []T) {
	for i := range m.N {
		row, lower := m.Row(i), packed[lowerOffset(m.N, i):]
		for j := range i {
			row[j] = complex(float64(lower[j]), float64(lower[i+j]))
			m.Data[j*m.N+i] = Conj(row[j])
		}
		row[i] = complex(float64(packed[i]), 0)
	}
}

// Pack is the inverse of [Unpack], with the off-diagonal elements multiplied by offDiagonalScale.
// With a scale of 2, the dot product with another packed matrix is the trace of the matrix product.
func Pack[T kernel.Float](packed []T, m Matrix, offDiagonalScale float64) {
	for i := range m.N {
		row, lower := m.Row(i), packed[lowerOffset(m.N, i):]
		for j, v := range row[:i] {
			lower[j], lower[i+j] = T(offDiagonalScale*real(v)), T(offDiagonalScale*imag(v))
		}
		packed[i] = T(real(row[i]))
	}
}

// PackOuter sets each column of dst to the packed outer product z zᴴ. z has real parts stacked on imaginary parts.
func PackOuter(dst, z series.Block) {
	n := z.Rows / 2
	packOuterLeading(dst, n, z.SliceRows(0, n), z.SliceRows(n, 2*n))
}

// packOuterLeading writes z zᴴ, for z = re + i im, to the leading principal submatrix of packed n x n matrices.
func packOuterLeading(dst series.Block, n int, re, im series.Block) {
	kernel.SumProducts(dst.SliceRows(0, re.Rows), re, re, 1, im, im)
	for i := 1; i < re.Rows; i++ {
		rowRe, rowIm := kernel.RepeatRow(re.Row(i), i), kernel.RepeatRow(im.Row(i), i)
		colRe, colIm := re.SliceRows(0, i), im.SliceRows(0, i)
		dstRe, dstIm := sliceLowerRow(dst, n, i)
		kernel.SumProducts(dstRe, rowRe, colRe, 1, rowIm, colIm)
		kernel.SumProducts(dstIm, rowIm, colRe, -1, rowRe, colIm)
	}
}

func sliceLowerRow(packed series.Block, n, i int) (re, im series.Block) {
	offset := lowerOffset(n, i)
	return packed.SliceRows(offset, offset+i), packed.SliceRows(offset+i, offset+2*i)
}

// PackedBatch operates on a block that holds one packed N x N Hermitian matrix per column.
type PackedBatch struct {
	N       int
	scratch series.Block
}

// Invert inverts the positive definite matrices in a in place. It uses the bordering method, which
// extends the inverse of the leading principal submatrix by one row at a time.
func (p *PackedBatch) Invert(a series.Block) {
	n := p.N
	p.scratch.Resize(n*n+2*n+1, a.Cols)
	update, work, dotSum := p.scratch.SliceRows(0, n*n), p.scratch.SliceRows(n*n, n*n+2*n), kernel.RowView(p.scratch, n*n+2*n)
	kernel.Reciprocal(kernel.RowView(a, 0), kernel.RowView(a, 0), 0)
	for i := 1; i < n; i++ {
		// With b the strictly lower part of row i, u = A⁻¹ bᴴ, and the Schur complement is a_ii - b u.
		bRe, bIm := sliceLowerRow(a, n, i)
		uRe, uIm, diagonal, products := work.SliceRows(0, i), work.SliceRows(n, n+i), kernel.RowView(a, i), update.SliceRows(0, i)
		kernel.Scale(bIm, -1)
		p.mulVecLeading(uRe, uIm, a, bRe, bIm, update)
		kernel.SumProducts(products, bRe, uRe, 1, bIm, uIm)
		kernel.SumRows(dotSum, products)
		kernel.AddScaled(diagonal, -1, dotSum)
		kernel.ClampMin(diagonal, kernel.Epsilon)
		kernel.Reciprocal(diagonal, diagonal, 0)
		kernel.SumProducts(bRe, uRe, kernel.Broadcast(diagonal, uRe), -2, uRe, kernel.Broadcast(diagonal, uRe))
		kernel.MulElem(bIm, uIm, kernel.Broadcast(diagonal, uIm))
		packOuterLeading(update, n, uRe, uIm)
		for _, rowRange := range [][2]int{{0, i}, {n, lowerOffset(n, i)}} {
			delta := update.SliceRows(rowRange[0], rowRange[1])
			kernel.MulElem(delta, delta, kernel.Broadcast(diagonal, delta))
			kernel.AddScaled(a.SliceRows(rowRange[0], rowRange[1]), 1, delta)
		}
	}
}

// MulVec sets dst = A z in each column. dst and z have real parts stacked on imaginary parts.
func (p *PackedBatch) MulVec(dst, a, z series.Block) {
	n := p.N
	p.scratch.Resize(n+1, a.Cols)
	p.mulVecLeading(dst.SliceRows(0, n), dst.SliceRows(n, 2*n), a, z.SliceRows(0, n), z.SliceRows(n, 2*n), p.scratch)
}

// mulVecLeading is MulVec with the leading principal submatrix of a of size re.Rows.
func (p *PackedBatch) mulVecLeading(dstRe, dstIm, a, re, im, scratch series.Block) {
	kernel.MulElem(dstRe, a.SliceRows(0, re.Rows), re)
	kernel.MulElem(dstIm, a.SliceRows(0, re.Rows), im)
	for i := 1; i < re.Rows; i++ {
		aRe, aIm := sliceLowerRow(a, p.N, i)
		terms := scratch.SliceRows(0, i)
		accumulate := func(dst, x, y series.Block, sign float32) {
			kernel.SumProducts(terms, aRe, x, sign, aIm, y)
			for from := 0; from < i; from += dst.Rows {
				kernel.AddScaled(dst, 1, terms.SliceRows(from, from+dst.Rows))
			}
		}
		accumulate(kernel.RowView(dstRe, i), re.SliceRows(0, i), im.SliceRows(0, i), -1)
		accumulate(kernel.RowView(dstIm, i), im.SliceRows(0, i), re.SliceRows(0, i), 1)
		rowRe, rowIm := kernel.RepeatRow(re.Row(i), i), kernel.RepeatRow(im.Row(i), i)
		accumulate(dstRe.SliceRows(0, i), rowRe, rowIm, 1)
		accumulate(dstIm.SliceRows(0, i), rowIm, rowRe, -1)
	}
}
