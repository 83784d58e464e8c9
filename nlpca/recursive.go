package nlpca

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/sgd"
)

// LeastSquaresLearner minimises the nonlinear PCA criterion |x - W'z|² by recursive least
// squares (RLS; Pajunen and Karhunen, 1997). The step, which must lie between 0 and 1, is
// one minus the forgetting factor. With a linear g of fixed sign, the symmetric form
// is Yang's PAST and the sequential form is PASTd.
type LeastSquaresLearner struct {
	network
	// p is the inverse of the weighted sum of z z'. The sequential form keeps only
	// its diagonal.
	p             sgd.Layer
	pz            []float64 // P z
	isInitialized bool
}

// NewLeastSquares returns the recursive least-squares rule, which trains w in place.
// The initial weights have the weight of 1/step samples, for the step of the first Update.
func NewLeastSquares(w *mat.Dense, options LearnerOptions) (*LeastSquaresLearner, error) {
	net, err := newNetwork(w, options, defaultLinearGain)
	if err != nil {
		return nil, err
	}
	unitCount := len(net.y)
	return &LeastSquaresLearner{network: net, p: sgd.View(mat.NewDense(unitCount, unitCount, nil)), pz: make([]float64, unitCount)}, nil
}

// Update implements [Learner]. In the sequential form, y_i is the response of unit i to
// x after deflation by the preceding units.
func (l *LeastSquaresLearner) Update(x []float64, step float64) []float64 {
	if !l.isInitialized {
		for i := range l.y {
			l.p.Row(i)[i] = step
		}
		l.isInitialized = step > 0
	}
	if l.options.Hierarchic {
		l.updateSequential(x, step)
	} else {
		l.updateSymmetric(x, step)
	}
	return l.y
}

// computeForgettingFactor returns 1 - step, or 1 to prevent wind-up: meanDiagonal, the mean
// diagonal element of P, converges to about step / E[z²], and would be unbounded in silence.
func (l *LeastSquaresLearner) computeForgettingFactor(step, meanDiagonal float64) float64 {
	if meanDiagonal*l.options.MinPower >= step {
		return 1
	}
	return 1 - step
}

// updateSymmetric is k = P z / (b + z'P z), W += k (x - W'z)', P = (P - k z'P) / b.
func (l *LeastSquaresLearner) updateSymmetric(x []float64, step float64) {
	l.computeOutputs(x)
	trace := 0.0
	for i := range l.y {
		trace += l.p.Data[i*l.p.Stride+i]
	}
	b := l.computeForgettingFactor(step, trace/float64(len(l.y)))
	l.p.Forward(l.pz, l.z)
	gain := 1 / (b + floats.Dot(l.z, l.pz))
	l.w.ComputeResidual(l.residual, x, l.z)
	l.w.AddOuter(gain, l.pz, l.residual)

	// The order of the products keeps P exactly symmetric. Any asymmetry would grow
	// by 1/b at every update.
	inverseB := 1 / b
	for i, a := range l.pz {
		row := l.p.Row(i)[:len(l.pz)]
		for j, c := range l.pz {
			row[j] = (row[j] - gain*(a*c)) * inverseB
		}
	}
}

// updateSequential is the scalar RLS update of each unit, applied to the residual of the
// preceding units.
func (l *LeastSquaresLearner) updateSequential(x []float64, step float64) {
	residual := l.residual
	copy(residual, x)
	for i := range l.y {
		w, p := l.w.Row(i), &l.p.Row(i)[i]
		l.y[i] = floats.Dot(w, residual)
		l.applyNonlinearity(i)
		z := l.z[i]
		*p /= l.computeForgettingFactor(step, *p) + *p*z*z
		gain := *p * z
		for j := range w {
			w[j] += gain * (residual[j] - z*w[j])
			residual[j] -= z * w[j]
		}
	}
}
