package pipeline_test

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

func TestSensorArrayGetsSourceCountThatSeparatesIt(t *testing.T) {
	rng := dense.NewRand(1)
	mixing := dense.FromFunc(10, 3, func(i, j int) float64 { return math.Exp(-math.Abs(float64(i) - 1.4*float64(j))) })
	x := dense.Mul(mixing, dense.FromFunc(3, 6000, func(int, int) float64 { return rng.ExpFloat64() - rng.ExpFloat64() }))
	x.Apply(func(_, _ int, v float64) float64 { return v + 0.07*rng.NormFloat64() }, x)
	signal := series.Signal{Block: dense.ToFloat32(x)}
	_, result, err := bss.Fit(t.Context(), signal, bss.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if isAdvised := slices.ContainsFunc(result.Doubts, func(d bss.Doubt) bool { return d.Try == option.Set("sources", 3) }); result.EstimatedSourceCount != 3 || !isAdvised {
		t.Errorf("estimated %d sources, expected 3; diagnostics %v", result.EstimatedSourceCount, result.Doubts)
	}
	model, result, err := bss.Fit(t.Context(), signal, bss.Options{Sources: 3})
	if err != nil {
		t.Fatal(err)
	}
	if sir := slices.Min(metrics.SIR(dense.Mul(model.Unmixing, mixing))); sir < 22 || result.EstimatedSourceCount != 3 {
		t.Errorf("minimum SIR is %.0f dB, with %d sources estimated", sir, result.EstimatedSourceCount)
	}
}
