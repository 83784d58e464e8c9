package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/metrics"
)

// Column is a column of the ranking, as the terminal and the report show it after the score.
type Column struct {
	Name       string
	Definition string // a predicate, with Name as its subject; empty if Name needs none
	Format     func(Row) string
}

const undefinedCell = "-"

// ListColumns returns the columns in which some row has a value.
func (c *Result) ListColumns() []Column {
	formatMetric := func(isShown bool, selectMetric func(Row) metrics.Decibels) func(Row) string {
		return func(r Row) string {
			if !isShown {
				return undefinedCell
			}
			return selectMetric(r).String()
		}
	}
	intervalDefinition := "covers the results expected from other random initializations on similar recordings. All methods use the same recording, so their order is more certain than the intervals suggest."
	if c.hasIndependentTrials() {
		intervalDefinition = "is the confidence interval of the mean, over trials that each have their own signals."
	}
	failureCriterion := "did not converge"
	if c.Measured {
		failureCriterion = fmt.Sprintf("left a source with an SIR below %d dB", minSuccessSIRDB)
	}
	hasTheory := slices.ContainsFunc(c.Rows, func(r Row) bool { return r.AsymptoticSIR.Defined() || r.CramerRaoSIR.Defined() })
	columns := []Column{
		{"95% interval", intervalDefinition, formatInterval},
		{"deficit", "is the distance below the first row in dB, with its 95% interval. That is paired over the trials, and so narrower.", formatDeficit},
		{"pooled", "is the SIR of the mean crosstalk power, in dB. Theory and the Cramér-Rao bound are for this; a mean of decibels is higher, and can exceed the bound.",
			formatMetric(hasTheory, func(r Row) metrics.Decibels { return r.PooledSIR })},
		{"theory", "is the pooled SIR that this nonlinearity approaches on long signals.", formatMetric(true, func(r Row) metrics.Decibels { return r.AsymptoticSIR })},
		{"worst", "is the SIR of the worst source, in dB.", formatMetric(true, Row.selectWorstScore)},
		{"Amari", "is the Amari index: 0 if each output is one source, and 1 if each contains all of them equally.", func(r Row) string { return formatFourDecimals(r.Amari) }},
		{"predicted", "is the SIR as estimated without the true sources.", formatMetric(c.Measured, func(r Row) metrics.Decibels { return r.PredictedSIR })},
		{"entropy", "is the mean entropy rate of the outputs on held-out samples, in nats. It favors no nonlinearity: the lower, the more independent they are.",
			func(r Row) string { return formatFourDecimals(r.EntropyRate) }},
		{"agreement", "is the SIR of each trial's outputs against those of the previous trial. If it is low, the result depends on the random initialization.",
			formatMetric(!c.Measured, func(r Row) metrics.Decibels { return r.Agreement })},
		{"failures", "are the trials that diverged, or " + failureCriterion + ".", func(r Row) string { return fmt.Sprintf("%.0f%%", 100*r.FailureRate) }},
		{"passes", "", func(r Row) string { return fmt.Sprintf("%.1f", r.Passes) }},
		{"time", "", func(r Row) string { return fmt.Sprintf("%.0f ms", 1000*r.Seconds) }},
		{"trials", "", func(r Row) string { return fmt.Sprint(r.Trials) }},
	}
	return slices.DeleteFunc(columns, func(column Column) bool {
		return !slices.ContainsFunc(c.Rows, func(r Row) bool { return !r.Failed && column.Format(r) != undefinedCell })
	})
}

func (r Row) selectWorstScore() metrics.Decibels {
	if r.WorstSIR.Defined() {
		return r.WorstSIR
	}
	return r.PredictedWorstSIR
}

func formatInterval(r Row) string {
	if !r.Low.Defined() {
		return undefinedCell
	}
	return fmt.Sprintf("%v to %v", r.Low, r.High)
}

func formatDeficit(r Row) string {
	if !(r.DeficitMargin > 0) { // as for the first row
		return undefinedCell
	}
	return fmt.Sprintf("%v ± %v", r.Deficit, r.DeficitMargin)
}

func formatFourDecimals(value *float64) string {
	if value == nil {
		return undefinedCell
	}
	return fmt.Sprintf("%.4f", *value)
}

// DescribeData gives the size of the data, and the number of trials.
func (c *Result) DescribeData() string {
	if len(c.Files) > 0 {
		return text.FormatCount(c.Trials, "recording")
	}
	parts := []string{text.FormatCount(c.Channels, "channel"), text.FormatCount(c.Frames, "sample"), text.FormatCount(c.Trials, "trial")}
	if c.Sweep == "length" {
		parts = slices.Delete(parts, 1, 2)
	}
	return strings.Join(parts, ", ")
}
