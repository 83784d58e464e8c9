package cacgmm_test

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"

	"github.com/bss/bss/internal/analysis/diarize"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator/cacgmm"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func newTrainer(t *testing.T, recording samples.Take) cacgmm.Trainer {
	array := Must(spatial.BuildTrainingSet(t.Context(), recording)).Array
	return cacgmm.Trainer{Array: array, Excerpts: array.Normalize(recording)}
}

// fitWithTrueTurns fits a model from the ground-truth diarization.
func fitWithTrueTurns(t *testing.T, recording samples.Take, outputBackground bool) *cacgmm.Model {
	trainer, truth := newTrainer(t, recording), diarize.Result{SpeakerCount: len(recording.Images), BlockLength: 2048}
	for sample := 0; sample < recording.Cols; sample += truth.BlockLength {
		speaker := -1
		for _, turn := range recording.Turns {
			if seconds := float64(sample) / recording.Rate; seconds >= turn.From && seconds < turn.To {
				speaker = turn.Talker
			}
		}
		truth.Labels = append(truth.Labels, speaker)
	}
	return Must(trainer.FitConversation(t.Context(), Must(spatial.ComputeStatistics(t.Context(), trainer.Excerpts, 1024)), truth, outputBackground))
}

func measureWorstSNR(m *cacgmm.Model, recording samples.Take) float64 {
	referenceChannels := make([]int, m.SourceCount())
	for k := range referenceChannels {
		referenceChannels[k] = m.ReferenceChannels()[k]
	}
	return MeasureMinSNR(recording.Images, LoadSignal(m.Separate(recording)).Block, referenceChannels)
}

func TestFitConversationSeparatesSpeakers(t *testing.T) {
	SkipIfShort(t)
	for name, test := range map[string]struct {
		samples.Conversation
		expectedSNR float64
	}{
		"three speakers, two microphones":  {samples.Conversation{Room: samples.Table(3, 2), Seconds: 14, SNR: 30}, 18},
		"two speakers, twelve microphones": {samples.Conversation{Room: samples.Table(2, 12), Seconds: 10, SNR: 20}, 18},
		"one speaker in noise":             {samples.Conversation{Room: samples.Table(1, 4), Seconds: 10, SNR: 5}, 13},
	} {
		recording := RecordConversation(test.Conversation)
		if got := measureWorstSNR(fitWithTrueTurns(t, recording, false), recording); !(got > test.expectedSNR) {
			t.Errorf("%s: minimum output SNR = %.1f dB, expected over %g", name, got, test.expectedSNR)
		}
	}
}

func TestImagesSumToMixture(t *testing.T) {
	SkipIfShort(t)
	recording := RecordConversation(samples.Conversation{Room: samples.Table(2, 6), Seconds: 7, SNR: 15})
	m := fitWithTrueTurns(t, recording, true)
	sum, first := LoadSignal(m.Images(recording, []int{0, 1, 2})), LoadSignal(m.Images(recording, []int{0}))
	for c := range recording.Rows {
		if snr := MeasureSNR(recording.Row(c), sum.Row(c)); !(snr > 40) {
			t.Errorf("microphone %d: SNR of the summed images = %.1f dB, expected over 40", c, snr)
		}
	}
	if snr := MeasureSNR(LoadSignal(m.Separate(recording)).Row(0), first.Row(m.ReferenceChannels()[0])); !(snr > 80) {
		t.Errorf("SNR between an output and its reference-channel image = %.1f dB, expected over 80", snr)
	}
}

func TestFitUnderdeterminedSeparatesThreeSourcesFromTwoChannels(t *testing.T) {
	SkipIfShort(t)
	room := samples.Table(5, 2)
	room.Reverberation = 0.12
	recording := RecordConversation(samples.Conversation{Room: room, Seconds: 7.5, SNR: 40, Turns: samples.AtOnce(3, 7.5)})
	recording.Images = recording.Images[:3] // these three speakers are on the same side of the array
	inputSNR := MeasureMinSNR(recording.Images, recording.Block, []int{0, 1})
	if got := measureWorstSNR(Must(newTrainer(t, recording).FitUnderdetermined(t.Context(), 3, 0)), recording); !(got > max(2, inputSNR+6)) {
		t.Errorf("minimum SNR = %.1f dB at the input and %.1f dB at the output, expected over 2 dB and a 6 dB improvement", inputSNR, got)
	}
}

func TestPannedModelOrdersOutputsLeftToRight(t *testing.T) {
	angles := []float64{0.8, 1.4, 0.2}
	recording := PanRecordings(2*samples.Rate, angles...)
	trainer, directions := newTrainer(t, recording), [][]float64{}
	for _, angle := range angles {
		directions = append(directions, []float64{math.Cos(angle) * float64(trainer.Array.Gains[0]), math.Sin(angle) * float64(trainer.Array.Gains[1])})
	}
	m := trainer.NewPannedModel(directions)
	outputs := LoadSignal(m.Separate(recording))
	for k, source := range []int{2, 0, 1} {
		if snr := MeasureSNR(recording.Images[source].Row(m.ReferenceChannels()[k]), outputs.Row(k)); !(snr > 7) {
			t.Errorf("output %d: SNR = %.1f dB, expected over 7", k, snr)
		}
	}
}

func TestSilenceAndMissingSamplesGiveValidModelAndFiniteOutputs(t *testing.T) {
	SkipIfShort(t)
	tone := make([]float32, 64) // a pure tone leaves most bins empty
	for k := range tone {
		tone[k] = float32(math.Sin(2 * math.Pi * float64(k) / 64))
	}
	recording := RecordConversation(samples.Conversation{Room: samples.Table(2, 2), Seconds: 8, Voices: [][]float32{tone}, Turns: []samples.Turn{{To: 2}, {Talker: 1, From: 5, To: 7}}})
	recording.Row(0)[100], recording.Row(1)[200] = float32(math.NaN()), 1e30
	m, decoded := fitWithTrueTurns(t, recording, false), new(cacgmm.Model)
	if err := json.Unmarshal(Must(json.Marshal(m)), decoded); err != nil || decoded.Validate(2) != nil || !reflect.DeepEqual(m, decoded) {
		t.Fatalf("JSON round trip changed the model: unmarshal error %v, validation error %v", err, decoded.Validate(2))
	}
	for _, x := range []series.Block{recording.Block, series.NewBlock(2, 3000), recording.Slice(0, 1)} {
		if outputs := LoadSignal(m.Separate(NewAudio(x))); !kernel.IsFinite(outputs.Row(0)) || !kernel.IsFinite(outputs.Row(1)) {
			t.Errorf("input of %d samples: the output is not finite", x.Cols)
		}
	}
}
