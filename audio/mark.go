package audio

import (
	"fmt"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// MarkBad makes Subtract and SubtractAll, given a delta that is not nil, also write these channels and segments
// as bad. channels are indices, and segments are sorted. The notes say what the format cannot hold.
func (f *File) MarkBad(channels []int, segments []series.Span) (notes []string, err error) {
	info := f.Info()
	var signalIndices []int
	var names []string
	for _, c := range channels {
		if c < 0 || c >= len(info.Channels) {
			return nil, fmt.Errorf("cannot mark channel index %d of %d channels", c, len(info.Channels))
		}
		signalIndices, names = append(signalIndices, f.file.Selected[c]), append(names, info.Channels[c].Name)
	}
	for _, segment := range segments {
		if segment.From < 0 || segment.From >= segment.To || segment.To > info.Frames {
			return nil, fmt.Errorf("cannot mark samples %d to %d of %d", segment.From, segment.To, info.Frames)
		}
	}
	switch marker, ok := f.file.Content.(format.ChannelMarker); {
	case len(channels) == 0:
	case ok:
		notes = append(marker.MarkChannels(f.file, signalIndices), "marked as bad: "+text.FormatList(names))
	default:
		text.Appendf(&notes, "the %s format cannot hold bad channels, so these are not marked: %s", f.Format, text.FormatList(names))
	}
	switch marker, ok := f.file.Content.(format.SegmentMarker); {
	case len(segments) == 0:
	case ok:
		segmentNotes, err := marker.MarkSegments(f.file, segments)
		return append(notes, segmentNotes...), err
	default:
		text.Appendf(&notes, "the %s format cannot hold annotations, so %s cannot be marked", f.Format, text.FormatCount(len(segments), "bad segment"))
	}
	return notes, nil
}
