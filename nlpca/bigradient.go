package nlpca

import (
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// defaultGamma is the γ that removes a small error of orthonormality in one update.
const defaultGamma = 0.5

// BigradientLearner is the algorithm of Wang and Karhunen (1996). The update is the sum of
// a Hebbian gradient and the gradient of an orthonormality penalty:
//
//	W += ±step z x' + γ (I - W W') W
//
// The hierarchic form keeps only the lower triangle of I - W W'. With FixedSign it finds
// principal components (linear g), robust principal components (tanh) or minor components (Minor).
type BigradientLearner struct {
	network
	// padded is W, zero-padded to a multiple of 16 columns for the SIMD kernels.
	padded, gram, product  series.Matrix[float64] // W, W W' and W W' W
	updatesUntilCorrection int
}

// NewBigradient returns the bigradient algorithm, which trains w [units x channels] in place.
// The initial rows of w should be orthonormal.
func NewBigradient(w *mat.Dense, options LearnerOptions) (*BigradientLearner, error) {
	// The γ term keeps the rows orthonormal, so a linear term in z would only add gradient noise.
	net, err := newNetwork(w, options, 0)
	if err != nil {
		return nil, err
	}
	m, n := w.Dims()
	newZeroMatrix := func(cols int) series.Matrix[float64] { return series.NewMatrix[float64](m, cols) }
	paddedCols := (n + 15) &^ 15
	return &BigradientLearner{network: net, padded: newZeroMatrix(paddedCols), gram: newZeroMatrix(m), product: newZeroMatrix(paddedCols)}, nil
}

// Update implements [Learner].
func (b *BigradientLearner) Update(x []float64, step float64) []float64 {
	b.computeOutputs(x)
	step = b.normalizeStep(step, x)
	if b.options.Minor {
		step = -step
	}
	b.updatesUntilCorrection--
	if b.updatesUntilCorrection <= 0 {
		b.orthonormalize()
		b.updatesUntilCorrection = b.options.GammaInterval
	}
	b.w.AddOuter(step, b.z, x)
	return b.y
}

// orthonormalize adds γ (I - W W') W to W.
func (b *BigradientLearner) orthonormalize() {
	w, gamma := b.padded, b.options.Gamma
	w.Copy(b.w.Matrix)
	clear(b.gram.Data)
	kernel.MatMulAddT(b.gram, w, w)
	for i := 0; i < w.Rows && b.options.Hierarchic; i++ {
		clear(b.gram.Row(i)[i+1:])
	}
	kernel.MatMul(b.product, b.gram, w)
	kernel.AddWeighted(w, 1+gamma, w, -gamma, b.product, 0)
	b.w.Copy(w)
}
