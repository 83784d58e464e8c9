package batch

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Override is one file of an existing batch that is to be cleaned with a selection of its own.
type Override struct {
	// State marks the record that it writes, so that later runs of the batch keep those outputs.
	State State[Row]
	File  File
	// Previous is the row that the file has now.
	Previous Row
	// HasReport is whether the file has a page, which must then be updated.
	HasReport bool
}

// FindOverride returns nil unless a batch wrote outputPath as an output for inputPath.
func FindOverride(inputPath, outputPath string) *Override {
	inputPath, outputPath = makeAbsolute(inputPath), makeAbsolute(outputPath)
	outputDirectory := filepath.Dir(outputPath)
	for dir := outputDirectory; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		relative, state := makeRelative(dir, outputDirectory), State[Row]{Dir: dir, Force: true, isOverride: true}
		for _, name := range []string{relative, strings.TrimPrefix(relative, "_"), path.Join(relative, filepath.Base(inputPath))} { // see OutputDirectory
			var r record[Row]
			stored, err := os.ReadFile(state.formatRecordPath(name))
			if err != nil || json.Unmarshal(stored, &r) != nil || r.Version > stateVersion || areDistinctFiles(r.Source, inputPath) {
				continue
			}
			if _, isOutput := r.Outputs[filepath.Base(outputPath)]; !isOutput {
				continue
			}
			state.Settings = r.Settings
			override := &Override{State: state, File: File{Name: name, Path: inputPath, absolutePath: inputPath}, Previous: r.Row}
			for name := range r.Outputs {
				override.HasReport = override.HasReport || path.Ext(name) == ".html"
			}
			return override
		}
	}
	return nil
}
