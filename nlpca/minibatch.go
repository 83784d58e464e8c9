package nlpca

import (
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// batchLearner applies the mean Δ of a published rule's update over a mini-batch. With E the mean over the batch:
//
//	nonlinear PCA   Δ = step (E[z x'] - E[z z'] W)
//	least squares   Δ = R⁻¹ (E[z x'] - E[z z'] W),   R = (1 - step) R + E[z z']
//	bigradient      Δ = step E[z x'] + γ (I - W W') W
//
// With Nesterov momentum m, V = m V + Δ and W += m V + Δ. For one sample and m = 0 these are
// the updates of the [Learner] types, where R is the inverse of P.
type batchLearner struct {
	algorithm  Algorithm
	g          Nonlinearity
	momentum   float64
	batchSize  float64     // the mean over the batches, so that every sample has the same weight
	stabilizer *stabilizer // nil with FixedSign
	// linearSlope is subtracted from the slope of g before stabilisation, which does not change z.
	// It avoids float32 cancellation when g is nearly linear.
	linearSlope float64

	w, velocity *mat.Dense
	r           series.Matrix[float64]
	solver      *dense.CholeskySolver // nil before the first least-squares update

	w32, y, z              series.Block
	zx, zz, product, delta series.Matrix[float64] // zx and zz are sums over the batch
	energies               series.Block           // the sum of z² over the units of each job
	derivativeSums         []float64
}

// unitsPerJob is the number of units whose outputs one parallel job computes. No sum spans two
// jobs, so the core count does not change the result.
const unitsPerJob = 16

// newBatchLearner returns a learner that trains the square matrix w in place.
func newBatchLearner(w *mat.Dense, settings Settings, batchSize, momentum float64) *batchLearner {
	n := w.RawMatrix().Rows
	newSquare := func() series.Matrix[float64] { return dense.View(mat.NewDense(n, n, nil)) }
	l := &batchLearner{
		algorithm: settings.Algorithm, g: settings.Nonlinearity, batchSize: batchSize, momentum: momentum, w: w, velocity: mat.NewDense(n, n, nil),
		w32: series.NewBlock(n, n), zx: newSquare(), zz: newSquare(), product: newSquare(), delta: newSquare(), derivativeSums: make([]float64, n),
	}
	if !settings.FixedSign {
		linearGain := defaultLinearGain
		if l.algorithm == Bigradient {
			linearGain = 0
		}
		l.stabilizer = newStabilizer(n, shuffledMemory, linearGain)
		l.linearSlope, _ = l.g.Eval(1)
	}
	return l
}

// update applies one update. It returns sgd.ErrDiverged if R is singular.
func (l *batchLearner) update(batch sgd.Batch, step float64) error {
	w, velocity := dense.View(l.w), dense.View(l.velocity)
	maxOutputEnergy := l.computeProducts(batch.X)
	// One sample of high energy dominates the covariance of its batch, so the step is normalised as for one sample.
	gain := sgd.NormalizeStep(step/l.batchSize, max(batch.MaxEnergy, maxOutputEnergy))
	switch l.algorithm {
	case NonlinearPCA:
		kernel.MatMul(l.product, l.zz, w)
		kernel.AddWeighted(l.delta, gain, l.zx, -gain, l.product, 0)
	case LeastSquares:
		if l.solver == nil { // the initial weights count as 1/step batches
			l.r, l.solver = dense.View(dense.Identity(w.Rows)), dense.NewCholeskySolver(w.Rows)
			kernel.Scale(l.r, 1/step)
		}
		kernel.AddWeighted(l.r, 1-step, l.r, 1/l.batchSize, l.zz, 0)
		kernel.MatMul(l.product, l.zz, w)
		kernel.AddWeighted(l.delta, 1/l.batchSize, l.zx, -1/l.batchSize, l.product, 0)
		if l.solver.Solve(l.r, l.delta) != nil {
			return sgd.ErrDiverged
		}
	default:
		gram := l.zz
		kernel.AddGram(gram, w)
		kernel.MirrorLower(gram)
		kernel.MatMul(l.product, gram, w)
		kernel.AddWeighted(l.delta, defaultGamma, w, -defaultGamma, l.product, 0)
		kernel.AddScaled(l.delta, gain, l.zx)
	}
	kernel.AddWeighted(velocity, l.momentum, velocity, 1, l.delta, 0)
	kernel.AddScaled(w, l.momentum, velocity)
	kernel.AddScaled(w, 1, l.delta)
	return nil
}

// computeProducts sets l.zx and, unless the rule is the bigradient, l.zz. It returns the maximum of |z|².
func (l *batchLearner) computeProducts(x series.Block) (maxOutputEnergy float64) {
	n, jobCount := x.Rows, (x.Rows+unitsPerJob-1)/unitsPerJob
	l.y.Resize(n, x.Cols)
	l.z.Resize(n, x.Cols)
	l.energies.Resize(jobCount, x.Cols)
	parallel.ForShort(jobCount, func(_, k int) {
		from, to := k*unitsPerJob, min(n, (k+1)*unitsPerJob)
		l.computeOutputs(x, from, to)
		z := l.z.SliceRows(from, to)
		kernel.SumSquares(l.energies.Row(k), z)
		l.zx.SliceRows(from, to).Clear()
		l.zz.SliceRows(from, to).Clear()
		addProduct(l.zx.SliceRows(from, to), z, x)
	})
	if l.algorithm != Bigradient {
		const blockRows = 4
		parallel.ForShort((n+blockRows-1)/blockRows, func(_, k int) { // the lower triangle, longest rows first
			from, to := max(0, n-(k+1)*blockRows), n-k*blockRows
			addProduct(l.zz.SliceRows(from, to).Slice(0, to), l.z.SliceRows(from, to), l.z.SliceRows(0, to))
		})
		kernel.MirrorLower(l.zz)
	}
	totalEnergies := kernel.RowView(l.y, 0)
	kernel.SumRows(totalEnergies, l.energies)
	_, maxEnergy, _ := kernel.MinMaxSum(totalEnergies.Row(0))
	return float64(maxEnergy)
}

// computeOutputs sets rows [from, to) of y = W x and of z.
func (l *batchLearner) computeOutputs(x series.Block, from, to int) {
	for i := from; i < to; i++ {
		kernel.ConvertFloat64(l.w32.Row(i), l.w.RawRowView(i))
	}
	kernel.MatMul(l.y.SliceRows(from, to), l.w32.SliceRows(from, to), x)
	y, z, derivativeSums := l.y.SliceRows(from, to), l.z.SliceRows(from, to), l.derivativeSums[from:to]
	clear(derivativeSums)
	l.g.Apply(z, y, derivativeSums)
	if l.stabilizer == nil {
		return
	}
	kernel.AddScaled(z, float32(-l.linearSlope), y)
	kernel.Affine(derivativeSums, derivativeSums, 1, -l.linearSlope*float64(x.Cols))
	l.stabilizer.stabilizeBatch(from, y, z, derivativeSums)
}

// addProduct sets dst += a b', in tiles that are short enough for float32 sums and for the cache.
func addProduct(dst series.Matrix[float64], a, b series.Block) {
	const tileSamples = 1024
	for from := 0; from < a.Cols; from += tileSamples {
		to := min(from+tileSamples, a.Cols)
		kernel.MatMulAddT(dst, a.Slice(from, to), b.Slice(from, to))
	}
}
