package metrics_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func generateNoise(channels, sampleCount int) series.Signal {
	return series.Signal{Block: must(samples.Generate(slices.Repeat([]string{"laplace"}, channels), sampleCount, 1))}
}

// simulateEstimates returns noisy estimates in reverse order, with the other sources at crosstalkGain.
func simulateEstimates(s series.Reader, crosstalkGain, noiseDB float64) series.Signal {
	n := len(s.Info().Channels)
	mixing := dense.FromFunc(n, n, func(i, j int) float64 {
		if i+j == n-1 {
			return -1
		}
		return crosstalkGain
	})
	ctx := context.Background()
	return must(series.Load(ctx, must(samples.AddNoise(ctx, must(samples.Mix(s, mixing)), noiseDB, 1))))
}

func mustEvaluate(t testing.TB, references, estimates series.Reader) *metrics.Evaluation {
	t.Helper()
	e, err := metrics.Evaluate(t.Context(), references, estimates, metrics.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func assertNear(t *testing.T, name string, got metrics.Decibels, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)-expected) <= tolerance) {
		t.Errorf("%s is %.4f dB, expected %.4f", name, float64(got), expected)
	}
}

func assertNote(t *testing.T, e *metrics.Evaluation, expected string) {
	t.Helper()
	if !strings.Contains(strings.Join(e.Notes, "\n"), expected) {
		t.Errorf("notes %q do not contain %q", e.Notes, expected)
	}
}

// padRow returns row i as float64, with Taps zeros at each end.
func padRow(s series.Signal, i int) []float64 {
	out := make([]float64, s.Cols+2*metrics.Taps)
	for t, v := range s.Row(i) {
		out[metrics.Taps+t] = float64(v)
	}
	return out
}

// projectDirectly is the reference implementation: it solves the dense normal equations and filters the references.
func projectDirectly(t *testing.T, estimate []float64, references ...[]float64) []float64 {
	getDelayed := func(k int) []float64 {
		x, delay := references[k/metrics.Taps], k%metrics.Taps
		return x[metrics.Taps-delay : len(x)-delay]
	}
	n := len(references) * metrics.Taps
	gram, correlation := mat.NewSymDense(n, nil), mat.NewVecDense(n, nil)
	for a := range n {
		correlation.SetVec(a, floats.Dot(getDelayed(a), estimate))
		for b := range a + 1 {
			if a%metrics.Taps > 0 && b%metrics.Taps > 0 {
				gram.SetSym(a, b, gram.At(a-1, b-1))
			} else {
				gram.SetSym(a, b, floats.Dot(getDelayed(a), getDelayed(b)))
			}
		}
	}
	var cholesky mat.Cholesky
	var weights mat.VecDense
	if !cholesky.Factorize(gram) || cholesky.SolveVecTo(&weights, correlation) != nil {
		t.Fatal("the normal equations are singular")
	}
	out := make([]float64, len(estimate))
	for k := range n {
		floats.AddScaled(out, weights.AtVec(k), getDelayed(k))
	}
	return out
}

func TestEvaluateMatchesDirectProjection(t *testing.T) {
	s := series.Signal{Block: samples.Recordings().SliceRows(0, 2).Slice(5000, 15000)}
	y := must(series.Load(t.Context(), must(samples.Convolve(simulateEstimates(s, 0.1, -25), []series.Block{
		series.FromRows([]float32{1, 0, 0.5}, []float32{0, 0, 0.1}), series.FromRows([]float32{0, 0, 0}, []float32{1, -0.3, 0}),
	}))))
	got := mustEvaluate(t, s, y).Sources[0]
	estimate := padRow(y, 1)[metrics.Taps:]
	target, projected := projectDirectly(t, estimate, padRow(s, 0)), projectDirectly(t, estimate, padRow(s, 0), padRow(s, 1))
	computeRatioDB := func(part, total []float64) float64 {
		return 20 * math.Log10(floats.Norm(part, 2)/floats.Distance(total, part, 2))
	}
	assertNear(t, "SDR", got.SDR, computeRatioDB(target, estimate), 1e-4)
	assertNear(t, "SIR", got.SIR, computeRatioDB(target, projected), 1e-4)
	assertNear(t, "SAR", got.SAR, computeRatioDB(projected, estimate), 1e-4)
	r := stat.Correlation(padRow(s, 0)[metrics.Taps:][:s.Cols], estimate[:s.Cols], nil)
	assertNear(t, "SI-SDR", got.SISDR, 10*math.Log10(r*r/(1-r*r)), 1e-4)
}

func TestEvaluateFindsPermutationAndCrosstalk(t *testing.T) {
	n := 18
	if testing.Short() {
		n = 3
	}
	s := generateNoise(n, 60000)
	for i, score := range mustEvaluate(t, s, simulateEstimates(s, 0.01, -70)).Sources {
		if score.Estimate != n-1-i {
			t.Errorf("reference %d got estimate %d", i, score.Estimate)
		}
		assertNear(t, "SIR", score.SIR, 40-10*math.Log10(float64(n-1)), 0.2)
		assertNear(t, "target level", score.Crosstalk[i], 0, 0)
		assertNear(t, "crosstalk", score.Crosstalk[(i+1)%n], -40, 0.1)
	}
}

