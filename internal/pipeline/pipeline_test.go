package pipeline_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/pipeline"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func fitWithDefaults(t *testing.T, r series.Reader, s pipeline.Settings) (*pipeline.Result, error) {
	reporter := s.Method.Progress
	s.Method = Must(instantaneous.Choice{}.Resolve())
	s.Method.Progress = reporter
	return pipeline.Fit(t.Context(), r, s)
}

func defineConversation(room samples.Room, seconds, snr, sway float64) func() samples.Take {
	return sync.OnceValue(func() samples.Take {
		return RecordConversation(samples.Conversation{Room: room, Seconds: seconds, SNR: snr, Sway: sway})
	})
}

func defineOverlap(room samples.Room, snr float64) func() samples.Take {
	return sync.OnceValue(func() samples.Take {
		return RecordConversation(samples.Conversation{Room: room, Seconds: 7.5, SNR: snr, Turns: samples.AtOnce(room.Sources, 7.5)})
	})
}

var (
	podcast = defineConversation(samples.Podcast(3), 14, 35, 0.05)
	meeting = defineConversation(samples.Table(3, 6), 14, 20, 0)
	lecture = defineConversation(samples.Table(1, 3), 8, 10, 0)
	duet    = defineOverlap(samples.Room{Sources: 2, Microphones: 4}, 50)
)

func TestEachScenarioGetsItsMethodAndAnOutputForEachSource(t *testing.T) {
	SkipIfShort(t)
	highRateRoom := samples.Table(2, 2)
	highRateRoom.Rate = 48000
	for name, c := range map[string]struct {
		recording func() samples.Take
		settings  pipeline.Settings
		method    string  // the end of its name; empty for a matrix
		snr       float64 // that each output must reach
	}{
		"an instantaneous mixture": {func() samples.Take { return PanRecordings(50000, 0.3, 1.1) }, pipeline.Settings{}, "", 40},
		"a stereo mix of three":    {func() samples.Take { return PanRecordings(80000, 0.2, 0.8, 1.4) }, pipeline.Settings{}, "panned sources", 9},
		"a podcast":                {podcast, pipeline.Settings{}, "bleed removal for close microphones", 25},
		"a podcast, linear":        {podcast, pipeline.Settings{LinearOnly: true}, "taps for close microphones", 12},
		"delayed crosstalk":        {func() samples.Take { return SimulateCall(8000, 3200) }, pipeline.Settings{}, "close microphones", 30},
		"a meeting":                {meeting, pipeline.Settings{}, "take turns", 18},
		"noise at 48 kHz":          {defineConversation(highRateRoom, 10, 10, 0), pipeline.Settings{}, "take turns", 14},
		"one speaker in noise":     {lecture, pipeline.Settings{}, "one speaker in noise", 15},
		"two overlapping":          {duet, pipeline.Settings{}, "taps", 14},
	} {
		recording := c.recording()
		r := Must(fitWithDefaults(t, recording, c.settings))
		outputs := LoadSignal(r.Outputs).Block
		if snr := MeasureMinSNR(recording.Images, outputs, r.ReferenceChannels()); outputs.Rows != len(recording.Images) || !strings.HasSuffix(r.Method, c.method) || (r.Solution != nil) != (c.method == "") || !(snr > c.snr) {
			t.Errorf("%s: %d outputs by %q, the worst at %.1f dB", name, outputs.Rows, r.Method, snr)
		}
		if isSeparated := r.Quality.Status == quality.Separated; isSeparated && outputs.Rows == 1 || !isSeparated && c.snr > 15 {
			t.Errorf("%s: %v", name, r.Quality.Reasons())
		}
	}
}

