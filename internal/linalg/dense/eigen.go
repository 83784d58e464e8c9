package dense

// The symmetric eigenproblem, by Householder tridiagonalization and implicit QL iteration. The
// reflectors and rotations are stored instead of accumulated, so that only the requested
// eigenvectors are computed.

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// negligibleRatio is a magnitude, relative to the largest element, whose square is still far from underflow.
const negligibleRatio = 1e-100

// EigenSym is the eigendecomposition of a symmetric matrix.
type EigenSym struct {
	Values []float64 // eigenvalues in descending order

	permutation     []int  // the input row index of each row of the permuted matrix
	reflectors      matrix // row k is the v of the Householder reflector I - v v' on the first k coordinates
	iterations      []qlIteration
	diagonalIndices []int // the index of each of Values on the final diagonal
}

// qlIteration holds the Givens rotations of one QL iteration, from firstRow on. They were generated in reverse order.
type qlIteration struct {
	firstRow  int
	rotations []kernel.Rotation
}

// NewEigenSym computes the eigenvalues of the symmetric matrix c.
func NewEigenSym(c *mat.Dense) (*EigenSym, error) {
	maxMagnitude := MaxAbs(c)
	if !(maxMagnitude <= math.MaxFloat64) {
		return nil, ErrSingular
	}
	// Sorting the diagonal in ascending order preserves the relative accuracy of small eigenvalues.
	n := c.RawMatrix().Rows
	eig := &EigenSym{permutation: series.Indices(n), diagonalIndices: series.Indices(n), reflectors: series.NewMatrix[float64](n, padColumns(n))}
	slices.SortStableFunc(eig.permutation, func(i, j int) int { return cmp.Compare(math.Abs(c.At(i, i)), math.Abs(c.At(j, j))) })
	_, exponent := math.Frexp(maxMagnitude)
	scale := math.Ldexp(1, min(-exponent, 1023))
	forEachPanel(n, scalarWork*n*n/2, func(_, from, to int) {
		for i := from; i < to; i++ {
			src, dst := c.RawRowView(eig.permutation[i]), eig.reflectors.Row(i)
			for j, k := range eig.permutation[:min(n, padColumns(i+1))] {
				dst[j] = scale * src[k]
			}
		}
	})
	diagonal, offDiagonal := tridiagonalize(eig.reflectors)
	if !eig.diagonalize(diagonal, offDiagonal) {
		return nil, ErrSingular
	}
	slices.SortStableFunc(eig.diagonalIndices, func(i, j int) int { return cmp.Compare(diagonal[j], diagonal[i]) })
	eig.Values = make([]float64, n)
	for k, diagonalIndex := range eig.diagonalIndices {
		eig.Values[k] = diagonal[diagonalIndex] / scale
	}
	return eig, nil
}

