package lmser

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

type matrix = series.Matrix[float64]

func newMatrix(rows, cols int) matrix { return dense.View(mat.NewDense(rows, cols, nil)) }

// computeMulT sets dst = a b'.
func computeMulT(dst, a, b matrix) {
	clear(dst.Data)
	kernel.MatMulAddT(dst, a, b)
}

// moments are the expectations from which a rule's mean update is computed.
type moments struct {
	hebb        matrix // E[z x']
	decay       matrix // multiplies W: E[z z'], or E[z y'] if robust, or E[y z'] if weighted
	reprojected matrix // LMSER's second term
}

func newMoments(m, n int) moments { return moments{newMatrix(m, n), newMatrix(m, m), newMatrix(m, n)} }

// meanRule computes the mean of a rule's update over the data: (10b), (15a), (15b)
// and their analogues for the other rules.
type meanRule struct {
	moments
	options       Options
	cov           matrix
	tiles         []tile  // the samples, for a nonlinear rule
	penaltyWeight float64 // Bigradient's gamma divided by its step

	wc, gram matrix // W C and W W'
}

func newMeanRule(o Options, cov *mat.Dense, x series.Block, penaltyWeight float64) *meanRule {
	m, n := o.Components, cov.RawMatrix().Cols
	r := &meanRule{moments: newMoments(m, n), options: o, cov: dense.View(cov), penaltyWeight: penaltyWeight, wc: newMatrix(m, n), gram: newMatrix(m, m)}
	for from := 0; from < x.Cols && !o.isLinear(); from += tileSamples {
		r.tiles = append(r.tiles, newTile(x.Slice(from, min(from+tileSamples, x.Cols)), m))
	}
	return r
}

// computeUpdate sets dst to the mean update at w, for a step of 1.
func (r *meanRule) computeUpdate(dst, w matrix) {
	o := &r.options
	if o.Rule.hasReprojection() || o.Rule == Bigradient {
		computeMulT(r.gram, w, w)
	}
	if o.isLinear() {
		r.computeMomentsFromCovariance(w)
	} else {
		r.computeMomentsFromSamples(w)
	}
	if o.Rule == Bigradient {
		r.setBigradientTerms()
	}
	for i := 0; i < w.Rows && o.Hierarchic; i++ {
		clear(r.decay.Row(i)[i+1:])
	}
	if o.Rule == PAST {
		r.solveLeastSquares(dst, w)
		return
	}
	kernel.MatMul(dst, r.decay, w)
	floats.SubTo(dst.Data, r.hebb.Data, dst.Data)
	if o.Rule.hasReprojection() {
		floats.Add(dst.Data, r.reprojected.Data)
	}
}

// computeMomentsFromCovariance computes the moments of linear units, z = A y.
func (r *meanRule) computeMomentsFromCovariance(w matrix) {
	kernel.MatMul(r.wc, w, r.cov)
	copy(r.hebb.Data, r.wc.Data)
	for i, a := range r.options.Amplification {
		floats.Scale(a, r.hebb.Row(i))
	}
	computeMulT(r.decay, w, r.hebb)
	if r.options.Rule.hasReprojection() {
		kernel.MatMul(r.reprojected, r.gram, r.hebb)
		floats.SubTo(r.reprojected.Data, r.hebb.Data, r.reprojected.Data)
	}
}

// setBigradientTerms expresses ±E[z x'] + penaltyWeight (I - W W') W as hebb - decay W.
func (r *meanRule) setBigradientTerms() {
	if r.options.Minor {
		floats.Scale(-1, r.hebb.Data)
	}
	floats.ScaleTo(r.decay.Data, r.penaltyWeight, r.gram.Data)
	for i := range r.decay.Rows {
		r.decay.Row(i)[i] -= r.penaltyWeight
	}
}

// solveLeastSquares sets dst = E[y y']⁻¹ E[y x'] - W, the step to the least-squares
// reconstruction from the current outputs.
func (r *meanRule) solveLeastSquares(dst, w matrix) {
	// Elimination needs no pivoting: the matrix is positive definite or triangular.
	copy(dst.Data, r.hebb.Data)
	for k := range w.Rows {
		pivot := r.decay.Row(k)
		floats.Scale(1/pivot[k], dst.Row(k))
		floats.Scale(1/pivot[k], pivot)
		for i := range w.Rows {
			if factor := r.decay.Row(i)[k]; i != k {
				floats.AddScaled(dst.Row(i), -factor, dst.Row(k))
				floats.AddScaled(r.decay.Row(i), -factor, pivot)
			}
		}
	}
	floats.Sub(dst.Data, w.Data)
}

const tileSamples = 2048

// tile is a contiguous block of samples, with its partial sums and scratch space.
type tile struct {
	moments
	x, y, z, reprojectionError series.Block
	energy                     []float64
}

func newTile(x series.Block, m int) tile {
	block := func() series.Block { return series.NewBlock(m, x.Cols) }
	return tile{moments: newMoments(m, x.Rows), x: x, y: block(), z: block(), reprojectionError: block(), energy: make([]float64, m)}
}

// computeMomentsFromSamples computes the moments of units with z = tanh(beta y).
func (r *meanRule) computeMomentsFromSamples(w matrix) {
	toFloat32 := func(m matrix) series.Block { return dense.ToFloat32(mat.NewDense(m.Rows, m.Cols, m.Data)) }
	w32, gram32 := toFloat32(w), toFloat32(r.gram)
	parallel.For(len(r.tiles), func(_, i int) { r.tiles[i].accumulate(&r.options, w32, gram32) })

	sampleCount := 0
	for _, t := range r.tiles {
		sampleCount += t.x.Cols
	}
	for k, mean := range r.buffers() {
		clear(mean)
		for i := range r.tiles {
			floats.AddScaled(mean, 1/float64(sampleCount), r.tiles[i].buffers()[k])
		}
	}
}

func (m *moments) buffers() [3][]float64 {
	return [3][]float64{m.hebb.Data, m.decay.Data, m.reprojected.Data}
}

// accumulate sets the tile's moments to their sums over its samples.
func (t *tile) accumulate(o *Options, w, gram series.Block) {
	for _, sums := range t.buffers() {
		clear(sums)
	}
	beta := float32(o.Beta)
	kernel.MatMul(t.y, w, t.x)
	kernel.Tanh(t.z, t.y, beta, t.energy)
	kernel.MatMulAddT(t.hebb, t.z, t.x)
	if o.isRobust() {
		kernel.MatMulAddT(t.decay, t.z, t.y)
		return
	}
	kernel.MatMulAddT(t.decay, t.z, t.z)
	if !o.Rule.hasReprojection() {
		return
	}
	kernel.MatMul(t.reprojectionError, gram, t.z)
	kernel.AddWeighted(t.reprojectionError, 1, t.y, -1, t.reprojectionError, 0) // y - W u
	if o.Rule == NonlinearLMSER {
		derivative := t.y
		kernel.MulElem(derivative, t.z, t.z)
		kernel.AddWeighted(derivative, -beta, derivative, 0, derivative, beta)
		kernel.MulElem(t.reprojectionError, t.reprojectionError, derivative)
	}
	kernel.MatMulAddT(t.reprojected, t.reprojectionError, t.x)
}
