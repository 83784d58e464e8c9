package nlpca

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// HebbianLearner is the nonlinear PCA rule or the robust PCA rule (Karhunen and Joutsensalo,
// 1994 and 1995). They differ only in the coefficients that reconstruct the input:
//
//	nonlinear PCA   W += step z (x - W'z)'
//	robust PCA      W += step z (x - W'y)'
//
// In the hierarchic form, unit i subtracts only the first i terms of the
// reconstruction. With a linear g of fixed sign both are Oja's subspace rule, and
// their hierarchic forms are Sanger's generalised Hebbian algorithm.
type HebbianLearner struct {
	network
	coefficients []float64 // reconstruction coefficients: aliases z or y
}

// NewNonlinearPCA returns the nonlinear PCA rule, which trains w [units x channels] in place.
// The initial rows of w should be orthonormal. For white data, decay the step size
// from 0.003 to 0.00003.
func NewNonlinearPCA(w *mat.Dense, options LearnerOptions) (*HebbianLearner, error) {
	net, err := newNetwork(w, options, defaultLinearGain)
	if err != nil {
		return nil, err
	}
	return &HebbianLearner{net, net.z}, nil
}

// NewRobustPCA returns the robust PCA rule, which trains w in place. With FixedSign and a
// saturating g, it estimates the principal subspace robustly against outliers. It requires
// y g(y) >= 0. The update of the symmetric form is zero if w is square and orthogonal.
func NewRobustPCA(w *mat.Dense, options LearnerOptions) (*HebbianLearner, error) {
	h, err := NewNonlinearPCA(w, options)
	if err == nil {
		h.coefficients = h.y
	}
	return h, err
}

// Update implements [Learner].
func (h *HebbianLearner) Update(x []float64, step float64) []float64 {
	h.computeOutputs(x)
	step = h.normalizeStep(step, x)
	if !h.options.Hierarchic {
		h.w.ComputeResidual(h.residual, x, h.coefficients)
		h.w.AddOuter(step, h.z, h.residual)
		return h.y
	}
	copy(h.residual, x)
	for i, z := range h.z {
		floats.AddScaled(h.residual, -h.coefficients[i], h.w.Row(i))
		floats.AddScaled(h.w.Row(i), step*z, h.residual)
	}
	return h.y
}
