package metrics_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/metrics"
)

func TestMetricsOfKnownGlobalMatrix(t *testing.T) {
	global := mat.NewDense(2, 2, []float64{0.3, -3, 2, 0.02})
	if got := metrics.SIR(global); !floats.EqualApprox(got, []float64{40, 20}, 1e-9) {
		t.Errorf("SIR is %v", got)
	}
	if got, expected := metrics.Amari(global), (0.1+0.01+0.15+0.02/3)/4; math.Abs(got-expected) > 1e-12 {
		t.Errorf("Amari index is %g, expected %g", got, expected)
	}
	if got, expected := metrics.Crosstalk(global).At(0, 0), -10*math.Log10(101); math.Abs(got-expected) > 1e-9 {
		t.Errorf("crosstalk is %g, expected %g", got, expected)
	}
}

func TestScaledPermutationScoresPerfectly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 64).Draw(t, "sources")
		permutation := make([]int, n)
		for i := range permutation {
			permutation[i] = i
		}
		permutation, global := rapid.Permutation(permutation).Draw(t, "order"), mat.NewDense(n, n, nil)
		for source, output := range permutation {
			global.Set(output, source, -rapid.Float64Range(1e-200, 1e200).Draw(t, "gain"))
		}
		if !slices.Equal(metrics.Match(global), permutation) || metrics.Amari(global) != 0 || slices.Min(metrics.SIR(global)) != metrics.Limit {
			t.Errorf("match %v, Amari %g, SIR %v", metrics.Match(global), metrics.Amari(global), metrics.SIR(global))
		}
	})
}

func TestZeroOrNonFiniteOutputsScoreWorst(t *testing.T) {
	for _, v := range []float64{0, math.NaN(), math.Inf(1)} {
		global := mat.NewDense(2, 3, slices.Repeat([]float64{v}, 6))
		if sir, amari := metrics.SIR(global), metrics.Amari(global); slices.Max(sir) != -metrics.Limit || amari != 1 {
			t.Errorf("a matrix of %g has SIR %v and Amari index %g", v, sir, amari)
		}
	}
}
