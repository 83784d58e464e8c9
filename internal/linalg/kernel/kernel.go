// Package kernel implements the SIMD primitives of the per-sample inner loops.
//
// Each primitive processes multiples of 16 columns in generated assembly (AVX2,
// AVX-512 or NEON), and the remaining columns in a pure Go reference implementation.
// The reference implementation processes all columns on other processors and under
// the purego build tag, and is the test oracle. An operand of the wrong shape is a
// programming error and causes a panic. In formulas, ' is the transpose.
package kernel

//go:generate go run -C gen .

import (
	"unsafe"

	"github.com/bss/bss/series"
)

// Float is the set of supported element types.
type Float interface{ float32 | float64 }

// asmArgs is the only argument of every assembly routine. gen/machine.go mirrors its layout.
type asmArgs struct {
	pointer [6]unsafe.Pointer
	stride  [6]int // in bytes
	count   [3]int // loop counts; their meaning depends on the routine
}

// countVectorCols returns how many of n columns are processed in assembly.
func countVectorCols(n int) int {
	if !vectorized {
		return 0
	}
	return n &^ 15
}

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

// bindOperand stores m in args at operandIndex. It panics unless m has rows x cols elements.
func bindOperand[T Float](args *asmArgs, operandIndex int, m *series.Matrix[T], rows, cols int) {
	if m.Rows != rows || m.Cols != cols || m.Stride < 0 || len(m.Data) < (rows-1)*m.Stride+cols {
		panic("kernel: operand shape mismatch")
	}
	args.pointer[operandIndex], args.stride[operandIndex] = unsafe.Pointer(unsafe.SliceData(m.Data)), m.Stride*sizeOf[T]()
}

// RowVector returns a 1 x len(x) view of x.
func RowVector[T Float](x []T) series.Matrix[T] { return RepeatRow(x, 1) }

// RepeatRow returns a rows x len(x) view, with stride 0, in which every row is x.
func RepeatRow[T Float](x []T, rows int) series.Matrix[T] { return View(x, rows, len(x), 0) }

// View returns a rows x cols view of x. The rows of a read-only view may overlap (stride < cols).
func View[T Float](x []T, rows, cols, stride int) series.Matrix[T] {
	return series.Matrix[T]{Rows: rows, Cols: cols, Stride: stride, Data: x}
}
