package kernel

import (
	"math"
	"runtime"
	"sync"
	"unsafe"

	"github.com/bss/bss/series"
)

// FixedPoint computes matrix products in 16-bit fixed point where that is faster, and otherwise in float32. AVX2
// multiplies twice as many int16 as float32 in an instruction, which pays for the conversion of large operands.
//
// Each operand is scaled so that the vectors of a dot product have norms of at most 2^15. By the Cauchy-Schwarz
// inequality the sum then fits in int32. The rounding error is about -70 dB of a typical product of 512 terms.
//
// The zero value is ready to use. It holds scratch space, and is for one goroutine at a time.
type FixedPoint struct {
	weights                    series.Block
	packedWeights, left, right packedRows
	columns, scratch           series.Block // each element of columns is a pair of int16
	columnFactors              []float32
}

var fixedPointPool sync.Pool

// AcquireFixedPoint returns a FixedPoint that may have scratch space from an earlier use.
func AcquireFixedPoint() *FixedPoint {
	if f, ok := fixedPointPool.Get().(*FixedPoint); ok {
		return f
	}
	return new(FixedPoint)
}

// Release passes f to a later [AcquireFixedPoint]. The caller must not use it again.
func (f *FixedPoint) Release() { fixedPointPool.Put(f) }

// packedRows is a matrix of pairs of int16, whose rows each have a scale of their own.
type packedRows struct {
	pairs           series.Block
	scales, factors []float32 // a factor is the reciprocal of a scale
}

const (
	// maxFixedPointNorm leaves room below 2^15 for the rounding of up to 2^14 elements.
	maxFixedPointNorm = 1<<15 - 1<<7
	// minFixedPointSize is the number of rows and columns from which the conversion is worth its time.
	minFixedPointSize = 48
)

func isFixedPointFaster(rows, cols, depth int) bool {
	return vectorized && runtime.GOARCH == "amd64" && !useAVX512 && min(rows, cols, depth) >= minFixedPointSize && depth <= 1<<14
}

// SetWeights sets the left operand of ApplyWeights, which must not change until the next call.
func (f *FixedPoint) SetWeights(w series.Block) {
	if f.weights = w; !isFixedPointFaster(w.Rows, minFixedPointSize, w.Cols) {
		return
	}
	// Zeros pad the depth, so that the kernel's columns and rows are whole.
	f.scratch.Resize(w.Rows, (w.Cols+31)&^31)
	f.scratch.Slice(0, w.Cols).Copy(w)
	f.scratch.Slice(w.Cols, f.scratch.Cols).Clear()
	f.packedWeights.pack(f.scratch)
}

// ApplyWeights sets dst = w x, as [MatMul] does, for the w of SetWeights.
func (f *FixedPoint) ApplyWeights(dst, x series.Block) {
	if !isFixedPointFaster(f.weights.Rows, x.Cols, x.Rows) || x.Cols%16 != 0 {
		MatMul(dst, f.weights, x)
		return
	}
	pairCount := f.packedWeights.pairs.Cols // row k is paired with row k+pairCount
	f.columns.Resize(pairCount, x.Cols)
	energies := f.columns.Row(0)
	SumSquares(energies, x)
	_, maxEnergy, totalEnergy := MinMaxSum(energies)
	scale := computeScale(float64(maxEnergy) + 0*totalEnergy) // NaN if x is not finite
	fullPairCount, scales := x.Rows-pairCount, RepeatRow([]float32{scale}, pairCount)
	packPairs(f.columns.SliceRows(0, fullPairCount), x.SliceRows(0, fullPairCount), x.SliceRows(pairCount, x.Rows), scales)
	unpaired := x.SliceRows(fullPairCount, pairCount) // the upper halves meet zero weights
	packPairs(f.columns.SliceRows(fullPairCount, pairCount), unpaired, unpaired, scales)

	f.columnFactors = f.columnFactors[:0]
	for range x.Cols {
		f.columnFactors = append(f.columnFactors, 1/scale)
	}
	args := f.packedWeights.bindProduct(0, f.columns, f.columnFactors)
	bindOperand(&args, 0, &dst, f.weights.Rows, x.Cols)
	matMulPairs(&args)
}

