package dense

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Inverse returns the inverse of m or, if m is wide, its pseudo-inverse.
func Inverse(m *mat.Dense) (*mat.Dense, error) {
	rows, cols := m.Dims()
	if rows != cols {
		var inverse mat.Dense
		if inverse.Solve(m, Identity(rows)) != nil || !IsFinite(&inverse) {
			return nil, ErrSingular
		}
		return &inverse, nil
	}
	inverse := invertGaussJordan(View(m))
	if !IsFinite(inverse) || !(computeInfinityNorm(m)*computeInfinityNorm(inverse) <= mat.ConditionTolerance) {
		return nil, ErrSingular
	}
	return inverse, nil
}

// computeInfinityNorm returns the maximum absolute row sum, the norm used for the condition number.
func computeInfinityNorm(m *mat.Dense) (norm float64) {
	for i := range m.RawMatrix().Rows {
		norm = max(norm, floats.Norm(m.RawRowView(i), 1))
	}
	return norm
}

// invertGaussJordan inverts m by blocked Gauss-Jordan elimination with partial pivoting. It eliminates
// within a panel of columns, and then updates all other columns with one matrix product.
func invertGaussJordan(m matrix) *mat.Dense {
	n := m.Rows
	a, pivots := series.NewMatrix[float64](n, padColumns(n)), make([]int, n)
	a.Copy(m)
	pivotRows, factors := series.NewMatrix[float64](min(n, panelWidth), a.Cols), make([]float64, n)
	panel := series.NewMatrix[float64](n, min(a.Cols, panelWidth))
	for from := 0; from < n; from += panelWidth {
		to := min(from+panelWidth, n)
		columns := a.Slice(from, padColumns(to))
		panel := panel.Slice(0, columns.Cols)
		panel.Copy(columns)
		for k := from; k < to; k++ {
			pivots[k] = eliminateColumn(panel, k, k-from, factors)
			kernel.SwapSlices(a.Row(k), a.Row(pivots[k]))
		}
		previousRows := pivotRows.SliceRows(0, to-from)
		previousRows.Copy(a.SliceRows(from, to))
		a.SliceRows(from, to).Clear()
		forEachPanel(n, n*n*panelWidth, func(_, first, end int) {
			kernel.MatMulAdd(a.SliceRows(first, end), panel.SliceRows(first, end).Slice(0, previousRows.Rows), previousRows)
		})
		columns.Copy(panel)
	}
	columnOrder := series.Indices(n)
	for k, pivot := range slices.Backward(pivots) {
		columnOrder[k], columnOrder[pivot] = columnOrder[pivot], columnOrder[k]
	}
	return FromFunc(n, n, func(i, j int) float64 { return a.Data[i*a.Stride+columnOrder[j]] })
}

// eliminateColumn swaps row with the pivot row at or below it, whose index it returns, and eliminates column
// col of panel. It overwrites that column with the result of the same row operations on a column of the identity.
func eliminateColumn(panel matrix, row, col int, factors []float64) (pivot int) {
	pivot = row
	for i := range factors {
		element := &panel.Data[i*panel.Stride+col]
		factors[i], *element = -*element, 0
		if i > row && math.Abs(factors[i]) > math.Abs(factors[pivot]) {
			pivot = i
		}
	}
	kernel.SwapSlices(panel.Row(row), panel.Row(pivot))
	scale := -1 / factors[pivot]
	factors[pivot], factors[row] = factors[row], 0
	var buffer [panelWidth]float64
	scaled := buffer[:panel.Cols]
	kernel.Affine(scaled, panel.Row(row), scale, 0)
	scaled[col] = scale
	kernel.MatMulAdd(panel, columnVector(factors), kernel.RowVector(scaled))
	copy(panel.Row(row), scaled)
	return pivot
}

// EigenvaluesExceed reports whether every eigenvalue of the symmetric matrix c exceeds threshold. It attempts
// the Cholesky factorization U'U of c - threshold I, which is much cheaper than computing the eigenvalues.
func EigenvaluesExceed(c *mat.Dense, threshold float64) bool {
	n := c.RawMatrix().Rows
	u, weights := series.NewMatrix[float64](n, padColumns(n)), series.NewMatrix[float64](min(n, panelWidth), n)
	// subtractFactoredRows subtracts the contribution of rows [first, last) of U from rows, which start at rowIndex.
	subtractFactoredRows := func(rows matrix, rowIndex, first, last int) {
		startCol, factored := rowIndex/vectorWidth*vectorWidth, u.SliceRows(first, last)
		w := weights.SliceRows(0, rows.Rows).Slice(0, factored.Rows)
		transpose(w, factored.Slice(rowIndex, rowIndex+rows.Rows))
		kernel.Scale(w, -1)
		rows, factored = rows.Slice(startCol, u.Cols), factored.Slice(startCol, u.Cols)
		if work := w.Rows * w.Cols * rows.Cols; work < minParallelWork {
			kernel.MatMulAdd(rows, w, factored)
		} else {
			forEachPanel(rows.Cols, work, func(_, from, to int) { kernel.MatMulAdd(rows.Slice(from, to), w, factored.Slice(from, to)) })
		}
	}
	for from := 0; from < n; from += panelWidth {
		to := min(from+panelWidth, n)
		u.SliceRows(from, to).Slice(0, n).Copy(View(c).SliceRows(from, to))
		subtractFactoredRows(u.SliceRows(from, to), from, 0, from)
		for k := from; k < to; k++ {
			subtractFactoredRows(u.SliceRows(k, k+1), k, from, k)
			row := u.Row(k)[k:]
			if !(row[0] > threshold) {
				return false
			}
			kernel.Affine(row, row, 1/math.Sqrt(row[0]-threshold), 0)
		}
	}
	return true
}
