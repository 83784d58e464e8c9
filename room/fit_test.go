package room

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestOutputsMatchSourceImagesAtReferenceChannels(t *testing.T) {
	all := LoadRecordings(4, 7)
	sources := series.FromRows(all.Row(0), all.Row(1), all.Row(3)) // speech, speech and drums
	for sourceCount := 2; sourceCount <= 3 && (sourceCount == 2 || !testing.Short()); sourceCount++ {
		s := SimulateRoom(sources.SliceRows(0, sourceCount), samples.Room{})
		model, diagnosis, outputs := fitAndSeparate(s, Settings{})
		for i, image := range s.Images {
			got := MeasureSNR(image.Row(i), outputs.Row(i))
			if gain := got - MeasureSNR(image.Row(i), s.Row(i)); gain < 9 {
				t.Errorf("%d sources: output %d gains %.1f dB", sourceCount, i, gain)
			}
			if q := diagnosis.Sources[i]; q.Microphone != i || q.SIR < got-5 || q.SIR > got+12 || q.Gain < 6 || q.Dependence > 0.3 {
				t.Errorf("%d sources: output %d has an SNR of %.1f dB, and the diagnosis %+v", sourceCount, i, got, q)
			}
		}
		images := mustLoad(model.Images(s, 1))
		for mic := range sourceCount {
			if got := MeasureSNR(s.Images[1].Row(mic), images.Row(mic)); got < 8 {
				t.Errorf("%d sources: the image at microphone %d has an SNR of %.1f dB", sourceCount, mic, got)
			}
		}
	}
}

func TestFitSeparatesOverdeterminedMixture(t *testing.T) {
	s := SimulateRoom(LoadRecordings(2, 4), samples.Room{Microphones: 4})
	model, _, outputs := fitAndSeparate(s, Settings{Sources: 2})
	if gain := measureMinGain(s, model, outputs); outputs.Rows != 2 || gain < 9 {
		t.Errorf("%d outputs gain %.1f dB", outputs.Rows, gain)
	}
}

func TestFitExcludesBadChannelsAndSamples(t *testing.T) {
	s := SimulateRoom(LoadRecordings(2, 5), samples.Room{Reverberation: 0.12})
	corrupted := series.NewBlock(4, 2*s.Cols) // a flat channel, a duplicate channel, and a silent second half
	copy(corrupted.Row(0), s.Row(0))
	kernel.Affine(corrupted.Row(2)[:s.Cols], s.Row(1), 1e-3, 0)
	copy(corrupted.Row(3), s.Row(0))
	kernel.Affine(corrupted.Row(0), corrupted.Row(0), 1, 5)
	corrupted.Row(2)[1000] = 1e4
	for sample := 30000; sample < 40000; sample++ {
		corrupted.Row(2)[sample] = float32(math.NaN())
	}
	model, diagnosis, outputs := fitAndSeparate(series.Signal{Block: corrupted, Rate: s.Rate}, Settings{})
	if !slices.Equal(diagnosis.Unused, []int{1, 3}) || model.Microphone(1) != 2 || !kernel.IsFinite(outputs.Data) {
		t.Fatalf("the diagnosis is %+v", diagnosis)
	}
	kernel.Scale(kernel.RowView(outputs, 1), 1e3)
	for i, image := range s.Images {
		if got := MeasureSNR(image.Row(i)[50000:], outputs.Row(i)[50000:]); got < 12 {
			t.Errorf("output %d has an SNR of %.1f dB", i, got)
		}
	}
}

func TestFitSeparatesRarelyActiveSpeaker(t *testing.T) {
	const rate, repeatCount, overlapIndex = 2000, 200, 133 // a low sample rate gives a long duration with few samples
	s := SimulateRoom(LoadRecordings(2, 3), samples.Room{Reverberation: 0.06})
	info := series.Info{Channels: series.Numbered("mic", 2), Frames: repeatCount * s.Cols, Rate: rate}
	long := series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		for copied := 0; copied < dst.Cols; {
			segment, sample := s.Images[0], (startSample+copied)%s.Cols
			if (startSample+copied)/s.Cols/3 == overlapIndex/3 {
				segment = s.Block
			}
			n := min(dst.Cols-copied, s.Cols-sample)
			dst.Slice(copied, copied+n).Copy(segment.Slice(sample, sample+n))
			copied += n
		}
		return nil
	}}
	model, diagnosis, err := Fit(t.Context(), long, Settings{})
	if err != nil || diagnosis.Seconds > 120 {
		t.Fatalf("fitted to %g s: %v", diagnosis.Seconds, err)
	}
	outputs := series.NewBlock(2, s.Cols)
	if err := Must(model.Separate(long)).ReadAt(outputs, overlapIndex*s.Cols); err != nil {
		t.Fatal(err)
	}
	if gain := measureMinGain(s, model, outputs); gain < 8 {
		t.Errorf("the gain is %.1f dB", gain)
	}
}

