package pipeline_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// separateAtArray returns the outputs for x, and the index of each one's reference channel.
func separateAtArray(t *testing.T, x series.Signal) (outputs series.Signal, references []int) {
	outputs, result, err := bss.Separate(t.Context(), x, bss.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range result.Sources {
		references = append(references, slices.Index(x.Info().Names(), source.Channel))
	}
	return outputs, references
}

func TestSimultaneousSpeakersAreCounted(t *testing.T) {
	scenariotest.SkipIfShort(t)
	for _, c := range []struct {
		speakerCount, microphoneCount int
		minSNR                        float64
	}{{3, 12, 8}, {2, 4, 8}, {4, 3, 3}} {
		room := samples.Table(c.speakerCount, c.microphoneCount)
		room.Reverberation = 0.3
		recording := scenariotest.RecordConversation(samples.Conversation{Room: room, Seconds: 10, SNR: 30, Turns: samples.AtOnce(c.speakerCount, 10)})
		outputs, references := separateAtArray(t, recording.Signal)
		if snr := scenariotest.MeasureMinSNR(recording.Images, outputs.Block, references); outputs.Rows != c.speakerCount || snr < c.minSNR {
			t.Errorf("%+v: %d outputs, the worst at %.1f dB", c, outputs.Rows, snr)
		}
	}
}

func TestSingleSpeakerWithoutNoiseIsUnchanged(t *testing.T) {
	scenariotest.SkipIfShort(t)
	recording := scenariotest.RecordConversation(samples.Conversation{Room: samples.Table(1, 3), Seconds: 8, SNR: 60})
	outputs, references := separateAtArray(t, recording.Signal)
	if snr := scenariotest.MeasureSNR(recording.Row(references[0]), outputs.Row(0)); outputs.Rows != 1 || snr < 55 {
		t.Errorf("%d outputs, of which the first differs from its microphone by -%.1f dB", outputs.Rows, snr)
	}
}

func TestGlitchChangesNothingElsewhere(t *testing.T) {
	scenariotest.SkipIfShort(t)
	const glitchStart, restStart = 16000, 56000
	for name, turns := range map[string][]samples.Turn{"masks": nil, "filters": samples.AtOnce(2, 14)} {
		recording := scenariotest.RecordConversation(samples.Conversation{Room: samples.Table(2, 3), Seconds: 14, SNR: 25, Turns: turns})
		var images []series.Block
		for _, image := range recording.Images {
			images = append(images, image.Slice(restStart, image.Cols))
		}
		measureRest := func(glitch []float32) float64 {
			x := scenariotest.NewAudio(recording.Clone())
			copy(x.Row(0)[glitchStart:], glitch)
			outputs, references := separateAtArray(t, x)
			if outputs.Rows != len(images) {
				t.Errorf("%s, %d bad samples: %d outputs", name, len(glitch), outputs.Rows)
			}
			return scenariotest.MeasureMinSNR(images, outputs.Slice(restStart, outputs.Cols), references)
		}
		expected := measureRest(nil)
		for _, glitch := range [][]float32{{3e6}, make([]float32, 20000)} {
			if got := measureRest(glitch); got < expected-5 { // a dropout also takes training data away
				t.Errorf("%s, %d bad samples: %.1f dB, expected %.1f", name, len(glitch), got, expected)
			}
		}
	}
}

func TestStoredModelOfExtremeAmplitudeGivesTheSameSources(t *testing.T) {
	scenariotest.SkipIfShort(t)
	for name, recording := range map[string]samples.Take{
		"array":   scenariotest.RecordConversation(samples.Conversation{Room: samples.Table(2, 3), Seconds: 8, SNR: 25}),
		"podcast": scenariotest.RecordConversation(samples.Conversation{Room: samples.Podcast(2), Seconds: 8, SNR: 40}),
		"matrix":  scenariotest.PanRecordings(64000, 0.3, 1.1),
	} {
		expected, _ := separateAtArray(t, recording.Signal)
		for _, exponent := range []int{122, -110} {
			x := scenariotest.NewAudio(recording.Clone())
			kernel.Scale(x.Block, float32(math.Ldexp(1, exponent)))
			model, _, err := bss.Fit(t.Context(), x, bss.Options{})
			var stored bss.Model
			if err == nil {
				err = json.Unmarshal(scenariotest.Must(json.Marshal(model)), &stored)
			}
			if err != nil {
				t.Fatalf("%s at 2^%d: %v", name, exponent, err)
			}
			got := scenariotest.LoadSignal(scenariotest.Must(stored.Apply(x)))
			kernel.Scale(got.Block, float32(math.Ldexp(1, -exponent)))
			if snr := scenariotest.MeasureSNR(expected.Row(0), got.Row(0)); got.Rows != expected.Rows || !(snr > 40) {
				t.Errorf("%s at 2^%d: %d outputs, which differ by -%.1f dB", name, exponent, got.Rows, snr)
			}
		}
	}
}
