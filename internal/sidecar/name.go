// Package sidecar finds and reads the metadata files of a recording in a dataset that follows the
// Brain Imaging Data Structure (BIDS 1.10, "Common principles").
package sidecar

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Name is a BIDS file name: sub-01_task-rest_eeg.vhdr has two entities, a suffix and an extension.
type Name struct {
	Entities          []string // each of the form key-label
	Suffix, Extension string
}

// ParseName splits a base name into its parts, which are empty if it is not a BIDS file name.
func ParseName(name string) Name {
	stem, _, _ := strings.Cut(name, ".")
	parts := strings.Split(stem, "_")
	n := Name{parts[:len(parts)-1], parts[len(parts)-1], name[len(stem):]}
	if slices.ContainsFunc(n.Entities, func(entity string) bool { return !strings.Contains(entity, "-") }) {
		return Name{}
	}
	return n
}

func (n Name) String() string { return n.Prefix() + n.Suffix + n.Extension }

// Prefix returns the part of the name before the suffix.
func (n Name) Prefix() string { return strings.Join(append(slices.Clip(n.Entities), ""), "_") }

// EntityIndex returns the index of the entity with the given key, or -1.
func (n Name) EntityIndex(key string) int {
	return slices.IndexFunc(n.Entities, func(entity string) bool { return strings.HasPrefix(entity, key+"-") })
}

// IsDatatype reports whether a suffix or directory name is an electrophysiology data type.
func IsDatatype(word string) bool {
	return word == "eeg" || word == "ieeg" || word == "meg" || word == "emg"
}

// IsRecording reports whether n names a data file or one of its parts. MEG calibration files, which have the same suffix, are excluded.
func (n Name) IsRecording() bool {
	return n.EntityIndex("sub") == 0 && IsDatatype(n.Suffix) && n.Extension != ".json" &&
		!slices.Contains(n.Entities, "acq-calibration") && !slices.Contains(n.Entities, "acq-crosstalk")
}

// The suffixes of the tables that bss reads.
const Channels, Events = "channels", "events"

// FindTable returns the path of the table with the given suffix that applies to a recording, or "". By the
// inheritance principle it is the nearest one, up to the dataset root, whose entities are a subset of the recording's.
func FindTable(recordingPath, suffix string) string {
	recordingName := ParseName(filepath.Base(recordingPath))
	if !recordingName.IsRecording() {
		return ""
	}
	for _, directory := range listSearchDirectories(recordingPath) {
		entries, _ := os.ReadDir(directory) // an unreadable directory has no candidates
		bestPath, maxEntityCount := "", -1
		for _, entry := range entries {
			n := ParseName(entry.Name())
			hasExtraEntity := slices.ContainsFunc(n.Entities, func(entity string) bool { return !slices.Contains(recordingName.Entities, entity) })
			if n.Suffix == suffix && n.Extension == ".tsv" && !hasExtraEntity && len(n.Entities) > maxEntityCount {
				bestPath, maxEntityCount = filepath.Join(directory, entry.Name()), len(n.Entities)
			}
		}
		if bestPath != "" {
			return bestPath
		}
	}
	return ""
}

// FindTables returns the paths of the tables that bss reads with a recording.
func FindTables(recordingPath string) []string {
	return slices.DeleteFunc([]string{FindTable(recordingPath, Channels), FindTable(recordingPath, Events)}, func(path string) bool { return path == "" })
}

// listSearchDirectories returns a recording's directory and its ancestors, as far as they match root/sub-*/ses-*/datatype.
func listSearchDirectories(recordingPath string) []string {
	directories := []string{filepath.Dir(recordingPath)}
	absolutePath, _ := filepath.Abs(directories[0]) // on error, no level matches
	for _, matchesLevel := range []func(string) bool{
		IsDatatype,
		func(name string) bool { return strings.HasPrefix(name, "ses-") },
		func(name string) bool { return strings.HasPrefix(name, "sub-") },
	} {
		if matchesLevel(filepath.Base(absolutePath)) {
			absolutePath, directories = filepath.Dir(absolutePath), append(directories, filepath.Join(directories[len(directories)-1], ".."))
		}
	}
	return directories
}
