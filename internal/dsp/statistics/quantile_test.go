package statistics_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss/internal/dsp/statistics"
	"gonum.org/v1/gonum/stat"
)

func TestMediansOfKnownValues(t *testing.T) {
	for _, c := range []struct {
		values       []float32
		lower, upper float32
	}{
		{nil, 0, 0},
		{[]float32{-7}, -7, -7},
		{[]float32{9, 2}, 2, 9},
		{[]float32{5, -1, 3}, 3, 3},
		{[]float32{4, 1, float32(math.Inf(1)), 2}, 2, 4},
		{[]float32{4, float32(math.NaN()), 2}, 2, 2},
	} {
		if lower, upper := statistics.LowerMedian(c.values), statistics.Median(c.values); lower != c.lower || upper != c.upper {
			t.Errorf("medians of %v = %v and %v, expected %v and %v", c.values, lower, upper, c.lower, c.upper)
		}
	}
}

func TestQuantilesMatchGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for length := 1; length <= 70; length++ {
		x, negated := make([]float64, length), make([]float64, length)
		for i := range x {
			x[i] = float64(rng.IntN(length)) // with ties
			negated[i] = -x[i]
		}
		original := slices.Clone(x)
		for fraction := 0.0; fraction <= 1; fraction += 1.0 / 32 {
			expected := stat.Quantile(fraction, stat.Empirical, slices.Sorted(slices.Values(x)), nil)
			if got := statistics.LowerQuantile(x, fraction); got != expected {
				t.Fatalf("LowerQuantile(%v, %v) = %v, expected %v", x, fraction, got, expected)
			}
			// The upper quantile is the lower one of the negated values, at the complementary fraction.
			expected = -stat.Quantile(1-fraction, stat.Empirical, slices.Sorted(slices.Values(negated)), nil)
			if got := statistics.Quantile(x, fraction); got != expected {
				t.Fatalf("Quantile(%v, %v) = %v, expected %v", x, fraction, got, expected)
			}
		}
		if !slices.Equal(x, original) {
			t.Fatalf("input changed from %v to %v", original, x)
		}
	}
}
