package sidecar

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func TestParseNameSplitsEntitiesSuffixAndExtension(t *testing.T) {
	for text, expected := range map[string]Name{
		"sub-01_task-rest_eeg.vhdr": {[]string{"sub-01", "task-rest"}, "eeg", ".vhdr"},
		"sub-01_physio.tsv.gz":      {[]string{"sub-01"}, "physio", ".tsv.gz"},
		"README":                    {[]string{}, "README", ""},
	} {
		if got := ParseName(text); !reflect.DeepEqual(got, expected) || got.String() != text {
			t.Errorf("%s: got %#v, expected %#v", text, got, expected)
		}
	}
	if got := ParseName("my_eeg.edf"); !reflect.DeepEqual(got, Name{}) {
		t.Errorf("a name that is not BIDS gave %#v", got)
	}
}

func TestIsRecordingAcceptsOnlyDataFiles(t *testing.T) {
	for name, expected := range map[string]bool{
		"sub-1_task-a_eeg.edf": true, "sub-1_task-a_split-02_meg.fif": true, "sub-1_task-a_ieeg.vmrk": true,
		"sub-1_task-a_eeg.json": false, "task-a_eeg.edf": false, "sub-1_T1w.nii": false,
		"sub-1_acq-crosstalk_meg.fif": false, "sub-1_acq-calibration_meg.dat": false,
	} {
		if got := ParseName(name).IsRecording(); got != expected {
			t.Errorf("%s: got %t, expected %t", name, got, expected)
		}
	}
}

func TestFindTableFollowsInheritancePrinciple(t *testing.T) {
	t.Chdir(t.TempDir())
	const directory = "root/sub-1/ses-2/eeg/"
	const recording = directory + "sub-1_ses-2_task-a_eeg.edf"
	for _, path := range []string{"channels.tsv", directory + "sub-1_task-b_channels.tsv", directory + "sub-1_task-a_channels.json"} {
		writeFile(t, path, "") // above the root, of another task, and not a table
	}
	if got := FindTables(recording); len(got) > 0 {
		t.Errorf("got %q, expected no table", got)
	}
	// Each table takes precedence over those before it.
	for _, expected := range []string{
		"root/task-a_channels.tsv", "root/sub-1/sub-1_channels.tsv", "root/sub-1/ses-2/sub-1_ses-2_channels.tsv",
		directory + "sub-1_channels.tsv", directory + "sub-1_ses-2_task-a_channels.tsv",
	} {
		writeFile(t, expected, "")
		if got := FindTable(recording, Channels); filepath.ToSlash(got) != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

func TestReadTableHandlesEncodingsAndIrregularRows(t *testing.T) {
	const text = "Name\t units \r\n\r\nFp1\t µV \rCz\n"
	utf16 := "\xff\xfe"
	for _, r := range text {
		utf16 += string([]byte{byte(r), 0})
	}
	for encoding, content := range map[string]string{"UTF-8": text, "UTF-8 with BOM": "\xef\xbb\xbf" + text, "UTF-16LE": utf16} {
		path := filepath.Join(t.TempDir(), "channels.tsv")
		writeFile(t, path, content)
		table, err := ReadTable(path, "name")
		if err != nil || len(table.Rows) != 2 {
			t.Fatalf("%s: got %q and error %v", encoding, table, err)
		}
		if table.Cell(0, "units") != "µV" || table.Cell(1, "name") != "Cz" || table.Cell(1, "units") != "" || table.Cell(0, "type") != "" {
			t.Errorf("%s: got %q", encoding, table)
		}
	}
}

func TestReadTableRejectsInvalidFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "commas.tsv", "name,units\n")
	writeFile(t, "large.tsv", "")
	if err := os.Truncate("large.tsv", maxBytes+1); err != nil {
		t.Fatal(err)
	}
	for path, expected := range map[string]string{"commas.tsv": `no column "name"`, "large.tsv": "the limit is", ".": "not a regular file"} {
		if _, err := ReadTable(path, "name"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got error %v, expected %q", path, err, expected)
		}
	}
	if _, err := ReadTable("missing.tsv", "name"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}