func TestPerfectEstimatesScoreLimit(t *testing.T) {
	s := samples.Recordings()
	for _, score := range mustEvaluate(t, s, s).Sources {
		assertNear(t, "minimum metric", min(score.SDR, score.SIR, score.SAR, score.SISDR), metrics.Limit, 0)
	}
}

func TestSilentOrDuplicateReferenceDoesNotAffectOtherScores(t *testing.T) {
	s := series.Signal{Block: samples.Recordings().SliceRows(0, 2).Slice(0, 40000)}
	y := simulateEstimates(s, 0.1, -40)
	expected := mustEvaluate(t, s, y).Sources[1]
	for note, extra := range map[string][]float32{"is silent": make([]float32, s.Cols), "the same signal": s.Row(0)} {
		e := mustEvaluate(t, series.Signal{Block: series.FromRows(s.Row(0), extra, s.Row(1))}, y)
		assertNote(t, e, note)
		assertNear(t, note+": SIR", e.Sources[2].SIR, float64(expected.SIR), 0.01)
		assertNear(t, note+": SAR", e.Sources[2].SAR, float64(expected.SAR), 0.01)
		assertNear(t, note+": crosstalk", max(e.Sources[2].Crosstalk[0], -20), -20, 1)
		if encoded := string(must(json.Marshal(e.Sources))); strings.Count(encoded, `"sdr_db":null`) != 1 {
			t.Errorf("%s: one score should be null in %s", note, encoded)
		}
	}
}

func TestEvaluateAcceptsUnequalCountsAndLengths(t *testing.T) {
	s := generateNoise(3, 30000)
	y := simulateEstimates(s, 0, -20)
	singleReference := mustEvaluate(t, series.Select(s, []int{0}), series.Section(y, 0, 25000))
	assertNote(t, singleReference, "the first 25000")
	assertNear(t, "SI-SDR", singleReference.Sources[0].SISDR, 20, 0.2)
	if score := singleReference.Sources[0]; score.Estimate != 2 || score.SIR.Defined() {
		t.Errorf("single reference: got %+v, expected estimate 2 and an undefined SIR", score)
	}
	singleEstimate := mustEvaluate(t, s, series.Select(y, []int{1}))
	assertNote(t, singleEstimate, "no estimate is left for reference ch3")
	assertNear(t, "SI-SDR", singleEstimate.Sources[1].SISDR, 20, 0.2)
}

func TestEvaluateExcludesMissingSamples(t *testing.T) {
	s := generateNoise(2, 30000)
	y := simulateEstimates(s, 0, -30)
	copy(y.Row(0)[8000:], slices.Repeat([]float32{float32(math.NaN())}, 3000))
	e := mustEvaluate(t, s, y)
	assertNote(t, e, "3000 samples are missing")
	assertNear(t, "SDR", e.Sources[1].SDR, 30, 0.3)
}

func TestEvaluateScoresDegenerateSignals(t *testing.T) {
	for name, s := range map[string]series.Block{
		"tones":      must(samples.Generate([]string{"sine", "sine", "square"}, 20000, 1)),
		"very short": generateNoise(3, 40).Block,
	} {
		s := series.Signal{Block: s}
		for _, score := range mustEvaluate(t, s, simulateEstimates(s, 0, -30)).Sources {
			if !(score.SDR > 27 && score.SIR > 27 && score.SAR > 27) {
				t.Errorf("%s: %+v", name, score)
			}
		}
	}
}

func TestEvaluateRejectsInvalidInput(t *testing.T) {
	s := generateNoise(1, 10).Block
	for expected, pair := range map[string][2]series.Signal{
		"at 8000 Hz":         {{Block: s, Rate: 8000}, {Block: s, Rate: 16000}},
		"nothing to compare": {{Block: s}, {Block: s.Slice(0, 0)}},
		"1 to 128":           {{Block: s}, generateNoise(129, 10)},
	} {
		if _, err := metrics.Evaluate(t.Context(), pair[0], pair[1], metrics.Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := metrics.Evaluate(ctx, generateNoise(1, 10), generateNoise(1, 10), metrics.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, expected context.Canceled", err)
	}
}

func TestDecibelsJSONRoundTrip(t *testing.T) {
	var decoded []metrics.Decibels
	encoded := must(json.Marshal([]metrics.Decibels{-0.01, metrics.Decibels(math.NaN()), 3.26}))
	if err := json.Unmarshal(encoded, &decoded); err != nil || fmt.Sprint(decoded) != "[0.0 - 3.3]" {
		t.Errorf("%s was decoded as %v, error %v", encoded, decoded, err)
	}
}

func BenchmarkEvaluate(b *testing.B) {
	for _, n := range []int{4, 64} {
		b.Run(fmt.Sprint(n, "x160000"), func(b *testing.B) {
			s := generateNoise(n, 160000)
			y := simulateEstimates(s, 0.1, -30)
			for b.Loop() {
				mustEvaluate(b, s, y)
			}
		})
	}
}
