package online

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/series"
)

const testSampleRate = 8000

// In dominantMixing, source i is strongest in channel i.
var dominantMixing = mat.NewDense(3, 3, []float64{1, 0.6, -0.5, 0.4, -0.8, 0.3, 0.2, 0.3, 0.5})

var algorithms = []nlpca.Algorithm{"projection", nlpca.NonlinearPCA, nlpca.LeastSquares, nlpca.Bigradient}

// fixture holds a tracker and the generator of its test sources.
type fixture struct {
	*InstantaneousTracker
	t             testing.TB
	distributions string // one letter per source: b(ursty), u(niform), l(aplace), s(ine) or 2 (binary)
	seed          uint64
}

func newFixture(t testing.TB, algorithm nlpca.Algorithm, distributions string, sampleRate, timeConstant float64) *fixture {
	s := Settings{Channels: len(distributions), SampleRate: sampleRate, TimeConstantSeconds: timeConstant}
	if algorithm != "projection" {
		s.Rule = &nlpca.Settings{Algorithm: algorithm}
	}
	tracker, err := NewInstantaneousTracker(s)
	if err != nil {
		t.Fatal(err)
	}
	return &fixture{InstantaneousTracker: tracker, t: t, distributions: distributions}
}

func (fx *fixture) generateSources(seconds float64) series.Block {
	fx.seed++
	s, rng := series.NewBlock(len(fx.distributions), int(seconds*testSampleRate)), dense.NewRand(fx.seed)
	for i, distribution := range fx.distributions {
		level := 0.0
		for t := range s.Row(i) {
			var v float64
			switch distribution {
			case 'b':
				if t%(700+130*i) == 0 {
					level = math.Pow(rng.Float64(), 3) * 2.6
				}
				v = level * rng.NormFloat64()
			case 'u':
				v = (2*rng.Float64() - 1) * math.Sqrt(3)
			case 'l':
				v = (rng.ExpFloat64() - rng.ExpFloat64()) / math.Sqrt2
			case 's':
				v = math.Sqrt2 * math.Sin(0.3*float64(t*(i+1)))
			case '2':
				v = float64(2*rng.IntN(2) - 1)
			}
			s.Row(i)[t] = float32(v)
		}
	}
	return s
}

func mixSources(a *mat.Dense, s series.Block) series.Block {
	x := series.NewBlock(s.Rows, s.Cols)
	kernel.MatMul(x, dense.ToFloat32(a), s)
	return x
}

// processMixture mixes new sources by a, applies the corrupt functions to the mixture, and processes it.
// It returns the minimum over i of output i's SNR, in dB, against the image of source i in channel i.
func (fx *fixture) processMixture(a *mat.Dense, seconds float64, corrupt ...func(x series.Block)) float64 {
	s := fx.generateSources(seconds)
	y := mixSources(a, s)
	for _, f := range corrupt {
		f(y)
	}
	fx.Process(y, y)
	minSNR := math.Inf(1)
	for i := range y.Rows {
		if !kernel.IsFinite(y.Row(i)) {
			fx.t.Fatalf("output %d is not finite", i)
		}
		var signal, noise float64
		for t, v := range y.Row(i) {
			expected := a.At(i, i) * float64(s.Row(i)[t])
			signal, noise = signal+expected*expected, noise+(float64(v)-expected)*(float64(v)-expected)
		}
		minSNR = min(minSNR, 10*math.Log10(signal/noise))
	}
	return minSNR
}

func (fx *fixture) assertMinSNR(label string, got, expected float64) {
	fx.t.Helper()
	if !(got >= expected) {
		fx.t.Errorf("%s: SNR = %.1f dB, expected at least %.0f", label, got, expected)
	}
}

func newWarmedUpFixture(t testing.TB, algorithm nlpca.Algorithm, distributions string) *fixture {
	fx := newFixture(t, algorithm, distributions, testSampleRate, 2)
	fx.processMixture(dominantMixing, 6)
	return fx
}

func TestOutputsMatchSourceImages(t *testing.T) {
	for _, algorithm := range algorithms {
		for _, distributions := range []string{"bbb", "uuu", "lll", "ulb", "s2l"} {
			if testing.Short() && distributions != "ulb" {
				continue
			}
			fx := newWarmedUpFixture(t, algorithm, distributions)
			fx.assertMinSNR(fmt.Sprint(algorithm, " on ", distributions), fx.processMixture(dominantMixing, 1), 18)
			if status := fx.Status(); !status.WarmedUp || status.ChangeCount != 0 || status.RecoveryCount != 0 {
				t.Errorf("%s on %s: status = %+v, expected warmed up with no changes or recoveries", algorithm, distributions, status)
			}
		}
	}
}

