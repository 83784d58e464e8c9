package lmser

import (
	"errors"
	"fmt"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/nlpca"
)

// New returns the online form of o.Rule, which trains w in place. It uses the options
// that define the rule, and ignores those of the learning-rate schedule. The samples should be
// centred, with a mean |x|² near 1.
func New(w *mat.Dense, o Options) (nlpca.Learner, error) {
	if w == nil || w.IsEmpty() {
		return nil, errors.New("the initial weight matrix is nil or empty")
	}
	if o.effectiveRule() == Eig || len(o.Layers) > 0 {
		return nil, errors.New("a learner needs one layer and a rule other than eig")
	}
	m, n := w.Dims()
	if m > n {
		return nil, fmt.Errorf("the weight matrix has %d components, but only %d channels", m, n)
	}
	o.Online = true
	o, err := o.resolve(m)
	if err != nil {
		return nil, err
	}
	return newLearner(w, o)
}

// newLearner is New for resolved options.
func newLearner(w *mat.Dense, o Options) (nlpca.Learner, error) {
	learnerOptions := nlpca.LearnerOptions{
		Nonlinearity: nlpca.Linear, FixedSign: true, Hierarchic: o.Hierarchic, Unguarded: o.Unguarded,
		Gamma: o.Gamma, Minor: o.Minor,
		MinPower: 1e-14, // a low-variance component does not indicate a silent input
	}
	if !o.isLinear() {
		learnerOptions.Nonlinearity = nlpca.Tanh(o.Beta)
	}
	switch o.Rule {
	case Oja, NonlinearOja, GHA:
		return nlpca.NewNonlinearPCA(w, learnerOptions)
	case Robust:
		return nlpca.NewRobustPCA(w, learnerOptions)
	case PAST:
		return nlpca.NewLeastSquares(w, learnerOptions)
	case Bigradient:
		return nlpca.NewBigradient(w, learnerOptions)
	}
	m, n := w.Dims()
	newVector := func() []float64 { return make([]float64, m) }
	return &layerLearner{
		options: o, g: learnerOptions.Nonlinearity, weights: w, w: sgd.View(w),
		y: newVector(), z: newVector(), derivative: newVector(), reprojected: newVector(), hebb: newVector(), u: make([]float64, n),
	}, nil
}

// layerLearner implements the single-layer rules of Xu that package nlpca lacks:
//
//	(9b), (10a)   W += step [z x' - z u' + S (y - W u) x']   S = diag(dz/dy), or I
//	(13)          W += step [z x' - y u']                    z = A y
//	(14)          W += step [z x' - y u' + (z - W u) x']
type layerLearner struct {
	options Options
	g       nlpca.Nonlinearity
	weights *mat.Dense
	w       sgd.Layer

	y, z, derivative, u []float64
	reprojected         []float64 // W u
	hebb                []float64 // the sum of the factors of x'
}

func (l *layerLearner) Weights() *mat.Dense { return l.weights }

func (l *layerLearner) Update(x []float64, step float64) []float64 {
	rule := l.options.Rule
	l.forward(x)
	decay, target := l.z, l.y
	if rule.isWeighted() {
		decay, target = l.y, l.z
	}
	copy(l.hebb, l.z)
	if rule.hasReprojection() {
		l.w.Forward(l.reprojected, l.u)
		for i := range l.hebb {
			l.hebb[i] += l.derivative[i] * (target[i] - l.reprojected[i])
		}
	}
	if !l.options.Unguarded {
		step = sgd.NormalizeStep(step, 2*max(sgd.Energy(x), sgd.Energy(l.z)))
	}
	l.w.AddOuter(step, l.hebb, x)
	l.w.AddOuter(-step, decay, l.u)
	return l.y
}

// forward computes y, z, the diagonal of S, and u (9a).
func (l *layerLearner) forward(x []float64) {
	l.w.Forward(l.y, x)
	for i, y := range l.y {
		l.z[i], l.derivative[i] = l.g.Eval(y)
		if l.options.Rule == SimplifiedLMSER {
			l.derivative[i] = 1
		}
	}
	if l.options.Rule.isWeighted() {
		floats.Mul(l.z, l.options.Amplification)
	}
	clear(l.u)
	l.w.AddTransposed(l.u, 1, l.z)
}
