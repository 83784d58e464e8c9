package eeglab

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/series"
)

// MarkChannels implements format.ChannelMarker, with the field chanlocs.status that EEGLAB's BIDS tools use.
func (c *content) MarkChannels(f *format.File, signalIndices []int) []string {
	locations := collectRecords(c.dataset.Get("chanlocs"))
	if len(locations) < len(f.Signals) {
		return []string{"the dataset has no chanlocs, so it cannot hold bad channels"}
	}
	for i := range locations {
		if slices.Contains(signalIndices, i) {
			locations[i].Set("status", matfile.NewText("bad"))
		} else if !locations[i].Has("status") {
			locations[i].Set("status", matfile.NewText("good"))
		}
	}
	c.setField("chanlocs", matfile.NewStruct(locations...))
	return []string{"bad channels are in chanlocs.status, which MNE does not read"}
}

// MarkSegments implements format.SegmentMarker: it adds events or, in an epoched dataset, marks epochs for rejection.
func (c *content) MarkSegments(f *format.File, segments []series.Span) ([]string, error) {
	if f.Info.Epoch > 0 {
		c.markEpochs(f.Info, segments)
		return []string{"the epochs with bad segments are in reject.rejmanual, which MNE does not read"}, c.file.Err()
	}
	var events []matfile.Fields
	var template matfile.Fields // all records of a struct array have the same fields
	appendSegmentsBefore := func(latency float64) {
		for ; len(segments) > 0 && float64(segments[0].From+1) < latency; segments = segments[1:] {
			event := clearFields(template, "")
			event.Set("type", matfile.NewText(format.BadSegmentLabel))
			event.Set("latency", matfile.NewScalar(segments[0].From+1))
			event.Set("duration", matfile.NewScalar(segments[0].To-segments[0].From))
			events = append(events, event)
		}
	}
	for _, event := range collectRecords(c.dataset.Get("event")) {
		latency := event.Get("latency").Number()
		for _, name := range []string{"type", "latency", "duration"} {
			if !event.Has(name) {
				event.Set(name, matfile.NewScalar(0))
			}
		}
		template = event
		appendSegmentsBefore(latency)
		events = append(events, event)
	}
	appendSegmentsBefore(math.Inf(1))
	c.setField("event", matfile.NewStruct(events...))
	return nil, c.file.Err()
}

func (c *content) markEpochs(info series.Info, segments []series.Span) {
	reject, flags := slices.Clone(c.dataset.Get("reject").Fields()), make([]float64, info.Frames/info.Epoch)
	copy(flags, reject.Get("rejmanual").Numbers())
	for _, segment := range segments {
		for epoch := segment.From / info.Epoch; epoch < len(flags) && epoch*info.Epoch < segment.To; epoch++ {
			flags[epoch] = 1
		}
	}
	reject.Set("rejmanual", matfile.NewMatrix(1, len(flags), func(_, epoch int) float64 { return flags[epoch] }))
	c.setField("reject", matfile.NewStruct(reject))
}

// setField replaces a field of c.dataset, which may share its elements with the file's variables.
func (c *content) setField(name string, value matfile.Array) {
	c.dataset = slices.Clone(c.dataset)
	c.dataset.Set(name, value)
}

func collectRecords(array matfile.Array) (records []matfile.Fields) {
	for record := range array.Records() {
		records = append(records, slices.Clone(record))
	}
	return records
}
