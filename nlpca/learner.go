package nlpca

import (
	"cmp"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/option"
)

// Learner is an online learning rule, updated one sample at a time. Its weight matrix W
// is [units x channels]. In the formulas y = W x, z = g(y), and ' is the transpose.
//
// To separate sources the samples must be white. A Learner is not safe for
// concurrent use.
type Learner interface {
	// Update applies one update with learning rate step for the finite sample x, which has
	// one value per column of W. It returns y = W x for the weights before the update; the
	// slice is valid until the next call. It does not allocate.
	Update(x []float64, step float64) (y []float64)
	// Weights returns the matrix that is being trained, not a copy.
	Weights() *mat.Dense
}

// LearnerOptions configures a [Learner]. The zero value is the symmetric form with
// tanh, stabilised for the source that each unit converges to.
type LearnerOptions struct {
	Nonlinearity Nonlinearity
	// FixedSign uses g exactly as given. Otherwise each unit scales or negates g and
	// adds a multiple of y, which changes which solutions are stable but not their error.
	FixedSign bool
	// Memory is the time constant, in samples, of each unit's running source statistics. Default 2000.
	Memory int
	// Hierarchic makes each unit depend only on the preceding units (deflation). For least
	// squares this is the sequential form.
	Hierarchic bool
	// Unguarded disables step-size normalisation. Otherwise the gradient rules divide step by
	// 1 + step max(|x|², |z|²), so that high-amplitude samples cannot make them diverge.
	Unguarded bool

	// MinPower is the mean z² below which [LeastSquaresLearner] sets its forgetting factor
	// to 1, to prevent covariance wind-up during silence. Default 0.1, which is appropriate
	// for white input.
	MinPower float64

	// Gamma is the gain with which [BigradientLearner] restores orthonormal rows, between 0
	// and 1. Default 0.5.
	Gamma float64
	// GammaInterval is the number of updates per application of the Gamma term, which
	// dominates the cost. Default 1.
	GammaInterval int
	// Minor negates the Hebbian term of [BigradientLearner]: with a linear g it finds the minor components.
	Minor bool
}

// Validate returns an [*option.Error] if an option is out of range.
func (o LearnerOptions) Validate() error {
	switch {
	case !(o.Gamma >= 0 && o.Gamma < 1):
		return option.Invalid("gamma", "gamma is %g; it must lie between 0 and 1", o.Gamma)
	case !(o.MinPower >= 0):
		return option.Invalid("min-power", "the minimum power is %g; it must be positive", o.MinPower)
	case o.Memory < 0:
		return option.Invalid("memory", "the memory is %d samples; it must be positive", o.Memory)
	case o.GammaInterval < 0:
		return option.Invalid("gamma-interval", "the gamma interval is %d; it must be positive", o.GammaInterval)
	}
	return nil
}

func (o LearnerOptions) withDefaults() LearnerOptions {
	if o.Nonlinearity.Eval == nil {
		o.Nonlinearity = Tanh(1)
	}
	o.Memory, o.GammaInterval = cmp.Or(o.Memory, 2000), cmp.Or(o.GammaInterval, 1)
	o.MinPower, o.Gamma = cmp.Or(o.MinPower, 0.1), cmp.Or(o.Gamma, defaultGamma)
	return o
}

// network is the state common to all rules: the weights, and the outputs for the current sample.
type network struct {
	options    LearnerOptions
	weights    *mat.Dense
	w          sgd.Layer
	y, z       []float64
	residual   []float64
	stabilizer *stabilizer // nil with FixedSign
}

// newNetwork returns a network that trains w in place. linearGain is the multiple of y
// that a stabilised unit adds to its output.
func newNetwork(w *mat.Dense, options LearnerOptions, linearGain float64) (network, error) {
	if err := options.Validate(); err != nil {
		return network{}, err
	}
	options = options.withDefaults()
	if w == nil || w.IsEmpty() {
		return network{}, errors.New("the initial weight matrix is nil or empty")
	}
	unitCount, channelCount := w.Dims()
	if unitCount > channelCount {
		return network{}, fmt.Errorf("the weight matrix has %d units (rows), more than its %d channels (columns)", unitCount, channelCount)
	}
	net := network{options: options, weights: w, w: sgd.View(w), y: make([]float64, unitCount), z: make([]float64, unitCount), residual: make([]float64, channelCount)}
	if !options.FixedSign {
		net.stabilizer = newStabilizer(unitCount, options.Memory, linearGain)
	}
	return net, nil
}

// Weights implements [Learner].
func (n *network) Weights() *mat.Dense { return n.weights }

// computeOutputs sets y = W x and z = g(y).
func (n *network) computeOutputs(x []float64) {
	n.w.Forward(n.y, x)
	for i := range n.y {
		n.applyNonlinearity(i)
	}
}

// applyNonlinearity sets z_i = g(y_i).
func (n *network) applyNonlinearity(i int) {
	g, dg := n.options.Nonlinearity.Eval(n.y[i])
	if n.stabilizer != nil {
		g = n.stabilizer.computeOutput(i, n.y[i], g, dg)
	}
	n.z[i] = g
}

// normalizeStep returns the step size for the sample x. Call it after computeOutputs.
func (n *network) normalizeStep(step float64, x []float64) float64 {
	if n.options.Unguarded {
		return step
	}
	return sgd.NormalizeStep(step, max(sgd.Energy(x), sgd.Energy(n.z)))
}
