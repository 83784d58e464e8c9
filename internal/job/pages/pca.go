package pages

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/pca"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/series"
)

// RenderPCA returns the report of a principal component analysis.
func RenderPCA(result *pca.Result, title string, warnings []string) []byte {
	names := series.Info{Channels: series.Numbered("pc", len(result.Components))}.Names()
	headline := fmt.Sprintf("%.4g%% of the variance is kept by %s", 100*(1-result.ErrorShare), text.FormatCount(len(names), "component"))
	if len(result.Layers) > 0 {
		headline = fmt.Sprintf("%.4g%% of the variance is reconstructed by a network with layers of %s units", 100*(1-result.ErrorShare), text.FormatList(result.Layers))
	}
	origin := fmt.Sprintf("Found by %s from %s of %s, of rank %d.", result.Rule, text.FormatCount(result.Frames, "sample"), text.FormatCount(len(result.Channels), "channel"), result.Rank)
	banner := chart.RenderBanner(chart.SeverityOK, headline, origin)
	if result.Asked != lmser.Eig { // a learning rule's report leads with its convergence
		description, converged := describeConvergence(result)
		severity, outcome := chart.SeverityWarning, string(result.Asked)+" did not converge"
		if converged {
			severity, outcome = chart.SeverityOK, string(result.Asked)+" converged"
		}
		banner = chart.RenderBanner(severity, outcome, description, headline+". "+origin)
	}
	return chart.RenderPage("bss pca", title, banner, chart.RenderList("Warnings", warnings), chart.RenderList("Notes", result.Notes),
		renderPCALearningCurves(result), renderExplainedVariance(result, names),
		chart.RenderSection("Components",
			chart.RenderParagraph("The weight of each channel in each component. Each component's colours are scaled to its largest weight."),
			chart.RenderWeights("Component", names, result.Channels, dense.FromRows(result.Components))))
}

// describeAngleReference names the reference from which a learning rule's angle is measured.
func describeAngleReference(result *pca.Result) string {
	if result.Ordered {
		return "the exact components"
	}
	return "the subspace of the exact components"
}

// describeConvergence reports whether a learning rule converged, and to what.
func describeConvergence(result *pca.Result) (description string, converged bool) {
	updates := text.FormatCount(result.Curve[len(result.Curve)-1].Update, "update")
	switch {
	case len(result.Layers) > 0:
		return describeNetworkConvergence(result.Curve, updates)
	case result.Missed != "":
		return result.Missed + ".", false
	}
	description = fmt.Sprintf("After %s it was %.2f degrees from %s.", updates, result.Angle, describeAngleReference(result))
	if !result.Ordered && len(result.Components) > 1 {
		description += " It estimates only that subspace, so each of its components may be any linear combination of the exact ones."
	}
	return description, true
}

// describeNetworkConvergence tests a network's convergence by its reconstruction error, since it has no exact solution.
func describeNetworkConvergence(curve []lmser.Point, updates string) (description string, converged bool) {
	const errorTolerance = 0.005     // fraction of the variance: a smaller change does not affect the rounded percentage
	endIndex := max(0, len(curve)-2) // the last point is measured on different samples from the rest
	midIndex := slices.IndexFunc(curve, func(point lmser.Point) bool { return 2*point.Update >= curve[endIndex].Update })
	change := fmt.Sprintf("In the second half of its %s, its error went from %.1f%% to %.1f%%.", updates, 100*curve[midIndex].Error, 100*curve[endIndex].Error)
	return change, midIndex != endIndex && math.Abs(curve[midIndex].Error-curve[endIndex].Error) <= errorTolerance
}

func renderExplainedVariance(result *pca.Result, names []string) chart.HTML {
	n := len(names)
	percentages := floats.ScaleTo(make([]float64, n), 100, result.Share)
	cumulative := chart.Curve{Name: "Cumulative", Y: floats.CumSum(make([]float64, n), percentages)}
	const tolerancePercent = 0.05
	isAdditive := len(result.Layers) == 0 && math.Abs(cumulative.Y[n-1]-100*(1-result.ErrorShare)) < tolerancePercent
	header := []any{"Component", "Variance (input's unit, squared)", "Explained variance (%)", "Cumulative (%)"}
	var rows [][]any
	for i, name := range names {
		cumulative.X = append(cumulative.X, float64(i+1))
		rows = append(rows, []any{name, fmt.Sprintf("%.5g", result.Variance[i]), fmt.Sprintf("%.2f", percentages[i]), fmt.Sprintf("%.2f", cumulative.Y[i])})
	}
	plot := chart.Chart{
		Size: chart.Large, X: chart.NewIndexAxis("Component number", n, nil), Y: chart.Axis{Label: "Fraction of the variance (%)"},
		Curves: []chart.Curve{chart.NewBarCurve("Each component", 1, 1, 0.7, percentages), cumulative},
	}
	if result.ExactVariance != nil {
		header = slices.Insert(header, 2, any("Exact variance"))
		exact := chart.Curve{Name: "Exact components", IsReference: true}
		for i := range rows {
			rows[i] = slices.Insert(rows[i], 2, any(""))
		}
		for i, variance := range result.ExactVariance {
			rows[i][2], exact.X, exact.Y = fmt.Sprintf("%.5g", variance), append(exact.X, float64(i+1)), append(exact.Y, 100*variance/result.Total)
		}
		exact.IntervalLow, exact.IntervalHigh = exact.Y, exact.Y
		plot.Curves = append(plot.Curves, exact)
	}
	if isAdditive {
		return chart.RenderSection("Explained variance", chart.RenderRow(plot.Render()), chart.RenderTable(header, rows))
	}
	reason := "These components are not orthogonal"
	if len(result.Layers) > 0 {
		reason = "A network reconstructs through all its layers, and each row here is only the direction that one top unit responds to most"
	}
	for i := range rows {
		rows[i] = rows[i][:len(header)-1]
	}
	return chart.RenderSection("Variance along each component", chart.RenderParagraph("%s, so these percentages do not add up to the total above.", reason), chart.RenderTable(header[:len(header)-1], rows))
}

func renderPCALearningCurves(result *pca.Result) chart.HTML {
	if result.Asked == lmser.Eig || len(result.Curve) < 2 {
		return chart.HTML{}
	}
	var updates, errorPercentages, angles []float64
	for _, point := range result.Curve {
		updates, errorPercentages, angles = append(updates, float64(point.Update)), append(errorPercentages, 100*point.Error), append(angles, point.Angle)
	}
	renderPlot := func(title, label string, y []float64) chart.HTML {
		return chart.Chart{
			Title: title, Size: chart.Large, X: chart.Axis{Label: "Updates", Log: true}, Y: chart.Axis{Label: label, Max: 1.05 * floats.Max(y)},
			Curves: []chart.Curve{{X: updates, Y: y}},
		}.Render()
	}
	return chart.RenderSection("Learning curves of "+string(result.Asked), chart.RenderRow(
		renderPlot("Reconstruction error", "Fraction of the variance (%)", errorPercentages), renderPlot("Distance from "+describeAngleReference(result), "Angle (degrees)", angles)))
}
