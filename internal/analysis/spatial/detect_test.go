package spatial_test

import (
	"context"
	"math"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/room"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

func whitenBlock(x series.Block) series.Block {
	z, _, err := whiten.Fit(context.Background(), x.Clone(), whiten.Settings{})
	return Must(z, err)
}

func TestDetectAcceptsConvolutiveMixtures(t *testing.T) {
	speech := LoadRecordings(2, 7)
	mostlySilent := series.NewBlock(2, 20*speech.Cols)
	mostlySilent.Slice(5*speech.Cols, 6*speech.Cols).Copy(SimulateRoom(speech, samples.Room{}).Block)
	mirrored := speech.Clone()
	for i := range 2 { // each speaker reaches the other microphone with a delay of one sample
		kernel.AddScaled(kernel.RowView(mirrored, i).Slice(1, speech.Cols), 1, kernel.RowView(speech, 1-i).Slice(0, speech.Cols-1))
	}
	for name, x := range map[string]series.Block{
		"ordinary":          SimulateRoom(speech, samples.Room{}).Block,
		"5 cm apart":        SimulateRoom(speech, samples.Room{Radius: 0.025, Distance: 1, Reverberation: 0.12}).Block,
		"close microphones": SimulateRoom(speech, samples.Room{Radius: 0.7, Distance: 0.1}).Block,
		"four sources":      SimulateRoom(LoadRecordings(4, 3), samples.Room{}).Block,
		"mostly silent":     mostlySilent,
		"mirrored delays":   mirrored,
	} {
		if !room.Detect(whitenBlock(x), samples.Rate) {
			t.Errorf("missed: %s", name)
		}
	}
}

func TestDetectRejectsInstantaneousMixtures(t *testing.T) {
	all := samples.Recordings().Block
	tones, loops := series.NewBlock(2, 80000), series.NewBlock(2, 80000)
	for sample := range tones.Cols {
		phase := float64(sample) * 100 / samples.Rate
		tones.Row(0)[sample], tones.Row(1)[sample] = float32(math.Mod(phase+0.3, 1)), float32(math.Floor(math.Mod(2*phase, 2)))
		loops.Row(0)[sample], loops.Row(1)[sample] = all.Row(2)[20000+sample%8000], all.Row(3)[20000+sample%8000]
	}
	for name, sources := range map[string]series.Block{
		"speech": all.SliceRows(0, 2), "music": all.SliceRows(2, 4), "all": all, "short": all.Slice(9000, 14000), "tiny": all.Slice(9000, 9100),
		"tones": tones, "loops": loops, "noise": Must(samples.Generate([]string{"uniform", "laplace", "gaussian"}, 50000, 1)),
	} {
		for seed := range uint64(3) {
			mixed := Must(samples.Mix(series.Signal{Block: sources}, samples.RandomMixing(sources.Rows, sources.Rows, 5, seed)))
			if x := LoadSignal(Must(samples.AddNoise(t.Context(), mixed, -80+30*float64(seed), seed))); room.Detect(whitenBlock(x.Block), samples.Rate) {
				t.Errorf("%s, seed %d: detected as convolutive", name, seed)
			}
		}
	}
	if room.Detect(series.NewBlock(2, 50000), 0) {
		t.Error("silence was detected as convolutive")
	}
}

func BenchmarkDetect(b *testing.B) {
	x := LoadRecordings(2, 7.5)
	for b.Loop() {
		room.Detect(x, samples.Rate)
	}
}

func TestConvolutiveMixingIsDetectedDespiteLongSilence(t *testing.T) {
	speech := series.Select(samples.Recordings(), []int{0, 1})
	reverberant := Must(samples.Convolve(speech, Must(samples.Room{Sources: 2, Microphones: 2, Rate: 16000}.Responses())))
	padded := series.Stack(series.Signal{Block: series.NewBlock(0, 1<<21), Rate: 16000, Audio: true}, reverberant)
	_, result, err := bss.Fit(t.Context(), Must(samples.AddNoise(t.Context(), padded, -40, 1)), bss.Options{})
	if err != nil || result.Mixing != bss.Room || len(result.LeftOut) > 0 {
		t.Errorf("got %+v, %v", result, err)
	}
}
