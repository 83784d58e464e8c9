package output

import (
	"os"
	"slices"
)

// Partition is the subset of a directory's files that belongs to one input, where several inputs have one
// output directory. Such a directory has no manifest, and its files are replaced individually.
type Partition struct {
	// Name is the file name of the main output. It is unique among the directory's partitions.
	Name string
	// Prefix is prepended to the file names of the model, the result and the report.
	Prefix string
	// Contains reports whether a file of that name would belong to the partition.
	Contains func(name string) bool
}

// IsMetadataFile reports whether name is the file name of the model, the result or the report.
func IsMetadataFile(name string) bool {
	return name == ModelFile || name == ResultFile || name == ReportFile
}

// ResolveName returns the file name that an output has in the partition. If p is nil it returns name.
func (p *Partition) ResolveName(name string) string {
	if p != nil && IsMetadataFile(name) {
		return p.Prefix + name
	}
	return name
}

// ListOutputs returns the names of the partition's files in dir. If p is nil it calls the function [ListOutputs].
func (p *Partition) ListOutputs(dir string) (names []string) {
	if p == nil {
		return ListOutputs(dir)
	}
	entries, _ := os.ReadDir(dir) // it may not exist yet
	for _, entry := range slices.DeleteFunc(entries, os.DirEntry.IsDir) {
		if p.Contains(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
