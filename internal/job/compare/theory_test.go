package compare

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
)

func newDistributions(t *testing.T, families ...string) (sources []distribution) {
	t.Helper()
	for _, family := range families {
		d, ok := newDistribution(family)
		if !ok {
			t.Fatalf("%s has no distribution", family)
		}
		sources = append(sources, d)
	}
	return sources
}

func TestDistributionsDescribeTheGeneratedFamilies(t *testing.T) {
	const sampleCount = 200_000
	families := []string{"uniform", "laplace", "exponential", "bimodal", "binary", "student", "gaussian"}
	x, err := samples.Generate(families, sampleCount, 1)
	if err != nil {
		t.Fatal(err)
	}
	for i, d := range newDistributions(t, families...) {
		empirical := distribution{weights: slices.Repeat([]float64{1.0 / sampleCount}, sampleCount)}
		for _, y := range x.Row(i) {
			empirical.points = append(empirical.points, float64(y))
		}
		stability, variance := d.computeMoments(nlpca.Gauss)
		if expected, expectedVariance := empirical.computeMoments(nlpca.Gauss); math.Abs(stability-expected) > 0.005 || math.Abs(variance-expectedVariance) > 0.003 {
			t.Errorf("%s: got the moments %.4f and %.4f, expected %.4f and %.4f", families[i], stability, variance, expected, expectedVariance)
		}
		if fitted := refine.FitScore(x.Row(i)).Information; math.Abs(fitted/d.fisherInformation-1) > 0.06 && (!math.IsInf(d.fisherInformation, 1) || fitted < 10) {
			t.Errorf("%s: got the Fisher information %.3f, but the fitted score has %.3f", families[i], d.fisherInformation, fitted)
		}
	}
}

func TestTheoryMatchesClosedForms(t *testing.T) {
	cube, undefined := nlpca.Settings{Nonlinearity: nlpca.Cube}, math.NaN()
	for _, test := range []struct {
		families                    []string
		rule                        nlpca.Settings
		boundVariance, ruleVariance float64 // N times the mean crosstalk
	}{
		{[]string{"laplace", "laplace"}, cube, 2.0 / 3, 6.0/2 + 0.25},
		{[]string{"uniform", "uniform"}, cube, undefined, 3.0/7/2 + 0.25},
		{[]string{"uniform", "uniform"}, nlpca.Settings{Nonlinearity: nlpca.Cube, FixedSign: true}, undefined, undefined},
		{[]string{"binary", "gaussian"}, cube, (0 + 1) / 2.0, (6.0/4 + 10.0/4) / 2},
		{[]string{"student", "student"}, cube, 1.25 / (1.25*1.25 - 1), undefined},
		{[]string{"gaussian", "gaussian"}, cube, undefined, undefined},
		{[]string{"laplace", "laplace"}, nlpca.Settings{Nonlinearity: nlpca.Skew}, 2.0 / 3, undefined},
	} {
		sources := newDistributions(t, test.families...)
		for name, pair := range map[string][2]float64{
			"bound":          {float64(computeCramerRaoSIR(sources, 1000)), test.boundVariance},
			"asymptotic SIR": {float64(computeAsymptoticSIR(sources, 1000, test.rule)), test.ruleVariance},
		} {
			if got, expected := pair[0], 30-10*math.Log10(pair[1]); math.IsNaN(got) != math.IsNaN(expected) || math.Abs(got-expected) > 0.01 {
				t.Errorf("%v with %s: got the %s %.2f dB, expected %.2f", test.families, test.rule.Nonlinearity.Name, name, got, expected)
			}
		}
	}
}

func TestMeasuredSIRApproachesTheory(t *testing.T) {
	if testing.Short() {
		t.Skip("needs many trials")
	}
	o := Options{Algorithms: []nlpca.Algorithm{nlpca.LeastSquares, nlpca.Newton}, Nonlinearities: []string{"tanh", "y*exp(-y^2/2)"}, Trials: 30}
	for _, families := range [][]string{{"laplace"}, {"uniform", "laplace", "bimodal", "exponential"}} {
		result, err := RankOnSynthetic(t.Context(), Synthetic{Families: families, Length: 5000}, o)
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range result.Rows {
			t.Log(row.Name(), row.PooledSIR, row.AsymptoticSIR)
			if !(math.Abs(float64(row.PooledSIR-row.AsymptoticSIR)) < 1 && row.AsymptoticSIR < result.CramerRaoSIR) {
				t.Errorf("%v, %s: measured %v dB, against %v in theory and a bound of %v", families, row.Name(), row.PooledSIR, row.AsymptoticSIR, result.CramerRaoSIR)
			}
		}
	}
}
