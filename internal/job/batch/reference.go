package batch

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/option"
)

// ReferenceDirectory holds the true sources of a study, under the names of its recordings. It is empty if they are unknown.
type ReferenceDirectory string

// SelectRecordings returns the files that are outside d, which may be a subdirectory of the study.
func (d ReferenceDirectory) SelectRecordings(files []File) ([]File, error) {
	if d == "" {
		return files, nil
	}
	if info, err := os.Stat(string(d)); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, option.Invalid("reference", "%s is a file; several recordings need a directory of references, under the recordings' names", d)
	}
	directory := resolvePath(string(d))
	recordings := slices.DeleteFunc(slices.Clone(files), func(file File) bool { return isWithin(resolvePath(filepath.Dir(file.Path)), directory) })
	if len(recordings) == 0 && len(files) > 0 {
		return nil, option.Invalid("reference", "%s contains the recordings themselves; the references need a directory of their own", d)
	}
	return recordings, nil
}

// Find returns the path of the true sources of the recording with the given name: a file or a directory with that
// name, or else with that name and no extension, or the extension of another format.
func (d ReferenceDirectory) Find(name string) (string, error) {
	extensions, _ := audio.Extensions()
	for _, extension := range slices.Concat([]string{path.Ext(name), ""}, extensions) {
		candidate := filepath.Join(string(d), filepath.FromSlash(strings.TrimSuffix(name, path.Ext(name))+extension))
		if _, err := os.Stat(candidate); err == nil {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("%s has no reference named %s, with this or another extension", d, name)
}

// Score is the quality of one file's outputs, measured against its true sources.
type Score struct {
	SIR      metrics.Decibels `json:"sir_db"`       // the mean over the sources
	WorstSIR metrics.Decibels `json:"worst_sir_db"` // the minimum over the sources
	SISDR    metrics.Decibels `json:"si_sdr_db"`    // the mean over the sources
}

// ScoreFunc returns the score of each source at referencePath, against the outputs in outputDirectory.
type ScoreFunc func(referencePath, outputDirectory string) ([]metrics.Score, error)

// ScoreRows sets the Score of each row that has outputs in batchDirectory, on jobCount rows concurrently. A row that cannot
// be scored gets a warning. Scores are not part of the batch's state, so new references need no new fit.
func (d ReferenceDirectory) ScoreRows(ctx context.Context, result *Result, batchDirectory string, jobCount int, score ScoreFunc) {
	if d == "" {
		return
	}
	result.Reference = string(d)
	files := make([]File, len(result.Rows))
	for i, row := range result.Rows {
		files[i].Size = int64(row.Channels*row.Channels) * metrics.Taps * metrics.Taps // the normal equations of BSS Eval dominate the memory
	}
	errs := forEachFile(ctx, files, jobCount, func(i int) error {
		row := &result.Rows[i]
		if row.Verdict == StatusError {
			return nil
		}
		referencePath, err := d.Find(row.File)
		if err != nil {
			return err
		}
		scores, err := score(referencePath, filepath.Join(batchDirectory, filepath.FromSlash(row.Output)))
		if err == nil {
			row.setScore(scores)
		}
		return err
	}, func() {})
	for i, err := range errs {
		if err != nil {
			text.Appendf(&result.Rows[i].Warnings, "not scored: %v", err)
		}
	}
}

// setScore summarizes the scores of the references that have an output, and warns of those that have none.
func (r *Row) setScore(scores []metrics.Score) {
	var sirs, siSDRs []float64
	for _, score := range scores {
		if score.Estimate >= 0 {
			sirs, siSDRs = append(sirs, float64(score.SIR)), append(siSDRs, float64(score.SISDR))
		}
	}
	if len(sirs) < len(scores) {
		text.Appendf(&r.Warnings, "the scores omit %d of %d references, which are silent or have no output", len(scores)-len(sirs), len(scores))
	}
	if len(sirs) > 0 {
		r.Score = &Score{metrics.Decibels(stat.Mean(sirs, nil)), metrics.Decibels(slices.Min(sirs)), metrics.Decibels(stat.Mean(siSDRs, nil))}
	}
}

// appendScoreColumns adds the measured scores to the summary table, if there are references. The column
// worst_sir_db is then the measured one, and the prediction is predicted_worst_sir_db.
func (b *Result) appendScoreColumns(table [][]string) [][]string {
	if b.Reference == "" {
		return table
	}
	table[0][slices.Index(table[0], "worst_sir_db")] = "predicted_worst_sir_db"
	table[0] = append(table[0], "sir_db", "worst_sir_db", "si_sdr_db")
	for i, row := range b.Rows {
		cells := make([]string, 3)
		if row.Score != nil {
			for k, value := range []metrics.Decibels{row.Score.SIR, row.Score.WorstSIR, row.Score.SISDR} {
				if value.Defined() {
					cells[k] = strconv.FormatFloat(float64(value), 'f', 2, 64)
				}
			}
		}
		table[i+1] = append(table[i+1], cells...)
	}
	return table
}
