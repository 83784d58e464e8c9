package wav

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/bss/bss/internal/format"
)

// element is a node of an iXML document, in which field recorders describe the take and its tracks.
type element struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

func newLeaf(name, text string) element { return element{XMLName: xml.Name{Local: name}, Text: text} }

func newBranch(name string, children ...element) element {
	return element{XMLName: xml.Name{Local: name}, Children: children}
}

// detectXMLEncoding tells UTF-16 from UTF-8 by the byte-order mark or the first "<", as in appendix F of XML 1.0.
func detectXMLEncoding(body []byte) encoding.Encoding {
	switch string(body[:min(2, len(body))]) {
	case "\xFF\xFE", "<\x00":
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case "\xFE\xFF", "\x00<":
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return unicode.UTF8
}

// parseIXML parses a document that has been decoded to UTF-8.
func parseIXML(document []byte) (root element, err error) {
	decoder := xml.NewDecoder(bytes.NewReader(document))
	decoder.Strict = false // recorders do not escape ampersands
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	err = decoder.Decode(&root)
	return root, err
}

// findChild returns the first child called name, or an empty element.
func (e element) findChild(name string) element {
	for _, c := range e.Children {
		if c.XMLName.Local == name {
			return c
		}
	}
	return element{}
}

// trackNames returns channelCount names, each of which may be empty.
func (e element) trackNames(channelCount int) []string {
	names, position := make([]string, channelCount), 0
	for _, track := range e.findChild("TRACK_LIST").Children {
		if track.XMLName.Local != "TRACK" {
			continue
		}
		position++
		// CHANNEL_INDEX numbers the recorder's inputs, of which a file may contain a subset.
		index, err := strconv.Atoi(strings.TrimSpace(track.findChild("INTERLEAVE_INDEX").Text))
		if err != nil {
			index = position
		}
		if index >= 1 && index <= channelCount {
			names[index-1] = format.SanitizeLine([]byte(track.findChild("NAME").Text))
		}
	}
	return names
}

// takeLevelElements lists the elements that are valid for any file with the same timeline.
var takeLevelElements = []string{
	"IXML_VERSION", "PROJECT", "SCENE", "TAKE", "TAKE_TYPE", "TAPE", "CIRCLED", "NO_GOOD", "FALSE_START", "WILD_TRACK",
	"UBITS", "NOTE", "PRE_RECORD_SAMPLECOUNT", "SPEED", "SYNC_POINT_LIST", "LOCATION", "USER",
}

// deriveDocument returns the iXML document for a new file with header h and the same timeline.
// parentName is the file name of e's own file, or "-" for a pipe.
func (e element) deriveDocument(h *Header, names []string, parentName string) ([]byte, error) {
	root := newBranch("BWFXML")
	formatValues := map[string]int{"AUDIO_BIT_DEPTH": 8 * h.Type.Size, "FILE_SAMPLE_RATE": int(h.Rate)}
	for _, c := range e.Children {
		if slices.Contains(takeLevelElements, c.XMLName.Local) {
			root.Children = append(root.Children, c.replaceValues(formatValues))
		}
	}
	history := e.findChild("HISTORY")
	originalName := history.findChild("ORIGINAL_FILENAME").Text
	if parentName == "-" {
		parentName = originalName
	}
	parentName = cmp.Or(history.findChild("CURRENT_FILENAME").Text, parentName)
	root.Children = append(root.Children, newBranch("HISTORY", newLeaf("ORIGINAL_FILENAME", cmp.Or(originalName, parentName)),
		newLeaf("PARENT_FILENAME", parentName), newLeaf("PARENT_UID", e.findChild("FILE_UID").Text)))
	tracks := newBranch("TRACK_LIST", newLeaf("TRACK_COUNT", strconv.Itoa(len(names))))
	for i, name := range names {
		index := strconv.Itoa(i + 1)
		tracks.Children = append(tracks.Children, newBranch("TRACK", newLeaf("CHANNEL_INDEX", index), newLeaf("INTERLEAVE_INDEX", index), newLeaf("NAME", name)))
	}
	if len(names) > 0 {
		root.Children = append(root.Children, tracks)
	}
	body, err := xml.Marshal(root)
	return append([]byte(xml.Header), body...), err
}

// replaceValues returns a copy of e without indentation, in which the elements named in values have those values.
func (e element) replaceValues(values map[string]int) element {
	if value, ok := values[e.XMLName.Local]; ok {
		return newLeaf(e.XMLName.Local, strconv.Itoa(value))
	}
	if len(e.Children) == 0 {
		return e
	}
	out := newBranch(e.XMLName.Local)
	for _, c := range e.Children {
		out.Children = append(out.Children, c.replaceValues(values))
	}
	return out
}