func TestExcessiveSourceCountIsDiagnosed(t *testing.T) {
	SkipIfShort(t)
	for name, c := range map[string]struct {
		recording func() samples.Take
		sources   int
	}{
		"one speaker and noise":    {lecture, 2},
		"one who sways":            {defineConversation(samples.Table(1, 4), 14, 30, 0.05), 3},
		"two overlapping":          {duet, 3},
		"two overlapping in noise": {defineOverlap(samples.Room{Sources: 2, Microphones: 3}, 15), 3},
		"a podcast":                {podcast, 4},
	} {
		report := Must(fitWithDefaults(t, c.recording(), pipeline.Settings{SourceCount: c.sources})).Quality
		if !report.HasDiagnostic(quality.SourceCount) && !report.HasDiagnostic(quality.NoiseOnly) {
			t.Errorf("%s: %v", name, report.Reasons())
		}
	}
}

func TestNoiseDoesNotHideConvolutiveMixing(t *testing.T) {
	SkipIfShort(t)
	for seed := range uint64(3) {
		room := samples.Table(3, 2)
		room.Reverberation, room.Seed = 0.5, seed
		recording := RecordConversation(samples.Conversation{Room: room, Seconds: 12, SNR: 5, Turns: samples.AtOnce(3, 12)})
		if r := Must(fitWithDefaults(t, recording, pipeline.Settings{})); r.Solution != nil || r.Quality.Status == quality.Separated {
			t.Errorf("room %d: %s by %q", seed, r.Quality.Status, r.Method)
		}
	}
}

func TestTooManyMicrophonesAreDiagnosed(t *testing.T) {
	SkipIfShort(t)
	recording := RecordConversation(samples.Conversation{Room: samples.Table(2, 32), Seconds: 3, SNR: 30, Turns: samples.AtOnce(2, 3)})
	if report := Must(fitWithDefaults(t, series.Stack(recording, NewAudio(GenerateNoise(1, recording.Cols, -30, 1))), pipeline.Settings{})).Quality; !report.HasDiagnostic(quality.ConvolutiveMixing) {
		t.Error(report.Reasons())
	}
}

func TestFewerOutputsAreTheStrongestSpeakers(t *testing.T) {
	SkipIfShort(t)
	c := samples.Conversation{Room: samples.Table(2, 3), Seconds: 10, SNR: 20, Turns: []samples.Turn{{From: 0.5, To: 4.5, Level: -10}, {Talker: 1, From: 5, To: 10}}}
	recording := RecordConversation(c)
	r := Must(fitWithDefaults(t, recording, pipeline.Settings{SourceCount: 1}))
	reapplied := LoadSignal(r.Separate(recording))
	if snr := MeasureMinSNR(recording.Images[1:], reapplied.Block, r.ReferenceChannels()); reapplied.Rows != 1 || !(snr > 18) || !slices.Equal(reapplied.Row(0), LoadSignal(r.Outputs).Row(0)) {
		t.Errorf("%d outputs, with the louder speaker at %.1f dB", reapplied.Rows, snr)
	}
}

func TestImpossibleSourceCountsAreRejected(t *testing.T) {
	recording := RecordConversation(samples.Conversation{Seconds: 2, Turns: samples.AtOnce(2, 2)})
	for expected, s := range map[string]pipeline.Settings{"a microphone for each": {SourceCount: 3, LinearOnly: true, ConvolutiveOnly: true}, "15 sources": {SourceCount: 16, ConvolutiveOnly: true}} {
		if _, err := fitWithDefaults(t, recording, s); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestSpatialFitReportsProgress(t *testing.T) {
	SkipIfShort(t)
	var mu sync.Mutex
	var fractions []float64
	var s pipeline.Settings
	s.Method.Progress = func(stage string, done float64) {
		mu.Lock()
		defer mu.Unlock()
		if stage == "learning the room" {
			fractions = append(fractions, done)
		}
	}
	Must(fitWithDefaults(t, lecture(), s))
	if len(fractions) < 10 || slices.Min(fractions) > 0.5 || slices.Max(fractions) < 0.8 || slices.Max(fractions) > 1 {
		t.Errorf("progress was %.2f", fractions)
	}
}
