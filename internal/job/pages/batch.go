package pages

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/text"
)

const maxFilesListed = 10_000

// RenderBatch returns the report of a batch, which lists the files worst first.
func RenderBatch(result *batch.Result, title string) []byte {
	sorted := slices.SortedStableFunc(slices.Values(result.Rows), batch.CompareWorstFirst)
	metric, description := "Worst predicted SIR", "Files are sorted worst first: by status, and then by the signal-to-interference ratio (SIR) of the worst source."
	if slices.ContainsFunc(result.Rows, func(r batch.Row) bool { return r.Artifacts != nil || r.Verdict == batch.StatusNotEvaluated }) {
		metric, description = "Variance removed", "Files are sorted worst first: by status, and then by the residual artifact."
	}
	description += " Each file name links to that file's report."
	var rows [][]any
	for _, row := range sorted[:min(len(sorted), maxFilesListed)] {
		rows = append(rows, buildBatchCells(row))
	}
	if len(rows) < len(sorted) {
		description += fmt.Sprintf(" Only the first %d are listed; %s has them all.", len(rows), filepath.Base(result.Summary))
	}
	return chart.RenderPage(batch.GeneratorName, title, renderBatchBanner(result, sorted), chart.RenderParagraph("%s", description),
		chart.RenderResponsiveTable([]string{"File", "Status", metric, "Sources", "Channels", "Cause and other reasons"}, rows),
		chart.RenderList("Skipped, as not recordings", result.Skipped[:min(len(result.Skipped), maxFilesListed)]))
}

// describeStatus returns the severity and the text of a file's status, for both its own page and that of its batch.
func describeStatus(status quality.Status, warnings []string) (chart.Severity, string) {
	if len(warnings) > 0 && classifySeverity(status) == chart.SeverityOK {
		return chart.SeverityWarning, string(status) + ", with a warning"
	}
	return classifySeverity(status), string(status)
}

func renderStatusBanner(status quality.Status, warnings, reasons []string) chart.HTML {
	severity, headline := describeStatus(status, warnings)
	return chart.RenderBanner(severity, headline, orderReasons(status, warnings, reasons)...)
}

// orderReasons puts first the reason for a status that needs attention, or else the warnings.
func orderReasons(status quality.Status, warnings, reasons []string) []string {
	causeCount := 0
	if classifySeverity(status) != chart.SeverityOK {
		causeCount = min(1, len(reasons))
	}
	return slices.Concat(reasons[:causeCount], warnings, reasons[causeCount:])
}

// renderBatchBanner counts the files that need attention, and gives the cause of the worst ones.
// It has the OK severity only if there are none, and no file was skipped.
func renderBatchBanner(result *batch.Result, sorted []batch.Row) chart.HTML {
	const maxCauses = 5
	var counts, lines []string
	severity, attentionCount := chart.SeverityOK, 0
	for _, row := range sorted {
		rowSeverity, status := describeStatus(row.Verdict, row.Warnings)
		if rowSeverity == chart.SeverityOK {
			continue
		}
		if attentionCount++; attentionCount == 1 {
			severity = rowSeverity
		}
		if attentionCount <= maxCauses {
			text.Appendf(&lines, "%s: %s", row.File, cmp.Or(append(listReasons(row), status)...))
		}
	}
	if attentionCount > maxCauses {
		text.Appendf(&lines, "and %d more, in the table", attentionCount-maxCauses)
	}
	for _, status := range batch.ListStatuses() {
		if n := result.Count(status); n > 0 {
			text.Appendf(&counts, "%s: %d", status, n)
		}
	}
	lines = append(lines, "By status: "+strings.Join(counts, ", "))
	if len(result.Skipped) > 0 {
		text.Appendf(&lines, "%s skipped: %s", text.FormatCount(len(result.Skipped), "other file"), formatTruncatedList(result.Skipped))
		if severity == chart.SeverityOK {
			severity = chart.SeverityWarning
		}
	}
	verb := "need"
	if attentionCount == 1 {
		verb = "needs"
	}
	return chart.RenderBanner(severity, fmt.Sprintf("%d of %s %s attention", attentionCount, text.FormatCount(len(sorted), "file"), verb), lines...)
}

// listReasons returns the warnings and reasons of a row, with the cause of its status first.
func listReasons(r batch.Row) []string {
	if r.Verdict == batch.StatusNotEvaluated {
		return append(slices.Clone(r.Warnings), "cleaned without a fit, and not evaluated")
	}
	return orderReasons(r.Verdict, r.Warnings, r.Reasons)
}

// formatTruncatedList joins the first few names, so that the list fits in a banner.
func formatTruncatedList(names []string) string {
	const maxNames = 3
	if len(names) > maxNames {
		return strings.Join(names[:maxNames], ", ") + ", …"
	}
	return strings.Join(names, ", ")
}

func buildBatchCells(r batch.Row) []any {
	badge, reasons := chart.RenderBadge(describeStatus(r.Verdict, r.Warnings)), chart.RenderTextCell(strings.Join(listReasons(r), "; "))
	if r.Verdict == batch.StatusError {
		return []any{r.File, badge, "", "", "", reasons}
	}
	var metric, sources string
	if r.Sources > 0 {
		metric, sources = fmt.Sprintf("%.0f dB", r.WorstSIR), fmt.Sprint(r.Sources)
	}
	if r.Artifacts != nil {
		metric = artifact.FormatPercent(r.Artifacts.RemovedVariance)
	}
	return []any{chart.RenderLink(r.File, path.Join(r.Output, cmp.Or(r.Page, output.ReportFile))), badge, metric, sources, r.Channels, reasons}
}

// renderBatchLink returns a link to the batch report at batchPath, or empty markup if that is empty.
func renderBatchLink(batchPath string) chart.HTML {
	if batchPath == "" {
		return chart.HTML{}
	}
	return chart.RenderNavigation(chart.RenderLink("← All files of the batch", batchPath))
}