// MatMulAddT sets dst += a b', as [MatMulAddT] does.
func (f *FixedPoint) MatMulAddT(dst series.Matrix[float64], a, b series.Block) {
	vectorRows := 0
	if isFixedPointFaster(a.Rows, b.Rows, a.Cols) && a.Cols%32 == 0 {
		vectorRows = b.Rows &^ 15
		f.left.pack(a)
		f.right.pack(b.SliceRows(0, vectorRows))
		f.columns.Resize(f.right.pairs.Cols, vectorRows)
		Transpose(f.columns, f.right.pairs)
		f.left.addProduct(dst.Slice(0, vectorRows), 0, f.columns, f.right.factors)
	}
	if vectorRows < b.Rows {
		MatMulAddT(dst.Slice(vectorRows, b.Rows), a, b.SliceRows(vectorRows, b.Rows))
	}
}

// AddGram adds to dst the first dst.Cols columns of x x', on and below the diagonal, as [AddGram] does.
func (f *FixedPoint) AddGram(dst series.Matrix[float64], x series.Block) {
	const panelCols = 16
	vectorCols := 0
	if isFixedPointFaster(x.Rows, dst.Cols, x.Cols) && x.Cols%32 == 0 {
		vectorCols = dst.Cols &^ 15
		f.left.pack(x)
		f.columns.Resize(f.left.pairs.Cols, panelCols)
	}
	for from := 0; from < vectorCols; from += panelCols {
		Transpose(f.columns, f.left.pairs.SliceRows(from, from+panelCols))
		f.left.addProduct(dst.Slice(from, from+panelCols), from, f.columns, f.left.factors[from:])
	}
	AddGram(dst.SliceRows(vectorCols, dst.Rows).Slice(vectorCols, dst.Cols), x.SliceRows(vectorCols, x.Rows))
}

// computeScale returns the factor that gives a vector of the given energy the maximum norm.
func computeScale(energy float64) float32 {
	const minEnergy = 1e-30 // keeps the factor within float32
	return float32(maxFixedPointNorm / math.Sqrt(energy+minEnergy))
}

// pack pairs the two halves of each row of x.
func (p *packedRows) pack(x series.Block) {
	const blockRows = 8 // stay in the L1 cache between the two reads
	p.pairs.Resize(x.Rows, x.Cols/2)
	p.scales, p.factors = p.scales[:0], p.factors[:0]
	for from := 0; from < x.Rows; from += blockRows {
		var energies [blockRows]float64
		rows := x.SliceRows(from, min(from+blockRows, x.Rows))
		AddRowDots(energies[:], rows, rows)
		for _, energy := range energies[:rows.Rows] {
			scale := computeScale(energy)
			p.scales, p.factors = append(p.scales, scale), append(p.factors, 1/scale)
		}
		packPairs(p.pairs.SliceRows(from, from+rows.Rows), rows.Slice(0, p.pairs.Cols), rows.Slice(p.pairs.Cols, x.Cols), View(p.scales[from:], rows.Rows, 1, 1))
	}
}

// addProduct adds the product of p and columns to dst, in the rows from firstRow on.
func (p *packedRows) addProduct(dst series.Matrix[float64], firstRow int, columns series.Block, columnFactors []float32) {
	args, rows := p.bindProduct(firstRow, columns, columnFactors), dst.SliceRows(firstRow, dst.Rows)
	bindOperand(&args, 0, &rows, p.pairs.Rows-firstRow, columns.Cols)
	matMulAddPairs(&args)
}

// bindProduct binds the rows of p from firstRow on, the right operand, and the factors that undo their scaling.
func (p *packedRows) bindProduct(firstRow int, columns series.Block, columnFactors []float32) asmArgs {
	rows := p.pairs.SliceRows(firstRow, p.pairs.Rows)
	args := asmArgs{count: [3]int{rows.Rows, columns.Cols, columns.Rows}}
	bindOperand(&args, 1, &rows, rows.Rows, columns.Rows)
	bindOperand(&args, 2, &columns, rows.Cols, columns.Cols)
	args.pointer[3], args.pointer[4] = unsafe.Pointer(&p.factors[firstRow]), unsafe.Pointer(&columnFactors[:columns.Cols][0])
	return args
}

// packPairs sets each element of dst to the pair of low and high, times the row's scale, rounded to int16.
// The column count must be a multiple of 16.
func packPairs(dst, low, high, scales series.Block) {
	var args asmArgs
	if dst.Rows > 0 && bindElementwise(&args, &dst, &low, &high) > 0 {
		bindOperand(&args, 3, &scales, scales.Rows, 1)
		packPairs32(&args)
	}
}
