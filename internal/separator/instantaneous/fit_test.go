package instantaneous_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/internal/linalg/dense"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

func TestRefinementImprovesOnPublishedRule(t *testing.T) {
	for families, c := range map[string]struct {
		audio  bool
		method string
		gain   float64
	}{
		"speech speech music music":       {true, "local-power", 12},
		"uniform uniform uniform bimodal": {false, "density", 8},
	} {
		mixture := jobtest.MixFamilies(t, families, 4, 60000)
		mixture.Audio = c.audio
		unrefinedSIR, _ := mixture.Fit(t, bss.Options{Algorithm: nlpca.LeastSquares})
		refinedSIR, result := mixture.Fit(t, bss.Options{})
		if gain := stat.Mean(refinedSIR, nil) - stat.Mean(unrefinedSIR, nil); gain < c.gain || !strings.Contains(result.Method, c.method) || result.Verdict != bss.Separated {
			t.Errorf("%s: %.0f dB by %s, against %.0f; %s", families, refinedSIR, result.Method, unrefinedSIR, result.Verdict)
		}
	}
}

// Result.Method names the methods that ran, so a PCA rule that did not converge would appear as eig.
func TestEveryRuleAndPCAStageSeparates(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "uniform laplace bursty", 5, 10000)
	for i, algorithm := range nlpca.Algorithms() {
		rule := []lmser.Rule{lmser.LMSER, lmser.Oja, lmser.WeightedLMSER, lmser.PAST}[i]
		sir, result := mixture.Fit(t, bss.Options{Algorithm: algorithm, PCA: rule})
		if expected := fmt.Sprintf("%s with tanh, after PCA by %s", algorithm, rule); slices.Min(sir) < 25 || result.Verdict != bss.Separated || result.Method != expected {
			t.Errorf("%s: %.0f dB by %s, %v", expected, sir, result.Method, result.Reasons)
		}
	}
}

func TestSourcesAreSortedByExplainedVarianceWithDrift(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "laplace laplace laplace uniform", 4, 60000)
	for c := range mixture.Rows {
		for i := range mixture.Cols {
			mixture.Row(c)[i] += float32(20 * float64(c+1) * math.Sin(float64((c+2)*i)/1e4))
		}
	}
	_, result := mixture.Fit(t, bss.Options{Nonlinearity: "density"}) // it needs the drift removed
	isDescending := slices.IsSortedFunc(result.Sources, func(a, b bss.Source) int { return cmp.Compare(b.Explained, a.Explained) })
	if !isDescending || !strings.Contains(strings.Join(result.Notes, ""), "drift") {
		t.Errorf("%+v, %v", result.Sources, result.Notes)
	}
}

func TestCorruptedInputIsSeparatedAndReported(t *testing.T) {
	fill := func(row []float32, v float64) {
		copy(row, slices.Repeat([]float32{float32(v)}, len(row)))
	}
	mapSamples := func(mixture jobtest.Mixture, f func(channel, sample int, v float64) float64) {
		for i := range mixture.Rows {
			for t, v := range mixture.Row(i) {
				mixture.Row(i)[t] = float32(f(i, t, float64(v)))
			}
		}
	}
	for _, c := range []struct {
		note         string
		channelCount int
		corrupt      func(jobtest.Mixture)
	}{
		{"spike at samples 777 to 777 of ch2", 3, func(mixture jobtest.Mixture) { mixture.Row(1)[777] = 5000 }},
		{"missing values at samples 900 to 949 of ch1", 3, func(mixture jobtest.Mixture) { fill(mixture.Row(0)[900:950], math.NaN()) }},
		{"missing values at samples 5 to 5 of ch3", 3, func(mixture jobtest.Mixture) { mixture.Row(2)[5] = float32(math.Inf(-1)) }},
		{"channel ch1 was excluded from the fit (flat)", 4, func(mixture jobtest.Mixture) { fill(mixture.Row(0), 7) }},
		{"channel ch4 was excluded from the fit (missing values)", 4, func(mixture jobtest.Mixture) { fill(mixture.Row(3)[100:], math.NaN()) }},
		{"ch4 repeats ch1", 4, func(mixture jobtest.Mixture) {
			copy(mixture.Row(3), mixture.Row(0))
			mixture.Mixing.SetRow(3, mixture.Mixing.RawRowView(0))
		}},
		{"digital silence at samples 1000 to 20999", 3, func(mixture jobtest.Mixture) { mixture.Slice(1000, 21000).Clear() }},
		{"clipping", 3, func(mixture jobtest.Mixture) {
			mapSamples(mixture, func(_, _ int, v float64) float64 { return max(-2, min(2, v)) })
		}},
		{"", 3, func(mixture jobtest.Mixture) { // the predictors remove drift, so there is nothing to report
			mapSamples(mixture, func(i, t int, v float64) float64 { return v + 100 + 10*math.Sin(float64(t*(i+2))/7000) })
		}},
	} {
		mixture := jobtest.MixFamilies(t, "laplace laplace uniform", c.channelCount, 30000)
		c.corrupt(mixture)
		sir, result := mixture.Fit(t, bss.Options{})
		if notes := strings.Join(result.Notes, "\n"); slices.Min(sir) < 25 || len(result.Sources) != 3 || !strings.Contains(notes, c.note) {
			t.Errorf("%s: %d sources at %.0f dB, with notes %q", c.note, len(result.Sources), sir, notes)
		}
	}
}

