package compare

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/metrics"
)

// WriteCSV writes [Result.Table] to w as CSV.
func (c *Result) WriteCSV(w io.Writer) error { return csv.NewWriter(w).WriteAll(c.Table()) }

// Table returns a header and the rows. Undefined metrics are empty cells.
func (c *Result) Table() [][]string {
	table := [][]string{c.appendSweepCell(c.Sweep,
		"rank", "algorithm", "nonlinearity", "sir_db", "worst_sir_db", "predicted_sir_db", "predicted_worst_sir_db",
		"low_db", "high_db", "agreement_db", "amari", "failure_rate", "passes", "seconds", "error", "trials",
		"deficit_db", "deficit_margin_db", "pooled_sir_db", "asymptotic_sir_db", "cramer_rao_sir_db", "entropy_rate",
	)}
	for _, r := range c.Rows {
		table = append(table, c.appendSweepCell(formatSweepValue(r.Sweep[c.Sweep]), slices.Concat(
			[]string{strconv.Itoa(r.Rank), string(r.Algorithm), text.EscapeCell(r.Nonlinearity)},
			formatDecibels(r.SIR, r.WorstSIR, r.PredictedSIR, r.PredictedWorstSIR, r.Low, r.High, r.Agreement),
			[]string{formatOptional(r.Amari), formatNumber(r.FailureRate), formatNumber(r.Passes), formatNumber(r.Seconds), text.EscapeCell(r.Error), strconv.Itoa(r.Trials)},
			formatDecibels(r.Deficit, r.DeficitMargin, r.PooledSIR, r.AsymptoticSIR, r.CramerRaoSIR),
			[]string{formatOptional(r.EntropyRate)},
		)...))
	}
	return table
}

// FileTable returns a header, and a row for each of c.Files.
func (c *Result) FileTable() [][]string {
	table := [][]string{c.appendSweepCell(c.Sweep, "file", "winner", "score_db", "tied", "error", "warnings", "notes")}
	formatLines := func(lines ...string) string {
		return text.EscapeCell(strings.ToValidUTF8(strings.Join(lines, " | "), "\uFFFD"))
	}
	for _, f := range c.Files {
		table = append(table, c.appendSweepCell(formatSweepValue(f.Sweep[c.Sweep]),
			formatLines(f.File), formatLines(f.Winner), formatDecibels(f.Score)[0], formatLines(f.Tied...), formatLines(f.Error), formatLines(f.Warnings...), formatLines(f.Notes...)))
	}
	return table
}

// appendSweepCell returns cells, followed by sweepCell if there is a sweep.
func (c *Result) appendSweepCell(sweepCell string, cells ...string) []string {
	if c.Sweep == "" {
		return cells
	}
	return append(cells, sweepCell)
}

func formatNumber(v float64) string { return strconv.FormatFloat(v, 'g', 5, 64) }

func formatOptional(value *float64) string {
	if value == nil {
		return ""
	}
	return formatNumber(*value)
}

func formatDecibels(values ...metrics.Decibels) []string {
	cells := make([]string, len(values))
	for i, value := range values {
		if value.Defined() {
			cells[i] = formatNumber(float64(value))
		}
	}
	return cells
}
