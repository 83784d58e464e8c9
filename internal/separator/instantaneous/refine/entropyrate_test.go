package refine

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/entropy"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// process returns sample t of source i, given its two previous samples.
type process func(rng *rand.Rand, i, t int, previous, beforePrevious float64) float64

// generate returns sourceCount sources of unit power.
func (p process) generate(sourceCount, sampleCount int) series.Block {
	s, rng := series.NewBlock(sourceCount, sampleCount), dense.NewRand(1)
	for i := range sourceCount {
		var previous, beforePrevious float64
		for t := range sampleCount {
			previous, beforePrevious = p(rng, i, t, previous, beforePrevious), previous
			s.Row(i)[t] = float32(previous)
		}
		normalizePower(s.Row(i))
	}
	return s
}

func drawMode(rng *rand.Rand, i, _ int, previous, beforePrevious float64) float64 {
	angle := 0.13 + 0.25*float64(i)
	radius := math.Exp(-0.02 * angle)
	return 2*radius*math.Cos(angle)*previous - radius*radius*beforePrevious + rng.NormFloat64()
}

func drawLowPassedGaussian(rng *rand.Rand, _, _ int, previous, _ float64) float64 {
	return 0.9*previous + rng.NormFloat64()
}

func drawModulatedNoise(rng *rand.Rand, i, t int, _, _ float64) float64 {
	return math.Exp(0.3*math.Sin(float64(t*(i+1))/500)) * rng.NormFloat64()
}

func (m mixture) runBest() (Estimate, []float64) {
	e, err := RunBest(m.Context(), m.z, m.initial, Generic, nil)
	return e, m.measureSIR(e, err)
}

func TestEntropyRateSeparatesEachKindOfStructure(t *testing.T) {
	for name, c := range map[string]struct {
		process process
		minSIR  float64
	}{
		"modes":             {drawMode, 35},
		"changing variance": {drawModulatedNoise, 22},
		"free decay": {func(_ *rand.Rand, i, t int, _, _ float64) float64 {
			phase := (0.13 + 0.25*float64(i)) * float64(t)
			return math.Exp(-0.0005*phase) * math.Sin(phase)
		}, 45},
		"equally low-passed Laplace noise": {func(rng *rand.Rand, _, _ int, previous, _ float64) float64 {
			return 0.95*previous + rng.ExpFloat64() - rng.ExpFloat64()
		}, 28},
	} {
		if e, sir := newMixture(t, c.process.generate(4, 10000)).runBest(); slices.Min(sir) < c.minSIR || e.Kind != EntropyRate {
			t.Errorf("%s: %.0f dB by %q, expected at least %.0f", name, sir, e.Kind, c.minSIR)
		}
	}
}

func TestEqualGaussianProcessesAreUnidentifiable(t *testing.T) {
	for name, p := range map[string]process{
		"spectrum": drawLowPassedGaussian,
		"envelope": func(rng *rand.Rand, _, t int, _, _ float64) float64 {
			return math.Exp(math.Sin(float64(t)/300)) * rng.NormFloat64()
		},
	} {
		if e, _ := newMixture(t, p.generate(3, 10000)).runBest(); slices.Max(PredictSIR(e.Crosstalk)) > 10 {
			t.Errorf("equal %s: the predicted SIR is %.0f dB, expected at most 10", name, PredictSIR(e.Crosstalk))
		}
	}
}

func TestSharedWhiteNoiseDoesNotBiasModes(t *testing.T) {
	s, rng := process(drawMode).generate(4, 10000), dense.NewRand(2)
	for k := range s.Cols {
		noise := 0.1 * float32(rng.NormFloat64())
		for i := range s.Rows {
			s.Row(i)[k] += noise + 0.03*float32(rng.NormFloat64())
		}
	}
	if _, sir := newMixture(t, s).runBest(); slices.Min(sir) < 28 {
		t.Errorf("SIR is %.0f dB, expected at least 28", sir)
	}
}

func TestDelayedCopyMakesCovariancesAsymmetric(t *testing.T) {
	s := process(drawLowPassedGaussian).generate(6, 10000)
	if NewSpectra(s).isAsymmetric() {
		t.Error("independent sources are asymmetric")
	}
	kernel.AddScaled(s.SliceRows(0, 1).Slice(5, s.Cols), 1, s.SliceRows(1, 2).Slice(0, s.Cols-5))
	if !NewSpectra(s).isAsymmetric() {
		t.Error("sources with a delayed copy are symmetric")
	}
}

func TestRefinementDoesNotDegradeLogisticSources(t *testing.T) {
	logistic := process(func(rng *rand.Rand, _, _ int, _, _ float64) float64 {
		return math.Log(rng.ExpFloat64() / rng.ExpFloat64())
	})
	m := newMixture(t, logistic.generate(32, 10000))
	e, sir := m.runBest()
	if loss := stat.Mean(m.measureSIR(m.initial, nil), nil) - stat.Mean(sir, nil); loss > 0.3 || e.Kind == EntropyRate {
		t.Errorf("refinement by %q lost %.2f dB", e.Kind, loss)
	}
}