func TestLowFrequencyAndSparseSourcesAreNotExcluded(t *testing.T) {
	const sampleCount = 20000
	s, err := samples.Generate([]string{"laplace", "uniform", "uniform"}, sampleCount, 1)
	if err != nil {
		t.Fatal(err)
	}
	for name, source := range map[string]func(t int) float64{
		"a sine of three cycles": func(t int) float64 { return math.Sqrt2 * math.Sin(6*math.Pi*float64(t)/sampleCount) },
		"a slow square wave":     func(t int) float64 { return float64(t/2500%2*2 - 1) },
		"a rare pulse":           func(t int) float64 { return 55 * float64(t%3000/2999) },
	} {
		for i := range sampleCount {
			s.Row(2)[i] = float32(source(i))
		}
		if sir, result := jobtest.MixSources(t, s, samples.RandomMixing(3, 3, 5, 2)).Fit(t, bss.Options{}); slices.Min(sir) < 25 || len(result.Notes) > 0 {
			t.Errorf("%s: %.0f dB, with notes %q", name, sir, result.Notes)
		}
	}
}

// A large training set is released while its detrended copy is fitted, and read again for the quality estimate.
func TestLargeTrainingSetIsEvaluatedAfterDetrending(t *testing.T) {
	SkipIfShort(t)
	const sampleCount = 600000
	s := Must(samples.Generate(slices.Repeat([]string{"laplace"}, 9), sampleCount, 1))
	for i := range sampleCount {
		s.Row(0)[i] = float32(math.Sqrt2 * math.Sin(10*math.Pi*float64(i)/sampleCount))
	}
	if sir, result := jobtest.MixSources(t, s, samples.RandomMixing(10, 9, 5, 2)).Fit(t, bss.Options{}); slices.Min(sir) < 30 || result.Verdict != bss.Separated {
		t.Errorf("%.0f dB, %s: %q", sir, result.Verdict, result.Reasons)
	}
}

