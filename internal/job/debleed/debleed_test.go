package debleed_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/analysis/clocksync"
	"github.com/bss/bss/internal/job/debleed"
	"github.com/bss/bss/internal/job/jobtest"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/option"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

const bleedGain, bleedDelay = 0.15, 40 // the delay is in samples

// simulatePodcast returns two alternating speakers, and their microphones.
var simulatePodcast = sync.OnceValues(func() (speakers, microphones series.Signal) {
	const turnLength = 3 * samples.Rate
	speech, x := samples.Recordings(), GenerateNoise(2, 4*turnLength, -90, 1)
	for turn := range 4 {
		for i, v := range speech.Row(turn % 2)[turn/2*turnLength:][:turnLength] {
			x.Row(turn % 2)[turn*turnLength+i] += v / 20
		}
	}
	mixture := x.Clone()
	for c := range 2 {
		for i, v := range x.Row(1 - c)[:x.Cols-bleedDelay] {
			mixture.Row(c)[i+bleedDelay] += bleedGain * v
		}
	}
	return NewAudio(x), NewAudio(mixture)
})

func selectChannel(r series.Reader, index int) series.Reader { return series.Select(r, []int{index}) }

// measureReduction returns by how many dB output is closer to speaker than microphone is.
func measureReduction(t *testing.T, speaker, microphone, output series.Reader) float64 {
	t.Helper()
	if got, expected := output.Info(), microphone.Info(); got.Frames != expected.Frames || got.Rate != expected.Rate {
		t.Fatalf("got %d samples at %g Hz, expected %d at %g", got.Frames, got.Rate, expected.Frames, expected.Rate)
	}
	truth := LoadSignal(speaker).Row(0)
	return MeasureSNR(truth, LoadSignal(output).Row(0)) - MeasureSNR(truth, LoadSignal(microphone).Row(0))
}

func TestOutputsKeepTheTimelineOfEachFile(t *testing.T) {
	SkipIfShort(t)
	speakers, microphones := simulatePodcast()
	recorders := []func(series.Reader) series.Reader{
		func(r series.Reader) series.Reader {
			return series.Section(selectChannel(r, 0), 3000, speakers.Cols-900)
		},
		func(r series.Reader) series.Reader { return Must(clocksync.Resample(selectChannel(r, 1), 24000)) },
	}
	paths := []string{jobtest.WriteTempSignal(t, "host.flac", recorders[0](microphones)), jobtest.WriteTempSignal(t, "guest.wav", recorders[1](microphones))}
	directory := t.TempDir()
	result := Must(bss.DebleedFiles(t.Context(), paths, directory, bss.FileOptions{Residual: true}))
	if !slices.Equal(result.Files, []string{"host.flac", "guest.wav"}) || len(result.Alignments) != 1 {
		t.Fatalf("got the files %q and the alignments %v", result.Files, result.Alignments)
	}
	for i, record := range recorders {
		microphone, output := jobtest.ReadSignal(t, paths[i]), jobtest.ReadSignal(t, filepath.Join(directory, result.Files[i]))
		if reduction := measureReduction(t, record(speakers), microphone, output); reduction < 10 {
			t.Errorf("%s: the bleed fell by %.1f dB, expected 10", result.Files[i], reduction)
		}
		for k, removed := range jobtest.ReadSignal(t, filepath.Join(directory, result.Residuals[i])).Row(0) {
			output.Row(0)[k] += removed
		}
		if snr := MeasureSNR(microphone.Row(0), output.Row(0)); snr < 90 {
			t.Errorf("%s: the output plus the residual is the input to %.0f dB, expected 90", result.Files[i], snr)
		}
	}
}

