package batch

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// The statuses that only batch rows have.
const (
	StatusError        quality.Status = "error"    // the file could not be processed
	StatusNotEvaluated quality.Status = "unjudged" // it was cleaned with a saved model, without fitting
)

// Result describes a batch, or one shard of it.
type Result struct {
	Rows    []Row    `json:"rows"`              // sorted by file
	Skipped []string `json:"skipped,omitempty"` // files that contain no signals
	Summary string   `json:"summary"`           // the path of the CSV summary
	Report  string   `json:"report,omitempty"`  // the path of the HTML report, if one was requested
	// Reference is the directory of true sources against which the rows were scored, if any.
	Reference string `json:"reference,omitempty"`
}

// Row describes one file of a batch.
type Row struct {
	// File is relative to the path that it was found under. Output, its output directory, is
	// relative to the batch's output directory. Both use forward slashes.
	File    string         `json:"file,omitempty"`
	Output  string         `json:"output,omitempty"`
	Verdict quality.Status `json:"verdict"`
	Reasons []string       `json:"reasons,omitempty"` // for the status in Verdict, or the error message

	Channels int     `json:"channels,omitempty"`
	Frames   int     `json:"frames,omitempty"`
	Rate     float64 `json:"rate,omitempty"`
	Sources  int     `json:"sources,omitempty"`
	// WorstSIR is the lowest of the sources' predicted SIRs, in dB.
	WorstSIR float64 `json:"worst_sir_db,omitempty"`
	Removed  []int   `json:"removed,omitempty"`
	// Score is measured against the true sources, if they were given.
	Score *Score `json:"score,omitempty"`
	// Artifacts summarizes artifact removal in a biosignal recording such as EEG.
	Artifacts *artifact.Summary `json:"artifacts,omitempty"`

	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Reused is whether the outputs of a previous run were up to date, so that the file was not processed again.
	Reused bool `json:"reused,omitempty"`
	// Page is the file name of the HTML report in Output, if there is one.
	Page string `json:"-"`
	// Err is why the file could not be processed.
	Err error `json:"-"`
}

// Count returns the number of rows whose Verdict is status.
func (b *Result) Count(status quality.Status) (n int) {
	for _, row := range b.Rows {
		if row.Verdict == status {
			n++
		}
	}
	return n
}

// ListStatuses returns the statuses that a row may have, worst first.
func ListStatuses() []quality.Status {
	return []quality.Status{StatusError, quality.Failed, artifact.Noisy, quality.Doubtful, StatusNotEvaluated, artifact.Cleaned, quality.Separated, artifact.Clean}
}

// CompareWorstFirst orders rows by status, then by decreasing residual artifact and removed
// variance, then by increasing worst predicted SIR.
func CompareWorstFirst(a, b Row) int {
	measureArtifacts := func(r Row) (residual, removed float64) {
		if r.Artifacts == nil {
			return 0, 0
		}
		return r.Artifacts.LeftVariance + r.Artifacts.BadTime, r.Artifacts.RemovedVariance
	}
	aResidual, aRemoved := measureArtifacts(a)
	bResidual, bRemoved := measureArtifacts(b)
	return cmp.Or(slices.Index(ListStatuses(), a.Verdict)-slices.Index(ListStatuses(), b.Verdict),
		cmp.Compare(bResidual, aResidual), cmp.Compare(bRemoved, aRemoved), cmp.Compare(a.WorstSIR, b.WorstSIR))
}

// buildTable returns the header and rows of the CSV summary. Unknown values are empty cells.
func (b *Result) buildTable() [][]string {
	rows := [][]string{{"file", "verdict", "channels", "frames", "rate", "sources", "worst_sir_db", "removed", "output", "reasons", "warnings", "notes", "rank", "removed_variance", "left_variance", "bad_time"}}
	order := series.Indices(len(b.Rows))
	slices.SortStableFunc(order, func(i, j int) int { return CompareWorstFirst(b.Rows[i], b.Rows[j]) })
	ranks := make([]int, len(order))
	for rank, i := range order {
		ranks[i] = rank + 1
	}
	formatNumber := func(known bool, value float64, decimals int) string {
		if !known {
			return ""
		}
		return strconv.FormatFloat(value, 'f', decimals, 64)
	}
	formatPositive := func(value float64) string { return formatNumber(value > 0, value, -1) }
	formatLines := func(lines ...string) string {
		return text.EscapeCell(strings.ToValidUTF8(strings.Join(lines, " | "), "\uFFFD"))
	}
	for i, r := range b.Rows {
		artifacts, hasArtifacts := cmp.Or(r.Artifacts, new(artifact.Summary)), r.Artifacts != nil
		var removed []string
		for _, source := range r.Removed {
			removed = append(removed, strconv.Itoa(source))
		}
		rows = append(rows, []string{
			formatLines(r.File), string(r.Verdict), formatPositive(float64(r.Channels)), formatPositive(float64(r.Frames)), formatPositive(r.Rate),
			formatPositive(float64(r.Sources)), formatNumber(r.Sources > 0, r.WorstSIR, 1), strings.Join(removed, " "),
			formatLines(r.Output), formatLines(r.Reasons...), formatLines(r.Warnings...), formatLines(r.Notes...),
			strconv.Itoa(ranks[i]), formatNumber(hasArtifacts, artifacts.RemovedVariance, 4), formatNumber(hasArtifacts, artifacts.LeftVariance, 4), formatNumber(hasArtifacts, artifacts.BadTime, 4),
		})
	}
	return b.appendScoreColumns(rows)
}
