package kernel

import (
	"unsafe"

	"github.com/bss/bss/series"
)

// MatMul sets dst = w x. dst must not overlap w or x.
func MatMul[T Float](dst, w, x series.Matrix[T]) {
	var args asmArgs
	vectorCols := bindMatMul(&args, &dst, &w, &x)
	if vectorCols > 0 && sizeOf[T]() == 4 {
		matMul32(&args)
	} else if vectorCols > 0 {
		matMul64(&args)
	}
	if vectorCols < x.Cols {
		dst.SliceRows(0, w.Rows).Slice(vectorCols, dst.Cols).Clear()
		addMatMulReference(dst, w, x, vectorCols)
	}
}

// MatMulAdd sets dst += w x. dst must not overlap w or x.
func MatMulAdd(dst, w, x series.Matrix[float64]) {
	var args asmArgs
	vectorCols := bindMatMul(&args, &dst, &w, &x)
	if vectorCols > 0 {
		matMulAdd64(&args)
	}
	if vectorCols < x.Cols {
		addMatMulReference(dst, w, x, vectorCols)
	}
}

// bindMatMul binds the operands of dst = w x, and returns the number of columns to process in assembly.
func bindMatMul[T Float](args *asmArgs, dst, w, x *series.Matrix[T]) int {
	vectorCols := countVectorCols(x.Cols)
	if vectorCols > 0 {
		args.count = [3]int{w.Rows, vectorCols, w.Cols}
		bindOperand(args, 0, dst, w.Rows, x.Cols)
		bindOperand(args, 1, w, w.Rows, x.Rows)
		bindOperand(args, 2, x, w.Cols, x.Cols)
	}
	return vectorCols
}

// addMatMulReference sets dst += w x in pure Go, for the columns from startCol on.
func addMatMulReference[T Float](dst, w, x series.Matrix[T], startCol int) {
	for i := range w.Rows {
		out := dst.Row(i)[startCol:]
		for k, weight := range w.Row(i) {
			for t, v := range x.Row(k)[startCol:][:len(out)] {
				out[t] += weight * v
			}
		}
	}
}

// Rotation is the Givens rotation that maps (a, b) to (Cos a + Sin b, Cos b - Sin a).
type Rotation struct{ Cos, Sin float64 }

// Rotate applies rotations[k] to rows k and k+1 of x, in ascending order of k.
func Rotate(x series.Matrix[float64], rotations []Rotation) {
	vectorCols := countVectorCols(x.Cols)
	if vectorCols > 0 {
		args := asmArgs{count: [3]int{len(rotations), vectorCols}}
		bindOperand(&args, 0, &x, len(rotations)+1, x.Cols)
		args.pointer[1] = unsafe.Pointer(unsafe.SliceData(rotations))
		rotate64(&args)
	}
	for k := 0; k < len(rotations) && vectorCols < x.Cols; k++ {
		r, upper, lower := rotations[k], x.Row(k)[vectorCols:], x.Row(k + 1)[vectorCols:]
		for t, a := range upper {
			upper[t], lower[t] = r.Cos*a+r.Sin*lower[t], r.Cos*lower[t]-r.Sin*a
		}
	}
}

// MatMulAddT sets dst += a b'. Each dot product is accumulated in T, so float32 rows
// should have at most a few thousand elements.
func MatMulAddT[T Float](dst series.Matrix[float64], a, b series.Matrix[T]) {
	vectorCols := countVectorCols(a.Cols)
	if vectorCols > 0 {
		args := asmArgs{count: [3]int{a.Rows, vectorCols, b.Rows}}
		bindOperand(&args, 0, &dst, a.Rows, b.Rows)
		bindOperand(&args, 1, &a, a.Rows, b.Cols)
		bindOperand(&args, 2, &b, b.Rows, a.Cols)
		if sizeOf[T]() == 4 {
			matMulAddT32(&args)
		} else {
			matMulAddT64(&args)
		}
	}
	for i := 0; i < a.Rows && vectorCols < a.Cols; i++ {
		left, out := a.Row(i)[vectorCols:], dst.Row(i)
		for j := range out {
			sum := 0.0
			for t, v := range b.Row(j)[vectorCols:][:len(left)] {
				sum += float64(left[t] * v)
			}
			out[j] += sum
		}
	}
}

// AddRowDots adds the dot product of row i of a and row i of b to sums[i]. It is accumulated as in [MatMulAddT].
func AddRowDots(sums []float64, a, b series.Block) {
	args := asmArgs{pointer: [6]unsafe.Pointer{2: unsafe.Pointer(unsafe.SliceData(sums[:a.Rows]))}}
	vectorCols := bindElementwise(&args, &a, &b)
	if vectorCols > 0 {
		addRowDots32(&args)
	}
	for i := 0; i < a.Rows && vectorCols < a.Cols; i++ {
		right, sum := b.Row(i)[vectorCols:], 0.0
		for t, v := range a.Row(i)[vectorCols:] {
			sum += float64(v * right[t])
		}
		sums[i] += sum
	}
}

