package clocksync_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/internal/analysis/clocksync"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestAlignIgnoresSharedComfortNoise(t *testing.T) {
	const seconds, turnLength, noiseShift = 30, 3 * sampleRate, 2 * sampleRate
	rng, noise := rand.New(rand.NewPCG(1, 1)), make([]float32, seconds*sampleRate+noiseShift)
	for i := range noise {
		noise[i] = 3e-4 * float32(rng.NormFloat64())
	}
	call := newAudio(series.FromRows(noise[:seconds*sampleRate], noise[noiseShift:]))
	for turn, start := range []int{1, 8, 16, 24} {
		copy(call.Row(turn % 2)[start*sampleRate:], loadSpeech().Row(turn % 2)[turn/2*turnLength:][:turnLength])
	}
	if c := estimateCorrections(t, selectChannel(call, 0), selectChannel(call, 1))[1]; isCorrectedOrMismatched(c) {
		t.Errorf("got %+v, expected no correction", c)
	}
}

func TestAlignIgnoresAnExcerptThatRecursAtAnotherTime(t *testing.T) {
	x := newAudio(must(samples.Generate([]string{"bursty", "bursty"}, 40*sampleRate, 1)))
	copy(x.Row(1)[20*sampleRate:], x.Row(0)[15*sampleRate:23*sampleRate])
	if c := estimateCorrections(t, selectChannel(x, 0), selectChannel(x, 1))[1]; c.IsNeeded() {
		t.Errorf("got %+v, expected no correction", c)
	}
}

func TestRevertInvertsTheCorrection(t *testing.T) {
	tone := make([]float64, 6000)
	for i := range tone {
		tone[i] = math.Cos(0.3 * float64(i))
	}
	file := newAudio(series.FromRows(tone))
	for _, c := range []clocksync.Correction{
		{Offset: 0.01}, {Offset: -0.005, Drift: 700},
		{Offset: 0.01, Drift: -300, Drops: []clocksync.Drop{{Frame: 2000, Frames: 150}, {Frame: 4000, Frames: -70}}},
	} {
		reverted := loadSignal(c.Revert(clocksync.Stack([]series.Reader{file}, []clocksync.Correction{c}), file.Cols))
		for _, start := range []int{500, 2500, 5000} { // away from the ends and the drops
			for i := start; i < start+500; i++ {
				if got := float64(reverted.Row(0)[i]); reverted.Cols != file.Cols || math.Abs(got-tone[i]) > 1e-3 {
					t.Fatalf("%+v: sample %d of %d is %g, expected %g", c, i, reverted.Cols, got, tone[i])
				}
			}
		}
	}
}

// Sustained tones correlate at every offset, including zero.
func TestAlignFindsTheOffsetOfSustainedTones(t *testing.T) {
	const seconds, shift = 20, 13 * sampleRate / 10
	rng, music := rand.New(rand.NewPCG(1, 1)), make([]float64, seconds*sampleRate+shift)
	for range 100 {
		frequency, phase := 1.5*rng.Float64(), 2*math.Pi*rng.Float64()
		for i := range music {
			music[i] += 0.01*math.Sin(frequency*float64(i)+phase) + 1e-3*rng.NormFloat64()
		}
	}
	late, early := newAudio(series.FromRows(music[shift:])), newAudio(series.FromRows(music[:seconds*sampleRate]))
	if c := estimateCorrections(t, late, early)[1]; math.Abs(c.Offset+1.3) > 1e-3 {
		t.Errorf("got %+v, expected an offset of -1.3 s", c)
	}
}
