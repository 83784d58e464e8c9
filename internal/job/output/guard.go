// Package output writes files atomically. It never overwrites an input, and overwrites
// a previous output only when forced.
package output

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/bss/bss/option"
)

// InputGuard protects the files that a job reads from being overwritten. Its zero value has no inputs.
type InputGuard struct{ inputs []inputFile }

type inputFile struct {
	path string // empty for an open stream, which is not checked for modification
	stat os.FileInfo
}

// NewInputGuard returns a guard that protects the files at paths.
func NewInputGuard(paths ...string) *InputGuard {
	g := new(InputGuard)
	g.Add(paths...)
	return g
}

// Add registers files that are about to be read. "-" is standard input.
func (g *InputGuard) Add(paths ...string) {
	for _, path := range paths {
		if path == "-" {
			g.AddStream(os.Stdin)
		} else if stat, err := os.Stat(path); err == nil && stat.Mode().IsRegular() { // opening it reports any error
			g.inputs = append(g.inputs, inputFile{path, stat})
		}
	}
}

// Paths returns the paths of the registered files.
func (g *InputGuard) Paths() (paths []string) {
	for _, in := range g.inputs {
		if in.path != "" {
			paths = append(paths, in.path)
		}
	}
	return paths
}

// AddStream registers the regular file that underlies a reader or writer, if there is one.
func (g *InputGuard) AddStream(stream any) {
	if stat := statRegularFile(stream); stat != nil {
		g.inputs = append(g.inputs, inputFile{stat: stat})
	}
}

// statRegularFile returns nil unless stream is an open regular file.
func statRegularFile(stream any) os.FileInfo {
	if f, ok := stream.(*os.File); ok {
		if stat, err := f.Stat(); err == nil && stat.Mode().IsRegular() {
			return stat
		}
	}
	return nil
}

// VerifyUnchanged returns an error if the size or modification time of an input changed after it was registered.
func (g *InputGuard) VerifyUnchanged() error {
	for _, in := range g.inputs {
		if in.path == "" {
			continue
		}
		current, err := os.Stat(in.path)
		if err != nil || current.Size() != in.stat.Size() || !current.ModTime().Equal(in.stat.ModTime()) {
			return fmt.Errorf("%s changed while it was being read", in.path)
		}
	}
	return nil
}

// CheckStream returns an error if w writes to an input.
func (g *InputGuard) CheckStream(w io.Writer) error {
	return g.rejectInput("the output", statRegularFile(w))
}

// checkNotInput returns an error if path resolves to an input.
func (g *InputGuard) checkNotInput(path string) error {
	stat, _ := os.Stat(path) // a nonexistent path is not an input
	return g.rejectInput(path, stat)
}

func (g *InputGuard) rejectInput(name string, stat os.FileInfo) error {
	if stat != nil && slices.ContainsFunc(g.inputs, func(in inputFile) bool { return os.SameFile(stat, in.stat) }) {
		return fmt.Errorf("%s is an input, and inputs are never replaced", name)
	}
	return nil
}

// checkDestination returns an error if path is a directory or an input, or if it exists and overwrite is false.
func (g *InputGuard) checkDestination(path string, overwrite bool) error {
	stat, err := os.Lstat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case stat.IsDir():
		return fmt.Errorf("%s is a directory, not a file", path)
	}
	if err := g.checkNotInput(path); err != nil || overwrite {
		return err
	}
	return option.Needed("force", "%s: %w", path, fs.ErrExist)
}
