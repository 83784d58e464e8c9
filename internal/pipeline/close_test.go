package pipeline_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/pipeline"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestStatedCloseMicrophonesKeepEveryChannel(t *testing.T) {
	SkipIfShort(t)
	recording := podcast()
	silence, first := NewAudio(series.NewBlock(1, recording.Cols)), series.Select(recording, []int{0})
	for name, c := range map[string]struct {
		input     series.Reader
		unchanged []int
	}{
		"a silent and a duplicate channel": {series.Stack(recording, silence, first), []int{3, 4}},
		"dual mono":                        {series.Stack(first, first), []int{0, 1}},
		"one microphone with a signal":     {series.Stack(first, silence), []int{0, 1}},
	} {
		r, err := fitWithDefaults(t, c.input, pipeline.Settings{CloseMicrophones: true})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		input, outputs := LoadSignal(c.input), LoadSignal(r.Outputs)
		if !slices.Equal(r.ReferenceChannels(), series.Indices(input.Rows)) || r.Validate(input.Rows) != nil {
			t.Fatalf("%s: reference channels = %v, validation error = %v", name, r.ReferenceChannels(), r.Validate(input.Rows))
		}
		for i := range input.Rows {
			if isUnchanged := slices.Equal(outputs.Row(i), input.Row(i)); isUnchanged != slices.Contains(c.unchanged, i) {
				t.Errorf("%s: channel %d: unchanged = %v", name, i, isUnchanged)
			}
		}
	}
}

func TestTracksWithoutBleedAreUnchanged(t *testing.T) {
	SkipIfShort(t)
	stems := NewAudio(LoadRecordings(3, 7))
	r := Must(fitWithDefaults(t, stems, pipeline.Settings{}))
	outputs := LoadSignal(r.Outputs)
	for i := range stems.Rows {
		if outputs.Rows != stems.Rows || !slices.Equal(outputs.Row(i), stems.Row(i)) {
			t.Fatalf("%q changed track %d", r.Method, i)
		}
	}
}

func TestSeparateAndStatedCloseMicrophonesAgree(t *testing.T) {
	SkipIfShort(t)
	recording := RecordConversation(samples.Conversation{Room: samples.Podcast(3), Seconds: 7, SNR: 35, Turns: samples.AtOnce(3, 7)})
	detected, stated := Must(fitWithDefaults(t, recording, pipeline.Settings{})), Must(fitWithDefaults(t, recording, pipeline.Settings{CloseMicrophones: true}))
	if !strings.HasSuffix(detected.Method, "close microphones") || !slices.Equal(LoadSignal(detected.Outputs).Data, LoadSignal(stated.Outputs).Data) {
		t.Errorf("%q and %q give different outputs", detected.Method, stated.Method)
	}
}

func TestNearlyDiagonalInstantaneousMixtureKeepsItsMatrix(t *testing.T) {
	SkipIfShort(t)
	if r := Must(fitWithDefaults(t, PanRecordings(50000, 0.05, 1.5), pipeline.Settings{})); r.Solution == nil || len(r.Scores) != 1 {
		t.Errorf("method = %q, candidates = %v, expected only the matrix", r.Method, r.Scores)
	}
}

func TestBleedRemovalIsIndependentOfAmplitude(t *testing.T) {
	SkipIfShort(t)
	recording := podcast()
	for _, gain := range []float32{1e-12, 1e12} {
		scaled := NewAudio(recording.Clone())
		kernel.Scale(scaled.Block, gain)
		r := Must(fitWithDefaults(t, scaled, pipeline.Settings{CloseMicrophones: true}))
		outputs := LoadSignal(r.Outputs)
		kernel.Scale(outputs.Block, 1/gain)
		if snr := MeasureMinSNR(recording.Images, outputs.Block, r.ReferenceChannels()); !(snr > 25) {
			t.Errorf("gain %g: minimum SNR = %.1f dB, expected over 25", gain, snr)
		}
	}
}

func TestSingleSpeakerAtSpacedMicrophonesIsNotSplit(t *testing.T) {
	SkipIfShort(t)
	for seed := range uint64(2) {
		room := samples.Room{Sources: 1, Microphones: 2, Radius: 0.4, Distance: 0.7, Reverberation: 0.35, Seed: seed}
		recording := RecordConversation(samples.Conversation{Room: room, Seconds: 7, SNR: 40, Turns: samples.AtOnce(1, 7)})
		r := Must(fitWithDefaults(t, recording, pipeline.Settings{}))
		outputs := LoadSignal(r.Outputs).Block
		if snr := MeasureMinSNR(recording.Images, outputs, r.ReferenceChannels()); outputs.Rows != 1 || !(snr > 20) {
			t.Errorf("room %d: %d outputs by %q, at %.1f dB", seed, outputs.Rows, r.Method, snr)
		}
	}
}
