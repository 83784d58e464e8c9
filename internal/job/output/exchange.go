package output

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// createSiblingStaging returns a staging directory next to the existing output directory, from which
// the two can be exchanged. It returns nil if the system or the directory does not support that.
func (d *Dir) createSiblingStaging() *stagingDir {
	path, err := filepath.EvalSymlinks(d.path)
	if err != nil || isWorkingDirectory(path) || !canExchange(path) {
		return nil
	}
	d.path = path
	s, _ := newStagingDir(filepath.Dir(path), filepath.Base(path)) // the parent may be read-only
	return s
}

// commitByExchange atomically swaps the staged directory with the existing one, after hard-linking every
// preserved file into it. If that is impossible, it leaves the existing directory unchanged and returns false.
func (d *Dir) commitByExchange(previous []string) (exchanged bool, err error) {
	contentPath := d.staging.contentPath()
	isReplaced := func(name string) bool {
		return name == ManifestFile || slices.Contains(previous, name) || slices.Contains(d.names, name)
	}
	entries, err := os.ReadDir(d.path)
	if err != nil || filepath.Dir(d.staging.path) == d.path {
		return false, nil
	}
	for _, entry := range entries {
		if name := entry.Name(); !isReplaced(name) && (!entry.Type().IsRegular() || os.Link(filepath.Join(d.path, name), filepath.Join(contentPath, name)) != nil) {
			return false, nil
		}
	}
	if copyOwnership(contentPath, d.path) != nil || exchangePaths(contentPath, d.path) != nil {
		return false, nil
	}
	return true, restoreConcurrentFiles(d.path, contentPath, isReplaced)
}

// restoreConcurrentFiles moves to path the files that were added to oldPath while the hard links were being created.
func restoreConcurrentFiles(path, oldPath string, isReplaced func(name string) bool) error {
	entries, err := os.ReadDir(oldPath)
	written := ListOutputs(oldPath) // by a concurrent run
	for _, entry := range entries {
		if name := entry.Name(); !isReplaced(name) && !slices.Contains(written, name) {
			err = cmp.Or(err, os.Rename(filepath.Join(oldPath, name), filepath.Join(path, name)))
		}
	}
	return err
}

// isWorkingDirectory reports whether path is, or may be, the working directory. Exchanging that would
// leave the user's shell in a deleted directory.
func isWorkingDirectory(path string) bool {
	workingStat, err1 := os.Stat(".")
	pathStat, err2 := os.Stat(path)
	return err1 != nil || err2 != nil || os.SameFile(workingStat, pathStat)
}
