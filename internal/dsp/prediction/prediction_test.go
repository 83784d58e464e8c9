package prediction

import (
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

func TestErrorFilterOfKnownProcess(t *testing.T) {
	expected := mat.NewDense(2, 10, []float64{
		1, 0, -0.5, 0.2, 0.3, 0, 0, 0, 0, 0,
		0, 1, 0, 0.4, -0.1, 0.2, 0.6, 0, 0, 0,
	})
	x, rng := series.NewBlock(2, 100000), rand.New(rand.NewPCG(1, 2))
	for sample := 4; sample < x.Cols; sample++ {
		common := rng.NormFloat64() // the innovations are correlated
		for i := range 2 {
			value := common + float64(1+i)*rng.NormFloat64()
			for k := 2; k < 10; k++ {
				value -= expected.At(i, k) * float64(x.Row(k % 2)[sample-k/2])
			}
			x.Row(i)[sample] = float32(value)
		}
	}
	got, errorProducts, err := FitErrorFilter(x, 4, 0)
	if err != nil || !mat.EqualApprox(got, expected, 0.02) {
		t.Fatalf("got %.2f, error %v", mat.Formatted(got), err)
	}
	if errorProducts.Scale(1/float64(x.Cols), errorProducts); !mat.EqualApprox(errorProducts, mat.NewDense(2, 2, []float64{2, 1, 1, 5}), 0.05) {
		t.Errorf("the innovations have covariance %.2f", mat.Formatted(errorProducts))
	}
}

func TestSilentChannelsAreNotPredicted(t *testing.T) {
	for _, amplitude := range []float32{0, 1e4} {
		x := series.NewBlock(2, 100)
		x.Row(0)[50] = amplitude
		if got, _, err := FitErrorFilter(x, 1, 1e-4); err != nil || !mat.Equal(got, mat.NewDense(2, 4, []float64{1, 0, 0, 0, 0, 1, 0, 0})) {
			t.Errorf("amplitude %g: got %v, error %v", amplitude, got, err)
		}
	}
}
