package compare

import (
	"strings"
	"testing"

	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

func newRow(name string, rank int, sir metrics.Decibels) Row {
	algorithm, nonlinearity, _ := strings.Cut(name, "/")
	return Row{
		Algorithm: nlpca.Algorithm(algorithm), Nonlinearity: nonlinearity, Fitted: algorithm == "auto", Rank: rank, SIR: sir,
		Flags: "algorithm=" + algorithm + " nonlinearity=" + nonlinearity,
	}
}

func TestRecommendPrefersTheDefaultInATie(t *testing.T) {
	for _, test := range []struct {
		rows                           []Row
		readSettings                   []option.Setting
		expectedAnswer, expectedAdvice string
	}{
		{[]Row{newRow("auto/density", 1, 40.1), newRow("auto/auto", 1, 40), newRow("nlpca/tanh", 3, 35)}, nil, defaultAnswer, "The best is the default, 5.0 dB ahead of nlpca/tanh."},
		{[]Row{newRow("nlpca/tanh", 1, 40.1), newRow("auto/auto", 1, 40), newRow("auto/density", 1, 40)}, nil, defaultAnswer, "It is a tie between the default and nlpca/tanh."},
		{[]Row{newRow("auto/auto", 1, 40), newRow("auto/density", 1, 40)}, []option.Setting{option.Set("exclude", 4)}, "Use the default method, with exclude=4", "No other method"},
		{[]Row{newRow("nlpca/tanh", 1, 45), newRow("auto/auto", 2, 40)}, nil, "Use algorithm=nlpca nonlinearity=tanh", "The best is nlpca/tanh, 5.0 dB ahead of the default."},
	} {
		result := Result{Measured: true, Rows: test.rows}
		result.recommend(nil, test.readSettings)
		if result.Answer != test.expectedAnswer || !strings.HasPrefix(result.Advice, test.expectedAdvice) || result.NeedsFlags() == (result.Answer == defaultAnswer) {
			t.Errorf("got %q and %q, expected %q and %q", result.Answer, result.Advice, test.expectedAnswer, test.expectedAdvice)
		}
	}
}

func TestAnUnreliableRankingRecommendsTheDefault(t *testing.T) {
	result := Result{Unreliable: true, Rows: []Row{newRow("nlpca/sign", 1, 12), newRow("auto/auto", 2, 6)}}
	if result.recommend(nil, nil); result.Answer != defaultAnswer || !strings.HasPrefix(result.Advice, "The first row is nlpca/sign") {
		t.Errorf("got %q and %q", result.Answer, result.Advice)
	}
}

func TestSweepOfTheDataRecommendsTheBestMeanScore(t *testing.T) {
	result := Result{Measured: true, Sweep: "outliers", Rows: []Row{
		newRow("nlpca/cube", 1, 44), newRow("nlpca/tanh", 2, 42), newRow("nlpca/tanh", 1, 30), newRow("nlpca/cube", 2, 5),
	}}
	for i := range result.Rows {
		result.Rows[i].Sweep = map[string]any{"outliers": 0.01 * float64(i/2)}
	}
	result.recommend(nil, nil)
	if !strings.HasSuffix(result.Answer, "tanh") || result.Advice != "The best method by outliers: at 0, nlpca/cube with 44.0 dB; at 0.01, nlpca/tanh with 30.0 dB." {
		t.Errorf("got %q and %q", result.Answer, result.Advice)
	}
}
