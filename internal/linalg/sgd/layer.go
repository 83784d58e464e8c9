// Package sgd implements the stochastic gradient descent that the online learning rules share:
// a linear layer, a learning-rate schedule, and a training loop over shuffled samples.
package sgd

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Layer is a weight matrix W, [units x inputs]. Its methods do not allocate.
type Layer struct{ series.Matrix[float64] }

// View returns a layer that shares its weights with w.
func View(w *mat.Dense) Layer {
	raw := w.RawMatrix()
	return Layer{kernel.View(raw.Data, raw.Rows, raw.Cols, raw.Stride)}
}

// usesKernels reports whether the rows are long enough to amortize the call overhead of package kernel.
func (l *Layer) usesKernels() bool { return l.Cols >= 16 && l.Cols%16 <= l.Cols/8 }

// Forward sets y = W x.
func (l *Layer) Forward(y, x []float64) {
	if l.usesKernels() {
		clear(y)
		kernel.MatMulAddT(kernel.View(y, len(y), 1, 1), l.Matrix, kernel.RowVector(x))
		return
	}
	for i := range y {
		y[i] = floats.Dot(l.Row(i), x)
	}
}

// AddTransposed sets u += scale W'z.
func (l *Layer) AddTransposed(u []float64, scale float64, z []float64) {
	for i, v := range z {
		floats.AddScaled(u, scale*v, l.Row(i))
	}
}

// ComputeResidual sets r = x - W'z.
func (l *Layer) ComputeResidual(r, x, z []float64) {
	if l.usesKernels() {
		kernel.MatMul(kernel.RowVector(r), kernel.RowVector(z), l.Matrix)
		floats.SubTo(r, x, r)
		return
	}
	copy(r, x)
	l.AddTransposed(r, -1, z)
}

// AddOuter sets W += scale z x'.
func (l *Layer) AddOuter(scale float64, z, x []float64) {
	for i, v := range z {
		floats.AddScaled(l.Row(i), scale*v, x)
	}
}

// Energy returns the squared Euclidean norm of x.
func Energy(x []float64) float64 { return floats.Dot(x, x) }

// NormalizeStep reduces step so that step * energy < 1, which prevents one high-energy sample
// from moving the weights out of the stability region of a learning rule.
func NormalizeStep(step, energy float64) float64 { return step / (1 + step*energy) }
