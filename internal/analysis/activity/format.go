package activity

import (
	"cmp"
	"fmt"
	"strings"
)

// FormatRTTM returns the segments in NIST's Rich Transcription Time Marked format. speakers has the name
// of each source. White space, which separates the fields, becomes an underscore in names.
func FormatRTTM(segments []Segment, recordingName string, speakers []string) (content []byte) {
	formatField := func(name string) string { return cmp.Or(strings.Join(strings.Fields(name), "_"), "<NA>") }
	for _, s := range segments {
		content = fmt.Appendf(content, "SPEAKER %s 1 %.3f %.3f <NA> <NA> %s <NA> <NA>\n", formatField(recordingName), s.Start, s.End-s.Start, formatField(speakers[s.Source]))
	}
	return content
}

// FormatLabels returns the segments as an Audacity label track. labels has the text for each source.
// Tabs and line breaks, which separate the fields, become spaces.
func FormatLabels(segments []Segment, labels []string) (content []byte) {
	for _, s := range segments {
		content = fmt.Appendf(content, "%.6f\t%.6f\t%s\n", s.Start, s.End, strings.Join(strings.Fields(labels[s.Source]), " "))
	}
	return content
}
