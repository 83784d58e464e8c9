package fir_test

import (
	"math"
	"testing"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/series"
)

func TestSmootherImpulseResponses(t *testing.T) {
	for name, c := range map[string]struct {
		smoother fir.Smoother
		expected []float64
	}{
		"moving average":    {fir.NewMovingAverage(2, 1), []float64{0, 0.25, 0.25, 0.25, 0.25, 0, 0, 0}},
		"exponential decay": {fir.NewExponentialDecay(0.4, 0.5), []float64{0, 0, 0.6 + 0.2, 0.1, 0.05, 0.025, 0.0125, 0}},
	} {
		longer := series.FromRows([]float64{9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9})
		c.smoother.Apply(longer, longer) // must not affect the next call
		x := series.FromRows([]float64{0, 0, 1, 0, 0, 0, 0, 0})
		c.smoother.Apply(x, x)
		for k, expected := range c.expected {
			if math.Abs(float64(x.Row(0)[k])-expected) > 1e-6 {
				t.Fatalf("%s: got %v, expected %v", name, x.Row(0), c.expected)
			}
		}
	}
}
