package eeglab

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/series"
)

// describeEvents reads the events, whose latencies are 1-based, and the epochs marked for rejection.
func (c *content) describeEvents(f *format.File) {
	var events, rejected []format.Event
	for record := range c.dataset.Get("event").Records() {
		e := format.Event{Text: readLabel(record.Get("type")), Start: record.Get("latency").Number() - 1}
		if duration := record.Get("duration").Number(); format.IsFinite(duration) {
			e.Length = duration
		}
		e.Bad = format.HasBadPrefix(e.Text) || format.HasBadPrefix(record.Get("code").Text())
		if format.IsFinite(e.Start) {
			events = append(events, e)
		}
	}
	for trial, rejectFlag := range c.dataset.Get("reject").Fields().Get("rejmanual").Numbers() {
		rejected = append(rejected, format.Event{Start: float64(trial * f.Info.Epoch), Length: float64(f.Info.Epoch), Bad: rejectFlag != 0})
	}
	f.AddEvents(events)
	f.MarkBadSegments(rejected)
}

// timeline holds the events of a new dataset, in order.
type timeline struct {
	series.Info
	events       []format.Event
	startSeconds float64 // of each epoch, relative to its time-locking event
}

// newTimeline adds a BAD_ event for each segment of info.Bad that has none, and EEGLAB's time-locking event
// "TLE" to each epoch that has no event, since readers take an epoch's condition from its events.
func newTimeline(info series.Info, events []format.Event, startSeconds float64) timeline {
	events = slices.DeleteFunc(slices.Clone(events), func(e format.Event) bool { return !(e.Start >= 0 && e.Start < float64(info.Frames)) })
	hasBadEventAt := map[float64]bool{}
	for _, e := range events {
		if e.Bad {
			hasBadEventAt[math.Round(e.Start)] = true
		}
	}
	for _, span := range info.Bad {
		if !hasBadEventAt[float64(span.From)] {
			events = append(events, format.Event{Text: "BAD_", Start: float64(span.From), Length: float64(span.To - span.From)})
		}
	}
	if info.Epoch > 0 {
		hasEvent := make([]bool, info.Frames/info.Epoch)
		for _, e := range events {
			hasEvent[int(e.Start)/info.Epoch] = true
		}
		for epoch, found := range hasEvent {
			if !found {
				events = append(events, format.Event{Text: "TLE", Start: float64(epoch*info.Epoch) + math.Round(max(0, -startSeconds*info.Rate))})
			}
		}
	}
	slices.SortStableFunc(events, func(a, b format.Event) int { return cmp.Compare(a.Start, b.Start) })
	return timeline{info, events, startSeconds}
}

// buildEventArray returns EEG.event.
func (t timeline) buildEventArray() matfile.Array {
	return matfile.NewStructFunc(len(t.events), func(i int) matfile.Fields {
		e := t.events[i]
		record := matfile.Fields{
			{Name: "type", Array: matfile.NewText(e.Text)}, {Name: "latency", Array: matfile.NewScalar(e.Start + 1)}, {Name: "duration", Array: matfile.NewScalar(e.Length)},
		}
		if t.Epoch > 0 {
			record.Set("epoch", matfile.NewScalar(int(e.Start)/t.Epoch+1))
		}
		return record
	})
}

// buildEpochArray returns EEG.epoch, which lists the events of each epoch, with times in milliseconds.
func (t timeline) buildEpochArray() matfile.Array {
	if t.Epoch == 0 {
		return matfile.Array{}
	}
	findFirstEvent := func(epoch int) int {
		return sort.Search(len(t.events), func(i int) bool { return t.events[i].Start >= float64(epoch*t.Epoch) })
	}
	return matfile.NewStructFunc(t.Frames/t.Epoch, func(epoch int) matfile.Fields {
		first := findFirstEvent(epoch)
		var types, latencies, durations []matfile.Array
		for _, e := range t.events[first:findFirstEvent(epoch+1)] {
			types = append(types, matfile.NewText(e.Text))
			latencies = append(latencies, matfile.NewScalar(1000*(t.startSeconds+(e.Start-float64(epoch*t.Epoch))/t.Rate)))
			durations = append(durations, matfile.NewScalar(1000*e.Length/t.Rate))
		}
		return matfile.Fields{
			{Name: "event", Array: matfile.NewMatrix(1, len(types), func(_, k int) float64 { return float64(first + k + 1) })},
			{Name: "eventtype", Array: matfile.NewCell(types...)},
			{Name: "eventlatency", Array: matfile.NewCell(latencies...)},
			{Name: "eventduration", Array: matfile.NewCell(durations...)},
		}
	})
}
