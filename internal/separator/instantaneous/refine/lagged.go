package refine

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// lags are the delays, in samples, of the lagged covariances. The long ones resolve narrow spectral peaks.
var lags = [...]int{1, 2, 3, 5, 8, 13, 21, 34}

// laggedCovariances holds the symmetric part of E[z(t) z(t-lag)'] for each lag that has been needed so far.
type laggedCovariances struct {
	z               series.Block
	spacing, length int // of the intervals of z that are used
	sampleCount     int
	matrices        []*mat.Dense
	// asymmetry is the energy of the antisymmetric parts, over what sampling error alone would give. In an instantaneous
	// mixture of independent sources they vanish, whatever the mixing matrix, and over all lags it is about 1.
	asymmetry float64
}

// intervalCount is the number of evenly spaced intervals over which lagged covariances are averaged.
const intervalCount = 16

// newLaggedCovariances uses at most maxSampleCount samples of z.
func newLaggedCovariances(z series.Block, maxSampleCount int) *laggedCovariances {
	spacing := (z.Cols - lags[len(lags)-1]) / intervalCount
	length := min(spacing, maxSampleCount/intervalCount)
	if length > blockLength {
		length -= length % blockLength
	}
	return &laggedCovariances{z: z, spacing: spacing, length: length, sampleCount: intervalCount * length}
}

// computeLags extends c.matrices to the first lagCount lags.
func (c *laggedCovariances) computeLags(lagCount int) {
	n, newLags := c.z.Rows, lags[len(c.matrices):lagCount]
	matrices, asymmetries := make([]*mat.Dense, len(newLags)), make([]float64, len(newLags))
	parallel.For(len(newLags), func(_, l int) {
		sum, product, nullEnergy := mat.NewDense(n, n, nil), mat.NewDense(n, n, nil), 0.0
		for k := range intervalCount {
			from := lags[len(lags)-1] + k*c.spacing
			product.Zero()
			kernel.MatMulAddT(dense.View(product), c.z.Slice(from, from+c.length), c.z.Slice(from-newLags[l], from-newLags[l]+c.length))
			sum.Add(sum, product)
			nullEnergy += computeAntisymmetricEnergy(product)
		}
		energy := computeAntisymmetricEnergy(sum)
		variance := (intervalCount*nullEnergy - energy) / (intervalCount - 1)
		asymmetries[l] = energy / (variance + kernel.Epsilon) / float64(len(lags))
		matrices[l] = dense.FromFunc(n, n, func(i, j int) float64 { return (sum.At(i, j) + sum.At(j, i)) / float64(2*c.sampleCount) })
	})
	c.matrices, c.asymmetry = append(c.matrices, matrices...), c.asymmetry+floats.Sum(asymmetries)
}

// isAsymmetric reports whether some signals lag others, as in a traveling wave or an echo. The critical
// value of the asymmetry is that of an F test with one degree of freedom for each pair of signals.
func (c *laggedCovariances) isAsymmetric() bool {
	const minAsymmetry, standardErrors = 1.5, 4
	const lagsPerStep = 2 // each lag adds to the asymmetry, so the first few often decide
	n := float64(c.z.Rows)
	criticalValue := minAsymmetry + standardErrors*math.Sqrt(2/(n*(n-1)/2))
	for c.asymmetry <= criticalValue && len(c.matrices) < len(lags) {
		c.computeLags(min(len(lags), len(c.matrices)+lagsPerStep))
	}
	return c.asymmetry > criticalValue
}

func computeAntisymmetricEnergy(m *mat.Dense) (energy float64) {
	raw := m.RawMatrix()
	for i := range raw.Rows {
		for j, v := range m.RawRowView(i)[:i] {
			difference := v - raw.Data[j*raw.Stride+i]
			energy += difference * difference
		}
	}
	return energy
}

// diagonalize returns the rotation that makes the matrices most nearly diagonal, as in SOBI (Belouchrani and
// others 1997). It starts from the eigenvectors of their weighted sum, and applies Jacobi rotations.
func (c *laggedCovariances) diagonalize() (*mat.Dense, error) {
	const maxSweeps = 8
	c.computeLags(len(lags))
	n := c.matrices[0].RawMatrix().Rows
	sum := mat.NewDense(n, n, nil)
	for l, m := range c.matrices {
		kernel.AddScaled(dense.View(sum), 1/float64(lags[l]*lags[l]), dense.View(m))
	}
	_, w, err := dense.Eigen(sum)
	if err != nil {
		return nil, err
	}
	matrices := make([]*mat.Dense, len(c.matrices))
	for l, m := range c.matrices {
		matrices[l] = dense.MulT(dense.Mul(w, m), w)
	}
	for sweep, changed := 0, true; sweep < maxSweeps && changed; sweep++ {
		changed = false
		for i := range n {
			for j := range i {
				if angle, ok := c.findJacobiAngle(matrices, i, j); ok {
					rotatePair(w, matrices, i, j, angle)
					changed = true
				}
			}
		}
	}
	return w, nil
}

// findJacobiAngle returns the rotation of outputs i and j that minimizes the sum of the squares of element i, j of
// the matrices (Cardoso and Souloumiac 1996). ok is false if the angle or the decrease is negligible.
func (c *laggedCovariances) findJacobiAngle(matrices []*mat.Dense, i, j int) (angle float64, ok bool) {
	const minAngle = 0.005 // in radians; crosstalk at this angle is below whiteFloor
	var diagonal, offDiagonal, cross float64
	for _, m := range matrices {
		difference, element := m.At(i, i)-m.At(j, j), 2*m.At(i, j)
		diagonal, offDiagonal, cross = diagonal+difference*difference, offDiagonal+element*element, cross+difference*element
	}
	angle = math.Atan2(2*cross, diagonal-offDiagonal) / 4
	decrease := (math.Hypot(2*cross, diagonal-offDiagonal) - (diagonal - offDiagonal)) / 8
	return angle, math.Abs(angle) > minAngle && decrease*float64(c.sampleCount) > 1
}

// rotatePair rotates rows i and j of w, and those rows and columns of each symmetric matrix.
func rotatePair(w *mat.Dense, matrices []*mat.Dense, i, j int, angle float64) {
	sin, cos := math.Sincos(angle)
	rotateRows := func(m *mat.Dense) (upper, lower []float64) {
		upper, lower = m.RawRowView(i), m.RawRowView(j)
		for k, a := range upper {
			upper[k], lower[k] = cos*a+sin*lower[k], cos*lower[k]-sin*a
		}
		return upper, lower
	}
	rotateRows(w)
	for _, m := range matrices {
		upper, lower := rotateRows(m)
		upper[i], upper[j] = cos*upper[i]+sin*upper[j], cos*upper[j]-sin*upper[i]
		lower[i], lower[j] = upper[j], cos*lower[j]-sin*lower[i]
		raw := m.RawMatrix()
		for k := range upper {
			raw.Data[k*raw.Stride+i], raw.Data[k*raw.Stride+j] = upper[k], lower[k]
		}
	}
}