func TestTrackerIsInvariantToChannelScaleAndOffset(t *testing.T) {
	a := mat.DenseCopyOf(dominantMixing)
	dense.ScaleRows(a, func(i int) float64 { return []float64{1e-12, 1, 1e9}[i] })
	offset := func(x series.Block) { kernel.Affine(x.Row(1), x.Row(1), 1, 100) }
	for _, algorithm := range algorithms[:2] {
		fx := newFixture(t, algorithm, "ulb", testSampleRate, 2)
		fx.processMixture(a, 6, offset)
		fx.assertMinSNR(string(algorithm), fx.processMixture(a, 1, offset), 18)
	}
}

// Over 180 degrees, each source passes through the other's channel.
func TestSlowRotationIsTrackedWithoutPermutation(t *testing.T) {
	for _, distributions := range []string{"bb", "uu"} {
		fx := newFixture(t, "projection", distributions, testSampleRate, 1)
		newRotation := func(degrees float64) *mat.Dense {
			sin, cos := math.Sincos(degrees * math.Pi / 180)
			return mat.NewDense(2, 2, []float64{cos, -sin, sin, cos})
		}
		fx.processMixture(newRotation(0), 3)
		var signal, crosstalk float64
		for degrees := 0.0; degrees < 180; degrees += 0.25 { // 2.5 degrees a second
			fx.processMixture(newRotation(degrees), 0.1)
			g := dense.Mul(mat.NewDense(2, 2, fx.currentWeights.Data), newRotation(degrees))
			for i := range 2 {
				direct, cross := g.At(i, i), g.At(i, 1-i)
				if signal, crosstalk = signal+direct*direct, crosstalk+cross*cross; direct < 0.2 || math.Abs(cross) > direct/4 {
					t.Fatalf("%s at %g degrees: output %d has direct gain %.3f and crosstalk gain %.3f", distributions, degrees, i, direct, cross)
				}
			}
		}
		fx.assertMinSNR(distributions, 10*math.Log10(signal/crosstalk), 20)
	}
}

func TestAbruptChangeIsDetectedAndTracked(t *testing.T) {
	changedMixing := mat.NewDense(3, 3, []float64{-0.7, -0.5, 0.1, 0.5, 1, -0.6, -0.3, 0.4, 0.9})
	for _, distributions := range []string{"bbb", "ulu"} {
		fx := newWarmedUpFixture(t, "projection", distributions)
		fx.processMixture(changedMixing, 2.5)
		fx.assertMinSNR(distributions, fx.processMixture(changedMixing, 2), 20)
		if changeCount := fx.Status().ChangeCount; changeCount != 1 {
			t.Errorf("%s: change count = %d, expected 1", distributions, changeCount)
		}
	}
}

// Each speaker is inactive for five time constants, above a noise floor.
func TestAlternatingSpeakersKeepOutputIndices(t *testing.T) {
	a, rng := mat.NewDense(2, 2, []float64{1, 0.5, 0.7, 1}), dense.NewRand(1)
	fx := newFixture(t, "projection", "bb", testSampleRate, 2)
	for turn := range 5 {
		speaker, s := turn%2, fx.generateSources(10)
		clear(s.Row(1 - speaker))
		x, noise := mixSources(a, s), s.Clone()
		fillBlock(noise, func(int) float32 { return float32(rng.NormFloat64()) })
		kernel.AddWeighted(x, 1, x, 0.02, noise, 0)
		fx.Process(x, x)
		g := dense.Mul(mat.NewDense(2, 2, fx.currentWeights.Data), a)
		if direct, crosstalk := g.At(speaker, speaker), g.At(speaker, 1-speaker); math.Abs(direct-1) > 0.1 || turn > 0 && math.Abs(crosstalk) > 0.2 {
			t.Errorf("turn %d: active speaker gain = %.2f, expected 1 ± 0.1; inactive speaker gain = %.2f, expected 0 ± 0.2", turn, direct, crosstalk)
		}
	}
}

func fillBlock(x series.Block, value func(t int) float32) {
	for i := range x.Rows {
		for t := range x.Row(i) {
			x.Row(i)[t] = value(t)
		}
	}
}

