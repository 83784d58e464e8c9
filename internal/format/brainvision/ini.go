package brainvision

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bss/bss/internal/format"
)

// Size limits of a header and of a marker file. The latter allows a million markers.
const maxHeaderBytes, maxMarkerFileBytes = 4 << 20, 32 << 20

// Section names, in lower case.
const (
	commonInfos, binaryInfos  = "common infos", "binary infos"
	channelInfos, coordinates = "channel infos", "coordinates"
	markerInfos               = "marker infos"
)

// iniFile is a header or a marker file: Key=value lines under [Section] headings. It is
// kept in its original code page so that it can be written back unchanged.
type iniFile string

func readINI(r *io.SectionReader, maxBytes int64) (iniFile, error) {
	if r.Size() > maxBytes {
		return "", fmt.Errorf("it has %d bytes; the limit is %d", r.Size(), maxBytes)
	}
	text, err := io.ReadAll(transform.NewReader(io.NewSectionReader(r, 0, r.Size()), unicode.BOMOverride(transform.Nop)))
	return iniFile(text), err
}

// entry is a Key=value line. Its section and key are in lower case.
type entry struct {
	section, key, value        string
	lineNumber                 int // 1-based; 0 for an absent entry
	valueOffset, sectionOffset int // byte offsets in the file
}

func (t iniFile) entries(yield func(entry) bool) {
	section, sectionOffset := "", 0
	for offset, lineNumber := 0, 1; offset < len(t); lineNumber++ {
		line := string(t[offset:])
		if end := strings.IndexAny(line, "\r\n"); end >= 0 {
			line = line[:end]
		}
		key, value, isAssignment := strings.Cut(line, "=")
		switch trimmed := strings.TrimSpace(line); {
		case strings.HasPrefix(trimmed, ";"):
		case strings.HasPrefix(trimmed, "["):
			sectionName, _, _ := strings.Cut(trimmed[1:], "]")
			section, sectionOffset = strings.ToLower(strings.TrimSpace(sectionName)), offset
		case isAssignment:
			value = strings.TrimLeft(value, " \t")
			if !yield(entry{section, strings.ToLower(strings.TrimSpace(key)), strings.TrimRight(value, " \t"), lineNumber, offset + len(line) - len(value), sectionOffset}) {
				return
			}
		}
		offset += len(line)
		if strings.HasPrefix(string(t[offset:]), "\r\n") {
			offset++
		}
		offset++
	}
}

// findEntry returns the first entry for key in section, or the zero entry.
func (t iniFile) findEntry(section, key string) entry {
	key = strings.ToLower(key)
	for e := range t.entries {
		if e.section == section && e.key == key {
			return e
		}
	}
	return entry{}
}

// upperValue returns the value of key in upper case.
func (t iniFile) upperValue(section, key string) string {
	return strings.ToUpper(format.SanitizeLine([]byte(t.findEntry(section, key).value)))
}

// withValue returns t with the value of key replaced. It returns t unchanged if key is absent.
func (t iniFile) withValue(section, key, value string) iniFile {
	e := t.findEntry(section, key)
	if e.lineNumber == 0 {
		return t
	}
	return t[:e.valueOffset] + iniFile(value) + t[e.valueOffset+len(e.value):]
}

// splitFields returns the first n comma-separated fields of the value, in which \1 escapes a comma.
// Missing fields are empty. Quotation marks around the whole value are not part of it.
func (e entry) splitFields(n int) []string {
	if last := len(e.value) - 1; last > 0 && e.value[0] == '"' && strings.IndexByte(e.value[1:], '"') == last-1 {
		e.value = e.value[1:last]
	}
	fields := slices.Concat(strings.SplitN(e.value, ",", n+1), make([]string, n))[:n]
	for i, field := range fields {
		fields[i] = strings.ReplaceAll(strings.TrimSpace(field), `\1`, ",")
	}
	return fields
}
