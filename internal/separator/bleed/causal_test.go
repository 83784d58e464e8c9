package bleed_test

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// The guitar's lowest string has most of its energy, and a room mode makes it louder at the speaker's microphone than at its own.
func TestNoteThatIsLouderAtAnotherMicrophoneStaysInItsTrack(t *testing.T) {
	SkipIfShort(t)
	const modeHz, modeGain, decaySamples, delaySamples = 82, 1.0, 0.03 * samples.Rate, 100
	recordings := LoadRecordings(4, 7.5)
	sources := series.FromRows(recordings.Row(2), recordings.Row(0))
	paths := []series.Block{series.NewBlock(2, samples.Rate/4), series.NewBlock(2, samples.Rate/4)}
	for i, path := range paths {
		path.Row(i)[0], path.Row(1 - i)[delaySamples] = 1, 0.2
	}
	for k := range paths[0].Cols - delaySamples {
		paths[0].Row(1)[delaySamples+k] += float32(2 * modeGain / decaySamples * math.Exp(-float64(k)/decaySamples) * math.Cos(2*math.Pi*modeHz*float64(k)/samples.Rate))
	}
	x := LoadSignal(Must(samples.Convolve(NewAudio(sources), paths)))
	kernel.AddScaled(x.Block, 1, GenerateNoise(2, x.Cols, MeasureLevel(x.Row(0))-40, 1))
	outputs := LoadSignal(fitStages(x).Separate(x))
	for i := range 2 {
		if snr := MeasureSNR(sources.Row(i), outputs.Row(i)[:sources.Cols]); !(snr > 18) {
			t.Errorf("source %d: SNR = %.1f dB, expected over 18", i, snr)
		}
	}
}

// A wireless microphone can have more latency than the sound needs to reach the others.
func TestLateMicrophoneKeepsItsSource(t *testing.T) {
	SkipIfShort(t)
	const latencySamples = samples.Rate / 40
	recording := band()
	delay := func(x []float32) []float32 { return slices.Concat(make([]float32, latencySamples), x)[:len(x)] }
	late := NewAudio(series.FromRows(delay(recording.Row(0)), recording.Row(1), recording.Row(2)))
	if snr := MeasureSNR(delay(recording.Images[0].Row(0)), LoadSignal(fitStages(late).Separate(late)).Row(0)); !(snr > 18) {
		t.Errorf("SNR = %.1f dB, expected over 18", snr)
	}
}

func TestBleedOfAFewPartialsIsDetected(t *testing.T) {
	SkipIfShort(t)
	const delaySamples = 100
	x := LoadRecordings(3, 7.5).SliceRows(1, 3).Clone()
	kernel.AddScaled(kernel.RowView(x, 0).Slice(delaySamples, x.Cols), 0.05, kernel.RowView(x, 1).Slice(0, x.Cols-delaySamples))
	kernel.AddScaled(x, 1, GenerateNoise(2, x.Cols, MeasureLevel(x.Row(0))-30, 1))
	if hasBleed := fitStages(NewAudio(x)).HasBleed; !slices.Equal(hasBleed, []bool{true, false}) {
		t.Errorf("HasBleed = %v, expected the guitar at the first microphone only", hasBleed)
	}
}
