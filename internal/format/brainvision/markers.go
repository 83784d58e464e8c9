package brainvision

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// readMarkers parses Mk<n>=type,description,position,points,channel. Positions are 1-based,
// and channel 0 means all channels, as does the -1 that PyCorder writes.
func (c *content) readMarkers(f *format.File) error {
	c.hasMarkers = c.header.findEntry(commonInfos, "MarkerFile").value != ""
	if !c.hasMarkers {
		return nil
	}
	source, name, err := c.openSidecar(f, "marker file", "MarkerFile", markerExtension)
	if err != nil {
		return err
	}
	if c.markers, err = readINI(source, maxMarkerFileBytes); err != nil {
		return fmt.Errorf("its marker file %q: %w", name, err)
	}
	if !strings.Contains(strings.ToLower(string(c.markers)), markerInfos) {
		text.Appendf(&f.Warnings, "its marker file %q is empty or truncated: it has no [Marker Infos] section", name)
	}
	var events []format.Event
	for e := range c.markers.entries {
		if e.section != markerInfos || !strings.HasPrefix(e.key, "mk") {
			continue
		}
		fields := e.splitFields(5)
		position, err := strconv.ParseFloat(fields[2], 64)
		if err != nil || !format.IsFinite(position) {
			return fmt.Errorf("its marker file %q, line %d: %.40q is not a valid position", name, e.lineNumber, fields[2])
		}
		sampleCount, _ := strconv.ParseUint(fields[3], 10, 40) // many programs omit this field
		markerType, description := fields[0], fields[1]
		switch { // use the same event names as EEGLAB
		case markerType == "New Segment" && (position == 1 || f.Info.Epoch > 0):
			continue
		case markerType == "Time 0" && f.Info.Epoch > 0:
			f.EpochStartSeconds = -math.Mod(position-1, float64(f.Info.Epoch)) / f.Info.Rate
			continue
		case markerType == "New Segment":
			description = "boundary"
		case format.HasBadPrefix(markerType):
			description = markerType
		}
		description = cmp.Or(description, markerType)
		channelNumber, _ := strconv.Atoi(fields[4]) // it may be omitted
		bad := format.HasBadPrefix(description) && channelNumber <= 0
		events = append(events, format.Event{Text: format.DecodeText([]byte(description)), Start: position - 1, Length: float64(sampleCount), Bad: bad})
	}
	f.AddEvents(events)
	return nil
}
