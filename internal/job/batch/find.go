// Package batch manages jobs over many files: file discovery, sharding, scheduling, and the
// persistent state that makes a batch resumable. The caller supplies the per-file processing.
package batch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/option"
)

// File is an input of a batch.
type File struct {
	Name string // relative to the path that it was found under, with forward slashes
	Path string
	Size int64
	Kind Kind
	Err  error // why it cannot be read, if that is already known
	// Partition, if not nil, places its outputs in the parent directory of Name, with those of other files.
	Partition *output.Partition

	absolutePath  string
	inBatchOutput bool // it is inside a batch output directory that was given as an input
}

// FindFiles lists the files that paths expand to, excluding those in outputDirectory.
// Each path is a file, a directory or a glob. If patterns is not empty, a file in a
// directory must match one of them.
func FindFiles(paths, patterns []string, outputDirectory string) ([]File, error) {
	roots, err := expandGlobs(paths)
	if err != nil {
		return nil, err
	}
	f := finder{patterns: patterns, visited: map[string]bool{resolvePath(outputDirectory): true}}
	// A broad glob also matches the outputs of a previous run.
	isInOutput := func(root searchRoot) bool { return isWithin(resolvePath(root.path), resolvePath(outputDirectory)) }
	if outside := slices.DeleteFunc(slices.Clone(roots), isInOutput); len(outside) > 0 {
		roots = outside
	}
	for _, root := range roots {
		if resolvePath(root.path) == resolvePath(outputDirectory) {
			return nil, fmt.Errorf("%s cannot be both input and output: name a new directory for the output, such as %s", outputDirectory, filepath.Join(outputDirectory, "separated"))
		}
		f.addRoot(root)
	}
	for i := 0; i < len(f.directoryLinks); i++ { // addDirectory may append to the list
		f.addDirectory(f.directoryLinks[i])
	}
	return dropSidecars(f.files), nil
}

// dropSidecars removes the files that are read as part of another listed file, and adds their sizes to that file's.
func dropSidecars(files []File) []File {
	indexByPath, dropped := map[string]int{}, map[string]bool{}
	for i, file := range files {
		indexByPath[file.absolutePath] = i
	}
	for _, file := range files {
		if i, listed := indexByPath[audio.Owner(file.absolutePath)]; listed {
			files[i].Size, dropped[file.absolutePath] = files[i].Size+file.Size, true
		}
	}
	return slices.DeleteFunc(files, func(file File) bool { return dropped[file.absolutePath] })
}

func compareByName(a, b File) int { return cmp.Compare(a.Name, b.Name) }

// searchRoot is a path at which file discovery starts.
type searchRoot struct {
	path            string
	base            string // the literal directory prefix of the glob that matched it, if any
	isUnmatchedGlob bool
}

// expandGlobs replaces each glob with its matches. A path that exists is never treated as a glob.
func expandGlobs(paths []string) (roots []searchRoot, err error) {
	for _, path := range paths {
		if path == "-" || path == "" {
			return nil, fmt.Errorf("a batch reads files and directories, and %q is neither", path)
		}
		if _, err := os.Lstat(path); err == nil || !isGlob(path) {
			roots = append(roots, searchRoot{path: path})
			continue
		}
		if strings.Contains(path, "**") {
			return nil, option.Needed("match", "%s: ** is not supported; name the directory, and match the file names in it", path)
		}
		matches, err := filepath.Glob(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		base := path
		for isGlob(base) {
			base = filepath.Dir(base)
		}
		for _, match := range matches {
			roots = append(roots, searchRoot{path: match, base: base})
		}
		if matches == nil {
			roots = append(roots, searchRoot{path: path, isUnmatchedGlob: true})
		}
	}
	return roots, nil
}

func isGlob(path string) bool {
	return strings.ContainsAny(path[len(filepath.VolumeName(path)):], "*?[")
}

// finder accumulates the files of a directory traversal.
type finder struct {
	patterns       []string
	files          []File
	visited        map[string]bool // directories by resolved path, files by absolute path
	directoryLinks []File          // symbolic links, followed last so that a directory is listed under its real name
}

func (f *finder) addRoot(root searchRoot) {
	file := File{Name: filepath.Base(root.path), Path: root.path, absolutePath: makeAbsolute(root.path)}
	if root.base != "" {
		file.Name = makeRelative(root.base, root.path)
		if !strings.Contains("/"+file.Name, "/.") {
			f.addEntry(file, 0)
		}
		return
	}
	switch stat, err := os.Stat(root.path); {
	case root.isUnmatchedGlob:
		file.Err = errors.New("no file matches")
	case err != nil:
		file.Err = errors.Unwrap(err)
	case stat.IsDir():
		file.Name = ""
		f.addDirectory(file)
		return
	case !stat.Mode().IsRegular():
		file.Err = errors.New("is a pipe or device, not a file")
	default:
		file.Size = stat.Size()
	}
	f.add(file)
}

func (f *finder) addDirectory(directory File) {
	resolved := resolvePath(directory.Path)
	if f.visited[resolved] {
		return
	}
	entries, err := os.ReadDir(directory.Path)
	if err != nil {
		directory.Name, directory.Err = cmp.Or(directory.Name, filepath.Base(directory.absolutePath)), errors.Unwrap(err)
		f.add(directory)
	}
	f.visited[resolved] = true
	isBatch := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == stateDirectory })
	if isBatch && directory.Name != "" && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == DatasetDescriptionFile }) {
		return // a BIDS derivative, written entirely by a batch
	}
	directory.inBatchOutput = directory.inBatchOutput || isBatch && directory.Name == ""
	var outputs []string
	if directory.Name != "" && output.MayContainOutputs(entries) {
		outputs = slices.DeleteFunc(output.ListOutputs(directory.Path), func(name string) bool {
			return directory.inBatchOutput && output.ParseStem(name) == output.CleanedStem
		})
	}
	for _, entry := range entries {
		name := entry.Name()
		isOutput := slices.Contains(outputs, name) || isBatch && MatchesAny(summaryPatterns, name)
		if !isOutput && !strings.HasPrefix(name, ".") {
			f.addEntry(File{
				Name: strings.TrimPrefix(directory.Name+"/"+name, "/"),
				Path: filepath.Join(directory.Path, name), absolutePath: filepath.Join(directory.absolutePath, name), inBatchOutput: directory.inBatchOutput,
			}, entry.Type())
		}
	}
}

