package pages

import (
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/nlpca"
)

func TestSweepPage(t *testing.T) {
	o := compare.Options{
		Algorithms: []nlpca.Algorithm{nlpca.Newton}, Nonlinearities: []string{"tanh", "atan(2*y)"}, Trials: 2,
		Sweep: compare.Sweep{Name: "length", Values: []string{"10000", "1000"}},
	}
	result, err := compare.RankOnSynthetic(t.Context(), compare.Synthetic{Families: []string{"laplace"}}, o)
	if err != nil {
		t.Fatal(err)
	}
	page := RenderComparison(result, nil)
	assertPageText(t, page, chart.SeverityOK, "Use algorithm=newton", "Sweep of length", "1k 3k 10k", "atan(2*y) tanh Cramér-Rao bound",
		"length=10000", "Cramér-Rao bound, 37.0 dB", "length=1000 ", "Cramér-Rao bound, 27.0 dB", "a user-defined g(y)", "Fitted score functions", "Fixed nonlinearities", "Learning curves")
	if markerCount := strings.Count(string(page), "h.1"); markerCount != len(result.Rows) {
		t.Errorf("the chart has %d markers, expected one for each of %d rows", markerCount, len(result.Rows))
	}
	if axis, positions := newSweepAxis(result, result.SplitRows()); !axis.Log || !slices.Equal(positions, []float64{1000, 10000}) {
		t.Errorf("got the positions %v on %+v", positions, axis)
	}
}
