package preprocess_test

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/readfault"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

const sampleCount = 40000

func generateNoise(channelCount int) series.Block {
	rng, x := dense.NewRand(1), series.NewBlock(channelCount, sampleCount)
	for i := range channelCount {
		for t := range sampleCount {
			x.Row(i)[t] = float32(rng.NormFloat64())
		}
	}
	return x
}

func buildTrainingSet(t *testing.T, x series.Block) *preprocess.TrainingSet {
	t.Helper()
	s, err := preprocess.BuildTrainingSet(t.Context(), series.Signal{Block: x}, preprocess.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBuildTrainingSetRejectsClicksButKeepsSparseSources(t *testing.T) {
	rng := dense.NewRand(2)
	for name, c := range map[string]struct {
		period int
		click  func(channel, count int) float64
		isKept bool
	}{
		"in every tile":       {100, func(i, k int) float64 { return 80 * float64((i+k)%4/3) }, false},
		"corrupt samples":     {1000, func(int, int) float64 { return 500 * rng.NormFloat64() }, false},
		"low-level crosstalk": {100, func(i, _ int) float64 { return []float64{80, 1, 0, 0}[i] }, true},
		"a rare source":       {1000, func(i, k int) float64 { return float64(40 * (i + 1) * (1 + k%3)) }, true},
		"a frequent source":   {100, func(i, k int) float64 { return float64(40 * (i + 1) * (1 + k%3)) }, true},
	} {
		x, expected := generateNoise(4), sampleCount
		for k := range sampleCount / c.period {
			for i := range x.Rows {
				x.Row(i)[k*c.period+50] += float32(c.click(i, k))
			}
		}
		if !c.isKept {
			expected -= sampleCount / c.period
		}
		if got := buildTrainingSet(t, x).X.Cols; got != expected {
			t.Errorf("%s: %d samples remain, expected %d", name, got, expected)
		}
	}
}

func TestBuildTrainingSetRejectsSingleChannelDropout(t *testing.T) {
	x := generateNoise(3)
	clear(x.Row(1)[5000:25000])
	if got, expected := buildTrainingSet(t, x).BadSegments, []preprocess.Span{{Cause: preprocess.Silence, Channel: 1, From: 5000, To: 25000}}; !slices.Equal(got, expected) {
		t.Errorf("rejected %v, expected %v", got, expected)
	}
}

func TestBuildTrainingSetKeepsConstantRunWithUniqueSource(t *testing.T) {
	x := generateNoise(2) // two sources alternate, and channel 0 holds only one of them
	copy(x.Row(1)[:25000], x.Row(0))
	clear(x.Row(0)[25000:])
	if got := buildTrainingSet(t, x).BadSegments; len(got) > 0 {
		t.Errorf("rejected %v, expected nothing", got)
	}
}

func TestBuildTrainingSetMergesClippedSegments(t *testing.T) {
	x := generateNoise(2)
	for i, v := range x.Row(0)[10000:14000] {
		x.Row(0)[10000+i] = max(-6, min(6, v+float32(7*math.Sin(float64(i)/10))))
	}
	if got := buildTrainingSet(t, x).BadSegments; len(got) != 1 || got[0].Cause != preprocess.Clipped || got[0].To-got[0].From < 3900 || got[0].To-got[0].From > 4000 {
		t.Errorf("rejected %v, expected about 10000 to 14000", got)
	}
}

func TestFadeBelowQuantizationStepIsNotDropout(t *testing.T) {
	x := generateNoise(2)
	for i, v := range x.Row(1) {
		level := math.Abs(float64(i-sampleCount/2))/1000 - 1 // at most 0 within 1000 samples of the middle
		x.Row(1)[i] = float32(math.Round(max(0, level) * float64(v)))
	}
	if got := buildTrainingSet(t, x).BadSegments; len(got) > 0 {
		t.Errorf("rejected %v, expected nothing", got)
	}
}

func TestSpikeDetectionDistinguishesClickFromSyllables(t *testing.T) {
	speech := samples.Recordings()
	speech.Block, speech.Channels = speech.SliceRows(0, 2), nil
	kernel.Scale(speech.Slice(speech.Cols/20, speech.Cols), 0.05) // one word at full level, then speech at -26 dB
	speech.Row(1)[70000] = 40
	s, err := preprocess.BuildTrainingSet(t.Context(), speech, preprocess.Options{})
	if err != nil {
		t.Fatal(err)
	}
	spikes := slices.DeleteFunc(s.BadSegments, func(s preprocess.Span) bool { return s.Cause != preprocess.Spike })
	if expected := []preprocess.Span{{Cause: preprocess.Spike, Channel: 1, From: 70000, To: 70001}}; !slices.Equal(spikes, expected) {
		t.Errorf("rejected %v, expected %v", spikes, expected)
	}
}

func TestBuildTrainingSetReturnsReadErrors(t *testing.T) {
	x := generateNoise(2)
	for _, isAudio := range []bool{false, true} {
		info := series.Signal{Block: x, Rate: 8000, Audio: isAudio}.Info()
		info.Frames = 1 << 21 // long enough for every subsampling strategy
		looped := series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
			return series.ReadPadded(series.Signal{Block: x}, dst, startSample%x.Cols)
		}}
		for _, subsampling := range []preprocess.Subsampling{preprocess.Blocks, preprocess.Decimated, preprocess.Excerpts} {
			readfault.AssertReturnsErrors(t, 8, func(wrap func(series.Reader) series.Reader) error {
				_, err := preprocess.BuildTrainingSet(t.Context(), wrap(looped), preprocess.Options{Subsampling: subsampling})
				return err
			})
		}
	}
}