func TestPredictorMatchesAutoregression(t *testing.T) {
	y := process(drawLowPassedGaussian).generate(1, 20000).Row(0)
	c := computeLagCovariance(y)
	if direct := kernel.Dot(y[maxOrder-3:len(y)-3], y[maxOrder-7:len(y)-7]) / float64(len(y)-maxOrder); math.Abs(c[3][7]-direct) > 1e-5 {
		t.Errorf("the covariance of lags 3 and 7 is %v, expected %v", c[3][7], direct)
	}
	if a := fitPredictor(&c, len(y), 0); !floats.EqualApprox(a, []float64{1, -0.9}, 0.01) {
		t.Errorf("the predictor is %.3f, expected [1 -0.9]", a)
	}
}

func TestEstimateEntropyRateMatchesClosedForm(t *testing.T) {
	s := process(drawLowPassedGaussian).generate(2, 40000)
	w := dense.FromRows([][]float64{{0, -5}, {0.1, 0}})
	if rate, expected := EstimateEntropyRate(s, w), 2*entropy.Gaussian+math.Log(1-0.9*0.9); math.Abs(rate-expected) > 0.05 {
		t.Errorf("the entropy rate is %.3f, expected %.3f", rate, expected)
	}
	s = process(drawMode).generate(2, 10000)
	if mixed, separated := EstimateEntropyRate(s, dense.FromRows([][]float64{{1, 0.1}, {0.1, 1}})), EstimateEntropyRate(s, w); mixed <= separated {
		t.Errorf("the entropy rate is %.3f with crosstalk, and %.3f without", mixed, separated)
	}
}

func TestTemporalModelUsesOnlySupportedStructure(t *testing.T) {
	s := process(drawModulatedNoise).generate(2, 10000)
	s.SliceRows(1, 2).Copy(process(drawLowPassedGaussian).generate(1, s.Cols))
	var models [2]temporalModel
	for i := range models {
		normalizePower(s.Row(i))
		models[i].fit(truncateToBlocks(s).Row(i), new(series.Block))
	}
	a, b := models[0], models[1]
	if orderA, orderB := len(a.predictor)-1, len(b.predictor)-1; orderA != 0 || a.windowRadius == 0 || orderB != 1 || b.windowRadius != 0 {
		t.Errorf("the orders are %d and %d, and the window radii %d and %d", orderA, orderB, a.windowRadius, b.windowRadius)
	}
}

func TestLongSignalUsesAllSamplesOnlyIfAnExcerptIsImprecise(t *testing.T) {
	drawSimilarSpectra := func(rng *rand.Rand, i, _ int, previous, _ float64) float64 {
		return (0.6+0.2*float64(i))*previous + rng.NormFloat64()
	}
	drawBursts := func(rng *rand.Rand, i, t int, _, _ float64) float64 {
		return math.Exp(3*math.Sin(float64(t*(i+1))/500)) * rng.NormFloat64()
	}
	for name, c := range map[string]struct {
		process        process
		usesAllSamples bool
		minSIR         float64
	}{"similar spectra": {drawSimilarSpectra, true, 35}, "bursts": {drawBursts, false, 55}} {
		m, lastPasses, usesAllSamples := newMixture(t, c.process.generate(2, 1<<18)), 0.0, false
		sir := m.measureSIR(Run(t.Context(), m.z, m.initial, EntropyRate, func(_ *mat.Dense, passes float64) {
			usesAllSamples, lastPasses = passes-lastPasses == 1, passes
		}))
		if usesAllSamples != c.usesAllSamples || slices.Min(sir) < c.minSIR {
			t.Errorf("%s: the SIR is %.0f dB, and the last pass covered all samples: %t; expected %.0f dB and %t", name, sir, usesAllSamples, c.minSIR, c.usesAllSamples)
		}
	}
}

func TestEnvelopeWeightsMatchDefinition(t *testing.T) {
	rng, powers := dense.NewRand(1), make([]float32, 700)
	for k := range powers {
		powers[k] = float32(rng.ExpFloat64())
	}
	for _, count := range []int{5, 9, 700} {
		const radius = 4
		e, weights, meanLog := newEnvelope(powers[:count], 0), make([]float32, count), 0.0
		e.computeWeights(weights, radius)
		for k, weight := range weights {
			window := e.rms[max(0, k-radius):min(count, k+radius+1)]
			if expected := float64(len(window)-1) / (kernel.Sum(window) - float64(e.rms[k])); math.Abs(float64(weight)/expected-1) > 1e-5 {
				t.Fatalf("weight %d of %d is %v, expected %v", k, count, weight, expected)
			}
			meanLog += math.Log(float64(weight)) / float64(count)
		}
		if got := computeMeanLog(weights); math.Abs(got-meanLog) > 1e-12 {
			t.Errorf("the mean logarithm of %d weights is %v, expected %v", count, got, meanLog)
		}
	}
}

func BenchmarkSeparateModes(b *testing.B) {
	z := process(drawMode).generate(8, 100_000)
	for b.Loop() {
		initial, ok, err := NewSpectra(z).SeparateGaussian(b.Context())
		if err == nil && ok {
			_, err = Run(b.Context(), z, initial, EntropyRate, nil)
		}
		if err != nil || !ok {
			b.Fatal(ok, err)
		}
	}
}
