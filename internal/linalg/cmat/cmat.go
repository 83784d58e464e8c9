// Package cmat implements linear algebra on small complex matrices, one per frequency bin.
// gonum has no complex solver, and these operations run in inner loops, so they do not allocate.
package cmat

import (
	"math"
	"slices"

	"github.com/bss/bss/series"
)

// MaxSize is the maximum dimension of a Matrix.
const MaxSize = 32

// Matrix is an N x N complex matrix in row-major order.
type Matrix struct {
	N    int
	Data []complex128
}

// New returns an n x n matrix of zeros.
func New(n int) Matrix { return Matrix{n, make([]complex128, n*n)} }

// Row returns a view of row i.
func (m Matrix) Row(i int) []complex128 { return m.Data[i*m.N:][:m.N] }

// SetIdentity sets m to the identity matrix.
func (m Matrix) SetIdentity() {
	clear(m.Data)
	for i := range m.N {
		m.Data[i*m.N+i] = 1
	}
}

// LoadDiagonal normalizes m to unit trace and adds loading to its diagonal, which makes a
// covariance matrix positive definite.
func (m Matrix) LoadDiagonal(loading float64) {
	trace := 1e-300
	for i := range m.N {
		trace += real(m.Row(i)[i])
	}
	Scale(m.Data, complex(1/trace, 0))
	for i := range m.N {
		m.Row(i)[i] += complex(loading, 0)
	}
}

// Mul sets m = a b.
func (m Matrix) Mul(a, b Matrix) {
	for i := range m.N {
		CombineRows(m.Row(i), a.Row(i), b.Data)
	}
}

// Invert inverts m in place, by Gauss-Jordan elimination with partial pivoting, and returns
// the magnitude of the original determinant. If m is singular, it zeroes m and returns 0.
func (m Matrix) Invert() (absDeterminant float64) {
	var pivotIndices [MaxSize]int
	squaredDeterminant := 1.0
	for k := range m.N {
		pivotIndex := k
		for i := k + 1; i < m.N; i++ {
			if Abs2(m.Data[i*m.N+k]) > Abs2(m.Data[pivotIndex*m.N+k]) {
				pivotIndex = i
			}
		}
		pivotIndices[k] = pivotIndex
		pivot, swappedRow := m.Row(k), m.Row(pivotIndex)
		for j := range pivot {
			pivot[j], swappedRow[j] = swappedRow[j], pivot[j]
		}
		if !(Abs2(pivot[k]) > 1e-200) {
			clear(m.Data)
			return 0
		}
		squaredDeterminant *= Abs2(pivot[k])
		factor := Reciprocal(pivot[k])
		pivot[k] = 1
		Scale(pivot, factor)
		for i := range m.N {
			if row := m.Row(i); i != k {
				factor, row[k] = row[k], 0
				AddScaled(row, -factor, pivot)
			}
		}
	}
	for k := m.N - 1; k >= 0; k-- {
		for i := range m.N {
			row := m.Row(i)
			row[k], row[pivotIndices[k]] = row[pivotIndices[k]], row[k]
		}
	}
	return math.Sqrt(squaredDeterminant)
}

// SolveHermitian overwrites b with m⁻¹b, and m with its factorization. It reads only the lower
// triangle of the Hermitian matrix m, and reports whether m is positive definite.
func (m Matrix) SolveHermitian(b []complex128) bool {
	var inverseDiagonal [MaxSize]float64
	for k := range b { // m = L D Lᴴ
		row := m.Row(k)[:k+1]
		for j := range k {
			for l, v := range m.Row(j)[:j] {
				row[j] -= row[l] * Conj(v)
			}
		}
		d := real(row[k])
		for j, v := range row[:k] {
			d -= Abs2(v) * inverseDiagonal[j]
			row[j] = MulReal(v, inverseDiagonal[j])
			b[k] -= row[j] * b[j]
		}
		if !(d > 0 && d <= math.MaxFloat64) {
			return false
		}
		inverseDiagonal[k] = 1 / d
	}
	for k := range b {
		b[k] = MulReal(b[k], inverseDiagonal[k])
	}
	for k := len(b) - 1; k > 0; k-- {
		for j, v := range m.Row(k)[:k] {
			b[j] -= Conj(v) * b[k]
		}
	}
	return true
}

// ProjectRow performs one iterative projection update (Ono 2011). It sets row i of the unmixing matrix w
// to uᴴ, where u = V⁻¹ a_i, scaled so that uᴴ V u = power. Row k of a is column k of w⁻¹, an invariant that
// is maintained for k >= i. It overwrites v, and leaves w and a unchanged unless v is positive definite.
func ProjectRow(w, a, v Matrix, i int, power float64) {
	var buffer [MaxSize]complex128
	u, column, row := buffer[:w.N], a.Row(i), w.Row(i)
	copy(u, column)
	if !v.SolveHermitian(u) {
		return
	}
	norm := 0.0
	for j, z := range u {
		norm += real(Conj(z) * column[j])
	}
	gain := math.Sqrt(power / norm)
	for j, z := range u {
		row[j] = MulReal(Conj(z), gain)
	}
	Scale(column, complex(1/(norm*gain), 0))
	for k := i + 1; k < w.N; k++ {
		AddScaled(a.Row(k), -Dot(row, a.Row(k)), column)
	}
}

