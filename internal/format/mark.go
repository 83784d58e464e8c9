package format

import "github.com/bss/bss/series"

// BadSegmentLabel is the annotation of a segment that bss marks. MNE and bss reject annotations that begin with "BAD".
const BadSegmentLabel = "BAD_artifact"

// ChannelMarker is a Content that can store bad channels.
type ChannelMarker interface {
	// MarkChannels makes Subtract write the signals with these indices as bad.
	MarkChannels(f *File, signalIndices []int) (notes []string)
}

// SegmentMarker is a Content that can store bad segments.
type SegmentMarker interface {
	// MarkSegments makes Subtract write the segments, which are sorted and within the recording, as bad.
	MarkSegments(f *File, segments []series.Span) (notes []string, err error)
}
