package format

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/series"
)

// Event is a marker or an annotation. Start (0-based) and Length are in samples.
type Event struct {
	Text          string
	Start, Length float64
	Bad           bool // marks a segment that is excluded from the training set
}

// HasBadPrefix reports whether text begins with "BAD", case-insensitively: MNE's convention for bad segments.
func HasBadPrefix(text string) bool { return len(text) >= 3 && strings.EqualFold(text[:3], "bad") }

// AddEvents appends events to f.Events, and adds the bad ones to Info.Bad. Info.Frames must be set.
func (f *File) AddEvents(events []Event) {
	f.Events = append(f.Events, events...)
	f.MarkBadSegments(events)
}

// MarkBadSegments merges the intervals of the bad events into Info.Bad.
func (f *File) MarkBadSegments(events []Event) {
	toSampleIndex := func(position float64) int { return int(math.Round(min(max(position, 0), float64(f.Info.Frames)))) }
	spans := f.Info.Bad
	for _, e := range events {
		if e.Bad && IsFinite(e.Start+e.Length) {
			spans = append(spans, series.Span{From: toSampleIndex(e.Start), To: toSampleIndex(e.Start + e.Length)})
		}
	}
	slices.SortFunc(spans, func(a, b series.Span) int { return cmp.Compare(a.From, b.From) })
	var merged []series.Span
	for _, span := range spans {
		switch last := len(merged) - 1; {
		case span.From >= span.To:
		case last >= 0 && span.From <= merged[last].To:
			merged[last].To = max(merged[last].To, span.To)
		default:
			merged = append(merged, span)
		}
	}
	f.Info.Bad = merged
}
