package jobtest

import (
	"path/filepath"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/format/formattest"
)

// RunCleaningBatch cleans the directory "study". It returns each row's file name, with the suffix ! for an
// error or = if it was up to date, and then the skipped files.
func RunCleaningBatch(t *testing.T, out string, o bss.BatchOptions) (outcomes []string) {
	t.Helper()
	o.Clean = &bss.Removal{}
	result, err := bss.Batch(t.Context(), []string{"study"}, out, o)
	formattest.Must(t, err)
	for _, row := range result.Rows {
		outcomes = append(outcomes, filepath.Base(row.File)+map[bool]string{true: "!"}[row.Err != nil]+map[bool]string{true: "="}[row.Reused])
	}
	return append(outcomes, result.Skipped...)
}
