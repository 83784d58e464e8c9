package batch_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/eegtest"
	"github.com/bss/bss/internal/job/jobtest"
	. "github.com/bss/bss/internal/scenariotest"
)

func TestBatchReplacesOnlyReportsThatItWrote(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	page, shardPage := filepath.Join(out, "report.html"), filepath.Join(out, "report.shard-1-of-1.html")
	if err := errors.Join(os.WriteFile(filepath.Join(in, "empty.wav"), []byte("RIFF\x04\x00\x00\x00WAVE"), 0o666), os.WriteFile(page, []byte("user data"), 0o666)); err != nil {
		t.Fatal(err)
	}
	runBatch := func(o bss.FileOptions, shardCount int) error {
		_, err := bss.Batch(t.Context(), []string{in}, out, bss.BatchOptions{FileOptions: o, Shard: shardCount, Shards: shardCount})
		return err
	}
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	if err := runBatch(bss.FileOptions{Report: true}, 0); !errors.Is(err, fs.ErrExist) {
		t.Errorf("the user's page: got %v", err)
	}
	if err := runBatch(bss.FileOptions{}, 0); err != nil || !exists(page) {
		t.Errorf("the user's page was removed (%v)", err)
	}
	if err := runBatch(bss.FileOptions{Report: true}, 1); err != nil || !exists(shardPage) {
		t.Errorf("the shard has no page (%v)", err)
	}
	if err := errors.Join(runBatch(bss.FileOptions{Report: true, Force: true}, 0), runBatch(bss.FileOptions{Report: true}, 0)); err != nil || exists(shardPage) {
		t.Errorf("the unsharded batch did not replace the previous pages (%v)", err)
	}
	if err := runBatch(bss.FileOptions{}, 0); err != nil || exists(page) {
		t.Errorf("a stale page was kept (%v)", err)
	}
}

func TestBatchRanksEEGRecordingsAndWritesReports(t *testing.T) {
	SkipIfShort(t)
	study, out := t.TempDir(), t.TempDir()
	for i, eeg := range []*eegtest.Recording{
		eegtest.Simulate(eegtest.TenTwenty, 128, 40, 11).AddArtifacts(bss.Muscle), eegtest.Simulate(eegtest.TenTwenty, 128, 40, 12), eegtest.Simulate(eegtest.TenTwenty, 128, 5, 13), eegtest.Simulate(eegtest.TenTwenty, 128, 40, 14).AddArtifacts(bss.Eyes, bss.Mains),
	} {
		eeg.Channels[9].Name = "<b>Cz"
		jobtest.WriteSignal(t, eeg, filepath.Join(study, fmt.Sprintf("s%d.edf", i)))
	}
	o := bss.BatchOptions{Clean: &bss.Removal{Kinds: []bss.Label{bss.Artifacts}},
		Report: true}
	result, err := bss.Batch(t.Context(), []string{study}, out, o)
	if err != nil {
		t.Fatal(err)
	}
	summary, _ := os.ReadFile(result.Summary)
	table, _ := csv.NewReader(strings.NewReader(string(summary))).ReadAll()
	for i, expected := range []string{"cleaned 3", "clean 4", "noisy 1", "cleaned 2"} {
		if got := table[i+1][1] + " " + table[i+1][slices.Index(table[0], "rank")]; got != expected {
			t.Errorf("%s is %s, expected %s", table[i+1][0], got, expected)
		}
	}
	stored, _ := os.ReadFile(filepath.Join(out, "s0.edf", "report.html"))
	page, removed := string(stored), result.Rows[0].Removed[0]
	cardIndex := strings.Index(page, fmt.Sprintf("%d: muscle", removed))
	if cardIndex < 0 || cardIndex > strings.Index(page, ": brain") || strings.Count(page, `class="scalp"`) != 19 || strings.Contains(page, "<b>Cz") {
		t.Error("the page should show the muscle component first, and a topography of each source")
	}
	if command := fmt.Sprintf("model=%s remove=artifacts keep=%d", filepath.Join(out, "s0.edf", "model.json"), removed); !strings.Contains(page, command) {
		t.Errorf("the page lacks the command %s", command)
	}
}
