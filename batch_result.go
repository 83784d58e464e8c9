package bss

// The verdicts that only the rows of a batch have.
const (
	Errored  Verdict = "error"    // the file could not be processed
	Unjudged Verdict = "unjudged" // it was cleaned without a fit
)

// BatchResult describes a batch, or one shard of it.
type BatchResult struct {
	Rows    []BatchRow `json:"rows"`              // sorted by file
	Skipped []string   `json:"skipped,omitempty"` // files that hold no signals
	Summary string     `json:"summary"`           // the path of summary.csv
	Report  string     `json:"report,omitempty"`  // the path of the page, if one was requested
	// Reference is the directory of true sources against which the rows were scored, if any.
	Reference string `json:"reference,omitempty"`
}

// Count returns the number of rows with the verdict.
func (b *BatchResult) Count(verdict Verdict) (rowCount int) {
	for _, row := range b.Rows {
		if row.Verdict == verdict {
			rowCount++
		}
	}
	return rowCount
}

// BatchRow describes one file of a batch, with the columns of summary.csv.
type BatchRow struct {
	// File is relative to the path that it was found under, and Output, its output directory, to
	// that of the batch. Both have forward slashes.
	File    string   `json:"file,omitempty"`
	Output  string   `json:"output,omitempty"`
	Verdict Verdict  `json:"verdict"`
	Reasons []string `json:"reasons,omitempty"` // for the verdict, or the error

	Channels int     `json:"channels,omitempty"`
	Frames   int     `json:"frames,omitempty"`
	Rate     float64 `json:"rate,omitempty"`
	Sources  int     `json:"sources,omitempty"`
	// WorstSIR is the minimum of the sources' predicted SIRs, in dB.
	WorstSIR float64 `json:"worst_sir_db,omitempty"`
	Removed  []int   `json:"removed,omitempty"`
	// Score is measured against the true sources, if they were given.
	Score *BatchScore `json:"score,omitempty"`
	// Artifacts is what cleaning found in a biosignal recording.
	Artifacts *ArtifactSummary `json:"artifacts,omitempty"`

	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Reused is whether the outputs of an earlier run were up to date.
	Reused bool `json:"reused,omitempty"`
	// Page is the file name of the report in Output, if there is one.
	Page string `json:"-"`
	// Err is why the file could not be processed.
	Err error `json:"-"`
}
