package compare_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

func newSweepOptions(name string, values ...string) bss.CompareOptions {
	return bss.CompareOptions{Algorithms: []nlpca.Algorithm{nlpca.Newton}, Nonlinearities: []string{"tanh"}, Trials: 2, Sweep: bss.Sweep{Name: name, Values: values}}
}

func TestSweptRowsEqualSeparateComparisons(t *testing.T) {
	families := []string{"laplace"}
	for name, test := range map[string]struct {
		values  []string
		signals bss.Synthetic // at the last value
	}{
		"length":   {[]string{"8000", "2e3"}, bss.Synthetic{Families: families, Length: 2000}},
		"noise":    {[]string{"-60", "-5"}, bss.Synthetic{Families: families, Length: 3000, Noise: new(-5.0)}},
		"outliers": {[]string{"0", "0.01"}, bss.Synthetic{Families: families, Length: 3000, Outliers: 0.01}},
	} {
		swept := mustCompareFamilies(t, bss.Synthetic{Families: families, Length: 3000}, newSweepOptions(name, test.values...))
		expected := mustCompareFamilies(t, test.signals, newSweepOptions(""))
		first, last := swept.Rows[0], swept.Rows[1]
		if last.SIR != expected.Rows[0].SIR || last.CramerRaoSIR != expected.CramerRaoSIR || last.SIR > first.SIR-2 || last.Rank != 1 {
			t.Errorf("%s: got %v and %v dB, expected %v for the last", name, first.SIR, last.SIR, expected.Rows[0].SIR)
		}
		if swept.CramerRaoSIR.Defined() == (name == "length") || last.AsymptoticSIR.Defined() != (name == "length") {
			t.Errorf("%s: got the bound %v and the asymptotic SIR %v", name, swept.CramerRaoSIR, last.AsymptoticSIR)
		}
		if table := swept.Table(); table[0][len(table[0])-1] != name || table[1][len(table[0])-1] != test.values[0] {
			t.Errorf("%s: got the table %q", name, table)
		}
	}
}

func TestSweepOfLengthTruncatesARecording(t *testing.T) {
	mixture, sources := generateMixture(t, 16000, slices.Repeat([]string{"uniform"}, 6)...)
	c := mustCompare(t, mixture, sources, newSweepOptions("length", "1000", "16000"))
	if gain := float64(c.Rows[1].SIR - c.Rows[0].SIR); math.Abs(gain-12) > 4 || c.Rows[0].Sweep["length"] != 1000.0 {
		t.Errorf("16 times the samples add %.1f dB, expected 12; the first row is at %v", gain, c.Rows[0].Sweep)
	}
	if _, err := bss.Compare(t.Context(), mixture, nil, newSweepOptions("length", "16001")); err == nil || !strings.Contains(err.Error(), "only 16000 samples") {
		t.Errorf("got %v for a length beyond the recording", err)
	}
}

func TestSweepOfAnOptionRecommendsItsBestValue(t *testing.T) {
	o := newSweepOptions("learning-rate", "1e-9", "0.003")
	o.Algorithms, o.Online, o.MaxPasses, o.Trials = []nlpca.Algorithm{nlpca.NonlinearPCA}, true, 20, 1
	c := mustCompareFamilies(t, bss.Synthetic{Families: []string{"uniform", "uniform", "uniform"}, Length: 2000}, o)
	if !strings.Contains(c.Answer, "learning-rate=0.003") || c.Recommended().SIR < c.Rows[0].SIR+10 {
		t.Errorf("got %q, with %v dB against %v", c.Answer, c.Recommended().SIR, c.Rows[0].SIR)
	}
	c = mustCompareFamilies(t, bss.Synthetic{Length: 2000}, newSweepOptions("pca", "eig", "oja"))
	if !strings.HasSuffix(c.Rows[1].Flags, "pca=oja") || strings.Contains(c.Rows[0].Flags, "pca") || !strings.Contains(c.Default, "PCA by") || c.Recommendation != c.Rows[0].Flags {
		t.Errorf("got the flags %q and %q, and the default %q", c.Rows[0].Flags, c.Rows[1].Flags, c.Default)
	}
}

func TestInvalidSweepsAreInvalidOptions(t *testing.T) {
	for expected, o := range map[string]bss.CompareOptions{
		"choose from length, noise": newSweepOptions("size", "1"),
		"has 0 values":              newSweepOptions("noise"),
		"length=1.5, the value":     newSweepOptions("length", "1.5"),
		"from 30 to 250000":         newSweepOptions("length", "1000", "5"),
		"not a finite number":       newSweepOptions("noise", "nan"),
		"from 0 to 1":               newSweepOptions("outliers", "2"),
		"repeated":                  newSweepOptions("noise", "-10", "-1e1"),
		"must be positive":          newSweepOptions("learning-rate", "0"),
		"newton has no":             newSweepOptions("batch-size", "100"),
		`unknown pca "svd"`:         newSweepOptions("pca", "svd"),
	} {
		_, err := bss.CompareFamilies(t.Context(), bss.Synthetic{}, o)
		if optionErr, ok := errors.AsType[*option.Error](err); !ok || !optionErr.Invalid || optionErr.Name != "sweep" || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an invalid sweep with %q", err, expected)
		}
	}
}
