package format

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// Multifile is a Content that may span several files: the primary file and its sidecar files.
type Multifile interface {
	// FileNames returns the file names of a copy whose primary file is name. name is first.
	FileNames(name string) []string
	// SubtractAll is Content.Subtract with one writer per file. delta may be nil.
	SubtractAll(ctx context.Context, names []string, writers []io.Writer, f *File, delta series.Reader) (notes []string, err error)
}

// ErrMultipleFiles is the error for writing a multi-file recording to a single writer.
var ErrMultipleFiles = errors.New("the recording consists of multiple files, so a copy needs a file name and an output directory")

// FileNames returns the file names of a copy of f whose primary file is name. name is first.
func (f *File) FileNames(name string) []string {
	if multifile, ok := f.Content.(Multifile); ok {
		return multifile.FileNames(name)
	}
	return []string{name}
}

// SubtractAll is Subtract for any number of files, with one writer for each of f.FileNames(name).
func (f *File) SubtractAll(ctx context.Context, name string, writers []io.Writer, delta series.Reader) (notes []string, err error) {
	names := f.FileNames(name)
	switch {
	case len(names) != len(writers):
		return nil, f.WrapError(fmt.Errorf("cannot write %s to %s", text.FormatCount(len(names), "file"), text.FormatCount(len(writers), "writer")))
	case len(names) == 1:
		return f.Subtract(ctx, writers[0], delta)
	case delta != nil:
		if delta, err = f.sanitizeDelta(delta); err != nil {
			return nil, err
		}
	}
	return f.Content.(Multifile).SubtractAll(ctx, names, writers, f, delta)
}

// ReplaceExtension returns path with its extension replaced by extension, which includes the dot.
func ReplaceExtension(path, extension string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + extension
}

// BaseName returns the last element of a path from any operating system.
func BaseName(path string) string { return path[strings.LastIndexAny(path, `/\:`)+1:] }

// OpenSidecar opens the first of names that exists in the directory of f, and closes it with f.
// The directory part of a name is ignored, so that a header cannot have arbitrary files read and copied.
// description names the kind of file in errors.
func (f *File) OpenSidecar(description string, names ...string) (source *io.SectionReader, name string, err error) {
	if f.Path == "-" {
		return nil, "", fmt.Errorf("the recording has a separate %s, so it cannot be read from a pipe", description)
	}
	var missingNames []string
	for _, name := range names {
		name = BaseName(name)
		path := filepath.Join(filepath.Dir(f.Path), name)
		stat, err := os.Stat(path)
		switch {
		case name == "" || slices.Contains(missingNames, name):
			continue
		case errors.Is(err, fs.ErrNotExist):
			missingNames = append(missingNames, name)
			continue
		case err != nil:
			return nil, "", fmt.Errorf("its %s %q: %w", description, name, errors.Unwrap(err))
		case !stat.Mode().IsRegular():
			return nil, "", fmt.Errorf("its %s %q is not a regular file", description, name)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, "", fmt.Errorf("its %s %q: %w", description, name, errors.Unwrap(err))
		}
		f.closers, f.SidecarPaths = append(f.closers, file), append(f.SidecarPaths, path)
		return io.NewSectionReader(file, 0, stat.Size()), name, nil
	}
	return nil, "", fmt.Errorf("its %s is missing: there is no %s in its directory", description, SanitizeLine([]byte(strings.Join(missingNames, " or "))))
}

// Link is a primary file's reference to one of its sidecar files.
type Link struct {
	Description string   // the kind of file, for messages
	StoredNames []string // the name in the primary file, in each encoding that it may have
	// DerivedName is the name that the sidecar has if it was renamed together with the primary file.
	DerivedName string
	// OriginalName is the name that the primary file had, judging by the stored name.
	OriginalName string
}

// OpenLink opens a sidecar file. Users rename the files of a recording without editing the names inside
// them, so the stored name may now be that of another recording's file.
func (f *File) OpenLink(link Link) (source *io.SectionReader, name string, err error) {
	statSibling := func(name string) fs.FileInfo {
		stat, _ := os.Stat(filepath.Join(filepath.Dir(f.Path), BaseName(name))) // OpenSidecar reports any error
		return stat
	}
	derived, original := statSibling(link.DerivedName), statSibling(link.OriginalName)
	belongsToOther := original != nil && !os.SameFile(original, statSibling(f.Path))
	for _, storedName := range link.StoredNames {
		stored, storedName := statSibling(storedName), BaseName(storedName)
		switch {
		case f.Path == "-" || storedName == "" || stored == nil:
			continue
		case derived != nil && os.SameFile(stored, derived):
		case derived != nil && belongsToOther:
			text.Appendf(&f.Notes, "it names %q as its %s, which belongs to %q, so %q was read instead", storedName, link.Description, BaseName(link.OriginalName), link.DerivedName)
			return f.OpenSidecar(link.Description, link.DerivedName)
		case derived != nil:
			return nil, "", fmt.Errorf("its %s is ambiguous: it names %q, and %q is named like it; move the other recording's file to another directory", link.Description, storedName, link.DerivedName)
		case belongsToOther:
			text.Appendf(&f.Warnings, "its %s %q is named like %q, and may belong to that recording", link.Description, storedName, BaseName(link.OriginalName))
		}
		return f.OpenSidecar(link.Description, storedName)
	}
	source, name, err = f.OpenSidecar(link.Description, slices.Concat(link.StoredNames, []string{link.DerivedName})...)
	if storedName := BaseName(link.StoredNames[0]); err == nil && storedName != "" {
		text.Appendf(&f.Notes, "its %s %s is missing, so %s was read instead", link.Description, SanitizeLine([]byte(storedName)), name)
	}
	return source, name, err
}