func TestBriefSourceInLongRecordingIsFound(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "uniform laplace uniform", 3, 1<<13)
	twoSources := jobtest.MixFamilies(t, "uniform laplace", 2, 1<<13)
	twoSources = jobtest.MixSources(t, twoSources.Block, dense.Mul(mat.DenseCopyOf(mixture.Mixing.Slice(0, 3, 0, 2)), Must(dense.Inverse(twoSources.Mixing))))
	long := series.Lazy{Description: series.Info{Channels: series.Numbered("ch", 3), Frames: 1 << 22}, Read: func(dst series.Block, startSample int) error {
		for t := range dst.Cols {
			segment := twoSources
			if (startSample+t)>>13 == 2 { // between the first two subsampled blocks
				segment = mixture
			}
			for i := range dst.Rows {
				dst.Row(i)[t] = segment.Row(i)[(startSample+t)%segment.Cols]
			}
		}
		return nil
	}}
	if _, result, err := bss.Fit(t.Context(), long, bss.Options{}); err != nil || len(result.Sources) != 3 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestDiagnosticsNameCauseOfFailure(t *testing.T) {
	for reason, mixture := range map[string]jobtest.Mixture{
		"too close to Gaussian":  jobtest.MixFamilies(t, "gaussian gaussian laplace", 3, 20000),
		"still dependent":        jobtest.MixFamilies(t, "bursty bursty uniform uniform bimodal", 3, 50000),
		"not estimated reliably": jobtest.MixFamilies(t, strings.Repeat("laplace ", 6), 6, 100),
	} {
		if _, result := mixture.Fit(t, bss.Options{}); result.Verdict == bss.Separated || !strings.Contains(strings.Join(result.Reasons, "\n"), reason) {
			t.Errorf("expected %q; got %s: %q", reason, result.Verdict, result.Reasons)
		}
	}
	_, result := jobtest.MixFamilies(t, "laplace laplace", 2, 5000).Fit(t, bss.Options{FixedSign: true})
	if result.Converged || result.Verdict == bss.Separated {
		t.Errorf("fixed-sign tanh on Laplace sources was reported as converged or separated: %+v", result)
	}
}

func TestAudioSourcesAreScaledToReferenceChannel(t *testing.T) {
	s := Must(samples.Generate([]string{"laplace", "uniform"}, 20000, 1))
	mixture := jobtest.MixSources(t, s, mat.NewDense(2, 2, []float64{0.1, -0.5, 0.02, 0.001}))
	mixture.Audio = true
	model, _, err := bss.Fit(t.Context(), mixture, bss.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := dense.Mul(model.Unmixing, mixture.Mixing); math.Abs(got.At(0, 1)/-0.5-1) > 0.02 || math.Abs(got.At(1, 0)/0.02-1) > 0.02 {
		t.Errorf("the global matrix is\n%.3f", mat.Formatted(got))
	}
}

func TestNonAudioSourcesAreStandardizedAndSorted(t *testing.T) {
	s := Must(samples.Generate([]string{"laplace", "uniform"}, 20000, 1))
	mixture := jobtest.MixSources(t, s, mat.NewDense(2, 2, []float64{1, -30, 2, 5}))
	for seed := range uint64(4) {
		model, _, err := bss.Fit(t.Context(), mixture, bss.Options{Seed: seed})
		if err != nil {
			t.Fatal(err)
		}
		if got := dense.Mul(model.Unmixing, mixture.Mixing); !mat.EqualApprox(got, mat.NewDense(2, 2, []float64{0, -1, 1, 0}), 0.03) {
			t.Errorf("seed %d: the global matrix is\n%.3f", seed, mat.Formatted(got))
		}
	}
}

func TestSeparateIsIndependentOfCoreCount(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "speech music uniform", 3, 50000)
	mixture.Audio = true
	multicore, _, _ := bss.Separate(t.Context(), mixture, bss.Options{})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	singleCore, _, err := bss.Separate(t.Context(), mixture, bss.Options{})
	if err != nil || !slices.Equal(singleCore.Data, multicore.Data) {
		t.Errorf("the sources differ: %v", err)
	}
}