// tridiagonalize reduces a from its last row up, and overwrites it with the reflectors. offDiagonal[k] is
// element k, k+1. It reads only the vectorWidth x vectorWidth blocks on and below the diagonal.
func tridiagonalize(a matrix) (diagonal, offDiagonal []float64) {
	const maxBandCount, minBandElements = 4, 1 << 15
	n := a.Rows
	partialProducts := series.NewMatrix[float64](maxBandCount, a.Cols)
	diagonal, offDiagonal = make([]float64, n), make([]float64, n)
	// Each reflector subtracts v w' + w v' from a. The update is deferred until the next reflector
	// reads a, which is then in cache. left has the columns -w and -v, and right the rows v and w.
	left, right, p := kernel.View(make([]float64, 2*n), n, 2, 2), series.NewMatrix[float64](2, a.Cols), partialProducts.Row(0)
	applyPendingUpdate := func(from, to int) matrix {
		rows := a.SliceRows(from, to).Slice(0, padColumns(to))
		kernel.MatMulAdd(rows, left.SliceRows(from, to), right.Slice(0, rows.Cols))
		return rows
	}
	for k := n - 1; k > 0; k-- {
		v := applyPendingUpdate(k, k+1).Row(0)
		diagonal[k] = v[k]
		clear(v[k:])
		offDiagonal[k-1] = computeReflector(v, k-1)
		// p = a v, from the partial products of bands of rows with about equal numbers of elements
		bandCount := min(partialProducts.Rows, max(1, k*k/minBandElements))
		findBandStart := func(band int) int {
			return padColumns(int(float64(k) * math.Sqrt(float64(band)/float64(bandCount))))
		}
		parallel.ForShort(bandCount, func(_, band int) {
			partial := partialProducts.Row(band)
			clear(partial[:len(v)])
			for from := findBandStart(band); from < min(k, findBandStart(band+1)); from += vectorWidth {
				to := min(from+vectorWidth, k)
				rows := applyPendingUpdate(from, to)
				kernel.MatMulAddT(kernel.RowVector(partial[from:to]), kernel.RowVector(v[:rows.Cols]), rows)
				kernel.MatMulAdd(kernel.RowVector(partial[:from]), kernel.RowVector(v[from:to]), rows.Slice(0, from))
			}
		})
		for band := 1; band < bandCount; band++ {
			kernel.AddScaled(kernel.RowVector(p[:len(v)]), 1, kernel.RowVector(partialProducts.Row(band)[:len(v)]))
		}
		w := right.Row(1)[:len(v)]
		copy(right.Row(0), v)
		kernel.AddWeighted(kernel.RowVector(w), 1, kernel.RowVector(p[:len(v)]), -dot(p[:len(v)], v)/2, kernel.RowVector(v), 0)
		for i := range k {
			left.Data[2*i], left.Data[2*i+1] = -w[i], -v[i]
		}
	}
	diagonal[0] = applyPendingUpdate(0, 1).Data[0]
	return diagonal, offDiagonal
}

// computeReflector overwrites x with the v for which I - v v' maps x to a multiple of the unit
// vector at index axis, and returns that multiple.
func computeReflector(x []float64, axis int) float64 {
	axial := x[axis]
	x[axis] = 0
	offAxisEnergy := dot(x, x)
	if offAxisEnergy < negligibleRatio*negligibleRatio {
		clear(x)
		return axial
	}
	norm := math.Copysign(math.Sqrt(offAxisEnergy+axial*axial), axial)
	x[axis] = axial + norm
	kernel.Affine(x, x, 1/math.Sqrt(norm*x[axis]), 0)
	return -norm
}

// diagonalize runs QL iterations until diagonal holds the eigenvalues, and reports whether they converged.
func (eig *EigenSym) diagonalize(diagonal, offDiagonal []float64) bool {
	const epsilon, maxIterations = 0x1p-53, 30 // iterations per eigenvalue; two is typical
	n := len(diagonal)
	var rotationPool []kernel.Rotation
	for first := 0; first < n && len(eig.iterations) <= maxIterations*n; {
		last := first
		for last < n-1 && offDiagonal[last]*offDiagonal[last] > epsilon*epsilon*math.Abs(diagonal[last]*diagonal[last+1])+negligibleRatio*negligibleRatio {
			last++
		}
		rotationCount := last - first
		if rotationCount == 0 {
			first++
			continue
		}
		if len(rotationPool) < rotationCount {
			rotationPool = make([]kernel.Rotation, n*min(n, 64))
		}
		runQLIteration(diagonal[first:last+1], offDiagonal[first:last+1], rotationPool[:rotationCount])
		eig.iterations, rotationPool = append(eig.iterations, qlIteration{first, rotationPool[:rotationCount]}), rotationPool[rotationCount:]
	}
	return len(eig.iterations) <= maxIterations*n
}

