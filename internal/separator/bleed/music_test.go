package bleed_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator/bleed"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// synthesizeInstruments returns a bass, a middle and a high voice that play random decaying notes in time, and never rest.
func synthesizeInstruments(seconds int) series.Block {
	const noteSamples = samples.Rate / 4
	x, rng := GenerateNoise(3, seconds*samples.Rate, -60, 1), rand.New(rand.NewPCG(1, 2))
	for i, lowestHz := range []float64{55, 220, 440} {
		for note := range slices.Chunk(x.Row(i), noteSamples) {
			step, level := 2*math.Pi*lowestHz*math.Exp2(rng.Float64())/samples.Rate, 0.03+0.05*rng.Float64()
			for t := range note {
				envelope := level * min(1, float64(t)/50, float64(noteSamples-t)/50) * math.Exp(-float64(t)/noteSamples)
				for harmonic := 1.0; harmonic <= 4; harmonic++ {
					note[t] += float32(envelope / harmonic * math.Sin(harmonic*step*float64(t)))
				}
			}
		}
	}
	return x
}

var band = sync.OnceValue(func() samples.Take { return SimulateRoom(synthesizeInstruments(15), samples.Podcast(3)) })

// measureErrorReduction returns by how many dB output is closer to target than input is.
func measureErrorReduction(target, input, output []float32) float64 {
	return MeasureSNR(target, output) - MeasureSNR(target, input)
}

func TestEveryInstrumentOfABandImproves(t *testing.T) {
	SkipIfShort(t)
	recording := band()
	f := fitStages(recording)
	outputs := LoadSignal(f.Separate(recording))
	for i := range outputs.Rows {
		if reduction := measureErrorReduction(recording.Images[i].Row(i), recording.Row(i), outputs.Row(i)); !f.HasBleed[i] || !(reduction > 5) {
			t.Errorf("instrument %d: HasBleed = %v, error reduction = %.1f dB, expected over 5", i, f.HasBleed[i], reduction)
		}
	}
}

func TestOnlyMicrophonesWithBleedAreDetected(t *testing.T) {
	SkipIfShort(t)
	stems, oneMicrophone := synthesizeInstruments(15), band().Clone()
	speakers := series.NewBlock(2, movingSpeakerPodcast().Cols)
	for i := range 2 {
		copy(speakers.Row(i), movingSpeakerPodcast().targetImage(i))
	}
	oneMicrophone.SliceRows(1, 3).Copy(stems.SliceRows(1, 3))
	kernel.AddScaled(speakers, 1, GenerateNoise(2, speakers.Cols, -70, 1))
	for name, c := range map[string]struct {
		x        series.Block
		expected []bool
	}{
		"stems":                           {stems, []bool{false, false, false}},
		"speakers in separate rooms":      {speakers, []bool{false, false}},
		"a microphone and backing tracks": {oneMicrophone, []bool{true, false, false}},
	} {
		if got := fitStages(NewAudio(c.x)).HasBleed; !slices.Equal(got, c.expected) {
			t.Errorf("%s: HasBleed = %v, expected %v", name, got, c.expected)
		}
	}
}

// Filters cannot cancel bleed whose phase changes, as it does between recorders whose clocks drift.
func TestIncoherentBleedIsSuppressed(t *testing.T) {
	SkipIfShort(t)
	p := movingSpeakerPodcast()
	x := p.SliceRows(0, 2).Clone()
	for k := range x.Cols {
		x.Row(1)[k] = p.targetImage(1)[k] + p.Take.Images[0].Row(1)[k-k%samples.Rate/64]
	}
	outputs := LoadSignal(fitStages(NewAudio(x)).Separate(NewAudio(x)))
	if reduction := measureErrorReduction(p.targetImage(1), x.Row(1), outputs.Row(1)); !(reduction > 8) {
		t.Errorf("error reduction = %.1f dB, expected over 8", reduction)
	}
}

