package instantaneous

import (
	"cmp"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestHistoryLeadsFromInitializationToSolution(t *testing.T) {
	sources := scenariotest.Must(samples.Generate([]string{"laplace", "uniform", "laplace", "uniform"}, 10000, 1))
	mixing := samples.RandomMixing(4, 4, 5, 1)
	mixture := scenariotest.LoadSignal(scenariotest.Must(samples.Mix(series.Signal{Block: sources}, mixing)))
	for _, choice := range []Choice{{}, {Algorithm: "lsnlpca"}} {
		method := scenariotest.Must(choice.Resolve())
		set := scenariotest.Must(Prepare(t.Context(), mixture, method, method.SamplingStrategy()))
		measureMinSIR := func(s Snapshot) float64 {
			var global mat.Dense
			global.Product(s.Unmixing, set.Whitener.Matrix, mixing)
			return slices.Min(metrics.SIR(&global))
		}
		withoutHistory := scenariotest.Must(set.Solve(t.Context(), method))
		method.KeepHistory = true
		solution := scenariotest.Must(set.Solve(t.Context(), method))
		history := solution.History
		if len(history) < 3 || !slices.IsSortedFunc(history, func(a, b Snapshot) int { return cmp.Compare(a.Passes, b.Passes) }) {
			t.Fatalf("%s: the history is too short, or not sorted by passes: %v", method, history)
		}
		first, last := history[0], history[len(history)-1]
		if firstSIR, lastSIR := measureMinSIR(first), measureMinSIR(last); firstSIR > 10 || lastSIR < 25 || !mat.Equal(last.Unmixing, solution.W) {
			t.Errorf("%s: the SIR goes from %.1f to %.1f dB, and the last iterate must be the solution", method, firstSIR, lastSIR)
		}
		if len(withoutHistory.History) != 1 || !mat.Equal(withoutHistory.W, solution.W) {
			t.Errorf("%s: without KeepHistory, the solution differs or has %d iterates", method, len(withoutHistory.History))
		}
	}
}

func TestResolveRefinesOnlyByDefaultOrOnRequest(t *testing.T) {
	for _, c := range []struct {
		choice                Choice
		isExplicit, isRefined bool
	}{
		{Choice{}, false, true}, {Choice{Algorithm: Auto, Nonlinearity: "AUTO"}, false, true},
		{Choice{Nonlinearity: "cube"}, true, false}, {Choice{Algorithm: "lsnlpca"}, true, false},
		{Choice{Algorithm: "lsnlpca", Refine: true}, true, true},
	} {
		if m, err := c.choice.Resolve(); err != nil || m.IsExplicit != c.isExplicit || m.Refine != c.isRefined {
			t.Errorf("%+v: got %+v and error %v", c.choice, m, err)
		}
	}
	for _, choice := range []Choice{{Algorithm: "unknown"}, {Nonlinearity: "unknown"}, {PCA: "unknown"}, {Sources: -1}} {
		if _, err := choice.Resolve(); err == nil {
			t.Errorf("%+v: got no error", choice)
		}
	}
}
