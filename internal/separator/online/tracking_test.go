package online_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// separateWithTracking writes x to a file, separates it adaptively, and reads the sources back.
func separateWithTracking(t *testing.T, x series.Signal, format audio.Format) (series.Signal, *bss.Result) {
	t.Helper()
	return separateThroughFile(t, x, format, bss.FileOptions{Track: true})
}

func separateThroughFile(t *testing.T, x series.Signal, format audio.Format, o bss.FileOptions) (series.Signal, *bss.Result) {
	t.Helper()
	path, dir := filepath.Join(t.TempDir(), "mix."+string(format)), t.TempDir()
	f := Must(os.Create(path))
	Must(audio.Write(t.Context(), f, x, audio.WriteOptions{Format: format}))
	Must(0, f.Close())
	result := Must(bss.SeparateFiles(t.Context(), []string{path}, dir, o))
	var outputs []series.Reader
	for _, name := range result.Files {
		out := Must(audio.Open(t.Context(), filepath.Join(dir, name), audio.Options{}))
		outputs = append(outputs, Must(series.Load(t.Context(), out)))
		Must(0, out.Close())
	}
	return Must(series.Load(t.Context(), series.Stack(outputs...))), result
}

func TestTrackingSeparatesMovingSourceFromFirstSecond(t *testing.T) {
	sources := generateAudioSources(24, "speech", "music")
	x := mixInstantaneous(sources, 1, 0.6, 0, 1)
	for k, v := range sources.Row(0) {
		x.Row(1)[k] += (0.3 - 0.6*float32(k)/float32(x.Cols)) * v
	}
	y, result := separateWithTracking(t, x, audio.WAV)
	if y.Cols != x.Cols || result.Verdict != bss.Separated || result.Mixing != bss.Instant {
		t.Fatalf("%d samples of %d: %+v", y.Cols, x.Cols, result)
	}
	for _, second := range []int{0, 11, 23} {
		if got := measureMinSDR(t, sources, y, second*samples.Rate, (second+1)*samples.Rate); got < 20 {
			t.Errorf("second %d: %.1f dB", second, got)
		}
	}
}

func TestTrackingDetectsConvolutiveMixingAndStaysTimeAligned(t *testing.T) {
	SkipIfShort(t)
	sources := generateAudioSources(8, "speech", "speech")
	x := mixConvolutive(sources)
	y, result := separateWithTracking(t, x, audio.WAV)
	if y.Cols != x.Cols || result.Verdict == bss.Failed || result.Mixing != bss.Room {
		t.Fatalf("%d samples of %d: %+v", y.Cols, x.Cols, result)
	}
	if got, inputSDR := measureMinSDR(t, sources, y, 0, 2*samples.Rate), measureMinSDR(t, sources, x, 0, 2*samples.Rate); got < inputSDR+4 {
		t.Errorf("the first seconds have %.1f dB, and the microphones %.1f", got, inputSDR)
	}
}

func TestTrackingPreservesMissingSamplesAndReportsGaussianSources(t *testing.T) {
	x := mixInstantaneous(generateAudioSources(2, "gaussian", "gaussian"), 1, 0.6, 0.5, 1)
	x.Row(1)[777] = float32(math.NaN())
	y, result := separateWithTracking(t, x, audio.NPY)
	for k, v := range y.Row(0) {
		if math.IsNaN(float64(v)) != (k == 777) {
			t.Fatalf("sample %d is %g", k, v)
		}
	}
	if result.Verdict == bss.Separated {
		t.Errorf("Gaussian noise: %+v", result)
	}
}

// simulateMovingSource returns sources, and a mixture in which the mixing vector of the first changes for the last quarter.
func simulateMovingSource(sampleCount int, rate float64, families ...string) (sources, x series.Signal) {
	n := len(families)
	sources = series.Signal{Block: Must(samples.Generate(families, sampleCount, 1)), Rate: rate, Audio: rate == samples.Rate}
	a := samples.RandomMixing(n, n, 3, 1)
	x = mixInstantaneous(sources, a.RawMatrix().Data...)
	a.SetCol(0, mat.Col(nil, 0, samples.RandomMixing(n, n, 3, 2)))
	x.Slice(sampleCount*3/4, sampleCount).Copy(mixInstantaneous(sources, a.RawMatrix().Data...).Slice(sampleCount*3/4, sampleCount))
	return sources, x
}

func TestTrackingIsAdvisedOnlyWhereItHelps(t *testing.T) {
	SkipIfShort(t)
	speech, speechMixture := simulateMovingSource(20*samples.Rate, samples.Rate, "speech", "speech")
	laplaceSources, laplaceMixture := simulateMovingSource(40000, 250, slices.Repeat([]string{"laplace"}, 12)...)
	for _, c := range []struct {
		name       string
		sources, x series.Signal
		format     audio.Format
		helps      bool
	}{{"two speakers", speech, speechMixture, audio.WAV, true}, {"many stationary sources", laplaceSources, laplaceMixture, audio.NPY, false}} {
		measureMeanSDR := func(y series.Signal) (mean float64) {
			selectTail := func(r series.Reader) series.Reader { return series.Section(r, y.Cols*13/16, y.Cols) }
			for _, score := range Must(metrics.Evaluate(t.Context(), selectTail(c.sources), selectTail(y), metrics.Options{})).Sources {
				mean += float64(score.SDR) / float64(y.Rows)
			}
			return mean
		}
		fixed, result := separateThroughFile(t, c.x, c.format, bss.FileOptions{})
		tracked, _ := separateWithTracking(t, c.x, c.format)
		gain := measureMeanSDR(tracked) - measureMeanSDR(fixed)
		if t.Logf("%s: tracking gains %.1f dB", c.name, gain); len(result.Doubts) == 0 || result.Doubts[0].Cause != "lapse" {
			t.Fatalf("no transient crosstalk diagnostic in %+v", result.Doubts)
		}
		if (gain > 3) != c.helps || (result.Doubts[0].Try.Name == "track") != c.helps {
			t.Errorf("the diagnostics are %+v", result.Doubts)
		}
	}
	_, result := separateThroughFile(t, speechMixture, audio.WAV, bss.FileOptions{Images: true})
	if advice := result.Doubts[0].Try; advice.Name != "" {
		t.Errorf("%v is advised, which images rule out", advice)
	}
}
