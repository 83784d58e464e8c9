// Package dense implements the real linear algebra that the algorithms share. It runs gonum's matrices
// through package kernel, on which the O(n³) operations are many times faster than on gonum's BLAS.
package dense

import (
	"errors"
	"math"
	"math/rand/v2"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// ErrSingular reports a matrix that cannot be inverted or factorized.
var ErrSingular = errors.New("matrix is singular or not finite")

// View returns a view of m for package kernel. It shares the elements of m.
func View(m *mat.Dense) series.Matrix[float64] {
	raw := m.RawMatrix()
	return kernel.View(raw.Data, raw.Rows, raw.Cols, raw.Stride)
}

// ToFloat32 returns a single-precision copy of m.
func ToFloat32(m *mat.Dense) series.Block {
	rows, cols := m.Dims()
	b := kernel.View(make([]float32, rows*cols), rows, cols, cols)
	for i := range rows {
		kernel.ConvertFloat64(b.Row(i), m.RawRowView(i))
	}
	return b
}

// FromFunc returns the rows x cols matrix whose element i, j is f(i, j).
func FromFunc(rows, cols int, f func(i, j int) float64) *mat.Dense {
	data := make([]float64, rows*cols)
	for i := range rows {
		for j := range cols {
			data[i*cols+j] = f(i, j)
		}
	}
	return mat.NewDense(rows, cols, data)
}

// FromPureFunc is [FromFunc] for an f without side effects, which it calls in parallel if the matrix is large.
func FromPureFunc(rows, cols int, f func(i, j int) float64) *mat.Dense {
	data := make([]float64, rows*cols)
	forEachPanel(rows, scalarWork*rows*cols, func(_, from, to int) {
		for i := from; i < to; i++ {
			for j := range cols {
				data[i*cols+j] = f(i, j)
			}
		}
	})
	return mat.NewDense(rows, cols, data)
}

// Identity returns the n x n identity.
func Identity(n int) *mat.Dense {
	m := mat.NewDense(n, n, nil)
	for i := range n {
		m.Set(i, i, 1)
	}
	return m
}

// ScaleRows multiplies row i of m by factor(i), in place.
func ScaleRows(m *mat.Dense, factor func(i int) float64) {
	for i := range m.RawMatrix().Rows {
		kernel.Affine(m.RawRowView(i), m.RawRowView(i), factor(i), 0)
	}
}

// NormalizeRows scales each row of m to unit Euclidean norm, in place.
func NormalizeRows(m *mat.Dense) {
	ScaleRows(m, func(i int) float64 { return 1 / floats.Norm(m.RawRowView(i), 2) })
}

// MaxAbs returns the maximum magnitude in m, or NaN if m contains a NaN.
func MaxAbs(m *mat.Dense) float64 {
	maxMagnitude := 0.0
	for i := range m.RawMatrix().Rows {
		for _, v := range m.RawRowView(i) {
			if magnitude := math.Abs(v); magnitude > maxMagnitude {
				maxMagnitude = magnitude
			} else if magnitude != magnitude {
				return magnitude
			}
		}
	}
	return maxMagnitude
}

// IsFinite reports whether m contains no NaN or infinity.
func IsFinite(m *mat.Dense) bool { return MaxAbs(m) <= math.MaxFloat64 }

// OutputVariances returns the diagonal of W C W': the variance of each output of w for inputs with covariance C.
func OutputVariances(w, covariance *mat.Dense) []float64 {
	product := Mul(w, covariance)
	variances := make([]float64, w.RawMatrix().Rows)
	for i := range variances {
		variances[i] = floats.Dot(product.RawRowView(i), w.RawRowView(i))
	}
	return variances
}

// SymView returns a symmetric view of the square matrix m, which must be contiguous, as the results of this package are.
func SymView(m *mat.Dense) *mat.SymDense {
	return mat.NewSymDense(m.RawMatrix().Rows, m.RawMatrix().Data)
}

// FromSym returns a dense copy of the symmetric matrix m. It uses only the upper triangle of m.
func FromSym(m *mat.SymDense) *mat.Dense {
	raw := m.RawSymmetric()
	full := mat.NewDense(raw.N, raw.N, nil)
	forEachPanel(raw.N, scalarWork*raw.N*raw.N, func(_, from, to int) {
		transpose(View(full).SliceRows(from, to), kernel.View(raw.Data, to, raw.N, raw.Stride).Slice(from, to))
		for i := from; i < to; i++ {
			copy(full.RawRowView(i)[i:], raw.Data[i*raw.Stride+i:])
		}
	})
	return full
}

// NewRand returns a deterministic random number generator for seed.
func NewRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0x627373)) }

// ToRows returns a copy of m as nested slices, for JSON.
func ToRows(m *mat.Dense) [][]float64 {
	rows := make([][]float64, m.RawMatrix().Rows)
	for i := range rows {
		rows[i] = mat.Row(nil, i, m)
	}
	return rows
}

// FromRows is the inverse of [ToRows]. It returns nil if rows is empty, or its rows are empty or differ in length.
func FromRows(rows [][]float64) *mat.Dense {
	for _, row := range rows {
		if len(row) != len(rows[0]) {
			return nil
		}
	}
	if len(rows) == 0 || len(rows[0]) == 0 {
		return nil
	}
	return FromFunc(len(rows), len(rows[0]), func(i, j int) float64 { return rows[i][j] })
}

// SelectRows returns a copy of the rows of m at rowIndices.
func SelectRows(m *mat.Dense, rowIndices []int) *mat.Dense {
	selected := mat.NewDense(len(rowIndices), m.RawMatrix().Cols, nil)
	for k, i := range rowIndices {
		selected.SetRow(k, m.RawRowView(i))
	}
	return selected
}

// SelectElements returns the elements at indices, or nil if elements is empty.
func SelectElements[T any](elements []T, indices []int) (selected []T) {
	for _, i := range indices[:min(len(indices), len(elements))] {
		selected = append(selected, elements[i])
	}
	return selected
}
