package kernel

import (
	"math"
	"slices"
	"sync"

	"github.com/bss/bss/series"
)

// Epsilon is added to denominators to keep quotients finite, also in float32.
const Epsilon = 1e-20

// RowView returns a 1 x x.Cols view of row i of x.
func RowView(x series.Block, i int) series.Block { return x.SliceRows(i, i+1) }

// Broadcast returns a view that repeats the first row of x shape.Rows times.
func Broadcast(x, shape series.Block) series.Block { return RepeatRow(x.Row(0), shape.Rows) }

// AffineInPlace sets x = scale x + offset.
func AffineInPlace(x series.Block, scale, offset float32) { AddWeighted(x, scale, x, 0, x, offset) }

// SumRows sets dst to the sum of the consecutive groups of dst.Rows rows in stack.
func SumRows(dst, stack series.Block) {
	if dst.Rows == 1 && stack.Rows <= len(cachedOnes()) {
		MatMul(dst, RowVector(cachedOnes()[:stack.Rows]), stack)
		return
	}
	dst.Copy(stack)
	for from := dst.Rows; from < stack.Rows; from += dst.Rows {
		AddScaled(dst, 1, stack.SliceRows(from, from+dst.Rows))
	}
}

// AddRowSums adds weight times the sum of row i of x to sums[i].
func AddRowSums(sums []float64, weight float64, x series.Block) {
	const blockRows = 16
	ones := cachedOnes()
	for first := 0; first < x.Rows; first += blockRows {
		var blockSums [blockRows]float64
		rows := x.SliceRows(first, min(first+blockRows, x.Rows))
		for from := 0; from < x.Cols; from += len(ones) {
			to := min(from+len(ones), x.Cols)
			AddRowDots(blockSums[:], rows.Slice(from, to), RepeatRow(ones[:to-from], rows.Rows))
		}
		for i, sum := range blockSums[:rows.Rows] {
			sums[first+i] += weight * sum
		}
	}
}

// NormalizeColumnSums divides each column of x by its sum, and stores the sums in the row vector sums.
func NormalizeColumnSums(x, sums series.Block) {
	SumRows(sums, x)
	DivElem(x, x, Broadcast(sums, x), Epsilon*Epsilon*1e3)
}

// Reciprocal sets dst = 1 / (x + epsilon), elementwise.
func Reciprocal(dst, x series.Block, epsilon float32) {
	ones := cachedOnes()
	for from := 0; from < x.Cols; from += len(ones) {
		to := min(from+len(ones), x.Cols)
		DivElem(dst.Slice(from, to), RepeatRow(ones[:to-from], x.Rows), x.Slice(from, to), epsilon)
	}
}

var cachedOnes = sync.OnceValue(func() []float32 { return slices.Repeat([]float32{1}, 1024) })

// ClampMin sets x = max(x, minValue), elementwise.
func ClampMin(x series.Block, minValue float32) {
	ramp := [...]Ramp{{minValue, 1}}
	for i := range x.Rows {
		PiecewiseLinear(x.Row(i), x.Row(i), ramp[:])
	}
}

// SetRowNorms scales each row of x to the given Euclidean norm. A zero row remains zero.
func SetRowNorms(x series.Block, norm float32) {
	for i := range x.Rows {
		Scale(RowView(x, i), norm/float32(math.Sqrt(Energy(x.Row(i))+Epsilon)))
	}
}

// ApproxQuantile returns the quantile of the positive elements of x at fraction, in [0, 1],
// with a relative error below 10%. It returns 0 if no element is positive.
func ApproxQuantile(x []float32, fraction float64) float32 {
	const droppedBits = 20 // keeps the exponent and three mantissa bits: eight buckets per octave
	var histogram [1 << (31 - droppedBits)]int32
	positiveCount := 0
	for _, v := range x {
		if v > 0 {
			histogram[math.Float32bits(v)>>droppedBits]++
			positiveCount++
		}
	}
	rank := int32(min(int(fraction*float64(positiveCount)), positiveCount-1))
	for bucket := 0; positiveCount > 0; bucket++ {
		if rank -= histogram[bucket]; rank < 0 {
			return math.Float32frombits(uint32(2*bucket+1) << (droppedBits - 1))
		}
	}
	return 0
}

// SwapSlices swaps the contents of two slices of equal length.
func SwapSlices[T any](a, b []T) {
	for i := range a {
		a[i], b[i] = b[i], a[i]
	}
}