// runQLIteration chases a bulge from the last row to the first, with the Wilkinson shift, and records the rotations.
func runQLIteration(diagonal, offDiagonal []float64, rotations []kernel.Rotation) {
	last := len(diagonal) - 1
	gap := (diagonal[1] - diagonal[0]) / (2 * offDiagonal[0])
	shift := diagonal[0] - offDiagonal[0]/(gap+math.Copysign(math.Hypot(gap, 1), gap))
	cos, sin, pivot, correction := 1.0, 1.0, diagonal[last]-shift, 0.0
	for i := last - 1; i >= 0; i-- {
		bulge, coupling := sin*offDiagonal[i], cos*offDiagonal[i]
		norm := math.Sqrt(bulge*bulge + pivot*pivot)
		if norm < negligibleRatio {
			norm = math.Hypot(bulge, pivot)
		}
		cos, sin = 1, 0
		if norm > negligibleRatio*negligibleRatio*negligibleRatio {
			cos, sin = pivot/norm, bulge/norm
		}
		lower := diagonal[i+1] - correction
		r := (diagonal[i]-lower)*sin + 2*cos*coupling
		correction, pivot = sin*r, cos*r-coupling
		diagonal[i+1], offDiagonal[i+1], rotations[i] = lower+correction, norm, kernel.Rotation{Cos: cos, Sin: sin}
	}
	diagonal[0], offDiagonal[0], offDiagonal[last] = diagonal[0]-correction, pivot, 0
}

// Vectors returns the eigenvectors of Values[from:to] as rows.
func (eig *EigenSym) Vectors(from, to int) *mat.Dense {
	n := len(eig.Values)
	vectors, scratch := mat.NewDense(to-from, n, nil), make([][]float64, parallel.WorkerCount())
	forEachPanel(to-from, 4*(to-from)*n*n, func(worker, first, end int) {
		width := padColumns(end - first)
		scratch[worker] = append(scratch[worker][:0], make([]float64, (n+1)*width)...)
		x, projection := kernel.View(scratch[worker], n, width, width), kernel.RowVector(scratch[worker][n*width:])
		for k, diagonalIndex := range eig.diagonalIndices[from+first : from+end] {
			x.Row(diagonalIndex)[k] = 1
		}
		for _, iteration := range slices.Backward(eig.iterations) {
			kernel.Rotate(x.SliceRows(iteration.firstRow, iteration.firstRow+len(iteration.rotations)+1), iteration.rotations)
		}
		for k := 2; k < n; k++ {
			v, top := eig.reflectors.Row(k)[:k], x.SliceRows(0, k)
			kernel.MatMul(projection, kernel.RowVector(v), top)
			kernel.Scale(projection, -1)
			kernel.MatMulAdd(top, columnVector(v), projection)
		}
		for k := range end - first {
			vector := vectors.RawRowView(first + k)
			for i, inputIndex := range eig.permutation {
				vector[inputIndex] = x.Data[i*width+k]
			}
			normalizeSign(vector)
		}
	})
	return vectors
}

// normalizeSign makes the projection of vector on a fixed direction positive. The sign that the iteration gives
// an eigenvector changes with the last bit of the matrix. No symmetry of a matrix makes this direction special.
func normalizeSign(vector []float64) {
	projection := 0.0
	for i, v := range vector {
		projection += v / (float64(i) + math.Pi)
	}
	if projection < 0 {
		kernel.Scale(kernel.RowVector(vector), -1)
	}
}

// Eigen returns the eigenvalues of the symmetric matrix c in descending order, and the
// eigenvectors as rows.
func Eigen(c mat.Matrix) (values []float64, vectors *mat.Dense, err error) {
	eig, err := NewEigenSym(mat.DenseCopyOf(c))
	if err != nil {
		return nil, nil, err
	}
	return eig.Values, eig.Vectors(0, len(eig.Values)), nil
}

// InvSqrt returns c^(-1/2) for a positive definite c.
func InvSqrt(c mat.Matrix) (*mat.Dense, error) {
	values, vectors, err := Eigen(c)
	if err != nil || values[len(values)-1] <= 1e-15*values[0] {
		return nil, ErrSingular
	}
	columns := T(vectors)
	ScaleRows(vectors, func(i int) float64 { return 1 / math.Sqrt(values[i]) })
	return Mul(columns, vectors), nil
}
