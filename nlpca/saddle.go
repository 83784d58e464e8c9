package nlpca

import (
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/entropy"
)

// escapeSaddlePoints returns the weights with each pair of outputs rotated that is at a saddle point or a
// local optimum. The gradient is zero there too, but the outputs have a lower entropy at another angle.
func (f *fitter) escapeSaddlePoints() (rotated *mat.Dense, found bool) {
	if f.screenedWeights != nil && len(findMovedUnits(f.screenedWeights, f.w)) == 0 {
		return f.w, false
	}
	return entropy.EscapeLocalOptima(f.data, f.w)
}