func TestDropoutStaysSilentAndOutlierStaysLocal(t *testing.T) {
	SkipIfShort(t)
	recording := band()
	damaged := NewAudio(recording.Clone())
	clear(SliceSeconds(damaged.Row(0), 3, 5))
	damaged.Row(1)[7*samples.Rate] = 3000
	outputs := LoadSignal(fitStages(damaged).Separate(damaged))
	if level := MeasureLevel(SliceSeconds(outputs.Row(0), 3.2, 4.8)) - MeasureLevel(recording.Row(0)); !(level < -60) {
		t.Errorf("level in the dropout = %.0f dB, expected under -60", level)
	}
	for i := range outputs.Rows {
		sliceEnd := func(x []float32) []float32 { return SliceSeconds(x, 8, 15) }
		if reduction := measureErrorReduction(sliceEnd(recording.Images[i].Row(i)), sliceEnd(recording.Row(i)), sliceEnd(outputs.Row(i))); !(reduction > 4) {
			t.Errorf("instrument %d: error reduction after the outlier = %.1f dB, expected over 4", i, reduction)
		}
	}
}

func TestLayoutFindsMicrophonesWithASource(t *testing.T) {
	SkipIfShort(t)
	stereoBacking := band().Clone()
	for i, gain := range []float32{0.8, 1.2} {
		kernel.AddWeighted(kernel.RowView(stereoBacking, 1+i), 1, kernel.RowView(band().Images[1], 1), gain, kernel.RowView(band().Images[2], 2), 0)
	}
	for name, c := range map[string]struct {
		r        series.Reader
		expected []int
	}{
		"a band":                         {band(), []int{0, 1, 2}},
		"a microphone and a stereo pair": {NewAudio(stereoBacking), []int{0, 1, 2}},
		"a guest who says one sentence":  {RecordConversation(samples.Conversation{Room: samples.Podcast(2), Seconds: 14, SNR: 35, Turns: []samples.Turn{{To: 13}, {Talker: 1, From: 13, To: 14, Level: -6}}}), []int{0, 1}},
		"a compact array":                {RecordConversation(samples.Conversation{Room: samples.Table(3, 4), Seconds: 8, SNR: 25}), nil},
	} {
		if layout := measureLayout(c.r); !slices.Equal(layout.Sources, c.expected) {
			t.Errorf("%s: sources = %v with dominance %.2f, expected %v", name, layout.Sources, layout.Dominance, c.expected)
		}
	}
}

func TestBypassReplacesAndAddsOutputs(t *testing.T) {
	SkipIfShort(t)
	p := movingSpeakerPodcast()
	input := LoadSignal(series.Section(p.Take, 0, 2*samples.Rate))
	s, cleaned := bleed.WithBypass(p.SelectSources([]int{1, 2}), []int{0, 2}), LoadSignal(p.Separate(input))
	outputs, images, last := LoadSignal(s.Separate(input)), LoadSignal(s.Images(input, []int{0})), LoadSignal(s.SelectSources([]int{2}).Separate(input))
	for name, rows := range map[string][2][]float32{
		"added output":         {outputs.Row(0), input.Row(0)},
		"cleaned output":       {outputs.Row(1), cleaned.Row(1)},
		"replaced output":      {outputs.Row(2), input.Row(2)},
		"selected output":      {last.Row(0), input.Row(2)},
		"image at its channel": {images.Row(0), input.Row(0)},
		"image elsewhere":      {images.Row(2), make([]float32, input.Cols)},
	} {
		if !slices.Equal(rows[0], rows[1]) {
			t.Errorf("%s differs from the expected signal", name)
		}
	}
	if s.Validate(3) != nil || bleed.WithBypass(nil, []int{3}).Validate(3) == nil {
		t.Error("Validate must accept channels 0 and 2 of 3, and reject channel 3")
	}
}

// BenchmarkBleedRemoval fits and separates a minute of four microphones at 16 kHz.
func BenchmarkBleedRemoval(b *testing.B) {
	recording := RecordConversation(samples.Conversation{Room: samples.Podcast(4), Seconds: 60, SNR: 35, Sway: 0.05})
	for b.Loop() {
		LoadSignal(fitStages(recording).Separate(recording))
	}
}
