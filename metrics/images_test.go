package metrics_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/metrics"
	"github.com/bss/bss/option"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// simulateExcerpts returns n excerpts s of the recordings, and estimates y. Estimate i has an echo,
// crosstalk from excerpt i + interfererOffset, and noise.
func simulateExcerpts(n, interfererOffset int) (s, y series.Signal) {
	const sampleCount = 24000
	recordings, rng := samples.Recordings(), rand.New(rand.NewPCG(1, 1))
	s.Block, y.Block = series.NewBlock(n, sampleCount), series.NewBlock(n, sampleCount)
	for i := range n {
		copy(s.Row(i), recordings.Row(i % 4)[(1+i/4)*sampleCount:])
	}
	for i := range n {
		for t := 300; t < sampleCount; t++ {
			y.Row(i)[t] = s.Row(i)[t] + 0.2*s.Row(i)[t-300] + 0.1*s.Row((i + interfererOffset) % n)[t-7] + 0.1*(rng.Float32()-0.5)
		}
	}
	return s, y
}

// The expected values are from mir_eval 0.8's bss_eval_sources. Nine references select the doubling recursion.
func TestDoublingRecursionMatchesMirEval(t *testing.T) {
	if testing.Short() {
		t.Skip("slow without vector kernels")
	}
	s, y := simulateExcerpts(9, 1)
	scores := mustEvaluate(t, s, y).Sources
	for i, expected := range map[int][3]float64{0: {19.9896, 20.3074, 31.5445}, 8: {12.4101, 13.4295, 19.3971}} {
		assertNear(t, "SDR", scores[i].SDR, expected[0], 1e-3)
		assertNear(t, "SIR", scores[i].SIR, expected[1], 1e-3)
		assertNear(t, "SAR", scores[i].SAR, expected[2], 1e-3)
	}
}

// The expected values are from mir_eval 0.8's bss_eval_images.
func TestImageMetricsMatchMirEval(t *testing.T) {
	s, y := simulateExcerpts(4, 2)
	scores := must(metrics.Evaluate(t.Context(), s, series.Select(y, []int{2, 3, 0, 1}), metrics.Options{Channels: 2})).Sources
	for i, expected := range [][4]float64{{12.3800, 13.9677, 19.3961, 22.5578}, {11.7268, 13.2365, 20.2362, 19.2392}} {
		if scores[i].Estimate != 1-i {
			t.Errorf("reference %d got estimate %d", i, scores[i].Estimate)
		}
		assertNear(t, "SDR", scores[i].SDR, expected[0], 1e-3)
		assertNear(t, "ISR", scores[i].ISR, expected[1], 1e-3)
		assertNear(t, "SIR", scores[i].SIR, expected[2], 1e-3)
		assertNear(t, "SAR", scores[i].SAR, expected[3], 1e-3)
	}
}

// The channels of a panned stem are proportional or silent, so the normal equations are singular.
func TestEvaluateScoresPannedStems(t *testing.T) {
	const crosstalkGain = 0.35
	mono, pans := generateNoise(2, 40000), [2][2]float32{{0.6, 0.8}, {0, 1}}
	s, y := series.Signal{Block: series.NewBlock(4, mono.Cols)}, series.Signal{Block: series.NewBlock(4, mono.Cols)}
	for c := range 4 {
		target, interferer := c/2, 1-c/2
		for k, v := range mono.Row(target) {
			s.Row(c)[k] = pans[target][c%2] * v
			y.Row(c)[k] = s.Row(c)[k] + crosstalkGain*pans[interferer][c%2]*mono.Row(interferer)[k]
		}
	}
	crosstalkDB := 20 * math.Log10(crosstalkGain)
	for i, score := range must(metrics.Evaluate(t.Context(), s, y, metrics.Options{Channels: 2})).Sources {
		for name, got := range map[string]metrics.Decibels{"SDR": score.SDR, "SIR": score.SIR, "SI-SDR": score.SISDR, "crosstalk": -score.Crosstalk[1-i]} {
			assertNear(t, fmt.Sprint(name, " of stem ", i+1), got, -crosstalkDB, 0.2)
		}
	}
	_, err := metrics.Evaluate(t.Context(), s, y, metrics.Options{Channels: 3})
	if optionErr, ok := errors.AsType[*option.Error](err); !ok || optionErr.Name != "channels" {
		t.Errorf("Channels 3 with 4 channels: got %v, expected an option error for channels", err)
	}
}
