package bids

import (
	"encoding/json"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/sidecar"
)

// linkKeys are the keys of a JSON sidecar whose values name files of the dataset.
var linkKeys = []string{"AssociatedEmptyRoom", "IntendedFor"}

// writeLinkedSidecar copies a JSON sidecar, with its links pointing to files that exist. A sidecar without links is unchanged.
func writeLinkedSidecar(file string, out *output.Dir) error {
	text, err := sidecar.ReadText(file)
	if err != nil {
		return err
	}
	base := filepath.Base(file)
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil { // bss does not depend on its content, and the validator reports it
		return out.Write(DeriveName(base), text)
	}
	subject, _, _ := strings.Cut(base, "_")
	for _, key := range linkKeys {
		var links any
		if json.Unmarshal(fields[key], &links) != nil { // the key is absent
			continue
		}
		if fields[key], err = json.Marshal(deriveLinks(links, subject)); err != nil {
			return err
		}
		if text, err = json.MarshalIndent(fields, "", "  "); err != nil {
			return err
		}
	}
	return out.Write(DeriveName(base), text)
}

// deriveLinks converts a link, or a list of them. A recording is replaced by its cleaned version. Any other
// file, such as an MRI, is not copied, so it gets a BIDS URI into the source dataset.
func deriveLinks(links any, subject string) any {
	switch links := links.(type) {
	case []any:
		for i, link := range links {
			links[i] = deriveLinks(link, subject)
		}
	case string:
		target, isLocalURI := strings.CutPrefix(links, "bids::")
		directory, base := path.Split(links)
		switch {
		case !isLocalURI && strings.HasPrefix(links, "bids:") || directory == "" || links == "n/a":
		case sidecar.ParseName(base).IsRecording():
			return directory + DeriveName(base)
		case !isLocalURI && !strings.HasPrefix(strings.TrimPrefix(target, "/"), "sub-") && strings.HasPrefix(subject, "sub-"): // relative to the subject
			return "bids:" + sourceLinkName + ":" + path.Join(subject, target)
		default:
			return "bids:" + sourceLinkName + ":" + strings.TrimPrefix(target, "/")
		}
	}
	return links
}

// linkDirectory returns the URI of the directory to, relative to the directory from if there is such a path.
func linkDirectory(from, to string) (string, error) {
	from, err := filepath.Abs(from)
	if err != nil {
		return "", err
	}
	if to, err = filepath.Abs(to); err != nil {
		return "", err
	}
	if relative, err := filepath.Rel(from, to); err == nil {
		return (&url.URL{Path: filepath.ToSlash(relative)}).String(), nil
	}
	return (&url.URL{Scheme: "file", Path: "/" + filepath.ToSlash(to)}).String(), nil // on another volume
}
