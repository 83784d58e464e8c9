package dense

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Decorrelator approximates [Decorrelate] in float32, several times faster. It uses the Newton-Schulz iteration,
// with each step scaled so that it raises the smallest singular value the most. The zero value is ready to use.
type Decorrelator struct{ w, next, transposed, gram series.Block }

// Decorrelate overwrites dst with the orthogonalized w. The rows of dst are orthonormal to about 1%.
// It returns ErrSingular if the iteration does not converge.
func (d *Decorrelator) Decorrelate(dst, w *mat.Dense) error {
	const maxIterations, maxResidualPerRow = 40, 0.04
	rows, cols := w.Dims()
	for _, m := range []*series.Block{&d.w, &d.next} {
		m.Resize(rows, padColumns(cols))
		m.Clear()
	}
	d.transposed.Resize(d.w.Cols, padColumns(rows))
	d.transposed.Clear()
	d.gram.Resize(rows, d.transposed.Cols)
	for i := range rows {
		kernel.ConvertFloat64(d.w.Row(i)[:cols], w.RawRowView(i))
	}
	minSingularValue := 0.05 // a guess, relative to the largest; a smaller one only costs iterations
	for iteration := range maxIterations {
		kernel.Transpose(d.transposed.Slice(0, rows), d.w)
		multiplyBlocks(d.gram, d.w, d.transposed)
		gram := d.gram.Slice(0, rows)
		scale := math.Sqrt(3 / (1 + minSingularValue + minSingularValue*minSingularValue))
		minSingularValue *= scale * (3 - scale*scale*minSingularValue*minSingularValue) / 2
		if iteration == 0 {
			scale /= math.Sqrt(estimateSpectralNorm(gram))
		}
		isConverged := computeDistanceToIdentity(gram) < maxResidualPerRow*math.Sqrt(float64(rows))
		if isConverged {
			scale = 1
		}
		kernel.Scale(gram, float32(-scale*scale*scale/2))
		for i := range rows {
			gram.Row(i)[i] += float32(3 * scale / 2)
		}
		multiplyBlocks(d.next, gram, d.w)
		if d.w, d.next = d.next, d.w; isConverged {
			for i := range rows {
				for j, row := 0, dst.RawRowView(i); j < cols; j++ {
					row[j] = float64(d.w.Data[i*d.w.Stride+j])
				}
			}
			return nil
		}
	}
	return ErrSingular
}

// multiplyBlocks sets dst = a b, in parallel if they are large.
func multiplyBlocks(dst, a, b series.Block) {
	forEachPanel(a.Rows, a.Rows*b.Rows*b.Cols/2, func(_, from, to int) { kernel.MatMul(dst.SliceRows(from, to), a.SliceRows(from, to), b) })
}

// estimateSpectralNorm returns a little more than the largest eigenvalue of the positive definite m, by power iteration.
func estimateSpectralNorm(m series.Block) float64 {
	const iterationCount, margin = 8, 1.3
	v, product := slices.Repeat([]float32{1}, m.Rows), make([]float32, m.Rows)
	norm := 0.0
	for range iterationCount {
		kernel.MatMul(kernel.RowVector(product), kernel.RowVector(v), m)
		norm = math.Sqrt(kernel.Energy(product))
		kernel.Affine(v, product, float32(1/norm), 0)
	}
	return margin * norm
}

// computeDistanceToIdentity returns the Frobenius norm of m - I.
func computeDistanceToIdentity(m series.Block) float64 {
	squaredDistance := 0.0
	for i := range m.Rows {
		squaredDistance += kernel.Energy(m.Row(i)) - 2*float64(m.Row(i)[i]) + 1
	}
	return math.Sqrt(max(0, squaredDistance))
}
