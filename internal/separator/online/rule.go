package online

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/series"
)

// learningRule is adaptive whitening, Q, followed by a rotation U that a per-sample learning rule updates. W = U Q.
type learningRule struct {
	*sharedState
	newLearner func(u *mat.Dense) (nlpca.Learner, error)
	learner    nlpca.Learner

	q, residual, delta   matrix
	whitened, sampleRows matrix // Q x, and its transpose
}

// newLearningRule returns the updater for settings. timeConstant is in samples.
func newLearningRule(state *sharedState, settings nlpca.Settings, timeConstant int) (*learningRule, error) {
	settings.Nonlinearity = settings.Nonlinearity.Tabulate()
	newLearner := func(u *mat.Dense) (nlpca.Learner, error) {
		return nlpca.NewLearner(settings.Algorithm, u, nlpca.LearnerOptions{
			Nonlinearity: settings.Nonlinearity, FixedSign: settings.FixedSign, Hierarchic: settings.Hierarchic,
			Memory:        1000 + timeConstant,
			MinPower:      1, // prevents gain wind-up of recursive least squares while a source is inactive
			GammaInterval: 4,
		})
	}
	n, hopSize := state.x.Rows, state.x.Cols
	learner, err := newLearner(dense.Identity(n))
	return &learningRule{
		sharedState: state, newLearner: newLearner, learner: learner, q: newMatrix(n), residual: newMatrix(n), delta: newMatrix(n),
		whitened: series.NewMatrix[float64](n, hopSize), sampleRows: series.NewMatrix[float64](hopSize, n),
	}, err
}

func (r *learningRule) restartStatistics(float64) {
	if !dense.IsFinite(r.learner.Weights()) { // then the learner's running means are not finite either
		r.learner, _ = r.newLearner(r.learner.Weights()) // the same options succeeded in newLearningRule
	}
	setIdentity(dense.View(r.learner.Weights()))
	copy(r.q.Data, r.w.Data)
}

func (r *learningRule) rescaleRow(int, float64) {}

func (r *learningRule) updateWeights(rate float64) bool {
	// A learning rule takes several times 1/step samples to converge, which stepGain compensates for.
	const stepGain, maxStep = 4, 0.003
	r.updateWhitening(rate)
	kernel.MatMul(r.whitened, r.q, r.x64)
	kernel.Transpose(r.sampleRows, r.whitened)
	step := min(stepGain*rate/float64(r.sampleRows.Rows), maxStep)
	for t := range r.sampleRows.Rows {
		r.learner.Update(r.sampleRows.Row(t), step)
	}
	// In time order the input is white only on average: while a source is inactive, its row of U
	// would converge to another source. U += (I - U U') U / 2 keeps the rows orthonormal.
	u := dense.View(r.learner.Weights())
	mulTransposed(r.residual, u, u)
	kernel.MatMul(r.delta, r.residual, u)
	kernel.AddWeighted(u, 1.5, u, -0.5, r.delta, 0)
	kernel.MatMul(r.w, u, r.q)
	return true
}

// updateWhitening applies Q += step (I - v v') Q for v = Q x (Cardoso and Laheld 1996), averaged
// over the hop.
func (r *learningRule) updateWhitening(rate float64) {
	r.transformCovariance(r.residual, r.q, r.c)
	step := sgd.NormalizeStep(rate/2, floats.Norm(r.residual.Data, 2))
	for i := range r.residual.Rows {
		r.residual.Row(i)[i]--
	}
	kernel.MatMul(r.delta, r.residual, r.q)
	floats.AddScaled(r.q.Data, -step, r.delta.Data)
}
