package brainvision

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// MarkSegments implements format.SegmentMarker, by adding a Bad Interval on all channels after the last marker.
func (c *content) MarkSegments(_ *format.File, segments []series.Span) ([]string, error) {
	const heading = "[" + markerInfos + "]"
	position, lastNumber := -1, 0
	for offset := range len(c.markers) - len(heading) + 1 {
		if c.markers[offset] == '[' && strings.EqualFold(string(c.markers[offset:offset+len(heading)]), heading) {
			position = offset + len(heading)
			break
		}
	}
	if position < 0 {
		return []string{fmt.Sprintf("the recording has no marker file with a [Marker Infos] section, so %s cannot be marked", text.FormatCount(len(segments), "bad segment"))}, nil
	}
	for e := range c.markers.entries {
		if number, err := strconv.Atoi(strings.TrimPrefix(e.key, "mk")); e.section == markerInfos && err == nil {
			position, lastNumber = e.valueOffset+len(e.value), max(lastNumber, number)
		}
	}
	lineEnding := "\n"
	if strings.Contains(string(c.markers), "\r\n") {
		lineEnding = "\r\n"
	}
	var lines []byte
	for i, segment := range segments {
		lines = fmt.Appendf(lines, "%sMk%d=Bad Interval,%s,%d,%d,0", lineEnding, lastNumber+i+1, format.BadSegmentLabel, segment.From+1, segment.To-segment.From)
	}
	c.markers = c.markers[:position] + iniFile(lines) + c.markers[position:]
	return nil, nil
}
