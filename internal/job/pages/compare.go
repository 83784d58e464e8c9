package pages

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

// boundCaveat explains why a point may lie beyond the Cramér-Rao bound.
const boundCaveat = "The bound is for the pooled SIR; with few sources, the mean in decibels that is plotted can exceed it."

// RenderComparison returns the report of a ranking of methods.
func RenderComparison(result *compare.Result, flagFormatter option.Speller) []byte {
	return chart.RenderPage("bss compare", strings.Join(result.Inputs, ", "), renderAnswer(result, flagFormatter), renderSweep(result), renderRankings(result),
		renderFileOutcomes(result), chart.RenderList("Notes", result.Notes), renderMethods(result), renderLearningCurves(result), renderStability(result))
}

// renderAnswer returns the banner that says which method to use, and the command that uses it.
func renderAnswer(result *compare.Result, flagFormatter option.Speller) chart.HTML {
	best, severity, headline := result.Recommended(), chart.SeverityOK, result.Answer
	switch {
	case best.Failed:
		severity, headline = chart.SeverityError, "No recommendation"
	case best.FailureRate == 1:
		severity, headline = chart.SeverityError, "Even the best failed in every trial: "+result.Describe(best)
	case !result.Clear() || len(result.Warnings) > 0:
		severity = chart.SeverityWarning
	}
	banner := chart.RenderBanner(severity, headline, slices.Concat([]string{result.Advice}, result.Warnings)...)
	if result.Recommendation == "" {
		return banner
	}
	command, inputs := "separate", []option.Setting{{Value: "INPUT"}}
	if len(result.Files) > 0 {
		command = "batch"
	}
	if !result.Generated {
		inputs = nil
		for _, path := range result.Inputs {
			inputs = append(inputs, option.Setting{Value: path})
		}
	}
	line := "bss " + command + " " + flagFormatter.Spell(append(inputs, option.Set("output", "DIR"))...)
	if result.NeedsFlags() {
		line += " " + result.Recommendation
	}
	return chart.Join(banner, chart.RenderCommand(line))
}

func formatScoreLabel(result *compare.Result) string {
	if result.Measured {
		return "Measured SIR (dB)"
	}
	return "Predicted SIR (dB)"
}

// renderRankings returns a table for each value of the sweep, and the definitions of their columns.
func renderRankings(result *compare.Result) chart.HTML {
	description := result.DescribeData() + ". Tied methods have the same rank."
	if slices.ContainsFunc(result.Rows, func(r compare.Row) bool { return r.Trials < result.Trials }) {
		description += " Methods far behind the leader were eliminated early, and ran fewer trials."
	}
	if slices.ContainsFunc(result.Rows, compare.Row.IsDefault) {
		description += " Here the default is " + result.Default + "."
	}
	parts, columns := []chart.HTML{chart.RenderParagraph("%s", description)}, result.ListColumns()
	for _, rows := range result.SplitRows() {
		if result.Sweep != "" {
			parts = append(parts, chart.RenderCardHeader(result.FormatSweepPoint(rows[0].Sweep), "", chart.HTML{}))
		}
		parts = append(parts, renderRanking(formatScoreLabel(result), rows, columns))
	}
	sirOrigin := "predicted without the true sources"
	if result.Measured {
		sirOrigin = "measured against the true sources"
	}
	definitions := []string{"SIR", "is the signal-to-interference ratio: the power of each source relative to the crosstalk in its output, as a mean over sources and trials. " +
		"At 20 dB the crosstalk has 1% of the source's power. It is " + sirOrigin + "."}
	for _, column := range columns {
		if column.Definition != "" {
			definitions = append(definitions, capitalizeName(column.Name), column.Definition)
		}
	}
	var failures []string
	for _, r := range result.Rows {
		if r.Error != "" {
			text.Appendf(&failures, "%s: %s", strings.TrimSpace(r.Name()+" "+result.FormatSweepPoint(r.Sweep)), r.Error)
		}
	}
	return chart.Join(chart.RenderSection("Ranking", append(parts, chart.RenderDefinitions(definitions...))...), chart.RenderList("Runs that diverged", failures))
}

