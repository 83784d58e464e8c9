package spatial_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestBuildTrainingSetSelectsUsableMicrophones(t *testing.T) {
	const sampleCount = 3 * samples.Rate
	speech := samples.Recordings().Slice(0, sampleCount)
	first, second, sensorNoise := speech.Row(0), speech.Row(1), GenerateNoise(1, sampleCount, -50, 1).Row(0)
	attenuated := make([]float32, sampleCount)
	kernel.Affine(attenuated, second, 1e-3, 0.5)
	x := NewAudio(series.FromRows(make([]float32, sampleCount), first, sensorNoise, first, attenuated))
	set := Must(spatial.BuildTrainingSet(t.Context(), x))
	if !slices.Equal(set.Microphones, []int{1, 4}) {
		t.Fatalf("microphones = %v, expected [1 4]", set.Microphones)
	}
	if level := MeasureLevel(LoadSignal(set.Normalize(x)).Row(1)); math.Abs(level) > 1 {
		t.Errorf("normalized level of the attenuated microphone = %.1f dB, expected 0 ± 1", level)
	}
	for expected, rows := range map[string][][]float32{"only one microphone": {first, sensorNoise}, "dual mono": {first, first}, "samples are usable": {first[9000:9300], second[9000:9300]}} {
		if _, err := spatial.BuildTrainingSet(t.Context(), NewAudio(series.FromRows(rows...))); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestEstimateDelaysIgnoresAcousticDelays(t *testing.T) {
	for delay, expected := range map[int]int{40: 0, 400: 400, 2000: 2000} {
		got := Must(spatial.EstimateDelays(t.Context(), SimulateCall(4000, delay)))
		if expected == 0 && got != nil || expected > 0 && (got == nil || got[1] != 0 || math.Abs(float64(got[0]-expected)) > 2) {
			t.Errorf("bleed delayed by %d samples: delays = %v, expected %d for channel 0", delay, got, expected)
		}
	}
	if got := Must(spatial.EstimateDelays(t.Context(), NewAudio(GenerateNoise(3, 50000, 0, 1)))); got != nil {
		t.Errorf("independent channels: delays = %v, expected nil", got)
	}
}

func TestSignalTransformsReturnExpectedSamples(t *testing.T) {
	ramp := []float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	x := NewAudio(series.FromRows(ramp, ramp))
	delayed := LoadSignal(spatial.DelayChannels(x, []int{2, -9}, 5))
	for name, pair := range map[string][2][]float32{
		"delayed":  {delayed.Row(0), {0, 0, 1, 2, 3}},
		"advanced": {delayed.Row(1), {10, 11, 12, 0, 0}},
		"powers":   {Must(spatial.ComputeBlockPowers(t.Context(), x, 5)).Row(1), {11, 66}},
	} {
		if len(pair[0]) != len(pair[1]) || !(MeasureSNR(pair[1], pair[0]) > 100) {
			t.Errorf("%s: got %v, expected %v", name, pair[0], pair[1])
		}
	}
}

func TestSelectExcerptsIncludesRareSpeaker(t *testing.T) {
	SkipIfShort(t)
	const sampleRate, guestStart = 2000, 777 * 2000
	noise := GenerateNoise(1, 1<<16, 0, 1).Row(0)
	recording := series.Lazy{Description: series.Info{Channels: series.Numbered("ch", 2), Frames: 1800 * sampleRate, Rate: sampleRate, Audio: true}, Read: func(dst series.Block, startSample int) error {
		for k := range dst.Cols {
			v := noise[(startSample+k)%len(noise)]
			dst.Row(0)[k], dst.Row(1)[k] = v, v/4
			if startSample+k >= guestStart && startSample+k < guestStart+10*sampleRate {
				dst.Row(0)[k], dst.Row(1)[k] = v/4, v
			}
		}
		return nil
	}}
	excerpts, guestBlockCount := Must(spatial.SelectExcerpts(t.Context(), recording)), 0
	powers := Must(spatial.ComputeBlockPowers(t.Context(), excerpts, sampleRate/4))
	for k, power := range powers.Row(1) {
		if sample := excerpts.OriginalIndex(k * sampleRate / 4); power > 4*powers.Row(0)[k] {
			if guestBlockCount++; sample < guestStart-sampleRate || sample > guestStart+10*sampleRate {
				t.Errorf("a block of the guest maps to sample %d, outside the guest's interval", sample)
			}
		}
	}
	if guestBlockCount/4 < 3 || excerpts.Info().Frames > 130*sampleRate {
		t.Errorf("excerpts have %d samples and %d s of the guest, expected at most 130 s and at least 3 s", excerpts.Info().Frames, guestBlockCount/4)
	}
}

func TestAnalyzePanningFindsPanAngles(t *testing.T) {
	angles := []float64{0.2, 0.7, 1.3}
	panning := Must(spatial.AnalyzePanning(t.Context(), PanRecordings(5*samples.Rate, angles...)))
	var estimated []float64
	for _, gains := range panning.FindDirections(0) {
		estimated = append(estimated, math.Atan(gains[1]/gains[0]))
	}
	slices.Sort(estimated)
	if panning.IsConvolutive() || !slices.EqualFunc(estimated, angles, func(a, b float64) bool { return math.Abs(a-b) < 0.01 }) {
		t.Errorf("convolutive = %t and angles = %.3f, expected false and %.3f", panning.IsConvolutive(), estimated, angles)
	}
}

func TestStatisticsEstimateNoiseLevelAndDirectionality(t *testing.T) {
	SkipIfShort(t)
	conversation := samples.Conversation{Room: samples.Table(2, 3), Seconds: 8, Turns: []samples.Turn{{From: 1, To: 3}, {From: 5, To: 7}, {Talker: 1, To: 8, Level: -10}}}
	conversation.Voices = [][]float32{samples.Recordings().Row(0), GenerateNoise(1, 8*samples.Rate, 0, 1).Row(0)}
	recording := RecordConversation(conversation)
	for isDirectional, noise := range map[bool]series.Block{true: recording.Images[1], false: GenerateNoise(3, recording.Cols, MeasureLevel(recording.Images[1].Row(0)), 2)} {
		x := recording.Images[0].Clone()
		kernel.AddScaled(x, 1, noise)
		r := Must(spatial.BuildTrainingSet(t.Context(), NewAudio(x))).Normalize(NewAudio(x))
		statistics := Must(spatial.ComputeStatistics(t.Context(), r, 1024))
		noiseFloorDB, expected := 10*math.Log10(statistics.NoiseFraction()), MeasureLevel(noise.Row(0))-MeasureLevel(x.Row(0))
		if got := Must(statistics.IsNoiseDirectional(t.Context(), r)); got != isDirectional || noiseFloorDB > expected || noiseFloorDB < expected-5 {
			t.Errorf("directional = %t, expected %t; noise floor = %.1f dB, expected up to 5 dB below %.1f", got, isDirectional, noiseFloorDB, expected)
		}
	}
}

// Two sources at twelve microphones span a two-dimensional subspace, which the first two axes must span and whiten.
func TestReductionWhitensSignalSubspace(t *testing.T) {
	const fftSize, bin = 64, 9
	x := LoadSignal(Must(samples.Mix(NewAudio(GenerateNoise(2, 40000, 0, 1)), samples.RandomMixing(12, 2, 2, 1))))
	axes := Must(spatial.ComputeStatistics(t.Context(), x, fftSize)).ComputeReduction(t.Context(), 3, fftSize/2).Axes
	var spectra stft.Spectra
	var reduced spatial.ReducedBin
	stft.New(fftSize, fftSize).Analyze(&spectra, x.Block)
	reduced.Project(&spectra, bin, axes.Row(bin, fftSize/2))
	first, second, third := kernel.Sum(reduced.Outer.Row(0)), kernel.Sum(reduced.Outer.Row(1)), kernel.Sum(reduced.Outer.Row(2))
	if first/second < 0.5 || first/second > 2 || third > 1e-4*first || math.Abs(kernel.Sum(reduced.Outer.Row(3))) > 0.15*first {
		t.Errorf("reduced powers = %g, %g and %g, expected two similar uncorrelated components and a negligible third", first, second, third)
	}
}