func BenchmarkSeparate(b *testing.B) {
	mixture := jobtest.MixFamilies(b, "speech speech music music bursty bursty laplace uniform", 8, 120*16000)
	mixture.Audio = true
	for _, c := range []struct {
		name string
		bss.Options
	}{
		{"defaults", bss.Options{}},
		{"lsnlpca", bss.Options{Algorithm: nlpca.LeastSquares}},
		{"lsnlpca-after-oja", bss.Options{Algorithm: nlpca.LeastSquares, PCA: lmser.Oja}},
		{"nlpca", bss.Options{Algorithm: nlpca.NonlinearPCA}},
		{"bigradient", bss.Options{Algorithm: nlpca.Bigradient}},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if _, _, err := bss.Separate(b.Context(), mixture, c.Options); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestFitHandlesMixedSensorScalesAndRankDeficiency(t *testing.T) {
	// In teslas, teslas per metre and volts. No sensor type alone has enough channels.
	s, mixing := jobtest.MixSensors(1e-13, 1e-13, 1e-11, 1e-11, 1e-5, 1e-5)
	model, result, err := bss.Fit(t.Context(), s, bss.Options{})
	formattest.Must(t, err)
	var global mat.Dense
	global.Mul(model.Unmixing, mixing)
	for i := range model.Sources() {
		if row := global.RowView(i); result.Rank != 3 || mat.Norm(row, math.Inf(1)) < 0.995*mat.Norm(row, 2) {
			t.Errorf("rank %d: row %d of the global matrix is %.3f", result.Rank, i+1, global.RawRowView(i))
		}
	}
}

func TestGaussianSourcesWithDifferentSpectraAreSeparated(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "gaussian gaussian gaussian", 3, 10000)
	rng := rand.New(rand.NewPCG(1, 1))
	var sources [3]float64
	for k := range mixture.Cols {
		for i, pole := range []float64{0.8, 0.2, -0.6} {
			sources[i] = pole*sources[i] + math.Sqrt(1-pole*pole)*rng.NormFloat64()
		}
		for c := range mixture.Rows {
			mixture.Row(c)[k] = float32(floats.Dot(mixture.Mixing.RawRowView(c), sources[:]))
		}
	}
	if sir, result := mixture.Fit(t, bss.Options{}); slices.Min(sir) < 25 || result.Verdict != bss.Separated {
		t.Errorf("%.0f dB by %s: %s, %v", sir, result.Method, result.Verdict, result.Reasons)
	}
}

// A pulse train of 21% duty has an excess kurtosis of zero, like a Gaussian.
func TestPulsesAreNotTakenForGaussianNoise(t *testing.T) {
	rng, s := dense.NewRand(1), series.NewBlock(3, 10000)
	for i := range s.Rows {
		for k := range s.Cols {
			s.Row(i)[k] = float32(math.Floor(rng.Float64()+0.21) + 0.05*rng.NormFloat64())
		}
	}
	sir, result := jobtest.MixSources(t, s, samples.RandomMixing(3, 3, 5, 1)).Fit(t, bss.Options{})
	if slices.Min(sir) < 35 || result.Verdict != bss.Separated {
		t.Errorf("%s at %.0f dB, expected separated at 35 dB or more: %v", result.Verdict, sir, result.Reasons)
	}
}

// Two sensors share a slow artifact and low-level line noise, and the first also has decaying transients.
func TestLineNoiseDoesNotMisleadTheSourceModel(t *testing.T) {
	const rate = 130
	rng, s := dense.NewRand(1), series.NewBlock(2, 300*rate)
	var transient, level float64
	var artifact [2]float64
	for k := range s.Cols {
		if k%(5*rate) == 0 {
			level = 0.3 + math.Floor(rng.Float64()+0.3)
		}
		transient = 0.987*transient + math.Floor(rng.Float64()+0.3/rate)*rng.ExpFloat64()
		artifact[0] += 0.1 * (rng.NormFloat64() - artifact[0])
		artifact[1] += 0.1 * (artifact[0] - artifact[1])
		s.Row(0)[k], s.Row(1)[k] = float32(2.5*transient), float32(8*level*artifact[1])
	}
	mixture := jobtest.MixSources(t, s, mat.NewDense(2, 2, []float64{2, 1.5, 0, 1}))
	for c := range mixture.Rows {
		for k := range mixture.Cols {
			bleaching := 30 * math.Exp(-float64(k)/rate/[]float64{400, 120}[c])
			mixture.Row(c)[k] += float32(bleaching + 0.2*math.Sin(2*math.Pi*50*float64(k)/rate) + 0.08*rng.NormFloat64())
		}
	}
	if sir, result := mixture.Fit(t, bss.Options{}); slices.Min(sir) < 25 {
		t.Errorf("%s gives %.0f dB, expected at least 25", result.Method, sir)
	}
}
