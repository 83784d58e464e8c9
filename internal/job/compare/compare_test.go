package compare_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func newLeastSquaresOptions(nonlinearities ...string) bss.CompareOptions {
	return bss.CompareOptions{Algorithms: []nlpca.Algorithm{nlpca.LeastSquares}, Nonlinearities: nonlinearities}
}

// generateMixture returns an instantaneous mixture, and its sources.
func generateMixture(t testing.TB, sampleCount int, families ...string) (mixture, sources series.Signal) {
	t.Helper()
	var err error
	if sources.Block, err = samples.Generate(families, sampleCount, 1); err != nil {
		t.Fatal(err)
	}
	mixed, err := samples.Mix(sources, samples.RandomMixing(len(families), len(families), 5, 1))
	if err == nil {
		mixture, err = series.Load(t.Context(), mixed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return mixture, sources
}

func mustCompare(t testing.TB, r, reference series.Reader, o bss.CompareOptions) *bss.Comparison {
	t.Helper()
	c, err := bss.Compare(t.Context(), r, reference, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func mustCompareFamilies(t *testing.T, s bss.Synthetic, o bss.CompareOptions) *bss.Comparison {
	t.Helper()
	c, err := bss.CompareFamilies(t.Context(), s, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func findRow(c *bss.Comparison, nonlinearity string) bss.Ranked {
	return c.Rows[slices.IndexFunc(c.Rows, func(r bss.Ranked) bool { return r.Nonlinearity == nonlinearity })]
}

// The crosstalk between two identically distributed sources is (V/2 + 1/4) / N (Tichavský, Koldovský and Oja 2006).
func TestCompareAgreesWithAsymptoticError(t *testing.T) {
	const n, sampleCount = 8, 10000
	for family, variance := range map[string]map[string]float64{"uniform": {"cube": 3.0 / 7, "tanh": 0.69}, "laplace": {"cube": 6, "tanh": 2.02}} {
		c := mustCompareFamilies(t, bss.Synthetic{Families: slices.Repeat([]string{family}, n), Length: sampleCount}, newLeastSquaresOptions("tanh", "cube"))
		for g, v := range variance {
			expected, row := -10*math.Log10((n-1)*(v/2+0.25)/sampleCount), findRow(c, g)
			if math.Abs(float64(row.SIR)-expected) > 2 || math.Abs(float64(row.PredictedSIR)-expected) > 2 {
				t.Errorf("%s, %s: measured %v and predicted %v dB, expected %.1f", family, g, row.SIR, row.PredictedSIR, expected)
			}
		}
		if variance[c.Rows[0].Nonlinearity] > variance[c.Rows[1].Nonlinearity] {
			t.Errorf("%s: %s was ranked first", family, c.Rows[0].Name())
		}
	}
}

func TestCompareSIRMatchesSeparatedSignals(t *testing.T) {
	mixture, sources := generateMixture(t, 20000, "uniform", "laplace", "sine")
	o := newLeastSquaresOptions("cube")
	o.Trials = 1
	row := mustCompare(t, mixture, sources, o).Rows[0]
	separated, _, err := bss.Separate(t.Context(), mixture, bss.Options{Algorithm: row.Algorithm, Nonlinearity: row.Nonlinearity})
	if err != nil {
		t.Fatal(err)
	}
	scores, err := metrics.Evaluate(t.Context(), sources, separated, metrics.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var mean metrics.Decibels
	for _, s := range scores.Sources {
		mean += s.SISDR / 3
	}
	if math.Abs(float64(row.SIR-mean)) > 0.3 || row.Agreement.Defined() {
		t.Errorf("got %+v, but the separated signals score %v dB", row, mean)
	}
	if last := row.Curve[len(row.Curve)-1]; math.Abs(last.SIR-float64(row.SIR)) > 1e-6 || last.SIR <= row.Curve[0].SIR {
		t.Errorf("the curve %v does not rise to %v", row.Curve, row.SIR)
	}
}

func TestCompareDetectsFixedSignTanhFailureWithoutReference(t *testing.T) {
	mixture, _ := generateMixture(t, 40000, "speech", "speech", "laplace")
	o := newLeastSquaresOptions("tanh", "y-tanh")
	o.FixedSign, o.Trials = true, 2
	c := mustCompare(t, mixture, nil, o)
	good, bad := c.Rows[0], c.Rows[1]
	if c.Recommendation != "algorithm=lsnlpca nonlinearity=y-tanh fixed-sign" || good.PredictedSIR < 25 || bad.PredictedSIR > 5 {
		t.Errorf("recommends %q, at %v against %v dB", c.Recommendation, good.PredictedSIR, bad.PredictedSIR)
	}
	if c.Measured || good.SIR.Defined() || !(good.Agreement > 40) || good.FailureRate != 0 || bad.FailureRate != 1 {
		t.Errorf("got %+v and %+v", good, bad)
	}
}

func TestCompareReportsStabilityOfKnownDensities(t *testing.T) {
	c := mustCompareFamilies(t, bss.Synthetic{Families: []string{"laplace", "uniform"}}, newLeastSquaresOptions("tanh", "y-tanh"))
	for i, expected := range []float64{-0.15, 0.13} {
		if s := c.Sources[i]; math.Abs(s.Stability[0].Value-expected) > 0.02 || math.Abs(s.Stability[1].Value+expected) > 0.02 {
			t.Errorf("%s has %v, expected %g for tanh and its opposite for y-tanh", s.Name, s.Stability, expected)
		}
	}
	if c.Rows[1].Rank != 1 || !strings.Contains(c.Advice, "tie") {
		t.Errorf("tanh and y-tanh differ by a linear term, and should tie: %s", c.Advice)
	}
}

func TestCompareRanksTanhAboveCubeWithOutliers(t *testing.T) {
	c := mustCompareFamilies(t, bss.Synthetic{Families: []string{"laplace"}, Outliers: 0.0002}, newLeastSquaresOptions("cube", "tanh"))
	if tanh, cube := findRow(c, "tanh"), findRow(c, "cube"); tanh.SIR < cube.SIR+10 || cube.Rank != 2 {
		t.Errorf("tanh has %v dB and the cube %v", tanh.SIR, cube.SIR)
	}
}

func TestCompareReportsDivergenceAsFailedRow(t *testing.T) {
	mixture, _ := generateMixture(t, 2000, "uniform", "laplace")
	o := newLeastSquaresOptions("tanh")
	o.Custom = []nlpca.Nonlinearity{{Name: "=diverging", Eval: func(float64) (float64, float64) { return math.Inf(1), 0 }}}
	c := mustCompare(t, mixture, nil, o)
	if last := c.Rows[1]; c.Rows[0].Failed || !last.Failed || last.Error == "" || last.FailureRate != 1 || last.Score().Defined() {
		t.Errorf("got %+v", c.Rows)
	}
	if _, err := json.Marshal(c); err != nil {
		t.Error(err)
	}
	var text bytes.Buffer
	if err := c.WriteCSV(&text); err != nil {
		t.Fatal(err)
	}
	if table, err := csv.NewReader(&text).ReadAll(); err != nil || len(table) != 3 || table[2][2] == "=diverging" || table[2][5] != "" {
		t.Errorf("got %q, %v", table, err)
	}
}

func TestCompareIsInvariantToReferenceGainOrderAndMissingSamples(t *testing.T) {
	mixture, sources := generateMixture(t, 10000, "uniform", "laplace", "sine")
	expected := mustCompare(t, mixture, sources, newLeastSquaresOptions("tanh")).Rows[0].SIR
	for i := range sources.Row(0) {
		sources.Row(0)[i] = 3 - 1000*sources.Row(0)[i]
	}
	sources.Row(1)[500] = float32(math.NaN())
	reference := series.Section(series.Select(sources, []int{2, 0, 1}), 0, 9000)
	if got := mustCompare(t, mixture, reference, newLeastSquaresOptions("tanh")).Rows[0].SIR; math.Abs(float64(got-expected)) > 0.1 {
		t.Errorf("got %v dB, expected %v", got, expected)
	}
}

func TestCompareRejectsInvalidReference(t *testing.T) {
	mixture, sources := generateMixture(t, 5000, "uniform", "laplace")
	for expected, reference := range map[string]series.Reader{
		"explains only": series.Section(sources, 100, 5000),
		"two or more":   series.Select(sources, []int{0}),
		"repeat others": series.Select(sources, []int{0, 1, 0}),
	} {
		if _, err := bss.Compare(t.Context(), mixture, reference, newLeastSquaresOptions("tanh")); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestCompareStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := newLeastSquaresOptions("tanh", "cube")
	o.Progress = func(string, float64) { cancel() }
	if _, err := bss.CompareFamilies(ctx, bss.Synthetic{Length: 2000}, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestComparePredictsSIRWithSensorNoise(t *testing.T) {
	SkipIfShort(t)
	o := bss.CompareOptions{Algorithms: []nlpca.Algorithm{"auto"}, Nonlinearities: []string{"auto", "density", "tanh", "cube"}, Trials: 1}
	for seed := range uint64(4) {
		sources := samples.Recordings()
		mixed, err := samples.Mix(sources, samples.RandomMixing(4, 4, 5, seed))
		if err == nil {
			mixed, err = samples.AddNoise(t.Context(), mixed, -25, seed)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range mustCompare(t, mixed, sources, o).Rows {
			if math.Abs(float64(row.PredictedSIR-row.SIR)) > 2.5 {
				t.Errorf("seed %d, %s: predicted %v dB, and measured %v", seed, row.Name(), row.PredictedSIR, row.SIR)
			}
		}
	}
}

// The confidence intervals of identically distributed recordings must cover their mean SIR, without being much wider than necessary.
func TestCompareConfidenceIntervalCoversSamplingError(t *testing.T) {
	SkipIfShort(t)
	const recordingCount = 60
	o := bss.CompareOptions{Algorithms: []nlpca.Algorithm{nlpca.Newton}, Nonlinearities: []string{"tanh"}, Trials: 1}
	for _, n := range []int{3, 8} {
		var sirs, margins []float64
		for seed := range uint64(recordingCount) {
			sources, err := samples.Generate(slices.Repeat([]string{"laplace"}, n), 4000, seed)
			if err != nil {
				t.Fatal(err)
			}
			row := mustCompare(t, series.Signal{Block: sources}, series.Signal{Block: sources}, o).Rows[0]
			sirs, margins = append(sirs, float64(row.SIR)), append(margins, float64(row.High-row.Low)/2)
		}
		mean, deviation := stat.MeanStdDev(sirs, nil)
		coveredCount := 0
		for k, sir := range sirs {
			if math.Abs(sir-mean) < margins[k] {
				coveredCount++
			}
		}
		if margin := stat.Mean(margins, nil); coveredCount < 0.9*recordingCount || margin > 3*deviation {
			t.Errorf("%d sources: %d of %d intervals cover the mean; they are ± %.1f dB, and the deviation is %.1f", n, coveredCount, recordingCount, margin, deviation)
		}
	}
}

func TestComparePrunesInferiorCandidatesAndKeepsRecommendation(t *testing.T) {
	SkipIfShort(t)
	expected := map[string]int{"nlpca/cube": 3, "lsnlpca/cube": 3, "bigradient/cube": 3, "nlpca/skew": 1, "lsnlpca/skew": 1, "bigradient/skew": 1}
	for _, sourceCount := range []int{3, 9} {
		mixture, sources := generateMixture(t, 2000, slices.Repeat([]string{"uniform"}, sourceCount)...)
		c := mustCompare(t, mixture, sources, bss.CompareOptions{Nonlinearities: []string{"skew", "cube"}})
		got := map[string]int{}
		for _, row := range c.Rows {
			got[row.Name()] = row.Trials
		}
		if !maps.Equal(got, expected) || !strings.Contains(c.Recommendation, "cube") {
			t.Errorf("%d sources: ran %v, and recommends %q", sourceCount, got, c.Recommendation)
		}
	}
}

func TestCompareReportsGainOfDefaultMethod(t *testing.T) {
	mixture, sources := generateMixture(t, 5000, "uniform", "uniform", "uniform")
	c := mustCompare(t, mixture, sources, bss.CompareOptions{Algorithms: []nlpca.Algorithm{"auto"}, Nonlinearities: []string{"skew", "tanh", "auto"}, Trials: 1})
	tanh := findRow(c, "tanh").SIR
	expected := fmt.Sprintf("is auto with tanh, at %v dB. The default fits a nonlinearity to each source, which adds %v dB.", tanh, findRow(c, "auto").SIR-tanh)
	if !strings.Contains(c.Advice, expected) || !strings.HasPrefix(c.Advice, "The best is the default") {
		t.Errorf("got %q, expected %q", c.Advice, expected)
	}
}

func BenchmarkCompare(b *testing.B) {
	mixture, _ := generateMixture(b, 10*samples.Rate, "speech", "speech", "music", "music")
	mixture.Audio, mixture.Rate = true, samples.Rate
	for b.Loop() {
		mustCompare(b, mixture, nil, bss.CompareOptions{})
	}
}
