package pages

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/compare"
)

// renderSweep plots the score against the swept value, in a chart for each algorithm. All have the same axes.
func renderSweep(result *compare.Result) chart.HTML {
	if result.Sweep == "" {
		return chart.HTML{}
	}
	groups := result.SplitRows()
	x, positions := newSweepAxis(result, groups)
	y := chart.Axis{Label: formatScoreLabel(result), Min: math.Inf(1), Max: math.Inf(-1)}
	bound := chart.Curve{IsReference: true}
	var methods []compare.Row // the first row of each
	curves := map[string]*chart.Curve{}
	for k, rows := range groups {
		if value := rows[0].CramerRaoSIR; value.Defined() {
			bound.Name, bound.X, bound.Y = "Cramér-Rao bound", append(bound.X, positions[k]), append(bound.Y, float64(value))
		}
		for _, r := range rows {
			if curves[r.Name()] == nil {
				methods, curves[r.Name()] = append(methods, r), &chart.Curve{Name: r.Nonlinearity}
			}
			curve := curves[r.Name()]
			curve.X, curve.Y = append(curve.X, positions[k]), append(curve.Y, float64(r.Score()))
			curve.IntervalLow, curve.IntervalHigh = append(curve.IntervalLow, float64(r.Low)), append(curve.IntervalHigh, float64(r.High))
			for _, value := range []float64{float64(r.Score()), float64(r.Low), float64(r.High), float64(r.CramerRaoSIR)} {
				if !math.IsNaN(value) {
					y.Min, y.Max = min(y.Min, value-1), max(y.Max, value+1)
				}
			}
		}
	}
	slices.SortFunc(methods, func(a, b compare.Row) int { return strings.Compare(a.Name(), b.Name()) }) // so that a nonlinearity has one color in all charts
	var plots []chart.Chart
	for i, method := range methods {
		if i == 0 || method.Algorithm != methods[i-1].Algorithm || len(plots[len(plots)-1].Curves) == chart.MaxCurves {
			plots = append(plots, chart.Chart{Title: string(method.Algorithm), Size: chart.Large, X: x, Y: y})
		}
		plots[len(plots)-1].Curves = append(plots[len(plots)-1].Curves, *curves[method.Name()])
	}
	var charts []chart.HTML
	for _, plot := range plots {
		plot.Curves = append(plot.Curves, bound)
		charts = append(charts, plot.Render())
	}
	caption := "The bars are 95% intervals."
	if bound.X != nil {
		caption += " " + boundCaveat
	}
	return chart.RenderSection("Sweep of "+result.Sweep, chart.RenderRow(charts...), chart.RenderParagraph("%s", caption))
}

// newSweepAxis returns the axis of the swept parameter, and the position on it of each group of rows. It sorts numeric
// groups by value. The axis is logarithmic if the values span a decade, and has a margin for the outer error bars.
func newSweepAxis(result *compare.Result, groups [][]compare.Row) (axis chart.Axis, positions []float64) {
	const marginFraction = 0.06
	slices.SortStableFunc(groups, func(a, b []compare.Row) int {
		first, _ := a[0].Sweep[result.Sweep].(float64)
		second, _ := b[0].Sweep[result.Sweep].(float64)
		return cmp.Compare(first, second)
	})
	axis.Label = result.SweepLabel()
	for k, rows := range groups {
		switch value := rows[0].Sweep[result.Sweep].(type) {
		case float64:
			positions = append(positions, value)
		case string:
			positions, axis.Names = append(positions, float64(k+1)), append(axis.Names, value)
		}
	}
	low, high := positions[0], positions[len(positions)-1]
	if axis.Log = axis.Names == nil && low > 0 && high >= 10*low; axis.Log {
		margin := math.Pow(high/low, marginFraction)
		axis.Min, axis.Max = low/margin, high*margin
	} else {
		axis.Min, axis.Max = low-marginFraction*(high-low), high+marginFraction*(high-low)
	}
	return axis, positions
}
