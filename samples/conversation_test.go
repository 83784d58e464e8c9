package samples_test

import (
	"math"
	"strings"
	"testing"

	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// computeSNR returns the energy of reference relative to that of reference - estimate, in dB.
func computeSNR(reference, estimate []float32) float64 {
	return 20 * math.Log10(floats.Norm(toFloat64(reference), 2)/floats.Distance(toFloat64(reference), toFloat64(estimate), 2))
}

func TestRecordMatchesConvolveForStationarySpeaker(t *testing.T) {
	room := samples.Room{Sources: 1, Microphones: 2, Reverberation: 0.05}
	convolved := must(series.Load(t.Context(), must(samples.Convolve(series.Select(samples.Recordings(), []int{0}), must(room.Responses())))))
	c := samples.Conversation{Room: room, Seconds: 4, Turns: samples.AtOnce(1, 4)}
	for sway, expected := range map[float64][2]float64{0: {80, 400}, 1e-9: {80, 400}, 0.05: {0, 25}} { // the crossfade gains sum to one
		c.Sway = sway
		if got := computeSNR(convolved.Row(1)[8000:60000], must(c.Record(t.Context())).Row(1)[8000:60000]); min(got, 400) < expected[0] || min(got, 400) > expected[1] {
			t.Errorf("Sway %g m: SNR against Convolve is %.1f dB, expected %v", sway, got, expected)
		}
	}
}

func TestRecordAppliesTurnsPitchAndSNR(t *testing.T) {
	tone := make([]float32, 40) // 400 Hz
	for k := range tone {
		tone[k] = float32(math.Sin(2 * math.Pi * float64(k) / 40))
	}
	room := samples.Room{Microphones: 1, Rate: 44100, Reverberation: 0.01}
	recording := must(samples.Conversation{Room: room, Seconds: 2, SNR: 20, Voices: [][]float32{tone}, Turns: []samples.Turn{{Talker: 0, To: 1}, {Talker: 1, From: 1, To: 2}}}.Record(t.Context()))
	for speaker, expectedHz := range []float64{400, 452} {
		x := recording.Images[speaker].Row(0)
		active, inactive, risingCrossings := x[44100*speaker+11025:][:22050], x[44100*(1-speaker)+11025:][:11025], 0.0
		for k, v := range active[1:] {
			if active[k] < 0 && v >= 0 {
				risingCrossings++
			}
		}
		if math.Abs(2*risingCrossings-expectedHz) > 2 || floats.Norm(toFloat64(inactive), 2) > 1e-3 {
			t.Errorf("speaker %d has a pitch of %g Hz, and a norm of %g while inactive", speaker, 2*risingCrossings, floats.Norm(toFloat64(inactive), 2))
		}
	}
	clean := recording.Images[0].Clone().Row(0)
	for k, v := range recording.Images[1].Row(0) {
		clean[k] += v
	}
	if snr := computeSNR(clean, recording.Row(0)); math.Abs(snr-20) > 0.2 {
		t.Errorf("the SNR is %.1f dB", snr)
	}
}

func TestRecordRejectsInvalidConversation(t *testing.T) {
	for expected, c := range map[string]samples.Conversation{
		"duration":    {Seconds: 1e9},
		"sway":        {Sway: 1},
		"SNR":         {SNR: math.NaN()},
		"each turn":   {Turns: samples.AtOnce(3, 1)},
		"is empty":    {Voices: [][]float32{nil}},
		"microphones": {Room: samples.Table(2, 33)},
	} {
		if _, err := c.Record(t.Context()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}
