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
)

// File is a single output file that is staged until Commit.
type File struct {
	path    string
	force   bool
	guard   *InputGuard
	staging *stagingDir // nil for a stream

	directory string // as given, before symbolic links were resolved
	sidecars  []*File
}

// OpenFile validates path and starts staging, so that conflicts are reported before any long
// processing. "-" is standard output.
func OpenFile(path string, force bool, guard *InputGuard) (f *File, err error) {
	f = &File{path: path, force: force, guard: guard, directory: filepath.Dir(path)}
	switch stat, err := os.Stat(path); {
	case path == "":
		return nil, errors.New("the output has no name")
	case f.isStdout():
		return f, guard.CheckStream(os.Stdout)
	case err == nil && !stat.Mode().IsRegular() && !stat.IsDir(): // a pipe or a device is written to, not replaced
		return f, nil
	}
	if err := guard.checkDestination(path, force); err != nil {
		return nil, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		f.path = target
	}
	f.staging, err = newStagingDir(filepath.Dir(f.path), filepath.Base(f.path))
	return f, err
}

func (f *File) isStdout() bool { return f.path == "-" || f.path == "/dev/stdout" }

// Commit creates the file from the output of write. On failure the path is left unchanged.
func (f *File) Commit(write func(io.Writer) error) error {
	defer f.Discard()
	if f.isStdout() {
		// Exposing only io.Writer forces sequential writes, so a killed process leaves a truncated file, not one with holes.
		return cmp.Or(write(struct{ io.Writer }{os.Stdout}), f.guard.VerifyUnchanged())
	}
	file, err := f.openForWriting()
	if err != nil {
		return err
	}
	if err := cmp.Or(write(file), file.Close(), f.guard.VerifyUnchanged()); err != nil || f.staging == nil {
		return err
	}
	if err := f.guard.checkDestination(f.path, f.force); err != nil {
		return err
	}
	return os.Rename(f.staging.contentPath(), f.path)
}

// AddSidecars validates and stages the sidecar files names[1:] in the directory of f. names[0] is the name of f.
func (f *File) AddSidecars(names []string) error {
	for i, name := range names[1:] {
		switch {
		case f.staging == nil:
			return fmt.Errorf("the output is %d files, so it cannot go to a pipe", len(names))
		case slices.ContainsFunc(names[:i+1], func(other string) bool { return strings.EqualFold(other, name) }):
			return fmt.Errorf("%s is the name of a sidecar file of the output: choose another extension", filepath.Join(f.directory, name))
		}
		sidecar, err := OpenFile(filepath.Join(f.directory, name), f.force, f.guard)
		if err != nil {
			return err
		}
		f.sidecars = append(f.sidecars, sidecar)
	}
	return nil
}

// CommitAll is Commit for f and its sidecars. All are written before any is published. f is published last, and
// any previous file of its name is removed first, so that it is never paired with the sidecars of another run.
func (f *File) CommitAll(write func([]io.Writer) error) error {
	files := append([]*File{f}, f.sidecars...)
	var commitRemaining func(writers []io.Writer) error
	commitRemaining = func(writers []io.Writer) error {
		if len(writers) < len(files) {
			return files[len(writers)].Commit(func(w io.Writer) error { return commitRemaining(append(writers, w)) })
		}
		if err := cmp.Or(write(writers), f.guard.VerifyUnchanged()); err != nil || len(files) == 1 {
			return err
		}
		for _, file := range files {
			if err := f.guard.checkDestination(file.path, f.force || file.staging == nil); err != nil {
				return err
			}
		}
		if err := os.Remove(f.path); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	}
	return commitRemaining(nil)
}

func (f *File) openForWriting() (*os.File, error) {
	if f.staging == nil {
		return os.OpenFile(f.path, os.O_WRONLY, 0)
	}
	return createStagedFile(f.staging.contentPath(), f.path)
}

// Discard deletes the staged file. It is a no-op after Commit, so it can be deferred.
func (f *File) Discard() {
	if f == nil {
		return
	}
	f.staging.remove()
	for _, sidecar := range f.sidecars {
		sidecar.Discard()
	}
}

// NewBytesWriteFunc returns a callback for [File.Commit] that writes content.
func NewBytesWriteFunc(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}