func TestDiagnosisReportsLowSIRImprovement(t *testing.T) {
	noise := Must(samples.Generate([]string{"gaussian", "gaussian"}, 3*samples.Rate, 1))
	_, diagnosis, _ := fitAndSeparate(SimulateRoom(noise, samples.Room{Radius: 0.05}), Settings{})
	if q := diagnosis.Sources; min(q[0].Gain, q[1].Gain) > 3 || diagnosis.Converged {
		t.Errorf("two stationary Gaussian sources are not separable, yet the diagnosis is %+v", q)
	}
}

func TestFitIsIndependentOfCoreCount(t *testing.T) {
	s := SimulateRoom(LoadRecordings(2, 1), samples.Room{})
	multicore, _, _ := fitAndSeparate(s, Settings{})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if singleCore, _, _ := fitAndSeparate(s, Settings{}); !reflect.DeepEqual(singleCore, multicore) {
		t.Error("the models differ")
	}
}

// generateDegenerateSignal returns channels of noise, tones, constants and isolated impulses, at extreme levels.
func generateDegenerateSignal(rng *rand.Rand) series.Signal {
	channelCount := 2 + rng.IntN(3)
	x := series.NewBlock(channelCount, (spatial.MinSamplesPerMicrophone*channelCount)+rng.IntN(2000))
	for c := range channelCount {
		kind, level, angularFrequency := rng.IntN(6), math.Pow(10, float64(rng.IntN(50)-35)), 3*rng.Float64()
		for t := range x.Cols {
			shapes := [6]float64{rng.NormFloat64(), math.Sin(angularFrequency * float64(t)), 1, float64(t / 300 % 2), float64(t & 1), 0}
			x.Row(c)[t] = float32(level * shapes[kind])
		}
		x.Row(c)[rng.IntN(x.Cols)] = float32([]float64{0, level, math.Inf(1), math.NaN(), 3e38}[rng.IntN(5)])
	}
	return series.Signal{Block: x, Rate: []float64{0, 1, 8000, 192000}[rng.IntN(4)]}
}

const degenerateSignalCount = 60

func TestDegenerateInputGivesFiniteOutputsOrError(t *testing.T) {
	for seed := range uint64(degenerateSignalCount) {
		rng := rand.New(rand.NewPCG(seed, 0))
		x := generateDegenerateSignal(rng)
		model, diagnosis, err := Fit(t.Context(), x, Settings{Frame: []int{0, 0, 64, 1024}[rng.IntN(4)]})
		if err != nil {
			continue
		}
		if err := model.internal().Validate(model.Channels); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		text := fmt.Sprint(diagnosis)
		if strings.Contains(text, "NaN") || strings.Contains(text, "Inf") || !kernel.IsFinite(mustLoad(model.Separate(x)).Data) || !kernel.IsFinite(mustLoad(model.Images(x, 0)).Data) {
			t.Errorf("seed %d: something is not finite; the diagnosis is %s", seed, text)
		}
	}
}

func TestFitErrorsNameTheCause(t *testing.T) {
	speech, silence := LoadRecordings(2, 1), make([]float32, samples.Rate)
	for cause, c := range map[string]struct {
		x        series.Block
		settings Settings
	}{
		"2 to 8 microphones":    {x: series.NewBlock(9, 9000)},
		"at least":              {x: speech.Slice(0, 100)},
		"is silent":             {x: series.FromRows(silence, silence)},
		"only one microphone":   {x: series.FromRows(speech.Row(0), silence)},
		"dual mono":             {x: series.FromRows(speech.Row(0), speech.Row(0))},
		"cannot find 3 sources": {speech, Settings{Sources: 3}},
		"power of two":          {speech, Settings{Frame: 1000}},
	} {
		if _, _, err := Fit(t.Context(), series.Signal{Block: c.x}, c.settings); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("expected an error about %q, got %v", cause, err)
		}
	}
}

// countdownContext is cancelled after cap(checks) calls of Err.
type countdownContext struct {
	context.Context
	checks chan struct{}
}

func (c countdownContext) Err() error {
	select {
	case c.checks <- struct{}{}:
		return nil
	default:
		return context.Canceled
	}
}

func TestFitReturnsCancellationAtAnyStage(t *testing.T) {
	s := SimulateRoom(LoadRecordings(2, 0.5), samples.Room{})
	unlimited := countdownContext{t.Context(), make(chan struct{}, 1<<20)}
	if _, _, err := Fit(unlimited, s, Settings{}); err != nil {
		t.Fatal(err)
	}
	for checkCount := len(unlimited.checks) - 1; checkCount > 0; checkCount = checkCount * 3 / 4 {
		if _, _, err := Fit(countdownContext{t.Context(), make(chan struct{}, checkCount)}, s, Settings{}); !errors.Is(err, context.Canceled) {
			t.Errorf("after %d checks: %v", checkCount, err)
		}
	}
}

func BenchmarkFitAndSeparate(b *testing.B) {
	for _, sourceCount := range []int{2, 4} {
		s := SimulateRoom(LoadRecordings(sourceCount, 7.5), samples.Room{})
		b.Run(fmt.Sprint(sourceCount), func(b *testing.B) {
			for b.Loop() {
				fitAndSeparate(s, Settings{})
			}
		})
	}
}
