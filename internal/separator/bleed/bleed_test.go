package bleed_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/bss/bss/internal/analysis/spatial"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/bleed"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// podcast is a recording of two moving speakers at three microphones. Each interjects at -15 dB during a turn of the other.
type podcast struct {
	samples.Take
	fitted
	filtered, outputs series.Signal
}

var (
	mainTurns     = []samples.Turn{{From: 0.5, To: 5}, {Talker: 1, From: 6, To: 11}, {From: 11, To: 17}, {Talker: 1, From: 17.5, To: 24}}
	interjections = []samples.Turn{{Talker: 1, From: 14, To: 14.5, Level: -15}, {From: 21, To: 21.5, Level: -15}}
)

// fitted holds the stages of bleed removal for a recording.
type fitted struct {
	*bleed.Cancellation
	bleed.Separator
	layout *bleed.Layout
}

func measureLayout(r series.Reader) *bleed.Layout {
	return Must(bleed.MeasureLayout(context.Background(), Must(spatial.BuildTrainingSet(context.Background(), r)).Array, r))
}

func fitStages(r series.Reader) (f fitted) {
	ctx, info := context.Background(), r.Info()
	f.layout = measureLayout(r)
	f.Cancellation = Must(bleed.EstimateFilters(ctx, r, f.layout))
	f.Filters = Must(auxiva.NewModel(info.Rate, len(info.Channels), f.layout.Array, f.Taps, series.Indices(len(f.layout.Microphones))))
	f.Suppressor = Must(f.FitSuppressor(ctx, r, f.Filters.Convolve(r)))
	return f
}

func simulatePodcast(headMovement, snr float64) podcast {
	p := podcast{Take: RecordConversation(samples.Conversation{Room: samples.Podcast(3), Seconds: 24, Sway: headMovement, SNR: snr, Turns: slices.Concat(mainTurns, interjections)})}
	p.fitted = fitStages(p.Take)
	p.filtered, p.outputs = LoadSignal(p.Filters.Separate(p.Take)), LoadSignal(p.Separate(p.Take))
	return p
}

var movingSpeakerPodcast = sync.OnceValue(func() podcast { return simulatePodcast(0.05, 35) })

func (p podcast) targetImage(speaker int) []float32 { return p.Take.Images[speaker].Row(speaker) }

// measureGainDB returns the least-squares gain of a speaker in their output over [from, to) seconds.
func (p podcast) measureGainDB(speaker int, from, to float64) float64 {
	var crossEnergy, targetEnergy float64
	output := SliceSeconds(p.outputs.Row(speaker), from, to)
	for k, v := range SliceSeconds(p.targetImage(speaker), from, to) {
		crossEnergy, targetEnergy = crossEnergy+float64(v*output[k]), targetEnergy+float64(v*v)
	}
	return 20 * math.Log10(crossEnergy/targetEnergy)
}

func TestSuppressionImprovesOnFixedFilters(t *testing.T) {
	SkipIfShort(t)
	p := movingSpeakerPodcast()
	if !slices.Equal(p.layout.Sources, []int{0, 1}) {
		t.Fatalf("sources = %v, expected [0 1]", p.layout.Sources)
	}
	for k := range 2 {
		inputSNR, filtered, outputSNR := MeasureSNR(p.targetImage(k), p.Row(k)), MeasureSNR(p.targetImage(k), p.filtered.Row(k)), MeasureSNR(p.targetImage(k), p.outputs.Row(k))
		if !(filtered > inputSNR+3 && outputSNR > filtered+6 && outputSNR > 28) {
			t.Errorf("speaker %d: SNR = %.1f dB at the microphone, %.1f after the filters and %.1f after suppression", k, inputSNR, filtered, outputSNR)
		}
	}
}

// An onset is a 20 ms window 15 dB above the preceding 60 ms, and well above the noise.
func TestSuppressionPreservesWordOnsets(t *testing.T) {
	SkipIfShort(t)
	p, onsetCount := movingSpeakerPodcast(), 0
	for _, turn := range mainTurns {
		target := p.targetImage(turn.Talker)
		for seconds := turn.From; seconds < turn.To-0.02; seconds += 0.01 {
			if level := MeasureLevel(SliceSeconds(target, seconds, seconds+0.02)); level > MeasureLevel(SliceSeconds(target, seconds-0.06, seconds))+15 && level > MeasureLevel(target)-20 {
				if onsetCount++; !(math.Abs(p.measureGainDB(turn.Talker, seconds, seconds+0.02)) < 1) {
					t.Errorf("onset at %.2f s: gain = %.1f dB, expected 0 ± 1", seconds, p.measureGainDB(turn.Talker, seconds, seconds+0.02))
				}
			}
		}
	}
	if onsetCount < 20 {
		t.Errorf("onset count = %d, expected at least 20", onsetCount)
	}
}

func TestSuppressionPreservesLowLevelInterjections(t *testing.T) {
	SkipIfShort(t)
	p := movingSpeakerPodcast()
	for _, turn := range interjections {
		sliceTurn := func(x []float32) []float32 { return SliceSeconds(x, turn.From, turn.To) }
		target, gain := sliceTurn(p.targetImage(turn.Talker)), p.measureGainDB(turn.Talker, turn.From, turn.To)
		if inputSNR, outputSNR := MeasureSNR(target, sliceTurn(p.Row(turn.Talker))), MeasureSNR(target, sliceTurn(p.outputs.Row(turn.Talker))); !(gain > -1.5 && outputSNR > inputSNR+5) {
			t.Errorf("interjection at %g s: gain = %.1f dB, input SNR = %.1f dB, output SNR = %.1f dB", turn.From, gain, inputSNR, outputSNR)
		}
	}
}

// The output of an inactive speaker must hold stationary comfort noise, whether or not the other speaker is active.
func TestComfortNoiseIsStationary(t *testing.T) {
	SkipIfShort(t)
	p := movingSpeakerPodcast()
	var levels []float64
	for seconds := 5.5; seconds < 10.8; seconds += 0.1 {
		levels = append(levels, MeasureLevel(SliceSeconds(p.outputs.Row(0), seconds, seconds+0.1)))
	}
	slices.Sort(levels)
	if noise := MeasureLevel(SliceSeconds(p.Row(0), 0, 0.4)); levels[0] < noise-30 || levels[len(levels)*9/10] > levels[0]+6 || slices.Max(levels) > noise {
		t.Errorf("microphone noise level = %.0f dB, output levels = %.0f", noise, levels)
	}
}

func TestNoiseFreeOutputStaysAboveDigitalSilence(t *testing.T) {
	SkipIfShort(t)
	p := simulatePodcast(0.05, 0)
	if attenuationDB := MeasureLevel(SliceSeconds(p.filtered.Row(0), 7, 10)) - MeasureLevel(SliceSeconds(p.outputs.Row(0), 7, 10)); !(attenuationDB > 15 && attenuationDB < 55) {
		t.Errorf("attenuation of the residual leakage = %.1f dB, expected 15 to 55", attenuationDB)
	}
}

func TestImagesRecoverSpeakerAtEveryMicrophone(t *testing.T) {
	SkipIfShort(t)
	p := movingSpeakerPodcast()
	image := LoadSignal(p.Separator.Images(p.Take, []int{1}))
	for c := range image.Rows {
		if snr := MeasureSNR(p.Take.Images[1].Row(c), image.Row(c)); !(snr > 12) {
			t.Errorf("microphone %d: image SNR = %.1f dB, expected over 12", c, snr)
		}
	}
}
