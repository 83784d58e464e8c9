package fif

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
)

// A file is limited to 2 GiB, so a long recording is split into parts that link to each other with these roles.
const rolePrevious, roleNext = 1, 2

// maxParts is the maximum number of files in one recording.
const maxParts = 99

// formatPartName returns the file name of a part, given the name of part 0. It follows the BIDS
// convention if name has a split entity, and otherwise that of Neuromag and MNE.
func formatPartName(name string, partIndex int) string {
	switch prefix, suffix, isBIDSSplit := strings.Cut(name, "_split-01_"); {
	case partIndex == 0:
		return name
	case isBIDSSplit:
		return fmt.Sprintf("%s_split-%02d_%s", prefix, partIndex+1, suffix)
	}
	return format.ReplaceExtension(name, fmt.Sprintf("-%d%s", partIndex, filepath.Ext(name)))
}

// deriveFirstPartName inverts formatPartName. It returns "" if name is not that of a later part.
func deriveFirstPartName(name string) string {
	for partIndex := 1; partIndex < maxParts; partIndex++ {
		for _, firstName := range []string{
			strings.Replace(name, fmt.Sprintf("_split-%02d_", partIndex+1), "_split-01_", 1),
			strings.TrimSuffix(format.ReplaceExtension(name, ""), fmt.Sprint("-", partIndex)) + filepath.Ext(name),
		} {
			if formatPartName(firstName, partIndex) == name {
				return firstName
			}
		}
	}
	return ""
}

// findLinkedPart reports whether p links to a part with the given role, and returns its file
// name, which old files omit.
func (p *part) findLinkedPart(role int32) (name string, ok bool) {
	var currentRole int32
	for _, t := range p.tags {
		switch {
		case t.block != blockReference:
		case t.kind == kindRole:
			currentRole = t.int32At(0)
			ok = ok || currentRole == role
		case t.kind == kindFileName && currentRole == role:
			name = format.BaseName(format.DecodeText(t.payload))
		}
	}
	return name, ok
}

// readParts reads the tags of f and of all subsequent parts.
func readParts(ctx context.Context, f *format.File) ([]*part, error) {
	p, err := readPart(ctx, f.Source)
	if err != nil {
		return nil, err
	}
	parts, tagCount := []*part{p}, len(p.tags)
	for {
		name, hasNext := p.findLinkedPart(roleNext)
		if !hasNext {
			return parts, nil
		}
		if len(parts) == maxParts {
			return nil, fmt.Errorf("it has more than %d parts", maxParts)
		}
		source, name, err := f.OpenLink(format.Link{
			Description: "next part", StoredNames: []string{name},
			DerivedName: formatPartName(filepath.Base(f.Path), len(parts)), OriginalName: deriveFirstPartName(name),
		})
		if err != nil {
			return nil, err
		}
		if paths := f.SidecarPaths; slices.Contains(paths[:len(paths)-1], paths[len(paths)-1]) {
			return nil, fmt.Errorf("the links between its parts form a cycle at %q", name)
		}
		if p, err = readPart(ctx, source); err != nil {
			return nil, fmt.Errorf("its part %q: %w", name, err)
		}
		parts, tagCount = append(parts, p), tagCount+len(p.tags)
		if tagCount > maxTags {
			return nil, fmt.Errorf("its parts have more than %d tags", maxTags)
		}
	}
}

// findFirstPart follows the links backward from path. It returns "" if path is not a continuation part.
func findFirstPart(path string) (firstPath string) {
	if !strings.EqualFold(filepath.Ext(path), extension) {
		return ""
	}
	if name := deriveFirstPartName(filepath.Base(path)); name != "" && readLinkedPath(path, rolePrevious) != "" {
		if firstPath := filepath.Join(filepath.Dir(path), name); readLinkedPath(firstPath, roleNext) != "" {
			return firstPath // also if the parts were renamed together
		}
	}
	for visited := map[string]bool{}; !visited[path]; {
		visited[path] = true
		previousPath := readLinkedPath(path, rolePrevious)
		if previousPath == "" || readLinkedPath(previousPath, roleNext) != filepath.Clean(path) {
			return firstPath
		}
		path, firstPath = previousPath, previousPath
	}
	return ""
}

// readLinkedPath returns the path of the part with the given role, or "". It ignores errors,
// which opening the recording reports.
func readLinkedPath(path string, role int32) string {
	stat, err := os.Stat(path)
	if err != nil || !stat.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }() // read-only
	p, err := readPart(context.Background(), io.NewSectionReader(file, 0, stat.Size()))
	if err != nil {
		return ""
	}
	if name, _ := p.findLinkedPart(role); name != "" {
		return filepath.Join(filepath.Dir(path), name)
	}
	return ""
}
