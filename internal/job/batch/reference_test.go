package batch_test

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestBatchScoresAgainstReferencesWithoutRefitting(t *testing.T) {
	study, out := t.TempDir(), t.TempDir()
	references := filepath.Join(study, "truth")
	if err := os.Mkdir(references, 0o777); err != nil {
		t.Fatal(err)
	}
	for seed, names := range [][2]string{{"a.npy", "a.npy"}, {"b.npy", "b.csv"}, {"c.npy", "other.npy"}} {
		sources, err := samples.Generate([]string{"uniform", "laplace"}, 4000, uint64(seed))
		if err != nil {
			t.Fatal(err)
		}
		mixed, err := samples.Mix(series.Signal{Block: sources}, samples.RandomMixing(2, 2, 5, 1))
		if err != nil {
			t.Fatal(err)
		}
		jobtest.WriteSignal(t, mixed, filepath.Join(study, names[0]))
		jobtest.WriteSignal(t, series.Signal{Block: sources}, filepath.Join(references, names[1]))
	}
	if _, err := bss.Batch(t.Context(), []string{filepath.Join(study, "*.npy")}, out, bss.BatchOptions{}); err != nil {
		t.Fatal(err)
	}
	result, err := bss.Batch(t.Context(), []string{study}, out, bss.BatchOptions{Reference: references})
	if err != nil || len(result.Rows) != 3 {
		t.Fatalf("got %+v, %v", result, err)
	}
	expected, err := bss.ScoreFiles(t.Context(), []string{filepath.Join(references, "b.csv")}, []string{filepath.Join(out, "b.npy")}, bss.ScoreOptions{})
	if err != nil {
		t.Fatal(err)
	}
	first, second := expected.Sources[0], expected.Sources[1]
	if row := result.Rows[1]; !row.Reused || row.Score.WorstSIR != min(first.SIR, second.SIR) || row.Score.WorstSIR < 25 || math.Abs(float64(2*row.Score.SISDR-first.SISDR-second.SISDR)) > 1e-9 {
		t.Errorf("got %+v with %+v, expected %+v", row, row.Score, expected.Sources)
	}
	if row := result.Rows[2]; row.Score != nil || len(row.Warnings) != 1 || !strings.Contains(row.Warnings[0], "no reference named c.npy") {
		t.Errorf("got %+v for a file without a reference", row)
	}
	content, err := os.ReadFile(result.Summary)
	if err != nil {
		t.Fatal(err)
	}
	table, err := csv.NewReader(strings.NewReader(string(content))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if column := slices.Index(table[0], "worst_sir_db"); !slices.Contains(table[0], "predicted_worst_sir_db") || table[1][column] == "" || table[3][column] != "" {
		t.Errorf("got the summary %q", table)
	}

	for expected, o := range map[string]bss.BatchOptions{
		"is a file":             {Reference: filepath.Join(references, "a.npy")},
		"recordings themselves": {Reference: study},
		"has no sources":        {Reference: references, Clean: &bss.Removal{}},
	} {
		if _, err := bss.Batch(t.Context(), []string{study}, out, o); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}
