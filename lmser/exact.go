package lmser

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
)

// Angle returns the largest principal angle, in degrees, between the row space of w and
// the span of the orthonormal rows of target. It is 90 if the rows of w are linearly
// dependent.
func Angle(w, target *mat.Dense) float64 {
	basis, ok := computeOrthonormalBasis(w)
	if !ok {
		return 90
	}
	var residual mat.Dense
	residual.Sub(basis, dense.Mul(dense.MulT(basis, target), target))
	squaredSines, err := dense.NewEigenSym(dense.MulT(&residual, &residual))
	if err != nil {
		return 90
	}
	return math.Asin(math.Sqrt(min(max(squaredSines.Values[0], 0), 1))) * 180 / math.Pi
}

// computeOrthonormalBasis is [dense.Orthonormalize] on a copy of w.
func computeOrthonormalBasis(w *mat.Dense) (basis *mat.Dense, independent bool) {
	basis = mat.DenseCopyOf(w)
	return basis, dense.Orthonormalize(basis)
}

// exactSolution is the eigendecomposition against which a rule is evaluated.
type exactSolution struct {
	values                  []float64  // eigenvalues: descending, or ascending for minor components
	vectors                 *mat.Dense // eigenvectors of the leading values; see computeVectors
	maxValue, totalVariance float64
	minor                   bool
	decomposition           *dense.EigenSym
}

func newExactSolution(cov *mat.Dense, minor bool) (exactSolution, error) {
	decomposition, err := dense.NewEigenSym(cov)
	if err != nil {
		return exactSolution{}, err
	}
	s := exactSolution{values: slices.Clone(decomposition.Values), maxValue: decomposition.Values[0], totalVariance: mat.Trace(cov), minor: minor, decomposition: decomposition}
	if minor {
		slices.Reverse(s.values)
	}
	return s, nil
}

// computeVectors computes the eigenvectors that are needed to evaluate a layer of m units.
func (s *exactSolution) computeVectors(m int) {
	n := len(s.values)
	_, m = s.extendOverTies(0, m-1)
	if !s.minor {
		s.vectors = s.decomposition.Vectors(0, m)
		return
	}
	descending := s.decomposition.Vectors(n-m, n)
	s.vectors = dense.FromFunc(m, n, func(i, j int) float64 { return descending.At(m-1-i, j) })
}

// roundingError returns the absolute rounding error of an eigenvalue.
func (s exactSolution) roundingError() float64 { return 1e-15 * float64(len(s.values)) * s.maxValue }

func (s exactSolution) rank() int {
	return floats.Count(func(v float64) bool { return v > s.roundingError() }, s.values)
}

// sliceRows returns a view of rows [from, to) of w.
func sliceRows(w *mat.Dense, from, to int) *mat.Dense {
	return w.Slice(from, to, 0, w.RawMatrix().Cols).(*mat.Dense)
}

// selectEigenspace returns the eigenvectors from index first to last, and those whose eigenvalues tie
// with either end: within the eigenspace of a repeated eigenvalue, every basis is correct.
func (s exactSolution) selectEigenspace(first, last int) *mat.Dense {
	from, to := s.extendOverTies(first, last)
	return sliceRows(s.vectors, from, to)
}

// extendOverTies returns the index range [from, to) of the eigenvalues from first to last and of those that tie with them.
func (s exactSolution) extendOverTies(first, last int) (from, to int) {
	isTied := func(i, j int) bool {
		return j >= 0 && j < len(s.values) && math.Abs(s.values[i]-s.values[j]) <= 1e-6*s.values[i]+s.roundingError()
	}
	from, to = first, last+1
	for isTied(first, from-1) {
		from--
	}
	for isTied(last, to) {
		to++
	}
	return from, to
}

// computeAngle returns the angle in degrees between w and the target subspace or, if ordered, the
// maximum of that and of the angles between each row and its eigenvector.
func (s exactSolution) computeAngle(w *mat.Dense, ordered bool) float64 {
	m, _ := w.Dims()
	maxAngle := Angle(w, s.selectEigenspace(0, min(m, len(s.values))-1))
	for i := 0; i < m && ordered; i++ {
		maxAngle = max(maxAngle, Angle(sliceRows(w, i, i+1), s.selectEigenspace(i, i)))
	}
	return maxAngle
}
