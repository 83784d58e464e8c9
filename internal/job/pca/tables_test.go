package pca

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/series"
)

// Sinusoids of amplitude 5√2 and √2 along (0.6, 0.8) and (0.8, -0.6) have the variances 25 and 1.
func TestComponentTableMatchesClosedForm(t *testing.T) {
	x := series.Signal{Block: series.NewBlock(2, 1000), Channels: []series.Channel{{Name: "=a"}, {Name: "b"}}}
	for i := range x.Cols {
		sin, cos := math.Sincos(2 * math.Pi * 37 * float64(i) / float64(x.Cols))
		major, minor := 5*math.Sqrt2*sin, math.Sqrt2*cos
		x.Row(0)[i], x.Row(1)[i] = float32(3+0.6*major+0.8*minor), float32(0.8*major-0.6*minor)
	}
	result := scenariotest.Must(Fit(t.Context(), x, Options{KeepOutliers: true}))
	table := result.ComponentTable()
	if expected := []string{"component", "variance", "share", "'=a", "b"}; len(table) != 3 || !slices.Equal(table[0], expected) {
		t.Fatalf("got %q, expected the header %q and 2 rows", table, expected)
	}
	hasMagnitude := func(cell string, expected float64) bool { // the sign of a component is arbitrary
		return math.Abs(math.Abs(scenariotest.Must(strconv.ParseFloat(cell, 64)))-expected) < 1e-4
	}
	for i, expected := range [][]float64{{1, 25, 25.0 / 26, 0.6, 0.8}, {2, 1, 1.0 / 26, 0.8, 0.6}} {
		if !slices.EqualFunc(table[i+1], expected, hasMagnitude) {
			t.Errorf("got %q, expected the magnitudes %v", table[i+1], expected)
		}
	}
	if _, err := result.Project(series.Select(x, []int{0})); err == nil {
		t.Error("a signal with a different channel count was projected")
	}
}

func TestCurveTableHasRowForEachPoint(t *testing.T) {
	result := Result{Curve: []lmser.Point{{Update: 10, Error: 0.5, Angle: 30}, {Update: 20, Error: 0.25, Angle: 1.5}}}
	expected := [][]string{{"update", "error", "angle_degrees"}, {"10", "0.5", "30"}, {"20", "0.25", "1.5"}}
	if got := result.CurveTable(); !slices.EqualFunc(got, expected, slices.Equal) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}