func TestModelKeepsMaxReduction(t *testing.T) {
	SkipIfShort(t)
	speakers, microphones := simulatePodcast()
	assertReduction := func(name string, outputs series.Reader, expectedDB float64) {
		t.Helper()
		if got := measureReduction(t, selectChannel(speakers, 1), selectChannel(microphones, 1), selectChannel(outputs, 1)); math.Abs(got-expectedDB) > 1 {
			t.Errorf("%s: the bleed fell by %.1f dB, expected %g", name, got, expectedDB)
		}
	}
	outputs, model, result, err := bss.Debleed(t.Context(), microphones, bss.DebleedOptions{MaxReduction: 6})
	if err != nil || result.Sources[1].OthersFell > 6 {
		t.Fatalf("got %+v and error %v", result, err)
	}
	assertReduction("Debleed", outputs, 6)
	assertReduction("Apply", Must(model.Apply(microphones)), 6)

	modelPath, path := filepath.Join(t.TempDir(), "model.json"), jobtest.WriteTempSignal(t, "take.wav", microphones)
	jobtest.WriteFile(t, modelPath, string(Must(model.MarshalJSON())))
	for requestedDB, expectedDB := range map[float64]float64{0: 6, 3: 3} {
		directory := t.TempDir()
		Must(bss.ApplyFiles(t.Context(), modelPath, []string{path}, directory, bss.FileOptions{MaxReduction: requestedDB}))
		assertReduction("ApplyFiles", jobtest.ReadSignal(t, filepath.Join(directory, "take.wav")), expectedDB)
	}
}

func BenchmarkDebleedFiles(b *testing.B) {
	_, microphones := simulatePodcast()
	paths, directory := []string{jobtest.WriteTempSignal(b, "take.wav", microphones)}, b.TempDir()
	for b.Loop() {
		Must(bss.DebleedFiles(b.Context(), paths, directory, bss.FileOptions{Force: true}))
	}
}

func TestLimitScalesTheEstimates(t *testing.T) {
	halfDB := 20 * math.Log10(2) // half of the input is mixed back in
	if got, expected := debleed.PredictReduction(20, halfDB), -20*math.Log10(0.5+0.5*0.1); math.Abs(got-expected) > 1e-4 {
		t.Errorf("the reduction is %g dB, expected %g", got, expected)
	}
	if got, expected := debleed.PredictDistortion(-20, halfDB), -20-halfDB; math.Abs(got-expected) > 1e-4 {
		t.Errorf("the distortion is %g dB, expected %g", got, expected)
	}
}

func TestNamesDoNotCollide(t *testing.T) {
	SkipIfShort(t)
	_, microphones := simulatePodcast()
	var paths []string
	for i, name := range []string{"take.wav", "TAKE.wav", "take_2.wav"} {
		paths = append(paths, jobtest.WriteTempSignal(t, name, selectChannel(series.Section(microphones, 0, 4*samples.Rate), i%2)))
	}
	result := Must(bss.DebleedFiles(t.Context(), paths, t.TempDir(), bss.FileOptions{NoAlign: true}))
	if expected := []string{"take.wav", "TAKE_3.wav", "take_2.wav"}; !slices.Equal(result.Files, expected) {
		t.Errorf("got %q, expected %q", result.Files, expected)
	}
}

func TestInputsAreNeverReplaced(t *testing.T) {
	_, microphones := simulatePodcast()
	path := jobtest.WriteTempSignal(t, "take.wav", microphones)
	before := Must(os.ReadFile(path))
	_, err := bss.DebleedFiles(t.Context(), []string{path}, filepath.Dir(path), bss.FileOptions{Force: true})
	if err == nil || !strings.Contains(err.Error(), "is an input") || !slices.Equal(before, Must(os.ReadFile(path))) {
		t.Errorf("got error %v, expected one about the input, which must be unchanged", err)
	}
}

func TestContradictoryOptionsAreErrors(t *testing.T) {
	for _, o := range []bss.FileOptions{
		{Residual: true}, {MaxReduction: 6}, {Debleed: true, MaxReduction: -1}, {Debleed: true, MaxReduction: math.NaN()},
		{Debleed: true, Track: true}, {Debleed: true, Sources: 2}, {Debleed: true, Format: "flac"},
	} {
		if _, isOptionError := errors.AsType[*option.Error](o.Validate()); !isOptionError {
			t.Errorf("%+v: expected an option error", o)
		}
	}
}
