package dense

import (
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// CholeskySolver solves A X = B for square matrices of one size, where A is symmetric positive
// definite. It reuses its buffers, for callers that solve many small systems.
type CholeskySolver struct {
	augmented matrix // [U | X], where A = U'U
	weights   matrix
}

// NewCholeskySolver returns a solver for n x n matrices.
func NewCholeskySolver(n int) *CholeskySolver {
	return &CholeskySolver{series.NewMatrix[float64](n, 2*padColumns(n)), series.NewMatrix[float64](4, n)}
}

// Solve overwrites b with A⁻¹ B. It returns ErrSingular unless a is positive definite.
func (s *CholeskySolver) Solve(a, b series.Matrix[float64]) error {
	n, blockRows := a.Rows, s.weights.Rows
	u, x := s.augmented.Slice(0, n), s.augmented.Slice(padColumns(n), s.augmented.Cols)
	u.Copy(a)
	x.Slice(0, n).Copy(b)
	// Factoring the rows of [A | B] also performs the forward substitution.
	for from := 0; from < n; from += blockRows {
		to := min(from+blockRows, n)
		rows := s.augmented.Slice(from/vectorWidth*vectorWidth, s.augmented.Cols)
		s.subtractRows(rows, from, to, 0, from, u.Stride, 1)
		for k := from; k < to; k++ {
			s.subtractRows(rows, k, k+1, from, k, u.Stride, 1)
			pivot := u.Row(k)[k]
			if !(pivot > 0) {
				return ErrSingular
			}
			kernel.Scale(rows.SliceRows(k, k+1), 1/math.Sqrt(pivot))
		}
	}
	for to := n; to > 0; to -= blockRows {
		from := max(0, to-blockRows)
		s.subtractRows(x, from, to, to, n, 1, u.Stride)
		for k := to - 1; k >= from; k-- {
			s.subtractRows(x, k, k+1, k+1, to, 1, u.Stride)
			kernel.Scale(x.SliceRows(k, k+1), 1/u.Row(k)[k])
		}
	}
	b.Copy(x)
	return nil
}

// subtractRows subtracts from each row i in [from, to) of m the rows j in [first, end), weighted
// by the element of U at offset j*sourceStride + i*targetStride.
func (s *CholeskySolver) subtractRows(m matrix, from, to, first, end, sourceStride, targetStride int) {
	if first == end {
		return
	}
	weights := s.weights.SliceRows(0, to-from).Slice(0, end-first)
	for i := range weights.Rows {
		row := weights.Row(i)
		for j := range row {
			row[j] = -s.augmented.Data[(first+j)*sourceStride+(from+i)*targetStride]
		}
	}
	kernel.MatMulAdd(m.SliceRows(from, to), weights, m.SliceRows(first, end))
}
