package input_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/eegtest"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/series"
)

func TestRunsUseOneSeparation(t *testing.T) {
	dir, eeg := t.TempDir(), eegtest.Simulate("Fp1 Fp2 C3 C4 O1 O2", 128, 40, 10).AddArtifacts(bss.Eyes)
	first, second := eeg.Signal, eeg.Signal
	first.Block, second.Block = eeg.Slice(0, 15*128), eeg.Slice(15*128, eeg.Cols).Clone()
	for t := range second.Cols {
		second.Row(2)[t] += 500
	}
	paths := []string{jobtest.WriteSignal(t, first, filepath.Join(dir, "a.edf")), jobtest.WriteSignal(t, series.Select(second, []int{5, 4, 3, 2, 1, 0}), filepath.Join(dir, "b.edf"))}
	result, err := bss.SeparateFiles(t.Context(), paths, filepath.Join(dir, "out"), bss.FileOptions{})
	if err != nil || result.Channels != 6 || len(result.Runs) != 2 || !slices.Equal(result.Files, []string{"sources_run_01.edf", "sources_run_02.edf"}) {
		t.Fatalf("%+v, %v", result, err)
	}
	concatenated, _, err := bss.Separate(t.Context(), eeg, bss.Options{})
	for i, run := range result.Runs {
		sources := jobtest.ReadSignal(t, filepath.Join(dir, "out", result.Files[i]))
		if err != nil || sources.Cols != run.To-run.From || eegtest.MeasureDifferenceStdDev(sources.Row(0), concatenated.Row(0)[run.From:]) > 0.05 {
			t.Errorf("run %d differs from its interval of the concatenated recording; %v", i+1, err)
		}
	}
	second.Rate = 256
	paths[1] = jobtest.WriteSignal(t, second, filepath.Join(dir, "c.edf"))
	if _, err := bss.SeparateFiles(t.Context(), paths, filepath.Join(dir, "no"), bss.FileOptions{}); err == nil || !strings.Contains(err.Error(), "its rate is 256") {
		t.Errorf("runs at two rates: %v", err)
	}
}
