package batch_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
)

// enterReleasedStudy changes to a copy of a study, and of the two batches that the second release made of it.
func enterReleasedStudy(t *testing.T) {
	dir := t.TempDir()
	formattest.Must(t, os.CopyFS(dir, os.DirFS("testdata/second-release")))
	t.Chdir(dir)
}

func runSingleFileBatch(t *testing.T, directory string, o bss.BatchOptions) bss.BatchRow {
	t.Helper()
	o.Algorithm, o.Nonlinearity, o.PCA, o.Mixing = "auto", "auto", "eig", "auto" // as the command sets them
	result, err := bss.Batch(t.Context(), []string{"study"}, directory, o)
	formattest.Must(t, err)
	return result.Rows[0]
}

func TestStateOfSecondReleaseIsReused(t *testing.T) {
	enterReleasedStudy(t)
	for directory, removal := range map[string]*bss.Removal{"separated": nil, "cleaned": {Sources: []int{1}}} {
		if row := runSingleFileBatch(t, directory, bss.BatchOptions{Clean: removal}); !row.Reused || row.Sources != 2 {
			t.Errorf("%s: got the row %+v", directory, row)
		}
	}
	row := runSingleFileBatch(t, "separated", bss.BatchOptions{Clean: &bss.Removal{Sources: []int{2}}})
	if _, err := os.Stat("separated/x.npy/sources.npy"); row.Err != nil || err == nil {
		t.Errorf("the outputs that the manifest lists were not replaced: %+v", row)
	}
}

// A run that is killed between committing its outputs and its record leaves the previous record and a pending one.
func TestKilledRunReplacesOnlyUneditedOutputs(t *testing.T) {
	for _, isEdited := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			enterReleasedStudy(t)
			o := bss.BatchOptions{Clean: &bss.Removal{Sources: []int{2}}}
			recordPaths, err := filepath.Glob("cleaned/.bss-batch/*")
			formattest.Must(t, err)
			previousRecord := formattest.ReadFile(t, recordPaths[0])
			runSingleFileBatch(t, "cleaned", o)
			formattest.Must(t, os.Rename(recordPaths[0], recordPaths[0]+".pending-1"))
			jobtest.WriteFile(t, recordPaths[0], string(previousRecord))
			if content := formattest.ReadFile(t, "cleaned/x.npy/cleaned.npy"); isEdited {
				content[len(content)-1]++
				jobtest.WriteFile(t, "cleaned/x.npy/cleaned.npy", string(content))
			}
			row := runSingleFileBatch(t, "cleaned", o)
			if _, err := os.Stat(recordPaths[0] + ".pending-1"); (row.Err != nil) != isEdited || (err == nil) != isEdited {
				t.Errorf("edited: %t; got the error %v, and %v for the pending record", isEdited, row.Err, err)
			}
		})
	}
}

func TestBatchKeepsOverrideOfOneFile(t *testing.T) {
	const outputPath = "out/x.npy/cleaned.npy"
	enterReleasedStudy(t)
	o := bss.BatchOptions{Report: true, Clean: &bss.Removal{Sources: []int{1}}}
	runSingleFileBatch(t, "out", o)
	_, err := bss.CleanFile(t.Context(), "study/x.npy", outputPath, bss.CleanOptions{Force: true, Remove: bss.Removal{Sources: []int{2}, Model: "out/x.npy"}})
	formattest.Must(t, err)
	overridden := formattest.ReadFile(t, outputPath)
	if row := runSingleFileBatch(t, "out", o); !row.Reused || !slices.Equal(row.Removed, []int{2}) || !bytes.Equal(overridden, formattest.ReadFile(t, outputPath)) {
		t.Errorf("the override was lost: %+v", row)
	}
	if page := string(formattest.ReadFile(t, "out/x.npy/report.html")); !strings.Contains(page, "Removed sources: 2.") {
		t.Error("the page was not updated")
	}
	o.Force = true
	if row := runSingleFileBatch(t, "out", o); !slices.Equal(row.Removed, []int{1}) {
		t.Errorf("Force kept the override: %+v", row)
	}
}