// ExpandToReal sets dst to the real representation [Re -Im; Im Re] of the row-major complex
// matrix in elements. dst operates on real parts stacked on imaginary parts.
func ExpandToReal(dst series.Block, elements []complex128) {
	rows, cols := dst.Rows/2, dst.Cols/2
	for i := range rows {
		top, bottom := dst.Row(i), dst.Row(rows+i)
		for j, v := range elements[i*cols:][:cols] {
			re, im := float32(real(v)), float32(imag(v))
			top[j], top[cols+j], bottom[j], bottom[cols+j] = re, -im, im, re
		}
	}
}

// FindPrincipalAxes approximates the len(eigenvalues) dominant eigenpairs of the positive definite m by
// orthogonal iteration. axes receives orthonormal rows u, and eigenvalues the estimates of u m uᴴ.
func (m Matrix) FindPrincipalAxes(axes []complex128, eigenvalues []float64) {
	const iterationCount = 6
	var buffer [MaxSize]complex128
	next := buffer[:m.N]
	clear(axes)
	for i := range eigenvalues {
		axes[i*m.N+i*m.N/len(eigenvalues)] = 1
	}
	for range iterationCount {
		for i := range eigenvalues {
			u := axes[i*m.N:][:m.N]
			CombineRows(next, u, m.Data)
			for previousAxis := range slices.Chunk(axes[:i*m.N], m.N) {
				AddScaled(next, -Inner(next, previousAxis), previousAxis)
			}
			eigenvalues[i] = math.Sqrt(real(Inner(next, next)))
			for j, v := range next {
				u[j] = MulReal(v, 1/eigenvalues[i])
			}
		}
	}
}

// FrequencyResponse is a multichannel filter in the frequency domain: one N x N matrix per bin.
type FrequencyResponse struct {
	N, BinCount int
	Data        []complex128
}

// NewFrequencyResponse returns a zero response of binCount matrices of size n x n.
func NewFrequencyResponse(n, binCount int) FrequencyResponse {
	return FrequencyResponse{n, binCount, make([]complex128, binCount*n*n)}
}

// Bin returns a view of the matrix of bin f.
func (r FrequencyResponse) Bin(f int) Matrix { return Matrix{r.N, r.Data[f*r.N*r.N:][:r.N*r.N]} }

// AddScaled sets dst += factor x.
func AddScaled(dst []complex128, factor complex128, x []complex128) {
	for j, v := range x[:len(dst)] {
		dst[j] += factor * v
	}
}

// CombineRows sets dst to the sum over k of factors[k] times row k of rows, a row-major matrix with len(dst) columns.
func CombineRows(dst, factors, rows []complex128) {
	clear(dst)
	for k, factor := range factors {
		AddScaled(dst, factor, rows[k*len(dst):])
	}
}

// Scale sets x *= factor.
func Scale(x []complex128, factor complex128) {
	for j := range x {
		x[j] *= factor
	}
}

// Abs2 returns |z|².
func Abs2(z complex128) float64 { return real(z)*real(z) + imag(z)*imag(z) }

// Conj returns the complex conjugate of z.
func Conj(z complex128) complex128 { return complex(real(z), -imag(z)) }

// MulReal returns k z for a real k, which avoids a complex multiplication.
func MulReal(z complex128, k float64) complex128 { return complex(k*real(z), k*imag(z)) }

// Reciprocal returns 1 / z, without the overflow protection of complex division.
func Reciprocal(z complex128) complex128 { return MulReal(Conj(z), 1/Abs2(z)) }

// Inner returns the Hermitian inner product: the sum of a[k] conj(b[k]).
func Inner(a, b []complex128) (sum complex128) {
	for k, v := range b[:len(a)] {
		sum += a[k] * Conj(v)
	}
	return sum
}

// Dot returns the sum of a[k] b[k], with neither conjugated.
func Dot(a, b []complex128) (sum complex128) {
	for k, v := range b[:len(a)] {
		sum += a[k] * v
	}
	return sum
}

// ProjectBack resolves the scale ambiguity of the unmixing matrix w: it scales output i to its source's image at
// microphone i. It sets mixing to the inverse of w before the scaling.
func ProjectBack(w, mixing Matrix) {
	copy(mixing.Data, w.Data)
	mixing.Invert()
	for i := range w.N {
		Scale(w.Row(i), mixing.Row(i)[i])
	}
}
