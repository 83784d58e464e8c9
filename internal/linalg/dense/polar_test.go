package dense

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
)

// The polar factor of U S V' is U V'.
func TestDecorrelatorFindsThePolarFactor(t *testing.T) {
	rng, d := NewRand(1), new(Decorrelator)
	for _, shape := range [][2]int{{130, 130}, {2, 50}, {37, 64}} {
		rows, cols := shape[0], shape[1]
		u, v := RandomOrthonormal(rng, rows, rows), RandomOrthonormal(rng, rows, cols)
		expected, actual := Mul(u, v), mat.NewDense(rows, cols, nil)
		ScaleRows(v, func(i int) float64 { return 20 * math.Pow(0.003, float64(i)/float64(rows)) })
		if err := d.Decorrelate(actual, Mul(u, v)); err != nil || !mat.EqualApprox(actual, expected, 0.01) {
			t.Errorf("shape %v: the result is not the polar factor: %v", shape, err)
		}
	}
	if err := d.Decorrelate(Identity(3), mat.NewDense(3, 3, []float64{1, 0, 0, 0, 1, 0, 0, 0, 0})); !errors.Is(err, ErrSingular) {
		t.Errorf("got %v for a singular matrix, expected ErrSingular", err)
	}
}
