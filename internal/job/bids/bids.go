// Package bids lays out the outputs of a batch as a derivative of a BIDS dataset (BIDS 1.10, "Derivatives").
//
// A derivative mirrors the directory tree of its source dataset. A recording and its recording-specific
// sidecars get the entity desc-clean.
package bids

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/sidecar"
	"github.com/bss/bss/option"
)

// FindFiles lists the recordings of a dataset whose names match any of patterns, and the dataset's metadata files.
func FindFiles(paths, patterns []string, outputDirectory string) (files []batch.File, err error) {
	if len(paths) != 1 {
		return nil, option.Invalid("bids", "a derivative is made from one dataset: name its root directory, not %d paths", len(paths))
	}
	if _, err := os.Stat(filepath.Join(paths[0], batch.DatasetDescriptionFile)); err != nil {
		return nil, fmt.Errorf("%s is not the root of a BIDS dataset: it contains no %s", paths[0], batch.DatasetDescriptionFile)
	}
	candidates, err := batch.FindFiles(paths, nil, outputDirectory)
	recordingByPrefix := map[string]string{}
	for _, file := range candidates {
		directory, base := path.Split(file.Name)
		name, inSubjectDirectory := sidecar.ParseName(base), strings.HasPrefix(file.Name, "sub-")
		switch {
		case inSubjectDirectory && name.IsRecording() && (len(patterns) == 0 || batch.MatchesAny(patterns, base)):
			file.Kind, file.Partition = batch.Recording, NewOutputPartition(name)
			outputPrefix := directory + file.Partition.Prefix
			if duplicate, ok := recordingByPrefix[outputPrefix]; ok && file.Err == nil {
				file.Err = fmt.Errorf("recording names in a dataset must be unique, and there is also %s", duplicate)
			}
			recordingByPrefix[outputPrefix] = base
		case isMetadataFile(file.Name):
			file.Kind, file.Partition = batch.Sidecar, &output.Partition{Name: base, Contains: func(other string) bool {
				return other == DeriveName(base) || base == batch.DatasetDescriptionFile && other == ignoreFileName
			}}
		case inSubjectDirectory && file.Err != nil && name.Extension == "": // a directory that could not be listed
		default:
			continue
		}
		files = append(files, file)
	}
	return files, err
}

// isMetadataFile reports whether file, a path relative to the dataset root, holds metadata about the recordings.
func isMetadataFile(file string) bool {
	directory, base := path.Split(file)
	switch name := sidecar.ParseName(base); {
	case directory == "" && (base == batch.DatasetDescriptionFile || slices.Contains([]string{"README", "LICENSE", "CITATION", "CHANGES", "samples"}, name.Suffix) || base == "genetic_info.json"):
		return true
	case strings.HasPrefix(directory, "stimuli/") || strings.HasPrefix(directory, "phenotype/"): // tables refer to these
		return true
	case strings.HasPrefix(directory, "sub-") && sidecar.IsDatatype(path.Base(directory)) && isCoregistrationFile(name):
		return true
	case directory != "" && !strings.HasPrefix(directory, "sub-"), !slices.Contains([]string{".tsv", ".json", ".tsv.gz"}, name.Extension):
		return false
	case sidecar.IsDatatype(path.Base(directory)):
		return true
	case directory == "" || strings.HasPrefix(path.Base(directory), "sub-") || strings.HasPrefix(path.Base(directory), "ses-"):
		return sidecar.IsDatatype(name.Suffix) ||
			slices.Contains([]string{"participants", "sessions", scansSuffix, sidecar.Channels, sidecar.Events, "electrodes", "coordsystem"}, name.Suffix)
	}
	return false
}

// isCoregistrationFile reports whether name is that of a file that locates or calibrates the sensors.
func isCoregistrationFile(name sidecar.Name) bool {
	return slices.Contains([]string{"headshape", "markers", "photo"}, name.Suffix) || name.Suffix == "meg" && name.Extension != ".json" && !name.IsRecording()
}

// DeriveName returns the base name that a file of the source dataset has in the derivative.
func DeriveName(base string) string {
	name := sidecar.ParseName(base)
	isRecordingSidecar := sidecar.IsDatatype(name.Suffix) || name.Suffix == sidecar.Channels || name.Suffix == sidecar.Events
	if !name.IsRecording() && (!isRecordingSidecar || name.EntityIndex("sub") < 0 || name.EntityIndex("task") < 0) {
		return base
	}
	return addCleanEntity(name).String()
}

// addCleanEntity adds the entity desc-clean to name, or appends "Clean" to an existing desc entity.
func addCleanEntity(name sidecar.Name) sidecar.Name {
	name.Entities = slices.Clone(name.Entities)
	if i := name.EntityIndex("desc"); i >= 0 {
		name.Entities[i] += "Clean"
	} else {
		name.Entities = append(name.Entities, "desc-clean")
	}
	return name
}

// NewOutputPartition returns the partition of a recording's outputs: its cleaned split files, model, result and report.
func NewOutputPartition(recording sidecar.Name) *output.Partition {
	cleanedName := addCleanEntity(recording)
	formatUnsplitPrefix := func(n sidecar.Name) string {
		if i := n.EntityIndex("split"); i >= 0 {
			n.Entities = slices.Delete(slices.Clone(n.Entities), i, i+1)
		}
		return n.Prefix()
	}
	return &output.Partition{Name: cleanedName.String(), Prefix: cleanedName.Prefix(), Contains: func(other string) bool {
		name := sidecar.ParseName(other)
		suffix, _, _ := strings.Cut(name.Suffix, "-") // FIF split files may be numbered in the suffix
		return formatUnsplitPrefix(name) == formatUnsplitPrefix(cleanedName) && (suffix == cleanedName.Suffix && name.Extension != ".json" || output.IsMetadataFile(name.Suffix+name.Extension))
	}}
}
