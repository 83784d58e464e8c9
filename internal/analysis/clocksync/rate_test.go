package clocksync

import (
	"math"
	"testing"

	"github.com/bss/bss/series"
)

func generateSinusoid(frequency, sampleRate float64, sampleCount int) series.Signal {
	s := series.Signal{Block: series.NewBlock(1, sampleCount), Rate: sampleRate, Audio: true}
	for t := range sampleCount {
		s.Row(0)[t] = float32(math.Cos(2 * math.Pi * frequency * float64(t) / sampleRate))
	}
	return s
}

func TestResamplePreservesPassbandWithoutAliasing(t *testing.T) {
	for _, c := range []struct{ from, to, frequency, gain float64 }{
		{44100, 48000, 1000, 1}, {44100, 48000, 20500, 1}, {8000, 48000, 3700, 1}, {47999, 48000, 5000, 1},
		{48000, 44100, 20500, 1}, {48000, 44100, 22060, 0}, {96000, 16000, 7400, 1}, {96000, 16000, 8010, 0}, {96000, 16000, 31000, 0},
	} {
		r, err := Resample(generateSinusoid(c.frequency, c.from, int(c.from/10)), c.to)
		if err != nil {
			t.Fatal(err)
		}
		const margin = 1000 // samples that the edge transients may reach
		sampleCount := int(c.to / 10)
		got, expected := series.NewBlock(1, 301), generateSinusoid(c.frequency, c.to, sampleCount).Row(0)[min(margin, sampleCount/2):]
		if err := r.ReadAt(got, min(margin, sampleCount/2)); err != nil || r.Info().Frames != sampleCount || r.Info().Rate != c.to {
			t.Fatalf("%+v gives %+v: %v", c, r.Info(), err)
		}
		for k, v := range got.Row(0) {
			if absError := math.Abs(float64(v) - c.gain*float64(expected[k])); absError > 1e-4 {
				t.Fatalf("%+v: sample %d has an error of %.1f dB", c, k, 20*math.Log10(absError))
			}
		}
	}
	if _, err := Resample(generateSinusoid(0, 1, 10), 48000); err == nil {
		t.Error("got no error for resampling from 1 Hz to 48 kHz")
	}
}

func BenchmarkResample(b *testing.B) {
	r, err := Resample(generateSinusoid(1000, 44100, 441000), 48000)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := series.Load(b.Context(), r); err != nil {
			b.Fatal(err)
		}
	}
}