// capitalizeName capitalizes an ASCII name.
func capitalizeName(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

// renderRanking puts the error bars next to the names, so that a phone shows both.
func renderRanking(scoreLabel string, rows []compare.Row, columns []compare.Column) chart.HTML {
	estimates, bound := make([]chart.Estimate, len(rows)), rows[0].CramerRaoSIR
	for i, r := range rows {
		estimates[i] = chart.Estimate{Value: float64(r.Score()), Low: float64(r.Low), High: float64(r.High)}
	}
	axisHeading, intervals := chart.RenderIntervals(scoreLabel, estimates, float64(bound))
	header := []any{"#", "Method", axisHeading, "SIR"}
	for _, column := range columns {
		header = append(header, capitalizeName(column.Name))
	}
	table := make([][]any, len(rows))
	for i, r := range rows {
		table[i] = []any{r.Rank, chart.RenderLabelCell(r.Title()), intervals[i], r.Score()}
		for _, column := range columns {
			table[i] = append(table[i], column.Format(r))
		}
		if r.Failed {
			table[i] = []any{"", table[i][1], chart.RenderBadge(chart.SeverityError, "failed")}
		}
	}
	if !bound.Defined() {
		return chart.RenderTable(header, table)
	}
	return chart.Join(chart.RenderTable(header, table), chart.RenderParagraph("The dashed line is the Cramér-Rao bound, %v dB. %s", bound, boundCaveat))
}

func renderFileOutcomes(result *compare.Result) chart.HTML {
	if len(result.Files) == 0 {
		return chart.HTML{}
	}
	var rows [][]any
	for _, file := range result.Files {
		name := strings.TrimSpace(file.File + " " + result.FormatSweepPoint(file.Sweep))
		if file.Error != "" {
			rows = append(rows, []any{name, chart.RenderBadge(chart.SeverityError, "failed"), "", chart.RenderTextCell(file.Error)})
		} else {
			rows = append(rows, []any{name, file.Winner, file.Score, chart.RenderTextCell(strings.Join(file.Warnings, "; "))})
		}
	}
	return chart.RenderSection("Recordings", chart.RenderResponsiveTable([]string{"File", "Winner", "SIR (dB)", "Errors and warnings"}, rows))
}

// renderMethods explains each algorithm and nonlinearity, and plots each g over the score functions of the first sources.
func renderMethods(result *compare.Result) chart.HTML {
	const maxSources, maxMagnitude = 4, 4
	var definitions []string
	for _, definition := range result.Glossary() {
		definitions = append(definitions, definition.Name, "— "+definition.Text+".")
	}
	newCurve := func(name string, values []float32) chart.Curve {
		curve, grid := chart.Curve{Name: name}, compare.NewGrid()
		for k, value := range values {
			curve.X, curve.Y = append(curve.X, float64(grid[k])), append(curve.Y, float64(value))
			if math.Abs(curve.Y[k]) > maxMagnitude {
				curve.Y[k] = math.NaN()
			}
		}
		return curve
	}
	x := chart.Axis{Label: "y (standard deviations)", Min: -4, Max: 4}
	scores := chart.Chart{Title: "Fitted score functions of the sources", Size: chart.Large, X: x, Y: chart.Axis{Label: "−p′(y) / p(y)", Min: -maxMagnitude, Max: maxMagnitude}}
	for _, source := range result.Sources[:min(len(result.Sources), maxSources)] {
		scores.Curves = append(scores.Curves, newCurve(source.Name, source.ScoreFunction))
	}
	charts := []chart.HTML{scores.Render()}
	for nonlinearities := range slices.Chunk(result.Nonlinearities, chart.MaxCurves) {
		plot := chart.Chart{Title: "Fixed nonlinearities", Size: chart.Large, X: x, Y: chart.Axis{Label: "g(y)", Min: -maxMagnitude, Max: maxMagnitude}}
		for _, g := range nonlinearities {
			plot.Curves = append(plot.Curves, newCurve(g.Name, g.Values))
		}
		charts = append(charts, plot.Render())
	}
	return chart.RenderSection("Methods", chart.RenderDefinitions(definitions...), chart.RenderRow(charts...),
		chart.RenderParagraph("The best g for a source is its score function. Scaling g, or adding a multiple of y, changes nothing unless its sign is fixed, so compare "+
			"where the curves bend. A straight score function is that of a Gaussian. The plot has up to %d sources, as the default method estimates them.", maxSources))
}

// renderLearningCurves plots the best rows of each algorithm, all on the same SIR axis.
func renderLearningCurves(result *compare.Result) chart.HTML {
	var algorithms []nlpca.Algorithm
	curves := map[nlpca.Algorithm][]chart.Curve{}
	y := chart.Axis{Label: "Mean SIR (dB)"}
	rows := result.Rows
	description := fmt.Sprintf("Each algorithm has its best nonlinearities, up to %d, in order of rank.", chart.MaxCurves)
	if result.Sweep != "" {
		best := rows[max(0, slices.IndexFunc(rows, func(r compare.Row) bool { return !r.Fitted }))]
		rows = slices.DeleteFunc(slices.Clone(rows), func(r compare.Row) bool { return r.Nonlinearity != best.Nonlinearity })
		description = "Each curve is one value of the sweep, with the same nonlinearity."
	}
	for _, r := range rows {
		if len(r.Curve) == 0 || len(curves[r.Algorithm]) == chart.MaxCurves {
			continue
		}
		curve := chart.Curve{Name: strings.TrimSpace(r.Nonlinearity + " " + result.FormatSweepPoint(r.Sweep))}
		for _, point := range r.Curve {
			curve.X, curve.Y = append(curve.X, point.Passes), append(curve.Y, point.SIR)
			y.Min, y.Max = min(y.Min, point.SIR-1), max(y.Max, point.SIR+2)
		}
		if curves[r.Algorithm] == nil {
			algorithms = append(algorithms, r.Algorithm)
		}
		curves[r.Algorithm] = append(curves[r.Algorithm], curve)
	}
	var charts []chart.HTML
	for _, algorithm := range algorithms {
		x := chart.Axis{Label: "Passes over the training set", Log: true}
		charts = append(charts, chart.Chart{Title: string(algorithm), Size: chart.Large, X: x, Y: y, Curves: curves[algorithm]}.Render())
	}
	if len(charts) == 0 {
		return chart.HTML{}
	}
	reference := "the best blind estimate of the sources, allowing for its predicted error"
	if result.Measured {
		reference = "the true sources"
	}
	return chart.RenderSection("Learning curves",
		chart.RenderParagraph("The first trial, scored against %s. %s", reference, description),
		chart.RenderRow(charts...))
}

func renderStability(result *compare.Result) chart.HTML {
	if len(result.Sources) == 0 || len(result.Sources[0].Stability) == 0 {
		return chart.HTML{}
	}
	header := []any{"Source", "Excess kurtosis"}
	for _, s := range result.Sources[0].Stability {
		header = append(header, s.Nonlinearity)
	}
	var rows [][]any
	for _, source := range result.Sources {
		row := []any{source.Name, fmt.Sprintf("%.1f", source.Kurtosis)}
		for _, s := range source.Stability {
			row = append(row, fmt.Sprintf("%+.3f", s.Value))
		}
		rows = append(rows, row)
	}
	return chart.RenderSection("Stability",
		chart.RenderParagraph("The stability of a source y under a nonlinearity g is E[y g(y)] − E[g′(y)]. Near zero, g cannot distinguish the source "+
			"from Gaussian noise. A negative value is as good as a positive one, unless the sign of g is fixed."),
		chart.RenderTable(header, rows))
}
