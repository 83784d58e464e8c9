package bids_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/bids"
	"github.com/bss/bss/internal/job/jobtest"
)

func TestDeriveNameAddsDescriptionToRecordingsAndTheirSidecars(t *testing.T) {
	for name, expected := range map[string]string{
		"sub-1_task-a_eeg.edf":           "sub-1_task-a_desc-clean_eeg.edf",
		"sub-1_task-a_eeg.json":          "sub-1_task-a_desc-clean_eeg.json",
		"sub-1_task-a_events.tsv":        "sub-1_task-a_desc-clean_events.tsv",
		"sub-1_task-a_desc-filt_meg.fif": "sub-1_task-a_desc-filtClean_meg.fif",
		"task-a_eeg.json":                "task-a_eeg.json",
		"sub-1_channels.tsv":             "sub-1_channels.tsv",
		"sub-1_electrodes.tsv":           "sub-1_electrodes.tsv",
		"dataset_description.json":       "dataset_description.json",
	} {
		if got := bids.DeriveName(name); got != expected {
			t.Errorf("%s: got %s, expected %s", name, got, expected)
		}
	}
}

func TestFindFilesSelectsRecordingsAndMetadata(t *testing.T) {
	root := t.TempDir()
	recordings := []string{"sub-1/eeg/sub-1_task-a_eeg.bdf", "sub-1/eeg/sub-1_task-a_eeg.edf"}
	metadata := []string{"README", "dataset_description.json", "sub-1/eeg/sub-1_task-a_events.tsv", "sub-1/sub-1_scans.tsv"}
	for _, name := range slices.Concat(recordings, metadata, []string{"code/events.tsv", "sourcedata/sub-1_task-a_eeg.edf", "sub-1/anat/sub-1_T1w.json"}) {
		jobtest.WriteFile(t, filepath.Join(root, name), "{}")
	}
	for _, c := range []struct {
		patterns, recordings []string
		duplicateCount       int
	}{{nil, recordings, 1}, {[]string{"*.edf"}, recordings[1:], 0}} {
		files, err := bids.FindFiles([]string{root}, c.patterns, t.TempDir())
		namesByKind, duplicateCount := map[batch.Kind][]string{}, 0
		for _, file := range files {
			namesByKind[file.Kind] = append(namesByKind[file.Kind], file.Name)
			if file.Err != nil && strings.Contains(file.Err.Error(), "must be unique") {
				duplicateCount++
			}
		}
		if err != nil || !slices.Equal(namesByKind[batch.Recording], c.recordings) || !slices.Equal(namesByKind[batch.Sidecar], metadata) || duplicateCount != c.duplicateCount {
			t.Errorf("patterns %q: got %v, %d duplicates and error %v", c.patterns, namesByKind, duplicateCount, err)
		}
	}
}

func TestFindFilesRequiresOneDatasetRoot(t *testing.T) {
	for expected, paths := range map[string][]string{"not 2 paths": {t.TempDir(), t.TempDir()}, "no dataset_description.json": {t.TempDir()}} {
		if _, err := bids.FindFiles(paths, nil, t.TempDir()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got error %v, expected %q", err, expected)
		}
	}
}
