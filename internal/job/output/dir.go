package output

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/option"
)

// OverwritePolicy specifies which existing files a run may overwrite in its output directory.
type OverwritePolicy int

// The overwrite policies, from the strictest.
const (
	OverwriteNone     OverwritePolicy = iota
	OverwritePrevious                 // the outputs of a previous run
	OverwriteAll                      // those, and any file with a name that this run writes
)

// ChooseOverwritePolicy returns OverwriteAll if force is set, and otherwise OverwriteNone.
func ChooseOverwritePolicy(force bool) OverwritePolicy {
	if force {
		return OverwriteAll
	}
	return OverwriteNone
}

// Dir is an output directory whose files are staged until Commit. They replace the outputs of
// any previous run. Other files in the directory are preserved.
type Dir struct {
	Guard     *InputGuard
	path      string
	overwrite OverwritePolicy
	partition *Partition
	staging   *stagingDir
	keptNames []string
	names     []string
	files     []*os.File
}

// Options configure [OpenDir].
type Options struct {
	Overwrite OverwritePolicy
	// Names lists files that the run will write, so that a conflict is reported before processing starts.
	Names []string
	// Keep is the path of a previous output that remains valid. It is preserved if it is in the directory.
	Keep string
	// Partition, if not nil, restricts the run to a subset of the directory's files.
	Partition *Partition
	// Staging, if not nil, is used if the directory is new.
	Staging *SharedStaging
}

// OpenDir starts staging outputs for the directory at path, which may already exist.
func OpenDir(path string, guard *InputGuard, options Options) (d *Dir, err error) {
	if path == "" || path == "-" {
		return nil, option.Invalid("output", "the output is a directory, and needs a name")
	}
	d = &Dir{Guard: guard, path: filepath.Clean(path), overwrite: options.Overwrite, partition: options.Partition}
	if name := filepath.Base(options.Keep); options.Keep != "" && NewInputGuard(options.Keep).checkNotInput(filepath.Join(path, name)) != nil {
		d.keptNames = []string{name}
	}
	parent, name, mode := d.path, "bss", os.FileMode(0o777)
	switch stat, err := os.Stat(d.path); {
	case d.partition != nil:
		name = d.partition.Name
	case errors.Is(err, os.ErrNotExist):
		parent, name = filepath.Dir(d.path), filepath.Base(d.path)
		if d.staging = options.Staging.newSlot(parent); d.staging != nil {
			removeStaleStaging(parent, name, 0)
		}
	case err != nil:
		return nil, err
	case !stat.IsDir():
		return nil, fmt.Errorf("%s is a file, not a directory", path)
	default:
		if _, err := d.checkOverwrite(options.Names); err != nil {
			return nil, err
		}
		removeStaleStaging(d.path, name, 0)
		d.staging, mode = d.createSiblingStaging(), stat.Mode().Perm() // staging must not widen the directory's permissions
	}
	if d.staging == nil {
		if d.staging, err = newStagingDir(parent, name); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(d.staging.contentPath(), mode); err != nil {
		d.Discard()
		return nil, fmt.Errorf("cannot write in %s: %w", parent, errors.Unwrap(err))
	}
	return d, nil
}

// checkOverwrite returns the previous outputs to remove, or an error if any of them or of names may not be overwritten.
func (d *Dir) checkOverwrite(names []string) (previous []string, err error) {
	previous = slices.DeleteFunc(d.partition.ListOutputs(d.path), func(name string) bool { return slices.Contains(d.keptNames, name) })
	for _, name := range slices.Concat(previous, names) {
		canOverwrite := d.overwrite == OverwriteAll || d.overwrite == OverwritePrevious && (d.partition != nil || slices.Contains(previous, name)) // a concurrent run may add files to a partition
		if err := d.Guard.checkDestination(filepath.Join(d.path, name), canOverwrite); err != nil {
			return nil, err
		}
	}
	return previous, nil
}

// Create adds a staged file, which Commit or Discard closes.
func (d *Dir) Create(name string) (io.Writer, error) {
	name = d.partition.ResolveName(name)
	if !isBaseName(name) {
		return nil, fmt.Errorf("%q is not a plain file name", name)
	}
	if err := d.Guard.checkDestination(filepath.Join(d.path, name), d.overwrite != OverwriteNone); err != nil {
		return nil, err
	}
	f, err := createStagedFile(filepath.Join(d.staging.contentPath(), name), filepath.Join(d.path, name))
	if err != nil {
		return nil, err
	}
	d.names, d.files = append(d.names, name), append(d.files, f)
	return f, nil
}

// StagedFiles yields the name of each file created so far, and the path at which it can be read until Commit.
func (d *Dir) StagedFiles(yield func(name, path string) bool) {
	for _, name := range d.names {
		if !yield(name, filepath.Join(d.staging.contentPath(), name)) {
			return
		}
	}
}

// Commit publishes the staged files. It is atomic unless the directory exists and cannot be exchanged.
func (d *Dir) Commit() error {
	defer d.Discard()
	for _, f := range d.files {
		if err := f.Close(); err != nil {
			return err
		}
	}
	if d.partition != nil {
		previous, err := d.checkOverwrite(d.names)
		if err := cmp.Or(d.Guard.VerifyUnchanged(), err); err != nil {
			return err
		}
		return d.replaceInPlace(previous)
	}
	outputs, contentPath := manifest{manifestVersion, map[string]int64{}}, d.staging.contentPath()
	if err := cmp.Or(d.Guard.VerifyUnchanged(), outputs.addFiles(contentPath, d.names), outputs.addFiles(d.path, d.keptNames), outputs.writeFile(filepath.Join(contentPath, ManifestFile))); err != nil {
		return err
	}
	if _, err := os.Lstat(d.path); err != nil && os.Rename(contentPath, d.path) == nil {
		return nil
	}
	previous, err := d.checkOverwrite(d.names)
	if err != nil {
		return err
	}
	if exchanged, err := d.commitByExchange(previous); exchanged || err != nil {
		return err
	}
	return d.replaceInPlace(previous, ManifestFile)
}

// replaceInPlace is the non-atomic commit. It removes result.json first and installs it last, so that a directory
// that has one is complete. The manifest stays valid throughout, so that the next run can clean up.
func (d *Dir) replaceInPlace(previous []string, leadingNames ...string) error {
	slices.SortStableFunc(previous, compareResultLast)
	slices.Reverse(previous)
	for _, name := range previous {
		if err := os.Remove(filepath.Join(d.path, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	slices.SortStableFunc(d.names, compareResultLast)
	for _, name := range append(leadingNames, d.names...) {
		if err := os.Rename(filepath.Join(d.staging.contentPath(), name), filepath.Join(d.path, name)); err != nil {
			return err
		}
	}
	return nil
}

// compareResultLast sorts result.json after all other names.
func compareResultLast(a, b string) int {
	return strings.Count(a, ResultFile) - strings.Count(b, ResultFile)
}

// Discard deletes the staged files. It is a no-op after Commit or if d is nil, so it can be deferred.
func (d *Dir) Discard() {
	if d == nil {
		return
	}
	for _, f := range d.files {
		_ = f.Close() // its content is discarded
	}
	d.files = nil
	d.staging.remove()
}

// Path returns the path that the named file will have after Commit.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, d.partition.ResolveName(name)) }