func TestBadInputDoesNotDegradeSeparation(t *testing.T) {
	rng, nan := dense.NewRand(9), float32(math.NaN())
	injectSamples := func(v float32, interval int) func(series.Block) {
		return func(x series.Block) {
			for t := 100; t < x.Cols; t += interval {
				x.Row(t % 3)[t] = v
			}
		}
	}
	faults := []struct {
		name    string
		seconds float64
		corrupt func(x series.Block)
	}{
		{"a minute of silence", 60, series.Block.Clear},
		{"sensor noise", 20, func(x series.Block) { fillBlock(x, func(int) float32 { return float32(1e-3 * rng.NormFloat64()) }) }},
		{"clicks", 3, injectSamples(1000, 1000)},
		{"clicks of 1e20", 3, injectSamples(1e20, 1000)},
		{"scattered NaN", 3, injectSamples(nan, 50)},
		{"infinities", 3, injectSamples(float32(math.Inf(-1)), 500)},
		{"only NaN", 10, func(x series.Block) { fillBlock(x, func(int) float32 { return nan }) }},
		{"a dropout", 0.3, func(x series.Block) { clear(x.Row(0)) }},
		{"a flat channel", 10, func(x series.Block) { clear(x.Row(1)) }},
		{"a channel of NaN", 10, func(x series.Block) { fillBlock(x.SliceRows(2, 3), func(int) float32 { return nan }) }},
	}
	for _, algorithm := range algorithms {
		for _, fault := range faults {
			if testing.Short() && algorithm != "projection" {
				return
			}
			fx := newWarmedUpFixture(t, algorithm, "ulb")
			baselineSNR := fx.processMixture(dominantMixing, 1)
			fx.processMixture(dominantMixing, fault.seconds, fault.corrupt)
			fx.processMixture(dominantMixing, 0.05) // the hops needed to detect that a channel has recovered
			fx.assertMinSNR(fmt.Sprint(algorithm, " after ", fault.name), fx.processMixture(dominantMixing, 0.5), min(baselineSNR-6, map[bool]float64{true: 22, false: 15}[algorithm == "projection"]))
		}
	}
}

func TestZeroInputGivesZeroOutput(t *testing.T) {
	fx := newWarmedUpFixture(t, "projection", "ulb")
	y := series.NewBlock(3, testSampleRate)
	fx.Process(y, y)
	if minimum, maximum, _ := kernel.MinMaxSum(y.Row(0)[testSampleRate/10:]); minimum != 0 || maximum != 0 {
		t.Errorf("output range = [%g, %g], expected all zeros", minimum, maximum)
	}
}

func TestFlatAndDuplicateChannelsDoNotPreventSeparation(t *testing.T) {
	for name, lastRow := range map[string][]float64{"unused": {0, 0, 0}, "repeated": {0.5, 0.3, 0}} {
		a := mat.NewDense(3, 3, append([]float64{1, 0.6, 0, 0.4, -0.8, 0}, lastRow...))
		fx := newFixture(t, "projection", "ubl", testSampleRate, 2)
		fx.processMixture(a, 6)
		g := dense.Mul(mat.NewDense(3, 3, fx.currentWeights.Data), a)
		for source := range 2 {
			if !slices.ContainsFunc(dense.ToRows(g), func(row []float64) bool {
				return math.Abs(row[source]) > 0.2 && math.Abs(row[source]) < 1.2 && math.Abs(row[1-source]) < 0.03
			}) {
				t.Errorf("%s: no output isolates source %d; W A = %.3f", name, source, dense.ToRows(g))
			}
		}
		if fx.Flat[2] != (name == "unused") || fx.Status().RecoveryCount > 0 {
			t.Errorf("%s: flat channels = %v, status = %+v", name, fx.Flat, fx.Status())
		}
	}
}

func TestTrackerRecoversFromDivergence(t *testing.T) {
	for _, algorithm := range algorithms {
		fx := newWarmedUpFixture(t, algorithm, "ulb")
		switch updater := fx.updater.(type) {
		case *iterativeProjection:
			updater.v[1].Data[0] = math.NaN()
		case *learningRule:
			updater.learner.Weights().Set(0, 0, math.Inf(1))
		}
		fx.processMixture(dominantMixing, 4)
		fx.assertMinSNR(string(algorithm), fx.processMixture(dominantMixing, 1), 18)
		if n := fx.Status().RecoveryCount; n != 1 {
			t.Errorf("%s: recovery count = %d, expected 1", algorithm, n)
		}
	}
}

func TestArbitraryInputGivesFiniteOutput(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		fx := newFixture(t, rapid.SampledFrom(algorithms).Draw(rt, "method"), "ulb", 500, 1)
		for range rapid.IntRange(1, 8).Draw(rt, "intervalCount") {
			gains := rapid.SliceOfN(rapid.SampledFrom([]float64{0, 1e-40, 1e-20, 1, 1, 1e20, 1e38, math.NaN()}), 3, 3).Draw(rt, "gains")
			a := mat.DenseCopyOf(dominantMixing)
			dense.ScaleRows(a, func(i int) float64 { return gains[i] })
			fx.processMixture(a, 0.06)
		}
	})
}

func TestLongRunKeepsAllocationBoundedAndSNRHigh(t *testing.T) {
	const sampleRate = 100
	hours := 3
	if testing.Short() {
		hours = 1
	}
	for _, algorithm := range algorithms {
		fx := newFixture(t, algorithm, "ulb", sampleRate, 60)
		x := mixSources(dominantMixing, fx.generateSources(3600*sampleRate/testSampleRate))
		y := x.Clone()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range hours {
			fx.Process(y, x)
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<16 {
			t.Errorf("%s allocated %d bytes", algorithm, after.TotalAlloc-before.TotalAlloc)
		}
		fx.assertMinSNR(string(algorithm), fx.processMixture(dominantMixing, 1), 15)
	}
}
