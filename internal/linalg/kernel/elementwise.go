package kernel

import (
	"math"
	"unsafe"

	"github.com/bss/bss/series"
)

// In every function of this file, dst may alias an input.

// bindElementwise binds operands of equal shape, and returns the number of columns to process in assembly.
func bindElementwise[T Float](args *asmArgs, operands ...*series.Matrix[T]) int {
	rows, cols := operands[0].Rows, operands[0].Cols
	if rows == 0 || countVectorCols(cols) == 0 {
		return 0
	}
	for i, m := range operands {
		bindOperand(args, i, m, rows, cols)
	}
	args.count[0], args.count[1] = rows, countVectorCols(cols)
	return args.count[1]
}

// AddWeighted sets dst = a x + b y + offset.
func AddWeighted[T Float](dst series.Matrix[T], a T, x series.Matrix[T], b T, y series.Matrix[T], offset T) {
	args := asmArgs{pointer: [6]unsafe.Pointer{3: unsafe.Pointer(&[3]T{a, b, offset})}}
	vectorCols := bindElementwise(&args, &dst, &x, &y)
	if vectorCols > 0 && sizeOf[T]() == 4 {
		addWeighted32(&args)
	} else if vectorCols > 0 {
		addWeighted64(&args)
	}
	for i := 0; i < dst.Rows && vectorCols < dst.Cols; i++ {
		out, x, y := dst.Row(i), x.Row(i), y.Row(i)
		for t := vectorCols; t < len(out); t++ {
			out[t] = offset + a*x[t] + b*y[t]
		}
	}
}

// Affine sets dst = scale x + offset.
func Affine[T Float](dst, x []T, scale, offset T) {
	AddWeighted(RowVector(dst), scale, RowVector(x), 0, RowVector(x), offset)
}

// AddScaled sets dst += factor x.
func AddScaled[T Float](dst series.Matrix[T], factor T, x series.Matrix[T]) {
	AddWeighted(dst, 1, dst, factor, x, 0)
}

// Scale sets dst *= factor.
func Scale[T Float](dst series.Matrix[T], factor T) { AddWeighted(dst, factor, dst, 0, dst, 0) }

// SumProducts sets dst = a*b + weight c*d, elementwise.
func SumProducts(dst, a, b series.Block, weight float32, c, d series.Block) {
	args := asmArgs{pointer: [6]unsafe.Pointer{5: unsafe.Pointer(&weight)}}
	vectorCols := bindElementwise(&args, &dst, &a, &b, &c, &d)
	if vectorCols > 0 {
		sumProducts32(&args)
	}
	for i := 0; i < dst.Rows && vectorCols < dst.Cols; i++ {
		out, a, b, c, d := dst.Row(i), a.Row(i), b.Row(i), c.Row(i), d.Row(i)
		for t := vectorCols; t < len(out); t++ {
			out[t] = a[t]*b[t] + weight*c[t]*d[t]
		}
	}
}

// SumSquares sets dst to the sum of the squares of each column of x.
func SumSquares(dst []float32, x series.Block) {
	var args asmArgs
	sums := RepeatRow(dst, x.Rows)
	vectorCols := bindElementwise(&args, &sums, &x)
	if vectorCols > 0 {
		sumSquares32(&args)
	}
	clear(dst[vectorCols:])
	for i := 0; i < x.Rows && vectorCols < x.Cols; i++ {
		for t, v := range x.Row(i)[vectorCols:] {
			dst[vectorCols+t] += v * v
		}
	}
}

// MulElem sets dst = a*b, elementwise.
func MulElem(dst, a, b series.Block) { SumProducts(dst, a, b, 0, a, b) }

// DivElem sets dst = a / (b + epsilon), elementwise.
func DivElem(dst, a, b series.Block, epsilon float32) {
	args := asmArgs{pointer: [6]unsafe.Pointer{3: unsafe.Pointer(&epsilon)}}
	vectorCols := bindElementwise(&args, &dst, &a, &b)
	if vectorCols > 0 {
		divElem32(&args)
	}
	for i := 0; i < dst.Rows && vectorCols < dst.Cols; i++ {
		out, a, b := dst.Row(i), a.Row(i), b.Row(i)
		for t := vectorCols; t < len(out); t++ {
			out[t] = a[t] / (b[t] + epsilon)
		}
	}
}

