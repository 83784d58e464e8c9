package batch

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/sidecar"
)

// Kind classifies a file by its name, and by whether it was named explicitly.
type Kind int

// The kinds, in decreasing likelihood of containing signals.
const (
	Recording Kind = iota // it is an error if it contains none
	Text                  // a table, unless it is prose
	Other                 // a recording only if it has a recognized header
	Sidecar               // copied to the output; it has a row only if that fails
	Ignored               // never opened
)

func classifyFile(path string) Kind {
	if MatchesAny(metadataPatterns, path) || isDerivedFIF(path) {
		return Ignored
	}
	signalExtensions, textExtensions := audio.Extensions()
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case slices.Contains(signalExtensions, extension), MatchesAny(unsupportedPatterns, path), sidecar.ParseName(filepath.Base(path)).IsRecording():
		return Recording
	case slices.Contains(textExtensions, extension):
		return Text
	}
	return Other
}

// CheckReadable returns an error if f cannot be processed: [audio.ErrUnknownFormat] if it contains no signals.
func (f File) CheckReadable(ctx context.Context) error {
	if f.Kind == Ignored || f.Kind == Other && !hasHeader(ctx, f.Path) {
		return audio.ErrUnknownFormat
	}
	return f.Err
}

// hasHeader reports whether the file at path is a recording other than a text table: logs and
// scripts also contain lines of numbers.
func hasHeader(ctx context.Context, path string) bool {
	f, err := audio.Open(ctx, path, audio.Options{})
	return err == nil && f.Close() == nil && f.Format != audio.CSV
}

// metadataPatterns match metadata files, which may contain rows of numbers. The tables and calibration files are defined by BIDS.
var metadataPatterns = []string{
	"readme*.txt", "licen[cs]e*.txt", "notes.txt",
	"participants.tsv", "*_sessions.tsv", "*_scans.tsv", "*_events.tsv", "*_channels.tsv", "*_electrodes.tsv",
	"*_acq-crosstalk_meg.fif", "*_acq-calibration_meg.dat",
}

// isDerivedFIF reports whether path follows MNE's naming convention for derived data, such as averages, covariances and models.
func isDerivedFIF(path string) bool {
	stem, isFIF := strings.CutSuffix(strings.ToLower(path), ".fif")
	suffix := stem[strings.LastIndexAny(stem, "-_")+1:]
	return isFIF && slices.Contains(strings.Fields("ave cov eve ica annot proj trans fiducials bem sol head src fwd inv"), suffix)
}

// unsupportedPatterns match recordings, or parts of them, in formats that bss does not read. They are reported
// as errors, since skipping one would silently lose a subject.
var unsupportedPatterns = []string{
	"*.eeg", "*.fdt", "*.fif.gz", "*.cnt", "*.gdf", "*.xdf", "*.nwb", "*.con", "*.sqd", "*.kdf", "*.snirf", "*.hea", "*.egi", "*.nxe", "*.acq", "*.ns[1-6]",
}

// isRecordingDirectory reports whether the directory at path is a single recording, as in the EGI, CTF, MEF and BTi formats.
func isRecordingDirectory(path string) bool {
	name := sidecar.ParseName(filepath.Base(path))
	return MatchesAny([]string{"*.mff", "*.ds", "*.mefd"}, path) || name.IsRecording() && name.Suffix == "meg" && name.EntityIndex("task") > 0
}

// DatasetDescriptionFile is the file at the root of every BIDS dataset.
const DatasetDescriptionFile = "dataset_description.json"

// MatchesAny reports whether the base name of path matches one of the glob patterns, ignoring case.
func MatchesAny(patterns []string, path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := filepath.Match(strings.ToLower(pattern), name) // a malformed pattern matches nothing
		return matched
	})
}
