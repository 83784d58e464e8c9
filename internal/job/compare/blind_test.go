package compare

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
)

// Sensor noise moves the minimum of the entropy rate away from the sources.
func TestALowerEntropyRateAtTheSameOptimumKeepsTheProxy(t *testing.T) {
	m, err := Synthetic{Families: []string{"bimodal", "bimodal"}}.withDefaults().generateMixture(t.Context(), Options{}.newBaselineMethod(nil), 0)
	if err != nil {
		t.Fatal(err)
	}
	expected, biased := m.proxy.W, *m.baseline
	biased.W = dense.Mul(mat.NewDense(2, 2, []float64{1, 0.1, 0, 1}), biased.W)
	if err := m.selectProxy(t.Context(), []fit{{solution: &biased, entropyRate: m.proxyEntropyRate - 1}}); err != nil || m.proxy.W != expected {
		t.Errorf("the proxy was replaced; error: %v", err)
	}
}

// The default method is made to return the sum and the difference of two sources, and to predict no crosstalk for them.
func TestBlindScoresDoNotTrustAWrongDefault(t *testing.T) {
	baseline := Options{}.newBaselineMethod(nil)
	m, err := Synthetic{Families: []string{"bimodal", "bimodal"}}.withDefaults().generateMixture(t.Context(), baseline, 0)
	if err != nil {
		t.Fatal(err)
	}
	wrong := *m.baseline
	rotation := mat.NewDense(2, 2, []float64{math.Sqrt2 / 2, math.Sqrt2 / 2, -math.Sqrt2 / 2, math.Sqrt2 / 2})
	wrong.Estimate = refine.Estimate{W: dense.Mul(rotation, wrong.W), Crosstalk: mat.NewDense(2, 2, []float64{0, 1e-9, 1e-9, 0})}
	m.proxy, m.proxyEntropyRate = wrong.Estimate, m.estimateEntropyRate(wrong.W)

	cube, err := instantaneous.Choice{Nonlinearity: "cube"}.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	fits := []fit{{solution: &wrong, entropyRate: m.proxyEntropyRate}, m.runMethod(t.Context(), cube, 0)}
	if err := m.selectProxy(t.Context(), fits); err != nil {
		t.Fatal(err)
	}
	if got := m.scoreFit(fits[0]); got.sir > 1 || got.predictedSIR > 1 {
		t.Errorf("the mixture has %.1f dB, and a prediction of %.1f", got.sir, got.predictedSIR)
	}
	if got := m.scoreFit(fits[1]); got.sir < 35 || got.predictedSIR < 35 {
		t.Errorf("the separation has %.1f dB, and a prediction of %.1f", got.sir, got.predictedSIR)
	}
}