// Sqrt sets dst to the elementwise square root of x.
func Sqrt(dst, x series.Block) {
	var args asmArgs
	vectorCols := bindElementwise(&args, &dst, &x)
	if vectorCols > 0 {
		sqrt32(&args)
	}
	for i := 0; i < dst.Rows && vectorCols < dst.Cols; i++ {
		out := dst.Row(i)[vectorCols:]
		for t, v := range x.Row(i)[vectorCols:] {
			out[t] = float32(math.Sqrt(float64(v)))
		}
	}
}

// tanhLimit is the argument at which the Padé approximant reaches 1.
const tanhLimit = 6.297

// tanhPade holds the coefficients of p and then q, highest power first, of the
// [9/8] Padé approximant tanh x ≈ x p(x²) / q(x²).
var tanhPade = [10]float32{1, 990, 135135, 4729725, 34459425, 45, 13860, 945945, 16216200, 34459425}

// FastTanh approximates tanh with an absolute error below 1e-5.
func FastTanh(x float64) float64 {
	if x > tanhLimit {
		x = tanhLimit
	} else if x < -tanhLimit {
		x = -tanhLimit
	}
	s := x * x
	return x * ((((s+990)*s+135135)*s+4729725)*s + 34459425) / ((((45*s+13860)*s+945945)*s+16216200)*s + 34459425)
}

// Tanh sets dst = FastTanh(gain x), and adds the sum of squares of row i of dst to energy[i].
func Tanh(dst, x series.Block, gain float32, energy []float64) {
	args := asmArgs{pointer: [6]unsafe.Pointer{
		2: unsafe.Pointer(unsafe.SliceData(energy[:dst.Rows])),
		3: unsafe.Pointer(&[3]float32{gain, -tanhLimit, tanhLimit}),
		4: unsafe.Pointer(&tanhPade),
	}}
	vectorCols := bindElementwise(&args, &dst, &x)
	if vectorCols > 0 {
		tanh32(&args)
	}
	for i := 0; i < dst.Rows && vectorCols < dst.Cols; i++ {
		out := dst.Row(i)[vectorCols:]
		for t, v := range x.Row(i)[vectorCols:] {
			g := FastTanh(float64(gain * v))
			out[t] = float32(g)
			energy[i] += g * g
		}
	}
}

// Ramp is the function Slope * max(x, Knot).
type Ramp struct{ Knot, Slope float32 }

// PiecewiseLinear sets dst[t] to the sum of the ramps evaluated at x[t].
func PiecewiseLinear(dst, x []float32, ramps []Ramp) {
	vectorCols := countVectorCols(len(x))
	if vectorCols > 0 {
		args := asmArgs{count: [3]int{1, vectorCols, len(ramps)}}
		args.pointer[0], args.pointer[1] = unsafe.Pointer(&dst[:vectorCols][0]), unsafe.Pointer(&x[0])
		args.pointer[2] = unsafe.Pointer(unsafe.SliceData(ramps))
		piecewiseLinear32(&args)
	}
	for t := vectorCols; t < len(x); t++ {
		var sum float32
		for _, r := range ramps {
			sum += r.Slope * max(x[t], r.Knot)
		}
		dst[t] = sum
	}
}

// BatchLanes is the number of interleaved vectors in one batch of the input of [NormalizeByPower].
const BatchLanes = 32

