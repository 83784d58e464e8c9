package dense

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
)

// Decorrelate returns (W W')^(-1/2) W, the symmetric orthogonalization of w: the nearest matrix with orthonormal rows.
func Decorrelate(w *mat.Dense) (*mat.Dense, error) {
	// The Newton-Schulz iteration needs only matrix products. It converges if |W W' - I| < 1;
	// otherwise an eigendecomposition first brings w into that region.
	for range 20 {
		residual := MulT(w, w)
		addIdentity(residual, -1)
		residualNorm := math.Sqrt(dot(residual.RawMatrix().Data, residual.RawMatrix().Data))
		if !(residualNorm < 0.9) {
			invSqrt, err := InvSqrt(MulT(w, w))
			if err != nil {
				return nil, err
			}
			w = Mul(invSqrt, w)
			continue
		}
		kernel.Scale(View(residual), -0.5)
		addIdentity(residual, 1)
		w = Mul(residual, w)
		if residualNorm < 1e-6 { // convergence is quadratic, so the last step has squared it
			return w, nil
		}
	}
	return nil, ErrSingular
}

// Cayley returns the Cayley transform (I - S/2)⁻¹ (I + S/2) of the skew-symmetric s: a rotation that equals exp(S) to second order.
func Cayley(s *mat.Dense) (*mat.Dense, error) {
	denominator := mat.DenseCopyOf(s)
	kernel.Scale(View(denominator), -0.5)
	addIdentity(denominator, 1)
	rotation, err := Inverse(denominator)
	if err != nil {
		return nil, err
	}
	kernel.Scale(View(rotation), 2)
	addIdentity(rotation, -1)
	return rotation, nil
}

func addIdentity(m *mat.Dense, factor float64) {
	for i := range m.RawMatrix().Rows {
		m.RawRowView(i)[i] += factor
	}
}

// RandomOrthonormal returns a random rows x cols matrix with orthonormal rows. It requires rows <= cols.
func RandomOrthonormal(rng *rand.Rand, rows, cols int) *mat.Dense {
	w := FromFunc(rows, cols, func(int, int) float64 { return rng.NormFloat64() })
	Orthonormalize(w)
	return w
}

// Orthonormalize orthonormalizes the rows of w in order, in place. w must not have more rows than
// columns. A row that is linearly dependent on the preceding rows is zeroed, and the result is then false.
//
// It uses block Gram-Schmidt with one reorthogonalization pass, which removes the rounding
// error of the first projection.
func Orthonormalize(w *mat.Dense) (independent bool) {
	const minResidualRatio = 1e-6 // minimum fraction of a row's norm outside the span of the preceding rows
	rows, cols := w.Dims()
	independent = true
	for from := 0; from < rows; from += panelWidth {
		block := w.Slice(from, min(from+panelWidth, rows), 0, cols).(*mat.Dense)
		for i := range block.RawMatrix().Rows {
			normalizeVector(block.RawRowView(i), 0)
		}
		for range 2 {
			if from > 0 {
				previousRows := w.Slice(0, from, 0, cols).(*mat.Dense)
				kernel.AddScaled(View(block), -1, View(Mul(T(MulT(previousRows, block)), previousRows)))
			}
			for i := range block.RawMatrix().Rows {
				projectOut(block.RawRowView(i), View(block).SliceRows(0, i))
				independent = normalizeVector(block.RawRowView(i), minResidualRatio) && independent
			}
		}
	}
	return independent
}

// projectOut subtracts from x its projection on each orthonormal row of basis.
func projectOut(x []float64, basis matrix) {
	for k := range basis.Rows {
		kernel.AddScaled(kernel.RowVector(x), -dot(x, basis.Row(k)), kernel.RowVector(basis.Row(k)))
	}
}

// normalizeVector scales x to unit norm if its norm exceeds minNorm. Otherwise it zeroes x and returns false.
func normalizeVector(x []float64, minNorm float64) bool {
	norm := floats.Norm(x, 2)
	if !(norm > minNorm) {
		clear(x)
		return false
	}
	kernel.Affine(x, x, 1/norm, 0)
	return true
}