// addEntry adds a path that was found by traversal or by a glob, as opposed to named explicitly.
func (f *finder) addEntry(file File, mode fs.FileMode) {
	stat, err := os.Stat(file.Path)
	switch {
	case err == nil && stat.IsDir() && len(f.patterns) == 0 && isRecordingDirectory(file.Path):
		file.Err = errors.New("is a recording in a format that bss cannot read: convert it to FIF, EDF or BrainVision")
		f.add(file)
		return
	case err == nil && stat.IsDir() && mode&fs.ModeSymlink != 0:
		f.directoryLinks = append(f.directoryLinks, file)
		return
	case err == nil && stat.IsDir():
		f.addDirectory(file)
		return
	case len(f.patterns) > 0 && !MatchesAny(f.patterns, file.Path):
		return
	case len(f.patterns) == 0:
		file.Kind = classifyFile(file.Path)
	}
	if err == nil {
		file.Size = stat.Size()
	}
	file.Err = errors.Unwrap(err)
	if err == nil && !stat.Mode().IsRegular() || file.Size == 0 && file.Kind != Recording {
		file.Kind = Ignored
	}
	f.add(file)
}

func (f *finder) add(file File) {
	if !f.visited[file.absolutePath] {
		f.visited[file.absolutePath], f.files = true, append(f.files, file)
	}
}

// AssignUniqueNames sorts files by name. If any names collide, it first makes all names relative to the
// files' common ancestor directory. Set ignoreCase if the output file system is case-insensitive.
func AssignUniqueNames(files []File, ignoreCase bool) {
	if len(findNameCollisions(files, ignoreCase)) > 0 {
		commonAncestor := filepath.Dir(files[0].absolutePath)
		for _, file := range files {
			for !isWithin(file.absolutePath, commonAncestor) && commonAncestor != filepath.Dir(commonAncestor) {
				commonAncestor = filepath.Dir(commonAncestor)
			}
		}
		for i := range files {
			files[i].Name = makeRelative(commonAncestor, files[i].absolutePath)
		}
	}
	slices.SortFunc(files, compareByName)
	for i, other := range findNameCollisions(files, ignoreCase) {
		files[i].Err = fmt.Errorf("its name differs from %s only in letter case, which the output directory ignores", other)
	}
}

// findNameCollisions maps the index of each file whose name collides with an earlier file's to that earlier name.
func findNameCollisions(files []File, ignoreCase bool) map[int]string {
	nameByKey, collisions := map[string]string{}, map[int]string{}
	for i, file := range files {
		key := file.Name
		if ignoreCase {
			key = strings.ToLower(strings.ToUpper(key))
		}
		switch other, collides := nameByKey[key]; {
		case file.Kind == Ignored:
		case !collides:
			nameByKey[key] = file.Name
		default:
			collisions[i] = other
		}
	}
	return collisions
}

// makeRelative returns path relative to base, with forward slashes.
func makeRelative(base, path string) string {
	name, err := filepath.Rel(base, path)
	if err != nil { // on another drive
		name = strings.Replace(path, ":", "", 1)
	}
	return filepath.ToSlash(name)
}

func isWithin(path, directory string) bool {
	name, err := filepath.Rel(directory, path)
	return err == nil && name != ".." && !strings.HasPrefix(name, ".."+string(filepath.Separator))
}

func makeAbsolute(path string) string {
	if absolutePath, err := filepath.Abs(path); err == nil {
		return absolutePath
	}
	return path
}

// resolvePath returns the absolute path, with symbolic links resolved if it exists.
func resolvePath(path string) string {
	path = makeAbsolute(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
