package lmser

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/series"
)

// Net is Xu's multilayer network. Layer k has tanh units z_k and weights W_k, which are used
// in both the feedforward and the feedback direction; z_0 is the sample. It is an [nlpca.Learner].
//
// A Net is not safe for concurrent use: create one per goroutine from the same weights.
// Its per-sample methods do not allocate, and the slices that they return are valid until
// the next call.
type Net struct {
	// ExactErrors propagates errors down as well as up, which makes the update the exact
	// gradient. Otherwise they propagate only upwards, as in the paper.
	ExactErrors bool
	// Unguarded disables the normalization of the step by the energy of the sample.
	Unguarded bool
	// Tolerance is the change in the activations below which they have converged. Default 1e-8.
	Tolerance float64

	weights []*mat.Dense
	w       []sgd.Layer // w[k] is W_(k+1)
	z, d    [][]float64 // activations and errors, from the input layer up
	u, sum  []float64
}

const maxIterations = 200

// NewNet returns a network that trains weights, bottom layer first, in place.
// Each matrix is [units of its layer x units of the layer below].
func NewNet(weights ...*mat.Dense) (*Net, error) {
	if len(weights) == 0 {
		return nil, errors.New("a network needs at least one layer")
	}
	n := &Net{Tolerance: 1e-8, weights: weights}
	addLayer := func(unitCount int) {
		n.z, n.d = append(n.z, make([]float64, unitCount)), append(n.d, make([]float64, unitCount))
		n.sum = make([]float64, max(unitCount, len(n.sum)))
	}
	for k, w := range weights {
		if w == nil || w.IsEmpty() {
			return nil, fmt.Errorf("layer %d has no weights", k+1)
		}
		unitCount, inputCount := w.Dims()
		if k == 0 {
			addLayer(inputCount)
			n.u = make([]float64, inputCount)
		} else if inputCount != len(n.z[k]) {
			return nil, fmt.Errorf("layer %d takes %d inputs, but layer %d has %d units", k+1, inputCount, k, len(n.z[k]))
		}
		addLayer(unitCount)
		n.w = append(n.w, sgd.View(w))
	}
	return n, nil
}

// Weights returns the bottom layer's weights, which form the reconstruction.
func (n *Net) Weights() *mat.Dense { return n.weights[0] }

// Layers returns the weights of every layer, bottom first.
func (n *Net) Layers() []*mat.Dense { return n.weights }

// Present sets the input layer to x, and resets all other activations to zero.
func (n *Net) Present(x []float64) {
	copy(n.z[0], x)
	for _, z := range n.z[1:] {
		clear(z)
	}
}

// computeNetInput returns W_k v_(k-1), plus W_(k+1)' v_(k+1) if includeFeedback is set.
func (n *Net) computeNetInput(v [][]float64, k int, includeFeedback bool) []float64 {
	sum := n.sum[:len(v[k])]
	n.w[k-1].Forward(sum, v[k-1])
	if includeFeedback && k < len(n.w) {
		n.w[k].AddTransposed(sum, 1, v[k+1])
	}
	return sum
}

// Sweep updates the layers sequentially by (2), bottom up, and returns the largest change of an
// activation. Unlike a simultaneous update of all layers, it never increases the energy.
func (n *Net) Sweep() (maxChange float64) {
	for k := 1; k < len(n.z); k++ {
		for i, input := range n.computeNetInput(n.z, k, true) {
			z := math.Tanh(input)
			maxChange = max(maxChange, math.Abs(z-n.z[k][i]))
			n.z[k][i] = z
		}
	}
	return maxChange
}

// Energy returns the energy (3) of the current activations, corrected so that Sweep decreases
// it: the sum over all units of ∫ atanh, minus the sum of z_k' W_k z_(k-1).
func (n *Net) Energy() float64 {
	xLogX := func(x float64) float64 { return x * math.Log(max(x, math.SmallestNonzeroFloat64)) }
	energy := 0.0
	for k := 1; k < len(n.z); k++ {
		energy -= floats.Dot(n.z[k], n.computeNetInput(n.z, k, false))
		for _, z := range n.z[k] {
			energy += (xLogX(1+z) + xLogX(1-z)) / 2
		}
	}
	return energy
}

// Encode iterates the activations for x until they converge, and returns those of the top layer.
func (n *Net) Encode(x []float64) []float64 {
	n.Present(x)
	for range maxIterations {
		if !(n.Sweep() > n.Tolerance) {
			break
		}
	}
	return n.z[len(n.w)]
}

// Reconstruct runs Encode on x, and returns the reconstruction u = W_1' z_1.
func (n *Net) Reconstruct(x []float64) []float64 {
	n.Encode(x)
	clear(n.u)
	n.w[0].AddTransposed(n.u, 1, n.z[1])
	return n.u
}

// Update applies (8a) and (8b) for the sample x, and returns the top layer's activations:
//
//	W_k += step (z_k d_(k-1)' + d_k z_(k-1)')
func (n *Net) Update(x []float64, step float64) []float64 {
	floats.SubTo(n.d[0], x, n.Reconstruct(x))
	n.propagateErrors(false)
	for iteration := 0; n.ExactErrors && iteration < maxIterations; iteration++ {
		if n.propagateErrors(true) <= n.Tolerance {
			break
		}
	}
	if !n.Unguarded {
		step = sgd.NormalizeStep(step, 2*sgd.Energy(x))
	}
	for k := range n.w {
		n.w[k].AddOuter(step, n.z[k+1], n.d[k])
		n.w[k].AddOuter(step, n.d[k+1], n.z[k])
	}
	return n.z[len(n.w)]
}

// propagateErrors is (7a) with the derivatives S_k that the paper omits, d_k = S_k W_k d_(k-1).
// It returns the largest change of an error.
func (n *Net) propagateErrors(includeFeedback bool) (maxChange float64) {
	for k := 1; k < len(n.d); k++ {
		for i, input := range n.computeNetInput(n.d, k, includeFeedback) {
			d := (1 - n.z[k][i]*n.z[k][i]) * input
			maxChange = max(maxChange, math.Abs(d-n.d[k][i]))
			n.d[k][i] = d
		}
	}
	return maxChange
}

// EncodeBlock sets each column of dst to the Encode result of gain times that column of x. A column
// that contains NaN gives NaN. Calls may run concurrently, provided that no Update runs.
func (n *Net) EncodeBlock(dst, x series.Block, gain float64) {
	localNet := Net{Tolerance: n.Tolerance, w: n.w, sum: slices.Clone(n.sum)}
	for _, z := range n.z {
		localNet.z = append(localNet.z, make([]float64, len(z)))
	}
	sample := make([]float64, x.Rows)
	for t := range x.Cols {
		for i := range sample {
			sample[i] = gain * float64(x.Row(i)[t])
		}
		for i, z := range localNet.Encode(sample) {
			dst.Row(i)[t] = float32(z)
		}
	}
}