// NormalizeByPower divides each vector in x by its mean square plus epsilon. x has the layout
// [batches x depth x BatchLanes], and a vector is the depth elements of one lane of one batch.
// power receives the mean squares and weight the applied factors, both [batches x BatchLanes].
func NormalizeByPower(dst, x, power, weight []float32, depth int, epsilon float32) {
	batchCount := len(x) / (depth * BatchLanes)
	dst, power, weight = dst[:len(x)], power[:batchCount*BatchLanes], weight[:batchCount*BatchLanes]
	if vectorized && batchCount > 0 {
		normalizeByPower32(&asmArgs{count: [3]int{batchCount, depth}, pointer: [6]unsafe.Pointer{
			unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0]), unsafe.Pointer(&power[0]), unsafe.Pointer(&weight[0]),
			unsafe.Pointer(&[3]float32{1 / float32(depth), epsilon, 1}),
		}})
		return
	}
	for k := range power {
		start := k/BatchLanes*depth*BatchLanes + k%BatchLanes
		var sum float32
		for t := start; t < start+depth*BatchLanes; t += BatchLanes {
			sum += x[t] * x[t]
		}
		power[k] = sum / float32(depth)
		weight[k] = 1 / (power[k] + epsilon)
		for t := start; t < start+depth*BatchLanes; t += BatchLanes {
			dst[t] = x[t] * weight[k]
		}
	}
}

// MinMaxSum returns the minimum, maximum and sum of x. If x contains NaN or an
// infinity, sum is not finite and minValue and maxValue are undefined.
func MinMaxSum(x []float32) (minValue, maxValue float32, sum float64) {
	minValue, maxValue = math.MaxFloat32, -math.MaxFloat32
	vectorCols := countVectorCols(len(x))
	if vectorCols > 0 {
		var lanes [3][4]float32
		minMaxSum32(&asmArgs{count: [3]int{1: vectorCols}, pointer: [6]unsafe.Pointer{unsafe.Pointer(&x[0]), unsafe.Pointer(&lanes)}})
		for i := range 4 {
			minValue, maxValue, sum = min(minValue, lanes[0][i]), max(maxValue, lanes[1][i]), sum+float64(lanes[2][i])
		}
	}
	for _, v := range x[vectorCols:] {
		minValue, maxValue, sum = min(minValue, v), max(maxValue, v), sum+float64(v)
	}
	return minValue, maxValue, sum
}

// IsFinite reports whether x contains no NaN or infinity and its sum does not overflow.
func IsFinite(x []float32) bool {
	_, _, sum := MinMaxSum(x)
	return sum-sum == 0
}

// Sum returns the sum of x.
func Sum(x []float32) float64 {
	_, _, sum := MinMaxSum(x)
	return sum
}

// IsBounded reports whether every element of x is finite and has a magnitude below limit.
func IsBounded(x []float32, limit float32) bool {
	minValue, maxValue, sum := MinMaxSum(x)
	return sum-sum == 0 && minValue > -limit && maxValue < limit
}

// ZeroOutOfRange zeroes the elements of x that are NaN or have a magnitude of limit or more.
func ZeroOutOfRange(x series.Block, limit float32) {
	for i := range x.Rows {
		row := x.Row(i)
		if IsBounded(row, limit) {
			continue
		}
		for t, v := range row {
			if !(v > -limit && v < limit) {
				row[t] = 0
			}
		}
	}
}

// ConvertInt16 sets dst to scale times the little-endian 16-bit integers in src.
func ConvertInt16(dst []float32, src []byte, scale float32) {
	src = src[:2*len(dst)]
	vectorCols := countVectorCols(len(dst))
	if vectorCols > 0 {
		convertInt16(&asmArgs{count: [3]int{1: vectorCols}, pointer: [6]unsafe.Pointer{unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), unsafe.Pointer(&scale)}})
	}
	for t := vectorCols; t < len(dst); t++ {
		dst[t] = scale * float32(int16(src[2*t])|int16(src[2*t+1])<<8)
	}
}

// ConvertFloat64 sets dst to src, rounded to float32.
func ConvertFloat64(dst []float32, src []float64) {
	src = src[:len(dst)]
	vectorCols := countVectorCols(len(dst))
	if vectorCols > 0 {
		convertFloat64(&asmArgs{count: [3]int{1: vectorCols}, pointer: [6]unsafe.Pointer{unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0])}})
	}
	for t := vectorCols; t < len(dst); t++ {
		dst[t] = float32(src[t])
	}
}