// Dot returns the dot product of two slices of equal length.
func Dot(a, b []float32) float64 {
	var sum [1]float64
	AddRowDots(sum[:], RowVector(a), RowVector(b))
	return sum[0]
}

// Energy returns the sum of the squares of x.
func Energy(x []float32) float64 { return Dot(x, x) }

// AddGram adds the first dst.Cols columns of the Gram matrix x x' to dst, on and below the diagonal. It
// leaves the upper triangle of dst undefined. Call [MirrorLower] after the last accumulation.
func AddGram[T Float](dst series.Matrix[float64], x series.Matrix[T]) {
	n := min(x.Rows, dst.Cols)
	for from := 0; from < n; from += 4 {
		to := min(from+4, n)
		MatMulAddT(dst.SliceRows(from, to).Slice(0, to), x.SliceRows(from, to), x.SliceRows(0, to))
	}
	if 0 < n && n < x.Rows {
		MatMulAddT(dst.SliceRows(n, x.Rows), x.SliceRows(n, x.Rows), x.SliceRows(0, n))
	}
}

// MirrorLower copies the lower triangle of m to the upper triangle.
func MirrorLower(m series.Matrix[float64]) {
	for i := range m.Rows {
		for j, v := range m.Row(i)[:i] {
			m.Data[j*m.Stride+i] = v
		}
	}
}

// Transpose sets dst = src'.
func Transpose[T Float](dst, src series.Matrix[T]) {
	if src.Rows == 0 || src.Cols == 0 {
		return
	}
	// The assembly loads four columns at a time, so exclude rows whose loads would overrun src.Data.
	readableRows := src.Rows
	for readableRows > 0 && (readableRows-1)*src.Stride+(src.Cols+3)&^3 > len(src.Data) {
		readableRows--
	}
	vectorRows := 0
	if sizeOf[T]() == 4 {
		vectorRows = countVectorCols(readableRows)
	}
	for j := 0; j < src.Cols && vectorRows > 0; j += 4 {
		args := asmArgs{count: [3]int{1: vectorRows}}
		bindOperand(&args, 0, &dst, src.Cols, src.Rows)
		for k := range 4 {
			args.pointer[k] = unsafe.Pointer(&dst.Data[min(j+k, src.Cols-1)*dst.Stride])
		}
		args.pointer[4], args.stride[4], args.stride[5] = unsafe.Pointer(&src.Data[j]), 4*src.Stride, 8*src.Stride
		transpose32(&args)
	}
	for i := vectorRows; i < src.Rows; i++ {
		for j, v := range src.Row(i) {
			dst.Data[j*dst.Stride+i] = v
		}
	}
}

// FFTRowLen returns the number of elements in a row of [ApplyButterflies]: one cache line
// of real parts, then one of imaginary parts.
func FFTRowLen[T Float]() int { return 128 / sizeOf[T]() }

// ApplyButterflies applies one radix-4, decimation-in-frequency FFT stage to consecutive
// groups of rows, with an independent transform in each lane. twiddles holds w^2j, w^j and
// w^3j for each j in the first quarter of a group, real part first.
func ApplyButterflies[T Float](data, twiddles []T) {
	rowLen, quarterRows := FFTRowLen[T](), len(twiddles)/6
	groupCount := len(data) / (4 * quarterRows * rowLen)
	if vectorized {
		args := asmArgs{count: [3]int{groupCount, quarterRows}, stride: [6]int{128 * quarterRows}}
		args.pointer[0], args.pointer[1] = unsafe.Pointer(&data[0]), unsafe.Pointer(&twiddles[0])
		if sizeOf[T]() == 4 {
			butterflies32(&args)
		} else {
			butterflies64(&args)
		}
		return
	}
	laneCount, quarterStride := rowLen/2, quarterRows*rowLen
	for i := range groupCount * quarterRows {
		x, w := data[i/quarterRows*4*quarterStride+i%quarterRows*rowLen:], twiddles[i%quarterRows*6:][:6]
		for k := range laneCount {
			loadElement := func(q int) complex128 {
				return complex(float64(x[q*quarterStride+k]), float64(x[q*quarterStride+laneCount+k]))
			}
			a, b, c, d := loadElement(0), loadElement(1), loadElement(2), loadElement(3)
			for q, z := range [4]complex128{a + c + b + d, a + c - b - d, a - c - 1i*(b-d), a - c + 1i*(b-d)} {
				if q > 0 {
					z *= complex(float64(w[2*q-2]), float64(w[2*q-1]))
				}
				x[q*quarterStride+k], x[q*quarterStride+laneCount+k] = T(real(z)), T(imag(z))
			}
		}
	}
}

// Decimate fills dst with every factor-th column of src, without an anti-aliasing filter.
func Decimate(dst, src series.Block, factor int) {
	for i := range dst.Rows {
		Transpose(dst.SliceRows(i, i+1), View(src.Data[i*src.Stride:], dst.Cols, 1, factor))
	}
}
