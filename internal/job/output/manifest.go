package output

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/chart"
)

const manifestVersion = 1

// manifest lists the files that bss wrote in a directory.
type manifest struct {
	Version int              `json:"format_version"`
	Sizes   map[string]int64 `json:"sizes"` // in bytes, by file name
}

// ListOutputs returns the sorted names of the files in dir that bss wrote. A file whose size has changed
// since then belongs to the user, unless it is empty, which a power failure can cause.
func ListOutputs(dir string) (names []string) {
	var m manifest
	data, err := os.ReadFile(filepath.Join(dir, ManifestFile))
	if err != nil || json.Unmarshal(data, &m) != nil {
		m.Sizes = inferOutputsFromResult(dir)
	}
	for name, size := range m.Sizes {
		stat, err := os.Lstat(filepath.Join(dir, name))
		if isBaseName(name) && err == nil && stat.Mode().IsRegular() && (stat.Size() == size || stat.Size() == 0 || size == anySize) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// MayContainOutputs reports whether [ListOutputs] could find a file in a directory with these entries.
func MayContainOutputs(entries []fs.DirEntry) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ManifestFile || entry.Name() == ResultFile })
}

func isBaseName(name string) bool { return filepath.IsLocal(name) && filepath.Base(name) == name }

// anySize is a manifest size that matches every file size.
const anySize = -1

// inferOutputsFromResult reconstructs the manifest of a directory without one, as the first release
// wrote. The keys of result.json identify the command, and therefore the other files that it wrote.
func inferOutputsFromResult(dir string) map[string]int64 {
	var result struct {
		Files                                      []string
		Verdict, Removed, Rank, Rule, Advice, Rows json.RawMessage
	}
	data, err := os.ReadFile(filepath.Join(dir, ResultFile))
	if err != nil || json.Unmarshal(data, &result) != nil {
		return nil
	}
	appendEachExtension := func(stem string) (names []string) {
		for _, format := range audio.Formats {
			names = append(names, stem+"."+string(format))
		}
		return names
	}
	var names []string
	switch {
	case result.Removed != nil:
		names = append(appendEachExtension(CleanedStem), ModelFile)
	case result.Verdict != nil && result.Rank != nil:
		names = append(result.Files, ModelFile)
	case result.Rule != nil && result.Rank != nil:
		names = append(appendEachExtension(ProjectedStem), ComponentsFile, CurveFile)
	case result.Advice != nil && result.Rows != nil:
		names = []string{RankingFile}
	default:
		return nil
	}
	if chart.IsPage(filepath.Join(dir, ReportFile), "") {
		names = append(names, ReportFile)
	}
	sizes := map[string]int64{ResultFile: anySize}
	for _, name := range names {
		sizes[name] = anySize
	}
	return sizes
}

// addFiles records the sizes of the named files in dir.
func (m *manifest) addFiles(dir string, names []string) error {
	for _, name := range names {
		stat, err := os.Lstat(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		m.Sizes[name] = stat.Size()
	}
	return nil
}

func (m manifest) writeFile(path string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}
